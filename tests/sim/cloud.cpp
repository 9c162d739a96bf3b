// What the cloud does when it is called.
#include "sim/cloud.hpp"

#include <algorithm>
#include <set>

#include "base/containers.hpp"
#include "core/fleet/spec.hpp"
#include "sim/manager.hpp"

namespace towline::sim {
namespace {

using CallKind = core::CloudCall::Kind;

// The caller dates a listing by its first page.
constexpr Duration kListingSlack = 3s;

core::CloudAnswer error_of(std::string_view code, int status) {
  return {.faults = {{std::string{code}, "as the simulation has it", status}}};
}

std::size_t index_of(const std::string& id) { return std::stoul(id.substr(2)); }

}  // namespace

// A call whose reply is lost may take effect only after its caller has given up.
void Cloud::serve(const core::CloudCall& call, Reply reply) {
  ++calls;
  ++calls_by_kind_[call.kind];
  if (call.page.empty()) check_for_leaks();
  Random& random = timeline_.random;
  const auto answer_with = [&](const core::CloudAnswer& answer, Duration longest) {
    timeline_.after(random.between(0s, longest), [=] { reply(answer); });
  };
  const Instant now = timeline_.now();
  if (now < throttles_until) return answer_with(error_of("RequestLimitExceeded", 503), 100ms);
  if (now < refuses_until) return answer_with(error_of("AuthFailure", 401), 100ms);
  if (now < fails_later_pages_until && !call.page.empty()) {
    timeline_.probe("later page failed");
    return answer_with(error_of("InternalError", 500), 100ms);
  }
  const bool is_lost = now < loses_replies_until;
  if (is_lost) {
    answer_with(random.one_in(2) ? error_of(core::CloudFault::kNoReply, 0) : error_of("Busy", 502),
                random.one_in(4) ? kTuning.call_timeout : 1s);
    if (random.one_in(3)) return;
  }
  timeline_.after(random.between(0s, is_lost ? kTuning.lag / 2 : 100ms), [=, this] {
    const core::CloudAnswer answer = carry_out(call, !is_lost);
    if (!is_lost) timeline_.after(timeline_.random.between(0s, 100ms), [=] { reply(answer); });
  });
}

core::CloudAnswer Cloud::carry_out(const core::CloudCall& call, bool is_heard) {
  switch (call.kind) {
    case CallKind::launch:
      return launch(call);
    case CallKind::list:
      return list(call, is_heard);
    case CallKind::terminate:
      return terminate(call);
    case CallKind::health:
      return tell_health(call);
    default:
      return {};
  }
}

core::CloudAnswer Cloud::launch(const core::CloudCall& call) {
  const pb::Order& order = call.queue.order();
  if (orders_.contains(order.token())) return repeat_launch(order);
  const std::string& type = order.markets(0).instance_type();
  const auto is_counted = [&](const Instance& each) {
    return each.is_alive() && each.facts.market.instance_type() == type;
  };
  if (quotas.contains(type) &&
      std::cmp_greater(std::ranges::count_if(instances, is_counted) + order.count(),
                       quotas[type])) {
    return error_of("VcpuLimitExceeded", 400);
  }
  core::CloudAnswer answer;
  std::uint32_t wanted = order.count();
  for (const pb::Market& market : order.markets()) {
    std::uint32_t* left = find_in(room, market.instance_type());
    std::uint32_t count = left != nullptr ? std::min(wanted, *left) : wanted;
    if (count < order.least() || timeline_.now() < sold_out_until) count = 0;
    if (count == 0 && wanted > 0) {
      timeline_.probe("no capacity");
      answer.faults.push_back({"InsufficientInstanceCapacity", "sold out", 500, market});
    }
    if (left != nullptr) *left -= count;
    for (wanted -= count; count > 0; --count) {
      Instance& instance = create(call.queue.spec().recipe().owner());
      instance.order = order;
      instance.facts.token = order.token();
      instance.facts.market = market;
      start(instance);
      answer.instances.push_back({.id = instance.facts.id, .market = market});
      orders_[order.token()] = order.SerializeAsString();
    }
  }
  check_cap(call.queue);
  check_for_leaks();
  return answer;
}

core::CloudAnswer Cloud::repeat_launch(const pb::Order& order) {
  timeline_.probe("order repeated");
  require(orders_.at(order.token()) == order.SerializeAsString(), "a repeated order differs");
  core::CloudAnswer answer;
  for (const Instance& instance : instances) {
    if (instance.facts.token != order.token()) continue;
    if (!instance.is_alive()) return error_of("IdempotentInstanceTerminated", 400);
    answer.instances.push_back({.id = instance.facts.id});
  }
  return answer;
}

core::CloudAnswer Cloud::list(const core::CloudCall& call, bool is_heard) {
  const Instant now = timeline_.now();
  const Instant as_of = now - timeline_.random.between(0s, staleness);
  const std::size_t first = call.page.empty() ? 0 : std::stoul(call.page);
  const std::size_t end = std::min(first + page_size, instances.size());
  core::CloudAnswer answer{.next_page = end < instances.size() ? std::to_string(end) : ""};
  for (std::size_t index = first; index < end; ++index) {
    Instance& instance = instances[index];
    const bool is_asked_for = instance.facts.owner == call.queue.spec().recipe().owner();
    if ((!is_asked_for && !ignores_filters) || is_forgotten(instance)) continue;
    if (as_of < instance.listed_at || now < lists_nothing_until) {
      if (is_asked_for) excuse_if_overdue(instance, instance.shown_at, call);
      continue;
    }
    if (is_heard && is_asked_for) instance.shown_at = now;
    core::InstanceReport& report = answer.instances.emplace_back(instance.facts);
    report.phase = std::prev(instance.history.upper_bound(as_of))->second;
    if (report.phase <= pb::Instance::RUNNING) report.reason.clear();
    if (as_of >= instance.addressed_at) continue;
    report.address.clear();
    excuse_if_overdue(instance, instance.history.begin()->first, call);
  }
  return answer;
}

// The wait for an instance's details is bounded, so one that stays hidden may be given up.
void Cloud::excuse_if_overdue(Instance& instance, Instant since, const core::CloudCall& call) {
  timeline_.probe("instance listed late");
  const Duration timeout{call.queue.spec().recipe().info_timeout()};
  if (timeline_.now() + kListingSlack >= since + timeout && !guests_.is_in_use(instance)) {
    instance.is_expendable = true;
    instance.was_hidden |= instance.shown_at == instance.history.begin()->first;
  }
}

core::CloudAnswer Cloud::terminate(const core::CloudCall& call) {
  for (const std::string& id : call.ids) {
    const Instance& instance = instances.at(index_of(id));
    require(instance.facts.owner == call.queue.spec().recipe().owner(),
            "a stranger's instance, {}, was terminated", id);
    require(call.queue.is_removed() || instance.is_expendable || instance.is_ending() ||
                !guests_.is_needed(instance),
            "a healthy instance, {}, was terminated", id);
  }
  if (auto fault = find_bad_id(call.ids)) return {.faults = {*std::move(fault)}};
  core::CloudAnswer answer;
  for (const std::string& id : call.ids) {
    if (timeline_.now() < ignores_terminations_until) break;
    Instance& instance = instances.at(index_of(id));
    if (instance.is_orphan) timeline_.probe("orphan terminated");
    instance.was_terminated = true;
    end(instance, "Client.UserInitiatedShutdown", true);
    answer.instances.push_back({.id = id, .phase = instance.phase()});
  }
  return answer;
}

core::CloudAnswer Cloud::tell_health(const core::CloudCall& call) {
  if (auto fault = find_bad_id(call.ids)) return {.faults = {*std::move(fault)}};
  core::CloudAnswer answer;
  for (const std::string& id : call.ids) {
    const Instance& instance = instances.at(index_of(id));
    if (instance.phase() == pb::Instance::RUNNING) answer.health.push_back(instance.health);
  }
  return answer;
}

std::optional<core::CloudFault> Cloud::find_bad_id(const std::vector<std::string>& ids) {
  for (const std::string& id : ids) {
    const Instance& instance = instances.at(index_of(id));
    if (timeline_.now() >= instance.listed_at && !is_forgotten(instance)) continue;
    timeline_.probe("id denied");
    return core::CloudFault{bad_id_code, names_bad_ids ? id : "one of them", 400};
  }
  return std::nullopt;
}

bool Cloud::is_forgotten(const Instance& instance) const {
  return !instance.is_alive() && instance.history.rbegin()->first + memory <= timeline_.now();
}

void Cloud::check_cap(const pb::Queue& queue) const {
  const auto alive = std::ranges::count_if(instances, [&](const Instance& each) {
    return each.is_alive() && !each.is_orphan && each.facts.owner == queue.spec().recipe().owner();
  });
  require(std::cmp_less_equal(alive, core::worker_cap(queue.spec().limits())),
          "queue {} is over its cap, with {} instances", queue.id(), alive);
}

void Cloud::check_for_leaks() {
  std::set<std::string_view> ids;
  std::set<std::uint64_t> tokens;
  for (const auto& [id, record] : guests_.durable().all()) {
    if (record.queue.has_order()) tokens.insert(record.queue.order().token());
    for (const auto& [number, instance] : record.open) ids.insert(instance.id());
  }
  for (Instance& each : instances) {
    if (ids.contains(each.facts.id) || tokens.contains(each.facts.token)) continue;
    each.is_orphan |= each.was_hidden;  // It must then be found by its tag.
    require(!each.is_alive() || each.is_foreign || each.is_orphan,
            "promise 5: {} lives, and the disk has neither it nor its order", each.facts.id);
  }
}

std::uint64_t Cloud::calls_of(core::CloudCall::Kind kind) const {
  const std::uint64_t* count = find_in(calls_by_kind_, kind);
  return count != nullptr ? *count : 0;
}

pb::Recipe make_recipe(const std::vector<std::string>& types, bool has_template) {
  pb::Recipe recipe;
  recipe.set_region("sim-1");
  *(has_template ? recipe.mutable_launch_template() : recipe.mutable_image()) = "made-up";
  for (const std::string& type : types) recipe.add_instance_types(type);
  recipe.set_has_shared_disk(true);
  recipe.set_info_timeout(kInfoTimeout.count());
  return recipe;
}

}  // namespace towline::sim
