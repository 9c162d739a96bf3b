// The output modes. A command fetches its data and hands it to the view that the user chose.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "app/cli/views/console.hpp"
#include "app/cli/views/job_report.hpp"
#include "base/id_set.hpp"
#include "base/ids.hpp"
#include "client.pb.h"
#include "core/stream/summary.hpp"

namespace towline::core {
struct Explanation;
struct JobStats;
struct Preview;
}  // namespace towline::core

namespace towline::app {

// What is not overridden prints nothing.
class View {
 public:
  using Jobs = std::span<const JobReport>;
  using JobsByState = std::vector<std::pair<pb::TaskState, std::uint64_t>>;
  using Workers = std::span<const pb::WorkerInfo>;
  using Queues = std::span<const pb::QueueInfo>;
  using Allocations = std::span<const pb::Allocation>;

  virtual ~View() = default;

  // `directory` is given only by the server itself, at its start.
  virtual void server(const pb::ServerInfo& /*info*/,
                      const std::optional<std::string>& /*directory*/) {}
  virtual void submitted(JobId job) = 0;
  virtual void opened(JobId job) { submitted(job); }
  virtual void job_summary(const JobsByState& jobs) = 0;
  virtual void job_list(std::span<const pb::JobInfo> jobs, std::size_t hidden, bool verbose) = 0;
  virtual Result<> job_info(Jobs /*jobs*/, const Hostnames& /*hosts*/) { return {}; }
  virtual Result<> task_list(Jobs /*jobs*/, const Hostnames& /*hosts*/, bool /*verbose*/) {
    return {};
  }
  virtual Result<> task_info(Jobs /*jobs*/, const Hostnames& /*hosts*/, bool /*verbose*/) {
    return {};
  }
  virtual void task_ids(const std::map<JobId, IdSet>& /*by_job*/) {}
  virtual void task_explain(const core::Explanation& /*explanation*/) {}
  virtual void preview(const core::Preview& /*preview*/) {}
  virtual void job_stats(const std::vector<core::JobStats>& /*jobs*/) {}
  // How many tasks of each job an order has affected.
  virtual void steered(const std::map<JobId, std::uint64_t>& /*tasks*/) {}
  virtual void reasons(std::span<const pb::Reply::Reasons> answers) = 0;
  virtual void worker_list(Workers workers) = 0;
  virtual void worker_info(Workers /*workers*/, bool /*with_load*/) {}
  virtual void queue_list(Queues /*queues*/) {}
  virtual void queue_info(const pb::QueueInfo& /*queue*/, Allocations /*allocations*/) {}
  virtual void node_groups(const pb::FleetReply& /*status*/) {}
  virtual void lease_list(const pb::LeaseReply& /*reply*/) {}
  virtual void lease_info(const pb::LeaseInfo& /*lease*/) {}
  virtual void cards(const pb::LeaseReply& /*reply*/) {}
  virtual void hardware(const pb::Hardware& /*hardware*/) {}
  virtual void stream_summary(const std::string& /*path*/, const core::StreamSummary& /*summary*/) {
  }

  [[nodiscard]] virtual bool allows_raw_output() const { return true; }
  // For a command whose stdout is not the view's to add to.
  virtual void stand_aside() {}
  // Every command ends with one of these two.
  virtual void finish() {}
  virtual void error(const std::string& message);
};

std::unique_ptr<View> make_table_view(Console& console);
std::unique_ptr<View> make_json_view(Console& console);
std::unique_ptr<View> make_quiet_view(Console& console);

}  // namespace towline::app
