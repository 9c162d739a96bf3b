// How a pool finds instances that are sick, doomed, or never came up, and stops buying more of
// them.
#include <algorithm>

#include "base/duration.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "core/cloud/pool.hpp"

namespace towline::core {
namespace {

// EC2 goes on showing an event for a week after it is over.
bool is_ahead(const HealthReport::Event& event) {
  return !event.code.empty() && !event.description.starts_with("[Completed]") &&
         !event.description.starts_with("[Canceled]");
}

}  // namespace

// One unknown id would fail the call, so it asks only about those that were listed lately.
void Pool::check_health(Instant now) {
  if (record_.open.empty()) return;
  if (now >= health_at_) {
    health_at_ = now + tuning_.health_interval();
    const bool is_new_round = unchecked_.empty();
    for (const auto& [number, instance] : record_.open) {
      if (is_new_round && !instance.is_unwanted() && watches_.at(number).absences == 0 &&
          instance.instance().phase() == pb::Instance::RUNNING) {
        unchecked_.push_back(instance.id());
      }
    }
  }
  wake_by(health_at_);
  if (unchecked_.empty() || !may_call(now, Kind::health, now)) return;
  std::vector<std::string> ids;
  while (!unchecked_.empty() && ids.size() < limits::kInstancesPerHealthCheck) {
    ids.push_back(std::move(unchecked_.front()));
    unchecked_.pop_front();
  }
  call(Kind::health, std::move(ids));
}

void Pool::on_health(Now now, const HealthReport& report) {
  const pb::Allocation* found = find(report.id);
  if (found == nullptr || found->is_unwanted()) return;
  pb::Allocation instance = *found;
  Deadline& since = watches_.at(instance.number()).impaired_since;
  const bool is_impaired =
      report.instance_status == "impaired" || report.system_status == "impaired";
  since = is_impaired ? since.value_or(now.instant) : Deadline{};

  std::string trouble;
  if (is_due(since, now.instant - tuning_.impairment_grace())) {
    trouble = "it fails EC2's status checks";
    if (tenant_.presence_on(instance) != Presence::in_contact) {
      return release(now, instance.number(), trouble, Ending::broken);
    }
  } else if (const auto event = std::ranges::find_if(report.events, is_ahead);
             event != report.events.end()) {
    trouble = "EC2 has scheduled " + printable(head(event->code, limits::kQueueNameBytes));
  }
  if (trouble.empty() || !instance.instance().event().empty()) return;
  tenant_.note(Level::warn, fmt::format("drains {}, because {}", instance.id(), trouble));
  instance.mutable_instance()->set_event(trouble);
  store(now, std::move(instance));
}

void Pool::check_boots(Now now) {
  for (const auto& [number, watch] : watches_) {
    const pb::Allocation& instance = record_.open.at(number);
    if (instance.has_booted() || tenant_.presence_on(instance) != Presence::none) continue;
    if (now.instant < watch.addressed_at.value_or(watch.known_at) + tuning_.boot_timeout) continue;
    release(now, number,
            fmt::format("it did not come up within {}", format_duration(tuning_.boot_timeout)),
            Ending::broken);
  }
}

void Pool::on_booted(Now now, std::uint32_t number) {
  pb::Allocation instance = record_.open.at(number);
  if (instance.has_booted()) return;
  instance.set_has_booted(true);
  if (!has_ended(instance)) instance.set_state(pb::Allocation::RUNNING);
  store(now, std::move(instance));
  vanished_ = 0;
  if (record_.queue.boot_failures() == 0) return;
  pb::Queue queue = record_.queue;
  queue.clear_boot_failures();
  queue.clear_last_boot_failure();
  tenant_.store(now, std::move(queue));
}

void Pool::count_boot_failure(Now now, const pb::Allocation& instance) {
  const bool was_protected = is_protected();
  pb::Queue queue = record_.queue;
  queue.set_boot_failures(queue.boot_failures() + 1);
  queue.set_last_boot_failure(
      fmt::format("instance {} never came up ({})", instance.id(), instance.remark()));
  tenant_.complain(now, queue.last_boot_failure());
  tenant_.store(now, std::move(queue));
  protected_until_ = now.instant + tuning_.probe_interval();
  if (was_protected || !is_protected()) return;
  tenant_.note(Level::error,
               fmt::format("is now protected, because {} in a row never came up; it tries only "
                           "once in {}",
                           counted(record_.queue.boot_failures(), "instance"),
                           format_duration(tuning_.probe_interval())));
}

bool Pool::is_protected() const {
  return record_.queue.boot_failures() >= tuning_.most_instance_failures;
}

}  // namespace towline::core
