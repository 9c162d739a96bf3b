// From an order to its instances.
//
// An order whose answer is lost is sent again as it was, which makes EC2 give the first result.
// Where that cannot work, its instances are sought by their tag.
#include <algorithm>

#include "base/containers.hpp"
#include "base/limits.hpp"
#include "base/result.hpp"
#include "base/text.hpp"
#include "core/cloud/pool.hpp"

namespace towline::core {

void Pool::order(Now now, pb::Order wish) {
  wish.set_token(random_.nonzero());
  if (now.instant < quota_.until) {
    wish.set_count(std::min(wish.count(), std::max(wish.least(), quota_.instances)));
  }
  wish.set_count(std::min(wish.count(), limits::kInstancesPerLaunch));
  wish.set_least(std::clamp(wish.least(), 1U, wish.count()));
  wish.set_asked_at(to_unix_ns(now.wall));
  for (pb::Market& market : markets_.open_at(now.instant)) {
    *wish.add_markets() = std::move(market);
    if (recipe().launch_template().empty()) break;
  }
  if (is_protected()) protected_until_ = now.instant + tuning_.probe_interval();
  pursuit_ = {};
  pb::Queue queue = record_.queue;
  *queue.mutable_order() = std::move(wish);
  tenant_.store(now, std::move(queue));
  call(Kind::launch);
}

void Pool::pursue_order(Now now) {
  if (!record_.queue.has_order() || line(Kind::launch).is_busy) return;
  // Nobody may want an old order any more, and its join token is about to expire.
  const WallTime asked_at = from_unix_ns(record_.queue.order().asked_at());
  if (now.wall - asked_at >= tuning_.order_life()) pursuit_.may_repeat = false;
  const bool is_needless = !pursuit_.in_doubt_since && (closing_because_ || !pursuit_.may_repeat);
  if (is_needless || on_order() == 0) return end_order(now);
  if (pursuit_.may_repeat && may_call(now.instant, Kind::launch, now.instant)) call(Kind::launch);
}

void Pool::on_launched(Now now, const CloudAnswer& answer) {
  if (answer.instances.empty()) return on_order_failed(now, answer.faults);
  for (const InstanceReport& report : answer.instances) take_in(now, report);
  end_order(now);
}

void Pool::on_order_failed(Now now, const std::vector<CloudFault>& faults) {
  const auto find = [&](FaultKind kind) { return std::ranges::find(faults, kind, kind_of); };
  const auto has = [&](FaultKind kind) { return find(kind) != faults.end(); };
  last_launch_code_ = faults.empty() ? "NoInstances" : faults.front().code;
  if (has(FaultKind::unknown) || has(FaultKind::repeated)) {
    pursuit_.in_doubt_since = now.instant;
    pursuit_.searches = 0;
    pursuit_.may_repeat = call_for_a_repeat(faults);
    return look_soon(now.instant);
  }
  if (call_for_a_repeat(faults)) return;

  const Instant until = now.instant + tuning_.capacity_hold();
  if (has(FaultKind::quota)) on_quota(now, *find(FaultKind::quota));
  if (faults.empty() || has(FaultKind::capacity)) {
    bool is_located = false;
    for (const CloudFault& fault : faults) {
      if (fault.market && markets_.hold(*fault.market, until)) is_located = true;
    }
    for (const pb::Market& market : record_.queue.order().markets()) {
      if (!is_located) markets_.hold(market, until);
    }
    tenant_.complain(now, faults.empty() ? "EC2 launched nothing, and gave no reason"
                                         : describe(*find(FaultKind::capacity)));
  }
  // This refusal does not undo what an earlier call may have done.
  pursuit_.may_repeat = false;
  if (!pursuit_.in_doubt_since) end_order(now);
}

// Fewer instances may fit, and another type may have a quota of its own.
void Pool::on_quota(Now now, const CloudFault& fault) {
  tenant_.complain(now, describe(fault));
  const pb::Order& order = record_.queue.order();
  const Instant until = now.instant + tuning_.capacity_hold();
  quota_ = {order.count() / 2, until};
  if (order.count() > order.least()) return;
  quota_ = {};
  pb::Market market = fault.market.value_or(order.markets(0));
  market.clear_subnet();
  if (!markets_.hold(market, until)) markets_.hold(order.markets(0), until);
}

// It takes two listings, both of which should have had every instance of the order.
void Pool::conclude_search(Now now, Instant began_at) {
  if (!record_.queue.has_order() || pursuit_.may_repeat || line(Kind::launch).is_busy) return;
  const bool is_telling = is_due(pursuit_.in_doubt_since, began_at - info_timeout() - tuning_.lag);
  if (is_telling && ++pursuit_.searches == 2) end_order(now);
}

void Pool::end_order(Now now) {
  if (!pursuit_.found.empty()) {
    tenant_.note(Level::info,
                 fmt::format("has launched {}", counted(pursuit_.found.size(), "instance")));
  }
  pursuit_ = {};
  pb::Queue queue = record_.queue;
  queue.clear_order();
  tenant_.store(now, std::move(queue));
}

// An instance of the open order.
void Pool::take_in(Now now, const InstanceReport& report) {
  if (report.id.empty() || !pursuit_.found.insert(report.id).second) return;
  const std::uint32_t number = adopt(now, report, record_.queue.order());
  // If it has booted while we did not know it, it was not let in.
  watches_.at(number).is_inherited = pursuit_.in_doubt_since.has_value();
  if (closing_because_) release(now, number, *closing_because_, Ending::routine);
}

// A launch's answer does not count as a listing, so the instance begins as unlisted.
std::uint32_t Pool::adopt(Now now, const InstanceReport& report, const pb::Order& order) {
  const std::uint32_t number = record_.queue.last_number() + 1;
  pb::Allocation instance;
  instance.set_queue(record_.queue.id());
  instance.set_number(number);
  instance.set_token(order.token());
  instance.set_id(report.id);
  instance.set_nodes(1);
  instance.set_life(order.life());
  instance.set_directory(options_.directory + "/" + report.id);
  instance.set_state(pb::Allocation::QUEUED);
  instance.set_queued_at(order.asked_at());
  *instance.mutable_instance()->mutable_market() = report.market;
  instance.mutable_instance()->set_address(report.address);
  numbers_[report.id] = number;
  watches_[number] = {.known_at = now.instant, .listed_at = now.instant};
  orphans_.erase(report.id);
  store(now, std::move(instance));
  look_soon(now.instant);
  return number;
}

const pb::Allocation* Pool::claim(Now now, const std::string& id) {
  const Orphan* orphan = find_in(orphans_, id);
  if (orphan == nullptr) return nullptr;
  const InstanceReport report = orphan->report;
  pb::Order order;
  order.set_token(report.token);
  order.set_asked_at(to_unix_ns(now.wall));
  const std::uint32_t number = adopt(now, report, order);
  watches_.at(number).is_inherited = true;
  observe(now, record_.open.at(number), report);
  return find(report.id);
}

std::uint32_t Pool::on_order() const {
  const std::uint32_t count = record_.queue.order().count();
  return count - std::min(count, static_cast<std::uint32_t>(pursuit_.found.size()));
}

std::optional<Pool::Hold> Pool::hold(Instant now) const {
  using enum Hold::Cause;
  if (is_protected() && now < protected_until_) {
    return Hold{protection, protected_until_, "Protected"};
  }
  if (now < markets_.first_opening()) {
    return Hold{capacity, markets_.first_opening(), last_launch_code_};
  }
  if (now < line(Kind::launch).not_before && !record_.queue.has_order()) {
    return Hold{refusal, line(Kind::launch).not_before, last_launch_code_};
  }
  return std::nullopt;
}

Deadline Pool::next_try() const {
  if (!record_.queue.has_order() || line(Kind::launch).is_busy) return std::nullopt;
  if (pursuit_.may_repeat) return line(Kind::launch).not_before;
  return line(Kind::list).is_busy ? listing_began_at_ : list_at_;
}

}  // namespace towline::core
