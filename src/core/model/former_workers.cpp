#include "core/model/former_workers.hpp"

#include "base/check.hpp"
#include "base/containers.hpp"

namespace towline::core {
namespace {

// Both give it as a config that has nothing else.
std::string take_hardware(pb::WorkerConfig& config) {
  pb::WorkerConfig hardware;
  hardware.mutable_cpus()->Swap(config.mutable_cpus());
  hardware.set_allocated_hardware(config.release_hardware());
  return hardware.SerializeAsString();
}

std::string take_cards(pb::WorkerConfig& config) {
  pb::WorkerConfig cards;
  cards.mutable_cards()->Swap(config.mutable_cards());
  return cards.SerializeAsString();
}

}  // namespace

void FormerWorkers::add(WorkerRecord worker) {
  const WorkerId id = worker.id;
  crashed_ += worker.has_crashed() ? 1 : 0;
  const pb::Activity timeline = worker.load.busy.saved();
  pb::WorkerConfig config = std::move(worker.config);
  const std::string& hardware = *shared_.insert(take_hardware(config)).first;
  const std::string& cards = *shared_.insert(take_cards(config)).first;
  config.clear_hostname();
  config.clear_manager_job();
  entries_[id] = {static_cast<Stint&&>(worker), config.SerializeAsString(), &hardware, &cards};
  set_timeline(id, timeline);
}

const Stint* FormerWorkers::find(WorkerId id) const {
  const Entry* entry = find_in(entries_, id);
  return entry != nullptr ? &entry->stint : nullptr;
}

Stint* FormerWorkers::find(WorkerId id) {
  Entry* entry = find_in(entries_, id);
  return entry != nullptr ? &entry->stint : nullptr;
}

const Stint* FormerWorkers::first_from(WorkerId id) const {
  const auto next = entries_.lower_bound(id);
  return next != entries_.end() ? &next->second.stint : nullptr;
}

std::vector<const Stint*> FormerWorkers::all() const {
  std::vector<const Stint*> stints;
  stints.reserve(entries_.size());
  for (const auto& [id, entry] : entries_) stints.push_back(&entry.stint);
  return stints;
}

pb::WorkerConfig FormerWorkers::config_of(WorkerId id) const {
  const Entry& entry = entries_.at(id);
  pb::WorkerConfig config;
  TOWLINE_CHECK(config.ParseFromString(entry.config + *entry.hardware + *entry.cards));
  config.set_hostname(entry.stint.hostname);
  config.set_manager_job(entry.stint.manager_job);
  return config;
}

Activity FormerWorkers::timeline_of(WorkerId id) const {
  pb::Activity saved;
  if (const auto* bytes = find_in(timelines_, std::pair{entries_.at(id).stint.gone_at, id})) {
    TOWLINE_CHECK(saved.ParseFromString(*bytes));
  }
  Activity timeline{limits::kBinsPerWorker};
  timeline.restore(saved);
  return timeline;
}

void FormerWorkers::set_timeline(WorkerId id, const pb::Activity& timeline) {
  if (timeline.whole().empty()) return;
  timelines_[{entries_.at(id).stint.gone_at, id}] = timeline.SerializeAsString();
}

void FormerWorkers::shed_timelines(std::size_t kept) {
  has_shed_ = has_shed_ || timelines_.size() > kept;
  while (timelines_.size() > kept) timelines_.erase(timelines_.begin());
}

}  // namespace towline::core
