// How the server carries out the planner's decisions.
#include "base/limits.hpp"
#include "core/server/server.hpp"

namespace towline::core {
namespace {

// Entries and specs can be large, and one message holds up the others on its link.
constexpr std::size_t kTaskBytesPerMessage = limits::kMiB;
constexpr double kBytesPerStep = 2 * limits::kMiB;

// Whether the worker can derive the specs of this task's lot from their bytes. The server then need
// not even parse them.
bool can_inherit(const WorkerRecord& worker, const Job& job, Place place) {
  const Submit& submit = job.submit(place.submit);
  return submit.spec().is_graph() && worker.config.knows_own_specs() && submit.edits().empty() &&
         job.environment.empty() && job.reruns_at(place).memory_steps() == 0;
}

// Gives the size of what can be large in it.
std::size_t describe_task(const Job& job, Place place, bool with_own_spec,
                          pb::ToWorker::Assign::Task& task) {
  const Submit& submit = job.submit(place.submit);
  task.set_id(raw(job.id_at(place)));
  task.set_instance(job.at(place).instance);
  task.set_keeps_last_output(job.keeps_last_output(place));
  if (const auto entry = submit.entry_at(place.position)) task.set_entry(std::string{*entry});
  if (with_own_spec) task.set_own_spec(std::string{submit.own_spec_at(place.position)});
  return task.entry().size() + task.own_spec().size();
}

}  // namespace

void Server::review_seat(WorkerId worker) {
  const Roster::Contact& contact = roster_.contacts().at(worker);
  planner_.set_open(worker, contact.is_reachable() && !contact.is_draining &&
                                !state_.workers().at(worker).dismissed_as);
}

void Server::watch_idleness(Instant now, WorkerId worker) {
  const WorkerRecord& record = state_.workers().at(worker);
  if (record.config.has_idle_timeout() && record.is_idle()) {
    idle_.set(worker, now + span_from(record.config.idle_timeout()));
  }
}

bool Server::may_dispatch() const {
  if (depot_.holds_up_dispatch()) return false;
  return !commits_.trouble() && !ending_ && !dispatch_from_;
}

void Server::dispatch(Now now) {
  for (double effort = 0;
       effort < 1 && may_dispatch() && is_due(planner_.next_deadline(), now.instant);) {
    const Planner::Step step = planner_.plan(now.instant);
    // First, or a task that was sent ahead would take the card that a drain frees.
    for (const WorkerId worker : step.with_other_cards_kept) {
      const CardSet& kept = planner_.seats().at(worker).kept.cards;
      pb::ToWorker message;
      message.mutable_keep_cards()->mutable_cards()->Add(kept.begin(), kept.end());
      tell(worker, std::move(message));
    }
    for (const Placement& placement : step.placements) {
      effort += static_cast<double>(assign(now, placement)) / kBytesPerStep;
    }
    for (const Drain& drain : step.drains) order_drain(drain);
    effort += step.effort;
  }
}

// Gives the bytes that it sends.
std::size_t Server::assign(Now now, Placement placement) {
  const Job& job = state_.jobs().at(placement.lot.job);
  const Submit& submit = job.submit(placement.lot.submit);
  // Another lot of its job may have taken the places that --max-running leaves.
  if (const std::uint64_t offered = submit.lots[placement.lot.lot].offered;
      offered < placement.tasks) {
    planner_.on_relieved(placement.worker);
    for (const WorkerId other : placement.other_workers) planner_.on_relieved(other);
    placement.tasks = offered;
    if (offered == 0) return 0;
  }
  pb::Fact fact = assignment_of(placement, state_);
  std::vector<std::uint32_t> positions;
  for (const std::uint32_t id : fact.assigned().tasks()) {
    positions.push_back(job.find(TaskId{id}).value().position);
  }
  record(now, std::move(fact));

  pb::ToWorker heading;
  heading.mutable_assign()->set_job(raw(job.id));
  heading.mutable_assign()->set_variant(placement.use.variant);
  heading.mutable_assign()->set_is_ahead(placement.is_ahead);
  heading.mutable_assign()->mutable_cards()->Add(placement.cards.begin(), placement.cards.end());
  const auto occupy = [&](WorkerId worker) {
    idle_.erase(worker);
    if (!placement.use.shape->is_multi_node()) return;
    heading.mutable_assign()->add_hostnames(state_.workers().at(worker).config.hostname());
  };
  occupy(placement.worker);
  for (const WorkerId other : placement.other_workers) occupy(other);

  std::size_t sent = 0;
  for (auto position = positions.begin(); position != positions.end();) {
    pb::ToWorker message = heading;
    pb::ToWorker::Assign& assign = *message.mutable_assign();
    const Place first{placement.lot.submit, *position};
    const bool has_own_specs =
        positions.size() > 1 && can_inherit(state_.workers().at(placement.worker), job, first);
    if (roster_.needs_spec(placement.worker, job, first)) {
      *assign.mutable_spec() = has_own_specs ? submit.spec().task() : job.task_at(first);
      if (!submit.spec().is_graph()) assign.mutable_spec()->set_input(submit.input());
    }
    const bool takes_several = has_own_specs || !submit.spec().is_graph();
    std::size_t bytes = 0;
    do {
      bytes += describe_task(job, {first.submit, *position}, has_own_specs, *assign.add_tasks());
    } while (++position != positions.end() && takes_several && bytes < kTaskBytesPerMessage);
    sent += message.ByteSizeLong();
    if (placement.use.shape->is_multi_node()) {
      muster(now, placement, submit.task_at(positions.front()), std::move(message));
    } else {
      tell(placement.worker, std::move(message));
    }
  }
  return sent;
}

}  // namespace towline::core
