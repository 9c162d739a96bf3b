// What a pool concludes from EC2's listings.
//
// What a page shows is believed at once. What is not shown counts only in a whole listing, only
// after the info timeout, and never against an instance that has a worker.
#include <algorithm>

#include "base/duration.hpp"
#include "core/cloud/pool.hpp"

namespace towline::core {
namespace {

// From the code of an instance's last change of state.
std::pair<std::string, Pool::Ending> read_reason(const std::string& code) {
  using enum Pool::Ending;
  if (code.starts_with("Server.SpotInstance")) return {"EC2 took the spot instance back", routine};
  if (code.starts_with("Server.Scheduled")) return {"EC2 retired it", routine};
  if (code == "Client.UserInitiatedShutdown") return {"somebody else ended it", routine};
  if (code == "Client.InstanceInitiatedShutdown") return {"it shut itself down", broken};
  return {"EC2 ended it" + (code.empty() ? "" : ": " + code),
          code.starts_with("Server.") ? unlucky : broken};
}

}  // namespace

void Pool::on_listed(Now now, const CloudAnswer& answer) {
  for (const InstanceReport& report : answer.instances) {
    if (!numbers_.contains(report.id)) on_unknown(now, report);
    const pb::Allocation* instance = find(report.id);
    if (instance == nullptr) continue;
    Watch& watch = watches_.at(instance->number());
    watch.listed_at = now.instant;
    watch.absences = 0;
    observe(now, *instance, report);
  }
  if (answer.faults.empty() && !answer.next_page.empty()) {
    return call(Kind::list, {}, answer.next_page);
  }
  if (answer.faults.empty()) on_whole_listing(now, listing_began_at_);
  list_gap_ = std::min(std::max(2 * list_gap_, tuning_.shortest_list_gap()), longest_list_gap());
  list_at_ = std::min(list_at_, now.instant + jittered(list_gap_));
}

// The tag is checked here too, since no filter is worth a stranger's machine.
void Pool::on_unknown(Now now, const InstanceReport& report) {
  if (report.id.empty() || report.owner != recipe().owner()) return;
  if (record_.queue.has_order() && report.token == record_.queue.order().token()) {
    return take_in(now, report);
  }
  if (report.phase >= pb::Instance::SHUTTING_DOWN) {
    orphans_.erase(report.id);
    return;
  }
  Orphan& orphan = orphans_.try_emplace(report.id, Orphan{now.instant}).first->second;
  orphan.listed_at = now.instant;
  orphan.report = report;
  if (!closing_because_ && now.instant < orphan.first_seen_at + tuning_.orphan_grace()) return;
  tenant_.note(
      Level::warn,
      fmt::format("terminates {}, which has its tag and is not in its records", report.id));
  if (const pb::Allocation* instance = claim(now, report.id)) {
    release(now, instance->number(), "it was an orphan", Ending::routine);
  }
}

// A record that is incomplete, or older than one before it, takes nothing away.
void Pool::observe(Now now, pb::Allocation instance, const InstanceReport& report) {
  const std::uint32_t number = instance.number();
  pb::Instance& known = *instance.mutable_instance();
  known.set_phase(std::max({known.phase(), report.phase, pb::Instance::PENDING}));
  known.mutable_market()->MergeFrom(report.market);
  if (options_.needs_addresses && known.address().empty() && !report.address.empty()) {
    watches_.at(number).addressed_at = now.instant;
  }
  if (!report.address.empty()) known.set_address(report.address);
  const pb::Instance::Phase phase = known.phase();
  store(now, instance);
  if (phase < pb::Instance::STOPPED) return;

  const auto [why, ending] = read_reason(report.reason);
  release(now, number, why, ending);
  if (phase != pb::Instance::TERMINATED) return;
  instance = record_.open.at(number);
  instance.set_is_gone(true);
  store(now, std::move(instance));
}

void Pool::on_whole_listing(Now now, Instant began_at) {
  for (const std::uint32_t number : numbers()) {
    judge_absence(now, record_.open.at(number), began_at);
  }
  std::erase_if(orphans_, [&](const auto& entry) {
    return entry.second.listed_at + tuning_.orphan_grace() < began_at;
  });
  conclude_search(now, began_at);
}

// Even then it is not taken for dead. It is terminated, and counts until that is confirmed.
void Pool::judge_absence(Now now, const pb::Allocation& instance, Instant as_of) {
  Watch& watch = watches_.at(instance.number());
  if (watch.listed_at < as_of) ++watch.absences;
  if (instance.is_unwanted() || tenant_.presence_on(instance) != Presence::none) return;
  const bool was_listed = instance.instance().phase() != pb::Instance::UNLISTED;
  const bool is_missing = watch.absences >= 2 && as_of >= watch.listed_at + info_timeout();
  const bool is_incomplete =
      watch.absences == 0 && lacks_details(instance) && as_of >= watch.known_at + info_timeout();
  if (!is_missing && !is_incomplete) return;

  const std::string why =
      fmt::format("EC2 did not {} for {}", is_missing ? "list it" : "give its address",
                  format_duration(info_timeout()));
  if (!was_listed || is_incomplete) {
    tenant_.complain(now, fmt::format("{} is given up, because {}; a longer instance info timeout "
                                      "may help",
                                      instance.id(), why));
    // While EC2 is so far behind, a replacement would go the same way.
    Instant& not_before = line(Kind::launch).not_before;
    if (not_before <= now.instant) not_before = now.instant + tuning_.backoff(++vanished_);
    last_launch_code_ = "InstanceInfoTimeout";
  }
  release(now, instance.number(), why, Ending::unlucky);
}

bool Pool::lacks_details(const pb::Allocation& instance) const {
  return instance.instance().phase() == pb::Instance::UNLISTED ||
         (options_.needs_addresses && instance.instance().address().empty());
}

Duration Pool::longest_list_gap() const {
  if (size() == 0) return tuning_.longest_poll_gap(true);
  const auto is_unsettled = [&](const auto& entry) {
    const pb::Allocation& instance = entry.second;
    return lacks_details(instance) || !instance.has_booted() || instance.is_unwanted() ||
           tenant_.presence_on(instance) != Presence::in_contact;
  };
  const bool is_awaiting =
      record_.queue.has_order() || std::ranges::any_of(record_.open, is_unsettled);
  return is_awaiting ? tuning_.eager_list_gap() : tuning_.health_interval();
}

}  // namespace towline::core
