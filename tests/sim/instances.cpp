// What happens in the cloud without being asked for.
#include <algorithm>
#include <set>

#include "sim/cloud.hpp"

namespace towline::sim {

// It gets the lowest address that is free, so addresses are soon reused.
Cloud::Instance& Cloud::create(const std::string& owner) {
  std::set<std::string_view> taken;
  for (const Instance& each : instances) {
    if (each.is_alive()) taken.insert(each.facts.address);
  }
  std::string address;
  for (int host = 1; address.empty() || taken.contains(address); ++host) {
    address = fmt::format("10.0.{}.{}", host / 256, host % 256);
  }
  const std::string id = fmt::format("i-{:06}", instances.size());
  const Instant now = timeline_.now();
  timeline_.trace("the cloud makes {} at {}", id, address);
  return instances.emplace_back(Instance{.facts = {.id = id, .owner = owner, .address = address},
                                         .health = {id, "ok", "ok"},
                                         .history = {{now, pb::Instance::PENDING}},
                                         .listed_at = now + draw(unlisted_for),
                                         .addressed_at = now + draw(addressless_for),
                                         .shown_at = now});
}

void Cloud::start(Instance& instance) {
  const bool is_broken = timeline_.now() < broken_until;
  if (is_broken) timeline_.probe("instance never came up");
  instance.is_expendable = is_broken;
  on_launch(instance);
  timeline_.after(draw(boot_time), [this, &instance, is_broken] {
    if (instance.is_ending()) return;
    instance.history.emplace(timeline_.now(), pb::Instance::RUNNING);
    if (!is_broken) guests_.boot(instance);
  });
}

void Cloud::end(Instance& instance, std::string reason, bool with_warning, bool only_stops) {
  if (instance.phase() >= (only_stops ? pb::Instance::STOPPED : pb::Instance::SHUTTING_DOWN)) {
    return;
  }
  timeline_.trace("{} begins to end: {}", instance.facts.id, reason);
  instance.facts.reason = std::move(reason);
  instance.history.emplace(timeline_.now(),
                           only_stops ? pb::Instance::STOPPED : pb::Instance::SHUTTING_DOWN);
  if (with_warning) guests_.warn(instance);
  timeline_.after(with_warning ? draw({1s, 6s}) : 0s, [this, &instance, only_stops] {
    guests_.power_off(instance);
    if (!only_stops) instance.history.emplace(timeline_.now(), pb::Instance::TERMINATED);
  });
}

Cloud::Instance& Cloud::add_stray(const std::string& owner, bool is_foreign) {
  Instance& stray = create(owner);
  stray.history.emplace(timeline_.now(), pb::Instance::RUNNING);
  stray.is_foreign = is_foreign;
  stray.is_orphan = stray.is_expendable = !is_foreign;
  return stray;
}

Cloud::Instance* Cloud::any_running() {
  std::vector<Instance*> running;
  for (Instance& each : instances) {
    if (each.phase() == pb::Instance::RUNNING && !each.is_foreign) running.push_back(&each);
  }
  return running.empty() ? nullptr : running[timeline_.random.below(running.size())];
}

void Cloud::draw_habits() {
  Random& random = timeline_.random;
  boot_time.most = any_of<Duration>(random, {200ms, 5s, 25s});
  unlisted_for.most = any_of<Duration>(random, {0s, kInfoTimeout / 2, 2 * kInfoTimeout / 3});
  addressless_for.most = any_of<Duration>(random, {0s, kInfoTimeout / 2, 2 * kInfoTimeout});
  staleness = any_of<Duration>(random, {0s, kInfoTimeout / 6});
  memory = any_of<Duration>(random, {0s, 5s, 12min});
  page_size = any_of<std::size_t>(random, {3, 1000});
  ignores_filters = random.one_in(2);
  names_bad_ids = random.one_in(2);
  if (random.one_in(3)) bad_id_code = "UnauthorizedOperation";
  add_stray("somebody-else", true);
}

Mishaps Cloud::faults() {
  const auto until = [this](Instant& end) { return for_a_while(timeline_, end); };
  const auto on_any = [this](const std::function<void(Instance&)>& strike) {
    return [=, this] {
      if (Instance* instance = any_running()) strike(*instance);
    };
  };
  return {
      {"calls throttled", until(throttles_until)},
      {"credentials refused", until(refuses_until)},
      {"replies lost", until(loses_replies_until)},
      {"later pages fail", until(fails_later_pages_until)},
      {"listings empty", until(lists_nothing_until)},
      {"terminations ignored", until(ignores_terminations_until)},
      {"sold out", until(sold_out_until)},
      {"image broken", until(broken_until)},
      {"spot lost", on_any([this](Instance& instance) {
         end(instance, "Server.SpotInstanceTermination", timeline_.random.one_in(2));
       })},
      {"stopped by hand", on_any([this](Instance& instance) {
         end(instance, "Client.UserInitiatedShutdown", true, true);
       })},
      {"impaired", on_any([](Instance& instance) {
         instance.health.system_status = "impaired";
         instance.is_expendable = true;
       })},
      {"event over", on_any([](Instance& instance) {
         instance.health.events.push_back({"system-reboot", "[Completed] A reboot"});
       })},
      {"event ahead", on_any([](Instance& instance) {
         instance.health.events.push_back({"instance-retirement", "It is degraded"});
       })},
      {"orphan", on_any([this](Instance& instance) { add_stray(instance.facts.owner, false); })},
  };
}

std::size_t Cloud::living() const {
  return std::ranges::count_if(
      instances, [](const Instance& each) { return each.is_alive() && !each.is_foreign; });
}

std::size_t Cloud::terminated() const {
  return std::ranges::count_if(instances, &Instance::was_terminated);
}

}  // namespace towline::sim
