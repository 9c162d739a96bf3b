#include "core/model/policy.hpp"

#include <algorithm>
#include <cmath>

#include "base/duration.hpp"
#include "base/limits.hpp"
#include "base/signals.hpp"
#include "core/model/resources.hpp"
#include "core/model/summaries.hpp"

namespace towline::core {
namespace {

constexpr std::uint32_t kHighestStatus = 255;
constexpr std::uint64_t kMostMemory = std::uint64_t{1} << 50U;
constexpr std::uint32_t kMemoryRetries = 3;  // For a task with a factor, and no retries.
constexpr Duration kLongestBackoff = 1h;
constexpr Duration kShortestRequeue = 1s;  // Or a task that always asks would spin.
constexpr Duration kTimeToInstallHandlers = 1s;

Result<> validate_retries(const pb::Policy& policy) {
  if (policy.retries() > limits::kRetries) return fail("--retries is at most {}", limits::kRetries);
  if (policy.retry_delay() < 0 || Duration{policy.retry_delay()} > limits::kDuration) {
    return fail("--retry-delay is out of range");
  }
  for (const auto* codes : {&policy.retry_on(), &policy.requeue_on()}) {
    const auto is_odd = [](std::uint32_t code) { return code == 0 || code > kHighestStatus; };
    if (std::cmp_greater(codes->size(), kHighestStatus) || std::ranges::any_of(*codes, is_odd)) {
      return fail("an exit code for --retry-on or --requeue-on must be from 1 to 255");
    }
  }
  if (const auto both = std::ranges::find_first_of(policy.retry_on(), policy.requeue_on());
      both != policy.retry_on().end()) {
    return fail("exit code {} is in both --retry-on and --requeue-on; leave it in one", *both);
  }
  const bool reruns = !policy.requeue_on().empty() || policy.memory_factor() != 0;
  if (policy.retries() > 0 ||
      (policy.retry_on().empty() && (policy.retry_delay() == 0 || reruns))) {
    return {};
  }
  return fail("--retry-on and --retry-delay do nothing without --retries; add that");
}

void replace_need(pb::TaskSpec& task, const pb::Need& need) {
  Variants variants = variants_of(task);
  for (pb::Variant& variant : variants) {
    if (variant.nodes() > 0) continue;
    auto& needs = *variant.mutable_needs();
    const auto same = std::ranges::find(needs, need.resource(), &pb::Need::resource);
    if (same != needs.end()) needs.erase(same);
    if (need.amount() > 0 || need.policy() == pb::Need::ALL) *needs.Add() = need;
  }
  set_variants(task, std::move(variants));
}

bool is_retryable(const pb::Policy& policy, const pb::Outcome& failure) {
  return policy.retries() > 0 && (policy.retry_on().empty() ||
                                  std::ranges::count(policy.retry_on(), exit_status(failure)) > 0);
}

Duration backoff(const pb::Policy& policy, std::uint32_t retries) {
  Duration delay = span_from(policy.retry_delay());
  for (; retries > 0 && delay < kLongestBackoff; --retries) {
    delay = std::min(2 * delay, kLongestBackoff);
  }
  return delay;
}

}  // namespace

Result<> validate_policy(const pb::TaskSpec& task) {
  const pb::Policy& policy = task.policy();
  TRY(validate_retries(policy));
  const Duration lead{policy.warn_lead()};
  if (std::max(policy.stop_signal(), policy.warn_signal()) > kLastSignal || lead < 0s ||
      lead > limits::kDuration || (lead == 0s) != (policy.warn_signal() == 0)) {
    return fail("a signal, or the lead of --warn-signal, is out of range");
  }
  if (policy.warn_signal() == kSigKill || policy.warn_signal() == kSigStop ||
      policy.stop_signal() == kSigStop) {
    return fail("no task can handle SIGKILL or SIGSTOP; use a signal like USR1 or TERM");
  }
  if (task.time_limit() > 0 && lead >= Duration{task.time_limit()}) {
    return fail(
        "a warning {} ahead would come before the task starts; raise its --time-limit of {}",
        format_duration(lead), format_duration(Duration{task.time_limit()}));
  }
  if (policy.memory() != 0 && (policy.memory() < limits::kMiB || policy.memory() > kMostMemory)) {
    return fail("--mem must be from 1 MiB to 1024 TiB");
  }
  if (policy.memory() != 0 && std::ranges::any_of(task.variants(), &pb::Variant::nodes)) {
    return fail("--nodes takes whole workers, with all their memory; drop --mem");
  }
  if (policy.is_call() && (task.out().kind() != pb::Sink::RELAY ||
                           task.err().kind() != pb::Sink::RELAY || task.input().empty())) {
    return fail("a call needs an input, and a client that takes its output");
  }
  if (policy.memory_factor() == 0) return {};
  if (policy.memory() == 0) return fail("--retry-mem-factor needs a --mem to start from");
  if (policy.memory_factor() > 1 && policy.memory_factor() <= 100) return {};
  return fail("--retry-mem-factor must be above 1, and at most 100");
}

Duration time_needed(const pb::Policy& policy, const pb::Variant& variant) {
  const Duration lead = span_from(policy.warn_lead());
  return std::max(span_from(variant.min_time()), lead > 0s ? lead + kTimeToInstallHandlers : lead);
}

void set_memory(pb::TaskSpec& task, std::uint64_t bytes) {
  task.mutable_policy()->set_memory(bytes);
  replace_need(task, make_need(kMemory, bytes / limits::kKiB * kUnit / limits::kKiB));
}

void grow_memory(pb::TaskSpec& task, std::uint32_t steps) {
  if (steps == 0 || task.policy().memory() == 0) return;
  auto bytes = static_cast<double>(task.policy().memory());
  for (; steps > 0; --steps) {
    bytes = std::min(bytes * task.policy().memory_factor(), static_cast<double>(kMostMemory));
  }
  set_memory(task, static_cast<std::uint64_t>(std::ceil(bytes / limits::kMiB)) * limits::kMiB);
}

void apply_edit(const pb::Edit& edit, pb::TaskSpec& task) {
  if (edit.has_priority()) task.set_priority(edit.priority());
  if (edit.has_time_limit()) task.set_time_limit(edit.time_limit());
  for (const pb::Need& need : edit.needs()) replace_need(task, need);
  if (edit.has_memory()) set_memory(task, edit.memory());
  if (edit.has_memory() && edit.memory() == 0) task.mutable_policy()->clear_memory_factor();
  if (!edit.has_min_time()) return;
  Variants variants = variants_of(task);
  for (pb::Variant& variant : variants) variant.set_min_time(edit.min_time());
  set_variants(task, std::move(variants));
}

bool asks_for_requeue(const pb::Policy& policy, const pb::Outcome& outcome) {
  return outcome.kind() == pb::Outcome::EXITED &&
         std::ranges::count(policy.requeue_on(), outcome.code()) > 0;
}

bool may_be_the_workers_fault(const pb::Policy& policy, const pb::Outcome& failure) {
  switch (failure.kind()) {
    case pb::Outcome::STOPPED:
    case pb::Outcome::CRASH_LIMIT:
    case pb::Outcome::NOT_RESTARTED:
    case pb::Outcome::OUT_OF_MEMORY:
      return false;
    default:
      return !asks_for_requeue(policy, failure);
  }
}

bool is_pardonable(const pb::Policy& policy, const pb::Outcome& failure) {
  return may_be_the_workers_fault(policy, failure) &&
         (failure.kind() == pb::Outcome::NOT_STARTED || is_retryable(policy, failure));
}

std::optional<pb::PastAttempt::Sequel> judge_failure(const pb::Policy& policy,
                                                     const pb::Outcome& failure, WallTime now,
                                                     pb::Reruns& reruns) {
  if (asks_for_requeue(policy, failure)) {
    reruns.set_rests_until(to_unix_ns(now + std::max(backoff(policy, 0), kShortestRequeue)));
    return pb::PastAttempt::REQUEUED;
  }
  const bool grows = failure.kind() == pb::Outcome::OUT_OF_MEMORY && policy.memory_factor() != 0;
  const std::uint32_t allowed = grows && policy.retries() == 0 ? kMemoryRetries : policy.retries();
  if (reruns.retries() >= allowed || (!grows && !is_retryable(policy, failure))) return {};
  if (policy.retry_delay() > 0) {
    reruns.set_rests_until(to_unix_ns(now + backoff(policy, reruns.retries())));
  }
  reruns.set_retries(reruns.retries() + 1);
  if (grows) reruns.set_memory_steps(reruns.memory_steps() + 1);
  return pb::PastAttempt::RETRIED;
}

// A task that has only lost its worker overwrites its output, as in hq.
bool keeps_outputs(const pb::Policy& policy, const pb::Reruns& reruns) {
  return !is_empty(policy) || std::ranges::any_of(reruns.past(), [](const auto& past) {
    return past.sequel() != pb::PastAttempt::INTERRUPTED;
  });
}

std::string aside_suffix(std::uint32_t instance) { return fmt::format(".attempt-{}", instance); }

}  // namespace towline::core
