// How a pool sees its instances to their end.
#include <algorithm>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "core/cloud/pool.hpp"

namespace towline::core {
namespace {

bool needs_terminating(const pb::Allocation& instance) {
  return instance.is_unwanted() && instance.instance().phase() < pb::Instance::SHUTTING_DOWN;
}

}  // namespace

// The first reason stands, so no instance is counted twice.
void Pool::release(Now now, std::uint32_t number, std::string_view why, Ending ending,
                   Duration delay) {
  pb::Allocation instance = record_.open.at(number);
  if (instance.is_unwanted()) return;
  instance.set_is_unwanted(true);
  instance.set_remark(printable(why));
  instance.set_state(ending == Ending::routine ? pb::Allocation::FINISHED : pb::Allocation::FAILED);
  Watch& watch = watches_.at(number);
  watch.terminate_at = now.instant + delay;
  store(now, instance);
  if (ending == Ending::broken && !instance.has_booted() && !watch.is_inherited) {
    count_boot_failure(now, instance);
  }
  wake_by(now.instant);
  look_soon(now.instant);
}

void Pool::close_down(Now now, const std::string& why) {
  if (closing_because_) return;
  closing_because_ = why;
  while (!orphans_.empty()) claim(now, std::string{orphans_.begin()->first});
  for (auto& [number, watch] : watches_) {
    release(now, number, why, Ending::routine);
    watch.terminate_at = now.instant;
  }
  for (Line& each : lines_) each.not_before = now.instant;
  wake_by(now.instant);
}

void Pool::terminate_unwanted(Instant now) {
  std::vector<std::string> ids;
  for (const auto& [number, instance] : record_.open) {
    if (!instance.is_unwanted() || ids.size() == terminate_batch_) continue;
    const Watch& watch = watches_.at(number);
    // One that was shutting down and is no longer listed is asked about, for its denial.
    if (!needs_terminating(instance) && watch.absences < 2) continue;
    if (may_call(now, Kind::terminate, watch.terminate_at)) ids.push_back(instance.id());
  }
  if (!ids.empty()) return call(Kind::terminate, std::move(ids));
  if (!line(Kind::terminate).is_busy) terminate_batch_ = limits::kInstancesPerTerminate;
}

// One bad id fails the call for all. If EC2 does not name it, it is found by halving.
void Pool::on_terminated(Now now, const CloudCall& call, const CloudAnswer& answer) {
  if (answer.faults.empty()) {
    // EC2 may agree and do nothing, so what is not seen to end is terminated again.
    for (const std::string& id : call.ids) {
      if (const pb::Allocation* instance = find(id)) {
        watches_.at(instance->number()).terminate_at = now.instant + tuning_.lag;
      }
    }
    for (const InstanceReport& report : answer.instances) {
      const pb::Allocation* instance = find(report.id);
      if (instance != nullptr && instance->is_unwanted()) observe(now, *instance, report);
    }
    return;
  }
  const CloudFault& fault = answer.faults.front();
  if (!may_be_about_one_id(fault)) return;
  bool is_named = false;
  for (const std::string& id : call.ids) {
    if (call.ids.size() > 1 && !fault.message.contains(id)) continue;
    is_named = true;
    on_denied(now, id, fault);
  }
  if (!is_named) terminate_batch_ = (call.ids.size() + 1) / 2;
}

// A young instance is denied too. If one is written off in error, it comes back as an orphan.
void Pool::on_denied(Now now, const std::string& id, const CloudFault& fault) {
  const pb::Allocation* found = find(id);
  if (found == nullptr) return;
  Watch& watch = watches_.at(found->number());
  watch.terminate_at = now.instant + std::min(tuning_.backoff(++watch.denials), tuning_.lag);
  if (!fault.code.starts_with("InvalidInstanceID")) tenant_.complain(now, describe(fault));
  const Instant forgotten_at = watch.listed_at + info_timeout() + tuning_.orphan_grace();
  if (watch.absences < 2 || now.instant < forgotten_at) return;
  pb::Allocation instance = *found;
  instance.set_is_gone(true);
  store(now, std::move(instance));
}

bool Pool::is_busy() const {
  if (line(Kind::launch).is_busy || line(Kind::terminate).is_busy) return true;
  return !leftovers().empty();
}

std::vector<std::string> Pool::leftovers() const {
  std::vector<std::string> left;
  for (const auto& [number, instance] : record_.open) {
    if (instance.instance().phase() < pb::Instance::SHUTTING_DOWN) left.push_back(instance.id());
  }
  if (on_order() > 0) {
    left.push_back(fmt::format("up to {} with the tag {}={}", counted(on_order(), "instance"),
                               kOwnerTag, recipe().owner()));
  }
  return left;
}

}  // namespace towline::core
