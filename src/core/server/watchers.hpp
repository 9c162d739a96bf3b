// The clients that wait for jobs. Soft state: a client asks again on each new link.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/server/outgoing.hpp"
#include "core/server/queries.hpp"

namespace towline::core {

class Watchers {
 public:
  // A peer has one watch at a time, and a job has one follower.
  // Gives the notices that were kept for it.
  std::vector<Outgoing> add(Asker asker, const pb::Request::Watch& request);
  // A quick task can speak before its submitter has begun to listen.
  void keep_notices(PeerId peer, JobId job) { early_notices_[peer] = {job}; }
  // Gives the jobs that the peer followed.
  std::vector<JobId> remove(PeerId peer);

  [[nodiscard]] std::optional<Asker> follower_of(JobId job) const;

  std::vector<Outgoing> on_notice(const pb::Notice& notice);

  // Progress is told a few times a second; the end of a job, at once.
  void on_change() { has_news_ = true; }
  void on_job_ended() { has_news_ = is_urgent_ = true; }
  std::vector<Outgoing> take_updates(Instant now, const Queries& queries);
  std::vector<Outgoing> refuse_all(const std::string& why);
  [[nodiscard]] Deadline next_deadline() const;

 private:
  struct Watch {
    Asker asker;
    std::vector<JobId> jobs;
    bool follows_output = false;
    bool without_close = false;
    bool with_notices = false;
    std::string last_told;
    std::size_t known_ended = 0;  // Of `jobs`, from the first.
  };

  struct EarlyNotices {
    JobId job{};
    std::vector<pb::Reply> replies;
  };

  std::map<PeerId, Watch> watches_;
  std::map<PeerId, EarlyNotices> early_notices_;
  std::map<JobId, Asker> followers_;
  bool has_news_ = false;
  bool is_urgent_ = false;
  Instant quiet_until_;
};

}  // namespace towline::core
