#include "sim/site.hpp"

#include <algorithm>

#include "base/containers.hpp"

namespace towline::sim {

Site::Site(std::uint64_t seed, bool is_traced) : timeline(seed, is_traced) {
  slurm.on_program = [this](core::NodeRequest request) {
    if (!manager_ || timeline.now() < loses_requests_until) return;
    request.made_at = now().wall;
    send(request);
  };
  keep_vigils();
}

void Site::send(const core::NodeRequest& request) {
  timeline.after(timeline.random.between(0s, 1s),
                 for_manager([this, request] { manager_->on_request(now(), request); }));
}

void Site::add_group(const std::string& name, std::size_t nodes, std::size_t statics) {
  core::NodeGroupSettings& group = settings.groups[name] = {make_recipe({name})};
  group.recipe.set_owner(name);
  for (std::size_t number = 1; number <= nodes; ++number) {
    const std::string& node = group.nodes.emplace_back(fmt::format("{}{:04}", name, number));
    slurm.nodes[node].is_static = number + statics > nodes;
    if (slurm.nodes[node].is_static) group.static_nodes.insert(node);
  }
}

Now Site::now() const { return {timeline.now(), WallTime{timeline.now().time_since_epoch() + 1h}}; }

void Site::start_manager() {
  if (manager_) return;
  timeline.trace("the manager starts");
  const core::Queues records = replay(disk.synced()).queues();
  require(core::check_continuity(records, settings).has_value(), "the records do not fit");
  manager_ = std::make_unique<core::NodeManager>(now(), records, settings, timeline.random.next());
  step();
}

void Site::kill_manager() {
  timeline.trace("the manager dies");
  manager_.reset();
  ++manager_life_;
  wake_at_.reset();
  disk.crash();
}

std::function<void()> Site::for_manager(std::function<void()> event) {
  return [this, life = manager_life_, event = std::move(event)] {
    if (life != manager_life_) return;
    event();
    step();
  };
}

void Site::step() {
  core::NodeManagerEffects effects = manager_->settle(now());
  for (const Note& note : effects.notes) timeline.trace("manager: {}", note.text);
  if (effects.is_heartbeat_due) heartbeat_ = now().wall;
  for (const core::CloudCall& call : effects.calls) {
    const auto answer = std::make_shared<core::CloudAnswer>();
    const auto hear = for_manager([=, this] { manager_->on_cloud_answer(now(), call, *answer); });
    cloud.serve(call, [=](core::CloudAnswer given) {
      *answer = std::move(given);
      hear();
    });
  }
  if (effects.scontrol) {
    const auto run = [this, command = *effects.scontrol] {
      timeline.after(
          timeline.random.between(0s, 200ms),
          for_manager([this, said = slurm.run(command)] { manager_->on_scontrol(now(), said); }));
    };
    timeline.after(timeline.random.between(0s, 200ms), for_manager(run));
  }
  if (effects.write) write(*std::move(effects.write));

  const Deadline next = manager_->next_deadline();
  if (!next || is_due(wake_at_, *next)) return;
  wake_at_ = next;
  timeline.at(*next, for_manager([this] {
    if (is_due(wake_at_, timeline.now())) wake_at_.reset();
  }));
}

void Site::write(std::string bytes) {
  disk.write(std::move(bytes));
  const Instant starts_at = std::max(timeline.now(), disk.hung_until);
  timeline.at(starts_at + timeline.random.between(0s, disk.latency), for_manager([this] {
                manager_->on_written(now(), disk.sync() ? Result<>{} : fail("the disk is full"));
              }));
}

void Site::boot(Cloud::Instance& instance) {
  const std::string& id = instance.facts.id;
  guests_.emplace(id, Guest{&instance, {timeline.now(), id, settings.heartbeat_timeout}});
}

void Site::power_off(Cloud::Instance& instance) {
  guests_.erase(instance.facts.id);
  for (auto& [name, node] : slurm.nodes) {
    if (node.slurmd == instance.facts.id && !node.silent_since) node.silent_since = timeline.now();
  }
}

void Site::keep_vigils() {
  timeline.after(2s, [this] { keep_vigils(); });
  std::map<std::string_view, std::string> shown;
  for (const auto& [name, node] : slurm.nodes) {
    if (slurm.is_reachable() && !node.instance.empty()) shown[node.instance] += slurm.show(name);
  }
  for (auto& [id, guest] : guests_) {
    const auto served =
        guest.vigil.observe(now(), core::parse_nodes(shown[id], slurm.binding()), heartbeat_);
    if (served && guest.node.empty()) {
      guest.node = *served;
      slurm.on_registration(guest.node, id, guest.instance->facts.address);
    }
    if (!guest.vigil.is_over(timeline.now())) continue;
    const bool is_abandoned =
        !slurm.is_reachable() &&
        (manager_life_ > 0 || disk.full_until != Instant{} || disk.hung_until != Instant{});
    require(is_abandoned || !is_needed(*guest.instance), "a healthy instance, {}, shut itself down",
            id);
    cloud.end(*guest.instance, "Client.InstanceInitiatedShutdown", true);
  }
}

bool Site::is_in_use(const Cloud::Instance& instance) const {
  for (const auto& [id, record] : durable().all()) {
    for (const auto& [number, each] : record.open) {
      if (each.id() == instance.facts.id) return each.has_booted();
    }
  }
  return false;
}

bool Site::is_needed(const Cloud::Instance& instance) const {
  const Guest* guest = find_in(guests_, instance.facts.id);
  const bool has_started = guest != nullptr && !guest->node.empty();
  return std::ranges::any_of(slurm.nodes, [&](const auto& entry) {
    const Controller::Node& node = entry.second;
    if (node.is_down || (node.is_drained && node.job == nullptr)) return false;
    return node.slurmd == instance.facts.id ||
           (!has_started && node.instance == instance.facts.id && node.job != nullptr &&
            node.since <= instance.history.begin()->first);
  });
}

void Site::run_for(Duration span) {
  for (const Instant end = timeline.now() + span; timeline.step(end);) continue;
}

void Site::run_until(const std::function<bool()>& holds, Duration limit) {
  for (const Instant end = timeline.now() + limit; !holds(); run_for(100ms)) {
    require(timeline.now() < end, "the site is stuck, with {} instances", cloud.living());
  }
}

bool Site::is_at_rest() const {
  std::size_t statics = 0;
  for (const auto& [name, node] : slurm.nodes) {
    statics += node.is_static ? 1 : 0;
    const bool is_as_it_should =
        node.is_static
            ? node.power == Controller::Power::on && !node.silent_since
            : node.power == Controller::Power::off && node.instance.empty() && node.address.empty();
    if (!is_as_it_should || node.is_down || node.is_drained) return false;
  }
  std::size_t open = 0;
  for (const auto& [id, record] : durable().all()) open += record.open.size();
  return std::ranges::all_of(slurm.jobs, &Controller::Job::is_done) && open == statics &&
         cloud.living() == statics;
}

void Site::settle() {
  start_manager();
  run_until([this] { return is_at_rest(); });
}

}  // namespace towline::sim
