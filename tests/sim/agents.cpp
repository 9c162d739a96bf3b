#include "sim/agents.hpp"

#include "core/exec/nodes.hpp"
#include "core/worker/launch.hpp"
#include "sim/timeline.hpp"

namespace towline::sim {

std::string Agents::on_start(Token worker, const Attempt& attempt, bool is_unleashed) {
  std::string contact = fmt::format("{} agent {}", core::name_of(attempt), ++started_);
  require(alive_.try_emplace(worker, Agent{attempt, contact, is_unleashed}).second,
          "a worker has two agents");
  return contact;
}

void Agents::on_launch(Token worker, const Attempt& attempt, const pb::Launch& launch) {
  for (const auto& [host, agent] : alive_) {
    if (agent.attempt == attempt) continue;
    require(host != worker, "a node was given out twice: it still has an agent");
    require(agent.attempt.key() != attempt.key() || !agent.may_have_ranks || agent.is_unleashed,
            "promise 3: ranks of {} outlive it", core::name_of(agent.attempt));
  }
  for (const pb::Launch::File& file : launch.files()) {
    pb::NodeFile nodes;
    if (!file.path().ends_with(core::kNodeFile)) continue;
    if (!nodes.ParseFromString(file.contents()) || nodes.nodes_size() == 1) continue;
    for (const pb::Node& node : nodes.nodes()) put_to_use(attempt, node.contact());
  }
}

// The agent may have died since, with its worker.
void Agents::put_to_use(const Attempt& attempt, const std::string& contact) {
  require(contact.starts_with(core::name_of(attempt) + " "), "{} was given the contact '{}'",
          core::name_of(attempt), contact);
  for (auto& [host, agent] : alive_) agent.may_have_ranks |= agent.contact == contact;
}

}  // namespace towline::sim
