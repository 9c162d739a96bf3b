#include "sim/controller.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace towline::sim {
namespace {

using Power = Controller::Power;

constexpr Duration kResumeTimeout = 3min;
constexpr Duration kSuspendTimeout = 3s;
constexpr Duration kSlurmdTimeout = 1min;
constexpr Duration kBootTimeError = 2s;
constexpr Duration kRequeueDelay = 20s;

std::vector<std::string> parts_of(std::string_view text, char separator) {
  const auto parts = split(text, separator);
  return {parts.begin(), parts.end()};
}

}  // namespace

Controller::Controller(Timeline& timeline) : timeline_(timeline) {
  timeline_.after(1s, [this] { tick(); });
}

Result<std::string> Controller::run(const core::Scontrol& command) {
  ++runs;
  if (command.args == std::vector<std::string>{"--version"}) return "slurm " + version + "\n";
  if (!is_reachable()) return fail("the controller is down");
  if (!command.args.empty() && command.args.back() == "nodes") {
    std::string shown;
    for (const auto& [name, node] : nodes) shown += show(name);
    return shown;
  }
  ++runs_that_update;
  if (!command.args.empty()) update(command.args);
  for (const std::string_view line : split(command.input, '\n')) {
    if (!line.empty()) update(parts_of(line, ' '));
  }
  if (timeline_.now() < botches_updates_until && timeline_.random.one_in(2)) {
    return fail("it broke");
  }
  return "";
}

void Controller::update(const std::vector<std::string>& words) {
  std::map<std::string, std::string> fields;
  for (const std::string& word : words) {
    fields[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
  }
  const char* id_key = binding() == core::Binding::through_extra ? "extra" : "instanceid";
  require(binding() != core::Binding::through_extra || !fields.contains("instanceid"),
          "Slurm {} has no InstanceId", version);
  const auto names = parts_of(fields.at("nodename"), ',');
  const auto addresses = parts_of(fields["nodeaddr"], ',');
  const bool splits_ids = binding() == core::Binding::in_batches;
  const auto ids = parts_of(fields.contains(id_key) ? fields[id_key] : "", splits_ids ? ',' : '\n');
  for (std::size_t each = 0; each < names.size(); ++each) {
    if (timeline_.now() < botches_updates_until && !timeline_.random.one_in(4)) {
      timeline_.probe("update botched");
      continue;
    }
    Node& node = nodes.at(names[each]);
    if (fields.contains(id_key)) {
      node.address = addresses.at(each) == names[each] ? "" : addresses.at(each);
      node.instance = ids.at(splits_ids ? each : 0);
    }
    if (fields.contains("reason")) node.reason = fields["reason"];
    if (fields.contains("state")) set_state(node, fields["state"]);
    timeline_.trace("scontrol leaves {}", show(names[each]));
  }
}

void Controller::set_state(Node& node, const std::string& state) {
  if (state == "down") set_down(node, node.reason);
  if (state == "drain") node.is_drained = true;
  if (state == "power_up" && node.power == Power::off) set_power(node, Power::wanted_up);
  if (state == "resume") {
    node.is_down = node.is_drained = false;
    node.reason.clear();
  }
  if (state != "power_down_force") return;
  if (node.job != nullptr) vacate(*node.job);
  set_power(node, Power::wanted_down);
}

std::string Controller::show(const std::string& name) const {
  constexpr std::array kFlags{
      "+POWERED_DOWN", "+POWER_UP+POWERED_DOWN", "+NOT_RESPONDING+POWERING_UP", "",
      "+POWER_DOWN",   "+POWERING_DOWN"};
  const Node& node = nodes.at(name);
  const char* use = node.job != nullptr ? "ALLOCATED" : "IDLE";
  std::string shown = fmt::format(
      "NodeName={} Arch=x86_64\n   NodeAddr={} Version=1\n   State={}+CLOUD{}{}{} Weight=1\n", name,
      node.address.empty() ? name : node.address, node.is_down ? "DOWN" : use,
      node.is_drained ? "+DRAIN" : "", node.silent_since ? "+NOT_RESPONDING" : "",
      kFlags.at(raw(node.power)));
  if (!node.reason.empty()) shown += fmt::format("   Reason={} [root@today]\n", node.reason);
  if (binding() != core::Binding::through_extra) {
    return shown + fmt::format("   InstanceId={} InstanceType=(null)\n\n",
                               node.instance.empty() ? "(null)" : node.instance);
  }
  return shown + (node.instance.empty() ? "\n" : "   Extra=" + node.instance + "\n\n");
}

Controller::Job& Controller::submit(std::size_t size, Duration length) {
  return jobs.emplace_back(Job{size, length});
}

void Controller::on_registration(const std::string& name, const std::string& instance,
                                 const std::string& address) {
  Node& node = nodes.at(name);
  require(node.address == address, "{} has the id of {}, and another's address", name, instance);
  if (node.power != Power::going_up) return;
  require(timeline_.now() - node.since >= kBootTimeError, "{} registered too soon to count", name);
  set_power(node, Power::on);
  node.slurmd = instance;
}

void Controller::tick() {
  timeline_.after(1s, [this] { tick(); });
  if (!is_reachable()) return;
  for (Job& job : jobs) advance(job);
  core::NodeRequest resume{core::NodeRequest::Verb::resume};
  core::NodeRequest suspend{core::NodeRequest::Verb::suspend};
  for (auto& [name, node] : nodes) advance(name, node, resume, suspend);
  if (!resume.nodes.empty()) on_program(std::move(resume));
  if (!suspend.nodes.empty()) on_program(std::move(suspend));
}

void Controller::advance(Job& job) {
  const Instant now = timeline_.now();
  if (job.is_done || now < job.eligible_at) return;
  if (job.nodes.empty()) {
    for (const auto& [name, node] : nodes) {
      if (node.job == nullptr && !node.is_down && !node.is_drained && !node.silent_since &&
          node.power <= Power::on) {
        job.nodes.push_back(name);
      }
      if (job.nodes.size() == job.size) break;
    }
    if (job.nodes.size() < job.size) job.nodes.clear();
    for (const std::string& name : job.nodes) nodes.at(name).job = &job;
    return;
  }
  const auto is_up = [&](const std::string& name) {
    return nodes.at(name).power == Power::on && !nodes.at(name).silent_since;
  };
  if (!std::ranges::all_of(job.nodes, is_up)) return;
  job.ends_at = job.ends_at.value_or(now + job.length);
  job.is_done = is_due(job.ends_at, now);
  if (job.is_done) vacate(job);
}

void Controller::advance(const std::string& name, Node& node, core::NodeRequest& resume,
                         core::NodeRequest& suspend) {
  const Duration age = timeline_.now() - node.since;
  const bool is_idle = node.power == Power::on && node.job == nullptr && !node.is_static;
  if (node.power == Power::wanted_up || (node.power == Power::off && node.job != nullptr)) {
    set_power(node, Power::going_up);
    resume.nodes.push_back(name);
    if (node.job != nullptr && node.job->nodes.front() == name) {
      resume.jobs.push_back(node.job->nodes);
    }
  } else if (node.power == Power::going_up && age >= kResumeTimeout) {
    set_down(node, "ResumeTimeout reached");
    set_power(node, Power::off);
  } else if (node.power == Power::wanted_down || (is_idle && age >= idle_time)) {
    set_power(node, Power::going_down);
    node.is_drained = false;
    suspend.nodes.push_back(name);
  } else if (node.power == Power::going_down && age >= kSuspendTimeout) {
    set_power(node, Power::off);
  } else if (!node.is_down && is_due(node.silent_since, timeline_.now() - kSlurmdTimeout)) {
    set_down(node, "Not responding");
  }
}

void Controller::set_down(Node& node, std::string reason) {
  node.is_down = true;
  node.reason = std::move(reason);
  if (node.job != nullptr) vacate(*node.job);
}

void Controller::set_power(Node& node, Power power) {
  node.power = power;
  node.since = timeline_.now();
  node.slurmd.clear();
  node.silent_since.reset();
}

void Controller::vacate(Job& job) {
  for (const std::string& name : std::exchange(job.nodes, {})) {
    Node& node = nodes.at(name);
    node.job = nullptr;
    if (node.power == Power::on) node.since = timeline_.now();
  }
  job.ends_at.reset();
  job.eligible_at = timeline_.now() + kRequeueDelay;
  if (!job.is_done) ++job.requeues;
}

}  // namespace towline::sim
