#include "core/server/inquiry.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/containers.hpp"
#include "base/duration.hpp"
#include "base/limits.hpp"
#include "core/server/server.hpp"

namespace towline::core {
namespace {

// Each takes a look at all workers.
constexpr std::size_t kMostLotsExplained = 64;
constexpr int kMostLinesOfAKind = 3;

std::optional<Reason> why_blocked(const Submit& submit, std::uint32_t position) {
  constexpr std::size_t kMostDepsNamed = 8;
  const Dependencies* dependencies = submit.dependencies();
  if (dependencies == nullptr || dependencies->unfinished(position) == 0) return std::nullopt;
  std::vector<std::uint32_t> ids;
  for (const std::uint32_t dep : dependencies->deps_of(position)) {
    if (ids.size() < kMostDepsNamed && submit.tasks.state_at(dep) != pb::FINISHED) {
      ids.push_back(raw(submit.id_at(dep)));
    }
  }
  return Reason{
      "dependency",
      fmt::format("task{} {}{} must finish first", ids.size() > 1 ? "s" : "", fmt::join(ids, ", "),
                  ids.size() < dependencies->unfinished(position) ? " and more" : "")};
}

std::string tell_of(const pb::QueueInfo& info, WallTime now) {
  std::string text = fmt::format("allocation queue {} {}", info.queue().id(), info.status());
  if (info.last_error().empty()) return text;
  const Duration age = std::max<Duration>(now - from_unix_ns(info.last_error_at()), 0s);
  return fmt::format("{}; its last error, {} ago: {}", text, format_roughly(age),
                     info.last_error());
}

}  // namespace

Inquiry::Reasons Inquiry::about(const Job& job) const {
  Reasons reasons;
  for (const WorkerId worker : job.holders) {
    for (const Attempt& attempt : state.workers().at(worker).attempts_of(job.id)) {
      const auto task = state.find_active(attempt);
      if (task && task->state == pb::ASSIGNED) {
        add(reasons, why_assigned(job, attempt.task, worker), 1);
      }
    }
  }
  std::uint64_t left = job.count(pb::WAITING);
  const auto explain = [&](std::optional<Reason> reason, std::uint64_t tasks) {
    add(reasons, std::move(reason), tasks);
    left -= std::min(left, tasks);
  };
  if (auto why = why_shut(job)) explain(std::move(why), left);
  if (left == 0) return reasons;

  std::size_t lots = 0;
  bool has_graph = false;
  for (std::uint32_t number = 0; number < job.submits(); ++number) {
    has_graph |= job.submit(number).dependencies() != nullptr;
    for (const Lot& lot : job.submit(number).lots) {
      if (lot.ready.empty()) continue;
      explain(++lots <= kMostLotsExplained
                  ? why_ready(job, lot)
                  : Reason{"more", "they ask for yet other things; name one, as JOB.TASK"},
              lot.ready.size());
    }
  }
  std::uint64_t resting = 0;
  WallTime first_waking = WallTime::max();
  for (const auto& [task, reruns] : job.reruns) {
    if (reruns.rests_until() == 0 || state.find({job.id, task}).value().state != pb::WAITING) {
      continue;
    }
    ++resting;
    first_waking = std::min(first_waking, from_unix_ns(reruns.rests_until()));
  }
  if (resting > 0) explain(why_resting(first_waking), resting);
  for (auto each = state.hosts().lower_bound({job.id, {}});
       each != state.hosts().end() && each->first.job == job.id && left > 0; ++each) {
    if (state.find(each->first).value().state != pb::WAITING) continue;
    explain(why_hosted(*each->second.begin(), each->first.task), 1);
  }
  explain(has_graph
              ? std::optional{Reason{"dependency", "other tasks of the job must finish first"}}
              : std::nullopt,
          left);
  return reasons;
}

Inquiry::Reasons Inquiry::about(const Job& job, Place place) const {
  Reasons reasons;
  const TaskRecord task = job.at(place);
  const TaskId id = job.id_at(place);
  if (task.state == pb::ASSIGNED) add(reasons, why_assigned(job, id, task.worker), 1);
  if (task.state != pb::WAITING) return reasons;

  if (auto why = why_shut(job)) add(reasons, std::move(why), 1);
  if (auto why = why_blocked(job.submit(place.submit), place.position)) {
    add(reasons, std::move(why), 1);
  }
  if (const std::int64_t until = job.reruns_at(place).rests_until(); until != 0) {
    add(reasons, why_resting(from_unix_ns(until)), 1);
  }
  if (const auto* hosts = find_in(state.hosts(), TaskKey{job.id, id})) {
    add(reasons, why_hosted(*hosts->begin(), id), 1);
  }
  if (reasons.empty()) add(reasons, why_ready(job, job.lot_at(place)), 1);
  return reasons;
}

void Inquiry::add(Reasons& reasons, std::optional<Reason> reason, std::uint64_t tasks) const {
  if (tasks == 0) return;
  if (!reason) reason = {kNoReason, "the server knows of no reason, which is a bug in Towline"};
  if (reason->queue != QueueId{}) {
    Reason of_queue{"queue", tell_of(describe_queue(std::exchange(reason->queue, {})), wall)};
    if (reason->kind != of_queue.kind) add(reasons, std::move(reason), tasks);
    reason = std::move(of_queue);
  }
  // Past a few lines, the last one of the kind stands for the rest.
  int alike = 0;
  auto same = std::ranges::find_if(reasons, [&](const pb::Reason& each) {
    return each.kind() == reason->kind &&
           (each.text() == reason->text || ++alike == kMostLinesOfAKind);
  });
  pb::Reason& line = same != reasons.end() ? *same : *reasons.Add();
  line.set_tasks(line.tasks() + tasks);
  if (!line.kind().empty()) return;
  line.set_kind(std::string{reason->kind});
  line.set_text(std::move(reason->text));
}

std::optional<Reason> Inquiry::why_ready(const Job& job, const Lot& lot) const {
  if (pause) return pause;
  const bool has_places = job.count(pb::ASSIGNED) + job.count(pb::RUNNING) < job.gate.max_running();
  if (lot.is_rationed && lot.offered == 0 && has_places) {
    return Reason{
        "max_running",
        fmt::format(
            "with --max-running, only the job's {} most urgent kinds of task can start, and "
            "those wait; `towline job edit {} --max-running 0` lets all start",
            limits::kRationedLots, raw(job.id))};
  }
  if (lot.is_rationed && lot.offered == 0) {
    return Reason{
        "max_running",
        fmt::format(
            "the job's --max-running is {}; `towline job edit {} --max-running N` changes that",
            job.gate.max_running(), raw(job.id))};
  }
  if (auto why = why_unservable(now, job.id, *lot.shape, planner.board(), state)) return why;
  if (auto why = why_unplaced(now, job.id, lot, planner.board(), state)) return why;
  if (!planner.has_news()) return std::nullopt;
  return Reason{"starting", "a worker has room, and is about to be given such a task"};
}

Reason Inquiry::why_assigned(const Job& job, TaskId task, WorkerId worker) const {
  std::vector<WorkerId> nodes{worker};
  if (const auto* others = find_in(job.other_workers, task)) {
    nodes.insert(nodes.end(), others->begin(), others->end());
  }
  for (const WorkerId node : nodes) {
    const Roster::Contact* contact = find_in(roster.contacts(), node);
    if (contact != nullptr && contact->is_reachable()) continue;
    return {"contact", fmt::format("given to worker {}, which is out of contact", raw(node))};
  }
  if (pause && pause->kind == "disk") return *pause;
  if (auto why = depot.why_waiting(TaskKey{job.id, task})) return {"files", *std::move(why)};
  const Seat& seat = planner.seats().at(worker);
  if (!seat.obstacle.empty()) return {"no_room", describe_obstacle(seat)};
  return {"starting", "given to a worker, and about to start there"};
}

Reason Inquiry::why_resting(WallTime until) const {
  return {"retry_delay", fmt::format("the next attempt is due in {}",
                                     format_roughly(std::max<Duration>(until - wall, 0s)))};
}

Result<pb::Reply> Server::why(Now now, const pb::Request::Why& question) {
  const Job* job = find_in(state_.jobs(), JobId{question.job()});
  if (job == nullptr) return fail("job {} does not exist", question.job());
  planner_.on_clock(now);
  std::map<QueueId, pb::QueueInfo> queues;
  Inquiry inquiry{now.instant, now.wall, state_, roster_, planner_, depot_, {}, [&](QueueId id) {
                    if (!queues.contains(id)) queues[id] = fleet_.describe(now, id);
                    return queues[id];
                  }};
  if (const auto& trouble = commits_.trouble()) {
    inquiry.pause = {"disk", *trouble};
  } else if (depot_.holds_up_dispatch()) {
    inquiry.pause = {"files", depot_.why_waiting(*job).value_or("outputs are being put in place")};
  } else if (!may_dispatch()) {
    inquiry.pause = {"contact", "the server waits for its workers to say what they run"};
  }
  pb::Reply reply;
  pb::Reply::Reasons& answer = *reply.mutable_reasons();
  *answer.mutable_job() = queries(now.instant).describe(*job, false);
  answer.set_why_aborted(state_.why_aborted(*job).value_or(""));
  if (!question.has_task()) {
    *answer.mutable_reasons() = inquiry.about(*job);
    return reply;
  }
  const auto place = job->find(TaskId{question.task()});
  if (!place) return fail("job {} has no task {}", question.job(), question.task());
  *answer.mutable_task() = job->describe(*place);
  *answer.mutable_reasons() = inquiry.about(*job, *place);
  return reply;
}

}  // namespace towline::core
