#include "core/server/watchers.hpp"

#include <algorithm>

#include "base/containers.hpp"

namespace towline::core {
namespace {

constexpr Duration kUpdateInterval = 100ms;
constexpr std::size_t kMostEarlyNotices = 10'000;

}  // namespace

std::vector<Outgoing> Watchers::add(Asker asker, const pb::Request::Watch& request) {
  std::vector<Outgoing> kept;
  for (const pb::Reply& reply : early_notices_[asker.peer].replies) {
    kept.push_back(asker.answer(reply));
  }
  remove(asker.peer);
  Watch& watch = watches_[asker.peer] = {
      asker, {}, request.follow_output(), request.without_close(), request.with_notices()};
  for (const std::uint32_t job : request.jobs()) {
    watch.jobs.push_back(JobId{job});
    if (watch.follows_output) followers_[JobId{job}] = asker;
  }
  has_news_ = is_urgent_ = true;
  return kept;
}

std::vector<Outgoing> Watchers::on_notice(const pb::Notice& notice) {
  const JobId job{notice.attempt().job()};
  pb::Reply reply;
  reply.set_interim(true);
  *reply.mutable_notice() = notice;
  for (auto& [peer, early] : early_notices_) {
    if (early.job == job && early.replies.size() < kMostEarlyNotices) {
      early.replies.push_back(reply);
    }
  }
  std::vector<Outgoing> messages;
  for (const auto& [peer, watch] : watches_) {
    if (watch.with_notices && std::ranges::count(watch.jobs, job) > 0) {
      messages.push_back(watch.asker.answer(reply));
    }
  }
  return messages;
}

std::vector<JobId> Watchers::remove(PeerId peer) {
  early_notices_.erase(peer);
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

// A status costs as much as the watch has jobs, so it is not made anew for each of them that ends.
std::vector<Outgoing> Watchers::take_updates(Instant now, const Queries& queries) {
  if (!is_due(next_deadline(), now)) return {};
  const bool tells_progress = now >= quiet_until_;
  if (tells_progress) quiet_until_ = now + kUpdateInterval;
  has_news_ = !tells_progress;
  is_urgent_ = false;

  std::vector<Outgoing> updates;
  for (auto next = watches_.begin(); next != watches_.end();) {
    Watch& watch = (next++)->second;
    const auto awaits_output = [&](JobId job) {
      return watch.follows_output && queries.may_say_more(job);
    };
    std::size_t& ended = watch.known_ended;
    while (ended < watch.jobs.size() && queries.has_ended(watch.jobs[ended], watch.without_close)) {
      ++ended;
    }
    const bool is_over =
        ended == watch.jobs.size() && std::ranges::none_of(watch.jobs, awaits_output);
    if (!is_over && !tells_progress) continue;

    pb::Reply reply;
    *reply.mutable_status() = queries.status_of(watch.jobs, watch.without_close);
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
