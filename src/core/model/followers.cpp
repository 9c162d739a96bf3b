// Jobs that come after others.
#include <algorithm>

#include "base/containers.hpp"
#include "core/model/spec.hpp"
#include "core/model/state.hpp"

namespace towline::core {

void State::follow(Job& job, bool is_followed) {
  if (job.opened_with || job.submits() == 0) return;
  const pb::JobSpec& spec = job.submit(0).spec();
  for (const auto* others : {&spec.after(), &spec.after_any()}) {
    for (const std::uint32_t id : *others) {
      std::set<JobId>& followers = followers_[JobId{id}];
      followers.insert(job.id);
      if (!is_followed) followers.erase(job.id);
      if (followers.empty()) followers_.erase(JobId{id});
    }
  }
}

// A job that has been forgotten is no longer in the way.
void State::await_others(Job& job, WallTime time) {
  const pb::JobSpec& spec = job.submit(0).spec();
  if (!follows_others(spec) || job.unfinished() == 0) return;
  withdraw_all(job);
  std::set<std::uint32_t> awaited;
  for (const auto* others : {&spec.after(), &spec.after_any()}) {
    for (const std::uint32_t id : *others) {
      const Job* other = id < raw(job.id) ? find_in(jobs_, JobId{id}) : nullptr;
      if (other == nullptr) continue;
      if (!other->has_ended() || !other->holders.empty()) awaited.insert(id);
      const bool is_fatal =
          other->has_ended() && other->unsuccessful() > 0 && others == &spec.after();
      if (is_fatal) job.gate.set_aborted_by(id);
    }
  }
  job.gate.clear_awaited();
  if (job.gate.aborted_by() != 0) return end_unfinished(job, pb::ABORTED, time);
  job.gate.mutable_awaited()->Add(awaited.begin(), awaited.end());
  offer_all(job);
}

// A chain of jobs can be long, so this does not recurse.
void State::tell_followers(WallTime time) {
  while (!just_settled_.empty()) {
    const Job& ended = jobs_.at(just_settled_.back());
    just_settled_.pop_back();
    const std::set<JobId>* followers = find_in(followers_, ended.id);
    if (followers == nullptr || !ended.has_ended()) continue;
    for (const JobId id : *followers) {
      Job& job = jobs_.at(id);
      auto& awaited = *job.gate.mutable_awaited();
      const auto found = std::ranges::find(awaited, raw(ended.id));
      if (found == awaited.end()) continue;
      if (ended.unsuccessful() > 0 && job.unfinished() > 0 &&
          std::ranges::count(job.submit(0).spec().after(), raw(ended.id)) > 0) {
        awaited.Clear();
        job.gate.set_aborted_by(raw(ended.id));
        end_unfinished(job, pb::ABORTED, time);
      } else if (ended.holders.empty()) {  // A canceled task may still be saving its state.
        awaited.erase(found);
        if (awaited.empty()) offer_all(job);
      }
    }
  }
}

std::optional<std::string> State::why_aborted(const Job& job) const {
  const Job* last_aborted = &job;
  const Job* root = &job;
  while (const Job* cause = find_in(jobs_, JobId{root->gate.aborted_by()})) {
    if (cause->id >= root->id || !cause->has_ended() || cause->unsuccessful() == 0) break;
    last_aborted = std::exchange(root, cause);
  }
  if (root == &job) return std::nullopt;
  if (root->count(pb::CANCELED) == 0) {
    return fmt::format("job {0} did not finish; `towline job retry {0}` brings both back",
                       raw(root->id));
  }
  return fmt::format(
      "job {0} was canceled; to go on without it, `towline job forget {0}` and then `towline job "
      "retry {1}`",
      raw(root->id), raw(last_aborted->id));
}

}  // namespace towline::core
