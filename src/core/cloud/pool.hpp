// The reconciler for the EC2 instances of one queue. Its tenant says how many it wants and which it
// is done with. The pool launches them, watches them, and sees each to its end.
//
// An instance is known by its id alone. EC2 may list one late, in part or not at all, so absence
// proves nothing: an instance counts until it is seen terminated, or has been denied for minutes.
// An order is on disk before it is sent, and no other is made until its outcome is known.
// Everything in this class is soft state.
#pragma once

#include <array>
#include <deque>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/note.hpp"
#include "base/random.hpp"
#include "core/cloud/faults.hpp"
#include "core/cloud/markets.hpp"
#include "core/fleet/tuning.hpp"
#include "core/model/queues.hpp"

namespace towline::core {

class Pool {
 public:
  // What the tenant knows of the worker, or the slurmd, on an instance.
  enum class Presence : std::uint8_t { none, silent, in_contact };

  enum class Ending : std::uint8_t {
    routine,  // Also when EC2 or a person takes it back.
    unlucky,  // It failed, and the image is not to blame.
    broken,   // If it never came up, that counts towards protected mode.
  };

  class Tenant {
   public:
    virtual ~Tenant() = default;
    // These are applied to the pool's record before they return.
    virtual void store(Now now, pb::Queue queue) = 0;
    virtual void store(Now now, pb::Allocation instance) = 0;
    // A launch must wait until all that was stored is on disk.
    virtual void call(CloudCall call) = 0;
    virtual void note(Level level, std::string text) = 0;
    virtual void complain(Now now, std::string error) = 0;
    [[nodiscard]] virtual Presence presence_on(const pb::Allocation& instance) const = 0;
  };

  struct Options {
    Tuning tuning;
    std::uint64_t seed = 0;
    std::string directory;  // Each instance gets one under it.
    bool needs_addresses = false;
  };

  // Why nothing can be ordered.
  struct Hold {
    enum class Cause : std::uint8_t { protection, capacity, refusal };
    Cause cause{};
    Instant until;
    std::string code;  // EC2's.
  };

  Pool(Instant now, const QueueRecord& record, Tenant& tenant, Options options);

  // Requires may_order(). The wish says how many.
  void order(Now now, pb::Order wish);
  void on_booted(Now now, std::uint32_t number);
  // It is terminated, after `delay` if it has not ended by itself.
  void release(Now now, std::uint32_t number, std::string_view why, Ending ending,
               Duration delay = {});
  // Releases all instances, and those that turn up later.
  void close_down(Now now, const std::string& why);
  // Takes in an orphan that turns out to be in use. Gives it, if there is one with this id.
  const pb::Allocation* claim(Now now, const std::string& id);
  // Ends protected mode, holds and backoffs.
  void forgive(Now now);
  void look_soon(Instant now);

  void on_answer(Now now, const CloudCall& call, const CloudAnswer& answer);
  void settle(Now now);
  [[nodiscard]] Deadline next_deadline() const { return due_at_; }

  [[nodiscard]] bool may_order(Instant now) const {
    return !record_.queue.has_order() && !hold(now);
  }
  [[nodiscard]] std::optional<Hold> hold(Instant now) const;
  [[nodiscard]] bool is_protected() const;
  // When an order whose outcome is unknown is next sent or sought.
  [[nodiscard]] Deadline next_try() const;
  [[nodiscard]] const pb::Allocation* find(const std::string& id) const;
  // The instances that the open order may yet turn out to have.
  [[nodiscard]] std::uint32_t on_order() const;
  // All the instances that may exist, orphans included.
  [[nodiscard]] std::size_t size() const {
    return record_.open.size() + orphans_.size() + on_order();
  }
  [[nodiscard]] bool is_calling() const;
  // While closing down: whether an answer is worth waiting for, and what is not known to be ending.
  [[nodiscard]] bool is_busy() const;
  [[nodiscard]] std::vector<std::string> leftovers() const;

 private:
  using Kind = CloudCall::Kind;

  // Of one open instance.
  struct Watch {
    Instant known_at;
    Deadline addressed_at;       // For a Slurm node, which cannot come up before.
    Instant listed_at;           // When a listing last had it, or else `known_at`.
    std::uint32_t absences = 0;  // From whole listings, since then.
    bool is_inherited = false;   // It may have found nobody to join.
    Deadline impaired_since;
    Instant terminate_at;
    std::uint32_t denials = 0;  // Of requests to terminate it.
  };

  struct Orphan {
    Instant first_seen_at;
    Instant listed_at;
    InstanceReport report;
  };

  // The calls of one kind.
  struct Line {
    bool is_busy = false;
    std::uint32_t failures = 0;
    Instant not_before;
  };

  // Of the open order.
  struct Pursuit {
    Deadline in_doubt_since;  // The end of the last call that may have been carried out.
    bool may_repeat = true;
    std::uint32_t searches = 0;   // Listings that would have shown all its instances.
    std::set<std::string> found;  // Those that are gone too.
  };

  // How large an order may be, after a quota has refused a larger one.
  struct Quota {
    std::uint32_t instances = 0;
    Instant until;
  };

  // pool.cpp: calls and time.
  Line& line(Kind kind) { return lines_.at(raw(kind)); }
  [[nodiscard]] const Line& line(Kind kind) const { return lines_.at(raw(kind)); }
  bool may_call(Instant now, Kind kind, Instant wanted_at);
  void call(Kind kind, std::vector<std::string> ids = {}, std::string page = {});
  void wake_by(Instant when) { due_at_ = earliest({due_at_, when}); }
  Duration jittered(Duration span) { return random_.between(span / 2, span); }
  void store(Now now, pb::Allocation instance);
  [[nodiscard]] std::vector<std::uint32_t> numbers() const;
  [[nodiscard]] const pb::Recipe& recipe() const { return record_.spec().recipe(); }
  [[nodiscard]] Duration info_timeout() const { return span_from(recipe().info_timeout()); }

  // ordering.cpp: from an order to its instances.
  void pursue_order(Now now);
  void on_launched(Now now, const CloudAnswer& answer);
  void on_order_failed(Now now, const std::vector<CloudFault>& faults);
  void on_quota(Now now, const CloudFault& fault);
  void conclude_search(Now now, Instant began_at);
  void end_order(Now now);
  void take_in(Now now, const InstanceReport& report);
  std::uint32_t adopt(Now now, const InstanceReport& report, const pb::Order& order);

  // listing.cpp: what EC2 says, and what it leaves out.
  void on_listed(Now now, const CloudAnswer& answer);
  void on_unknown(Now now, const InstanceReport& report);
  void observe(Now now, pb::Allocation instance, const InstanceReport& report);
  void on_whole_listing(Now now, Instant began_at);
  void judge_absence(Now now, const pb::Allocation& instance, Instant as_of);
  [[nodiscard]] bool lacks_details(const pb::Allocation& instance) const;
  [[nodiscard]] Duration longest_list_gap() const;

  // health.cpp: status checks, scheduled events, and instances that never boot.
  void check_health(Instant now);
  void on_health(Now now, const HealthReport& report);
  void check_boots(Now now);
  void count_boot_failure(Now now, const pb::Allocation& instance);

  // ending.cpp: termination.
  void terminate_unwanted(Instant now);
  void on_terminated(Now now, const CloudCall& call, const CloudAnswer& answer);
  void on_denied(Now now, const std::string& id, const CloudFault& fault);

  const QueueRecord& record_;
  Tenant& tenant_;
  const Options options_;
  const Tuning& tuning_ = options_.tuning;
  Random random_{options_.seed};
  Markets markets_{recipe()};
  std::map<std::string, std::uint32_t, std::less<>> numbers_;  // Of the open instances, by id.
  std::map<std::uint32_t, Watch> watches_;
  std::map<std::string, Orphan> orphans_;
  std::array<Line, 4> lines_;
  Pursuit pursuit_;
  Quota quota_;
  std::string last_launch_code_;
  std::uint32_t vanished_ = 0;  // Listings in a row that made us give up on new instances.
  Instant protected_until_;
  Instant list_at_;
  Duration list_gap_{};
  Instant listing_began_at_;
  Instant health_at_;
  std::deque<std::string> unchecked_;
  std::size_t terminate_batch_;
  std::optional<std::string> closing_because_;
  Deadline due_at_;
};

}  // namespace towline::core
