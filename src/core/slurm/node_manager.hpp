// The decisions of `slurm-cloud manage`, as a state machine without I/O.
//
// It works from what Slurm shows, so a request that is lost only delays it. One scontrol runs at a
// time, and after updates nothing is decided until the nodes have been read again: an update can
// fail in part, and can succeed and do nothing.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/server/commit_queue.hpp"
#include "core/slurm/node_group.hpp"

namespace towline::core {

// From another `slurm-cloud` command.
struct NodeRequest {
  enum class Verb : std::uint8_t { resume, suspend, retry };

  Verb verb{};
  WallTime made_at;
  std::vector<std::string> nodes;
  std::vector<std::vector<std::string>> jobs;  // The nodes that each needs together.
};

struct NodeManagerEffects {
  std::vector<CloudCall> calls;      // Answer each with on_cloud_answer().
  std::optional<Scontrol> scontrol;  // Answer with on_scontrol().
  std::optional<std::string> write;  // Answer with on_written().
  std::vector<Note> notes;
  bool is_heartbeat_due = false;
};

// An error if the settings have lost sight of instances that the records have.
Result<> check_continuity(const Queues& records, const SlurmCloudSettings& settings);

class NodeManager final : NodeGroup::Owner {
 public:
  NodeManager(Now now, Queues records, SlurmCloudSettings settings, std::uint64_t seed);
  NodeManager(const NodeManager&) = delete;
  NodeManager& operator=(const NodeManager&) = delete;

  void on_request(Now now, const NodeRequest& request);
  void on_scontrol(Now now, const Result<std::string>& output);
  void on_cloud_answer(Now now, const CloudCall& call, const CloudAnswer& answer);
  void on_written(Now now, const Result<>& written);

  NodeManagerEffects settle(Now now);
  [[nodiscard]] Deadline next_deadline() const;

  [[nodiscard]] const Queues& records() const { return records_; }
  [[nodiscard]] pb::FleetReply describe(Now now) const;

 private:
  enum class Awaiting : std::uint8_t { nothing, version, nodes, update };
  // Nodes that get instances together, or not at all.
  using Party = std::map<QueueId, std::vector<std::string>>;

  void store(Now now, pb::Queue queue) override;
  void store(Now now, pb::Allocation instance) override;
  void call(CloudCall call) override;
  void note(Level level, std::string text) override { notes_.push_back({level, std::move(text)}); }
  [[nodiscard]] bool hears_slurm() const override { return hears_slurm_; }

  void open_group(Now now, const std::string& name, std::uint64_t seed);
  std::optional<Scontrol> next_scontrol(Instant now);
  void read_by(Instant when) { read_at_ = std::min(read_at_, when); }

  // launches.cpp: instances for the nodes that wait.
  void review(Now now);
  std::vector<Party> form_parties(Now now, NodeUpdates& updates);
  void serve(Now now, const std::vector<Party>& parties, NodeUpdates& updates);

  Queues records_;
  const SlurmCloudSettings settings_;
  const Tuning& tuning_ = settings_.tuning;
  CommitQueue commits_;
  SlurmNodes nodes_;
  std::map<QueueId, NodeGroup> groups_;
  std::map<std::string, std::uint64_t> jobs_;   // Of nodes that were resumed; 0 is none.
  std::map<std::string, Instant> unannounced_;  // Seen powering up, with no request yet.
  std::uint64_t last_job_ = 0;
  std::optional<Binding> binding_;
  std::deque<Scontrol> updates_;
  Awaiting awaiting_ = Awaiting::nothing;
  Instant read_at_;
  Instant version_expires_at_;
  bool hears_slurm_ = false;
  bool has_fresh_nodes_ = false;
  bool is_read_overtaken_ = false;  // The one under way may show nodes that are off as on.
  bool is_review_due_ = false;
  bool is_heartbeat_due_ = false;
  std::string slurm_trouble_;
  std::vector<Note> notes_;
};

}  // namespace towline::core
