#include "core/server/watchers.hpp"

#include "base/containers.hpp"

namespace towline::core {
namespace {

constexpr Duration kUpdateInterval = 100ms;

}  // namespace

void Watchers::add(Asker asker, std::vector<JobId> jobs, bool follows_output) {
  remove(asker.peer);
  if (follows_output) {
    for (const JobId job : jobs) followers_[job] = asker;
  }
  watches_[asker.peer] = {asker, std::move(jobs), {}};
  has_news_ = is_urgent_ = true;
}

std::vector<JobId> Watchers::remove(PeerId peer) {
  const auto watch = watches_.extract(peer);
  if (!watch) return {};
  std::vector<JobId> followed;
  for (const JobId job : watch.mapped().jobs) {
    const Asker* follower = find_in(followers_, job);
    if (follower == nullptr || follower->peer != peer) continue;
    followers_.erase(job);
    followed.push_back(job);
  }
  return followed;
}

std::optional<Asker> Watchers::follower_of(JobId job) const {
  const Asker* follower = find_in(followers_, job);
  return follower != nullptr ? std::optional{*follower} : std::nullopt;
}

std::vector<Outgoing> Watchers::take_updates(Instant now, const Queries& queries) {
  if (!is_due(next_deadline(), now)) return {};
  has_news_ = is_urgent_ = false;
  quiet_until_ = now + kUpdateInterval;

  std::vector<Outgoing> updates;
  for (auto next = watches_.begin(); next != watches_.end();) {
    Watch& watch = (next++)->second;
    pb::Reply reply;
    *reply.mutable_status() = queries.status_of(watch.jobs);
    const bool is_over = reply.status().ended_jobs() == reply.status().jobs();
    reply.set_interim(true);
    std::string told = reply.SerializeAsString();
    if (std::exchange(watch.last_told, told) != told) updates.push_back(watch.asker.answer(reply));
    if (is_over) {
      reply.set_interim(false);
      updates.push_back(watch.asker.answer(reply, IfStuck::wait));
      remove(watch.asker.peer);
    }
  }
  return updates;
}

std::vector<Outgoing> Watchers::refuse_all(const std::string& why) {
  std::vector<Outgoing> refusals;
  for (const auto& [peer, watch] : std::exchange(watches_, {})) {
    refusals.push_back(watch.asker.refuse(why));
  }
  followers_.clear();
  return refusals;
}

Deadline Watchers::next_deadline() const {
  if (!has_news_ || watches_.empty()) return std::nullopt;
  return is_urgent_ ? Instant{} : quiet_until_;
}

}  // namespace towline::core
