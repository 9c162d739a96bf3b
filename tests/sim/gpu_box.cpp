#include "sim/gpu_box.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "core/cards/inventory.hpp"
#include "core/cards/terms.hpp"
#include "core/cards/window.hpp"
#include "core/model/resources.hpp"
#include "core/worker/definitions.hpp"
#include "sim/cluster.hpp"

namespace towline::sim {
namespace {

// A worker cannot know of what is newer than its last good poll.
constexpr Duration kUnseenFor = 6s;
constexpr std::uint32_t kFirstPid = 100;

core::CardSet cards_in(const pb::Launch& launch) {
  core::CardSet set;
  for (const std::string_view variable : split(launch.env(), '\0')) {
    if (!variable.starts_with("CUDA_VISIBLE_DEVICES=")) continue;
    for (const std::string_view device : split(variable.substr(variable.find('=') + 1), ',')) {
      if (!device.empty()) set.push_back(static_cast<std::uint32_t>(device.back() - '0'));
    }
  }
  return set;
}

}  // namespace

GpuBox::GpuBox(Timeline& timeline, const Referee& referee, std::string name, std::uint32_t count)
    : name(std::move(name)), cards(count), timeline_(timeline), referee_(referee) {}

pb::WorkerConfig GpuBox::config() const {
  pb::WorkerConfig config = worker_config(4);
  pb::Hardware hardware = config.hardware();
  *hardware.add_resources() =
      core::make_range("gpus/nvidia", static_cast<std::uint32_t>(cards.size()));
  *hardware.add_resources() = core::parse_resource_definition("mem=sum(100)").value();
  std::vector<pb::Card> driven(has_driver ? cards.size() : 0);
  for (std::size_t at = 0; pb::Card & card : driven) {
    card.set_label(std::to_string(at++));
    card.set_name("gpu" + card.label());
    card.set_uuid("GPU-0000" + card.label());
    card.set_resource("gpus/nvidia");
    card.set_memory(kMemory);
    card.set_has_driver(true);
  }
  core::set_hardware(config, hardware);
  *config.mutable_cards() = core::list_cards(hardware, driven, core::kDefaultTolerance);
  config.set_knows_terms(true);
  config.set_hostname(name);
  config.set_pid_space(name + " 1");
  return config;
}

void GpuBox::on_launch(WallTime now, const Attempt& attempt, const pb::TaskSpec& spec,
                       const pb::Launch& launch) {
  const pb::Terms& terms = spec.terms();
  require(!terms.has_window() || core::is_open(terms.window(), now),
          "{} started outside its window", core::name_of(attempt));
  require(!spec.has_lease() || spec.lease().machine() == name, "a lease came to another machine");
  User user{attempt,
            cards_in(launch),
            spec,
            terms.memory() != 0 ? terms.memory() : 2 * kGiB,
            timeline_.now(),
            timeline_.now() + allocation_delay};
  require(terms.count() == 0 || user.cards.size() == terms.count(), "a task got too few cards");
  for (const std::uint32_t card : user.cards) {
    check_room(user, card);
    const std::string identity = core::identity_of(config().cards(static_cast<int>(card)));
    require(terms.count() == 0 || !referee_.cordons_for(attempt.key()).contains({name, identity}),
            "a cordoned card was given out");
  }
  if (user.cards.size() > 1) timeline_.probe("several cards granted");
  users.push_back(std::move(user));
}

bool GpuBox::is_on(const User& user, std::uint32_t card) const {
  return timeline_.now() < user.gone_at && std::ranges::count(user.cards, card) > 0;
}

void GpuBox::check_room(const User& newcomer, std::uint32_t card) const {
  const bool is_known = has_driver && cards[card].changed_at + kUnseenFor < timeline_.now();
  const bool is_plain = !core::asks_for_cards(newcomer.spec);
  // A task that asks for GPUs as a resource does not wait for the driver to answer.
  require(!is_known || is_plain || !cards[card].is_lost, "a lost card was given out");
  const auto size_of = [&](const User& user) {
    return has_driver && user.spec.terms().memory() != 0 ? user.spec.terms().memory() : kMemory;
  };
  std::uint64_t taken = size_of(newcomer) + (is_known && !is_plain ? cards[card].foreign : 0);
  for (const User& other : users) {
    if (!is_on(other, card)) continue;
    if (is_plain && (other.ended_at || !core::asks_for_cards(other.spec))) continue;
    if (other.ended_at && hides_processes && size_of(newcomer) < kMemory) continue;
    timeline_.probe("card shared");
    taken += other.ended_at ? other.uses : size_of(other);
  }
  require(taken <= kMemory, "card {} of {} is overcommitted by {}", card, name,
          core::name_of(newcomer.attempt));
}

void GpuBox::on_drain(WallTime now, const core::DrainOrder& order) {
  User& user = *std::ranges::find(users.rbegin(), users.rend(), order.attempt, &User::attempt);
  if (order.kills) {
    timeline_.probe("grace ran out");
    return require(is_due(user.drained_at, timeline_.now() - core::grace_of(user.spec)),
                   "a holder was killed within its grace");
  }
  require(!std::exchange(user.drained_at, timeline_.now()), "a holder was drained twice");
  if (order.why.empty() || order.why.contains("released")) return;
  require(!user.spec.terms().is_pinned(), "a pinned holder was drained");
  if (order.why.contains("window")) {
    timeline_.probe("window closed");
    return require(!core::is_open(user.spec.terms().window(), now), "its window is open");
  }
  timeline_.probe("holder drained");
  const JobId waiter{parse_uint(split(order.why, ' ').at(1)).value()};
  const pb::Terms& terms = referee_.durable().jobs().at(waiter).submit(0).spec().task().terms();
  require(terms.rank() > user.spec.terms().rank(), "a holder was drained for no higher class");
  const auto is_wanted = [&](std::uint32_t card) {
    return std::ranges::count(terms.names(), fmt::format("gpu{}", card)) > 0;
  };
  require(terms.names().empty() || std::ranges::any_of(user.cards, is_wanted),
          "a holder was drained for other cards than its own");
}

void GpuBox::on_end(const Attempt& attempt) {
  User& user = *std::ranges::find(users.rbegin(), users.rend(), attempt, &User::attempt);
  user.ended_at = timeline_.now();
  user.gone_at =
      timeline_.now() + (has_driver && timeline_.now() >= user.allocates_at ? linger : 0s);
}

std::vector<core::CardReading> GpuBox::read() const {
  std::vector<core::CardReading> readings;
  for (std::uint32_t card = 0; card < cards.size(); ++card) {
    core::CardReading& reading = readings.emplace_back();
    if (timeline_.now() < fails_until) reading.health = pb::CardState::UNKNOWN;
    if (cards[card].is_lost) reading.health = pb::CardState::LOST;
    if (cards[card].foreign > 0) reading.processes.push_back({7, "stranger", cards[card].foreign});
    for (std::uint32_t pid = kFirstPid; const User& user : users) {
      if (is_on(user, card) && timeline_.now() >= user.allocates_at) {
        reading.processes.push_back({pid, "user", user.uses, user.attempt});
      }
      ++pid;
    }
    for (const auto& process : reading.processes) reading.used += process.bytes;
    if (hides_processes) reading.processes.clear();
  }
  return readings;
}

void GpuBox::set_foreign(std::uint32_t card, std::uint64_t bytes) {
  cards.at(card).foreign = bytes;
  cards.at(card).changed_at = timeline_.now();
}

void GpuBox::set_lost(std::uint32_t card, bool is_lost) {
  cards.at(card).is_lost = is_lost;
  cards.at(card).changed_at = timeline_.now();
}

GpuBox::User* GpuBox::user_of(JobId job) {
  const auto found = std::find_if(users.rbegin(), users.rend(),
                                  [&](const User& user) { return user.attempt.job == job; });
  return found != users.rend() ? &*found : nullptr;
}

}  // namespace towline::sim
