// An EC2 that lies: it lists late, in part and out of date, loses replies, and runs short.
//
// It holds its caller to three things. No healthy instance is terminated, nor a stranger's. Every
// instance that lives is on the caller's disk, by its id or by its order. No queue exceeds its cap.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "core/cloud/api.hpp"
#include "core/model/queues.hpp"
#include "sim/mishaps.hpp"

namespace towline::sim {

class Cloud {
 public:
  using Reply = std::function<void(core::CloudAnswer)>;
  using Phase = pb::Instance::Phase;

  struct Instance {
    [[nodiscard]] Phase phase() const { return history.rbegin()->second; }
    [[nodiscard]] bool is_alive() const { return phase() != pb::Instance::TERMINATED; }
    [[nodiscard]] bool is_ending() const { return phase() > pb::Instance::RUNNING; }

    core::InstanceReport facts;
    core::HealthReport health;
    pb::Order order;
    std::multimap<Instant, Phase> history;
    Instant listed_at;  // Until then it is not known by its id either.
    Instant addressed_at;
    Instant shown_at;  // When the caller last heard of it.
    bool is_foreign = false;
    bool is_orphan = false;
    bool is_expendable = false;  // There is cause to terminate it.
    bool was_hidden = false;     // For longer than its order is sought.
    bool was_terminated = false;
  };

  // What runs on the instances, and who launches them.
  class Guests {
   public:
    virtual ~Guests() = default;
    virtual void boot(Instance& instance) = 0;
    virtual void warn(Instance& /*instance*/) {}
    virtual void power_off(Instance& instance) = 0;
    // The caller has other signs of its life than our listings.
    [[nodiscard]] virtual bool is_in_use(const Instance& instance) const = 0;
    [[nodiscard]] virtual bool is_needed(const Instance& instance) const = 0;
    [[nodiscard]] virtual const core::Queues& durable() const = 0;
  };

  struct Span {
    Duration least{};
    Duration most{};
  };

  Cloud(Timeline& timeline, Guests& guests) : timeline_(timeline), guests_(guests) {}

  void serve(const core::CloudCall& call, Reply reply);

  // With a warning, its processes get SIGTERM and have a moment.
  void end(Instance& instance, std::string reason, bool with_warning, bool only_stops = false);
  // It boots nothing. With the tag of a queue, it is an orphan.
  Instance& add_stray(const std::string& owner, bool is_foreign);
  // Null if none runs.
  Instance* any_running();
  Mishaps faults();
  void draw_habits();

  [[nodiscard]] std::size_t living() const;
  [[nodiscard]] std::size_t terminated() const;
  [[nodiscard]] std::uint64_t calls_of(core::CloudCall::Kind kind) const;

  std::deque<Instance> instances;
  std::function<void(Instance&)> on_launch = [](Instance&) {};
  // How many more fit, by instance type. Other types have no end.
  std::map<std::string, std::uint32_t> room;
  // How many can live at once, likewise.
  std::map<std::string, std::size_t> quotas;
  Span boot_time{100ms, 2s};
  Span unlisted_for;
  Span addressless_for;
  Duration staleness{};
  Duration memory = 12min;  // For instances that are terminated.
  std::size_t page_size = 1000;
  bool ignores_filters = false;
  bool names_bad_ids = true;
  std::string bad_id_code = "InvalidInstanceID.NotFound";
  Instant throttles_until;
  Instant refuses_until;
  Instant loses_replies_until;
  Instant fails_later_pages_until;
  Instant lists_nothing_until;
  Instant ignores_terminations_until;
  Instant sold_out_until;
  Instant broken_until;  // What is launched before then never comes up.
  std::uint64_t calls = 0;

 private:
  core::CloudAnswer carry_out(const core::CloudCall& call, bool is_heard);
  core::CloudAnswer launch(const core::CloudCall& call);
  core::CloudAnswer repeat_launch(const pb::Order& order);
  Instance& create(const std::string& owner);
  void start(Instance& instance);
  core::CloudAnswer list(const core::CloudCall& call, bool is_heard);
  void excuse_if_overdue(Instance& instance, Instant since, const core::CloudCall& call);
  core::CloudAnswer terminate(const core::CloudCall& call);
  core::CloudAnswer tell_health(const core::CloudCall& call);
  std::optional<core::CloudFault> find_bad_id(const std::vector<std::string>& ids);
  [[nodiscard]] bool is_forgotten(const Instance& instance) const;
  void check_cap(const pb::Queue& queue) const;
  void check_for_leaks();
  Duration draw(Span span) { return timeline_.random.between(span.least, span.most); }

  Timeline& timeline_;
  Guests& guests_;
  std::map<std::uint64_t, std::string> orders_;  // Those that were carried out, by token.
  std::map<core::CloudCall::Kind, std::uint64_t> calls_by_kind_;
};

// At the simulation's pace.
inline constexpr Duration kInfoTimeout = 18s;

pb::Recipe make_recipe(const std::vector<std::string>& types, bool has_template = false);

}  // namespace towline::sim
