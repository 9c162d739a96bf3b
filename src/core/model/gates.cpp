// Which of a job's ready tasks are offered to the planner, and as what: holds,
// --max-running, and edits.
#include <algorithm>

#include "base/containers.hpp"
#include "base/limits.hpp"
#include "core/model/policy.hpp"
#include "core/model/resources.hpp"
#include "core/model/spec.hpp"
#include "core/model/state.hpp"

namespace towline::core {
namespace {

Lot& lot_in(Job& job, const LotKey& key) { return job.submit(key.submit).lots[key.lot]; }

template <class Visit>
void for_each_lot(const Job& job, std::uint32_t first_submit, const Visit& visit) {
  for (LotKey key{job.id, first_submit}; key.submit < job.submits(); ++key.submit) {
    for (key.lot = 0; key.lot < job.submit(key.submit).lots.size(); ++key.lot) visit(key);
  }
}

}  // namespace

// Each lot is offered all the places that are left, since any of them may find no worker. The
// server takes a placement only as far as its lot is still on offer.
void State::offer(Job& job, const LotKey& key) {
  Lot& lot = lot_in(job, key);
  const std::uint64_t most = job.gate.max_running();
  lot.is_rationed = most > 0;
  if (most == 0 || job.is_shut()) {
    return ready_.offer(key, lot, job.is_shut() ? 0 : lot.ready.size());
  }

  if (lot.ready.empty()) {
    job.ready_lots.erase({-std::int64_t{lot.priority}, key});
    ready_.offer(key, lot, 0);
  } else {
    job.ready_lots.insert({-std::int64_t{lot.priority}, key});
  }
  const std::uint64_t places =
      most - std::min(most, job.count(pb::ASSIGNED) + job.count(pb::RUNNING));
  for (std::size_t rank = 0; const auto& [priority, other] : job.ready_lots) {
    const bool is_past_the_last = rank++ == limits::kRationedLots;
    Lot& each = lot_in(job, other);
    ready_.offer(other, each, is_past_the_last ? 0 : std::min(places, each.ready.size()));
    if (is_past_the_last) break;
  }
}

void State::offer_all(Job& job, std::uint32_t first_submit) {
  for_each_lot(job, first_submit, [&](const LotKey& key) { offer(job, key); });
}

void State::withdraw_all(Job& job) {
  job.ready_lots.clear();
  for_each_lot(job, 0, [&](const LotKey& key) { ready_.offer(key, lot_in(job, key), 0); });
}

void State::on_gated(const pb::Fact::Gated& fact) {
  Job* job = mention(JobId{fact.job()});
  if (job == nullptr) return;
  withdraw_all(*job);
  job->gate = fact.gate();
  auto& awaited = *job->gate.mutable_awaited();
  const auto is_over = [&](std::uint32_t id) { return !jobs_.contains(JobId{id}); };  // By damage.
  awaited.erase(std::remove_if(awaited.begin(), awaited.end(), is_over), awaited.end());
  offer_all(*job);
}

Result<> State::check(const pb::Fact::Edited& edited) const {
  const Job* job = find_in(jobs_, JobId{edited.job()});
  if (job == nullptr || (edited.has_submit() && edited.submit() >= job->submits())) {
    return fail("job {} does not exist", edited.job());
  }
  const std::uint32_t end = edited.has_submit() ? edited.submit() + 1 : job->submits();
  for (std::uint32_t number = edited.submit(); number < end; ++number) {
    const Submit& submit = job->submit(number);
    if (submit.edits().size() == limits::kEdits) {
      return fail("job {} has had its limit of {} edits", edited.job(), limits::kEdits);
    }
    for (const Lot& lot : submit.lots) {
      pb::TaskSpec task = submit.task_at(lot.sample);
      apply_edit(edited.edit(), task);
      TRY(validate(task));
      if (task.policy().memory() > 0 &&
          std::ranges::count(edited.edit().needs(), kMemory, &pb::Need::resource) > 0) {
        return fail("job {} has a --mem, which sets its `mem`; change that with --mem",
                    edited.job());
      }
    }
  }
  return {};
}

void State::on_edited(const pb::Fact::Edited& fact) {
  if (mention(JobId{fact.job()}) == nullptr || !check(fact)) return;
  Job& job = jobs_.at(JobId{fact.job()});
  const std::uint32_t end = fact.has_submit() ? fact.submit() + 1 : job.submits();
  withdraw_all(job);
  for (std::uint32_t number = fact.submit(); number < end; ++number) {
    job.submit(number).edit(fact.edit(), shapes_);
  }
  offer_all(job);
  if (!fact.edit().has_memory()) return;
  for (const auto& [task, reruns] : job.reruns) {
    const Place place = job.find(task).value();
    const std::size_t edits = job.submit(place.submit).edits().size();
    if (edits > 0 && job.state_at(place) == pb::WAITING) {
      drop_outdated_growth(job, place, edits - 1);
    }
  }
}

}  // namespace towline::core
