// --output-mode=json: one document per command, with keys in alphabetical order.
#include "app/cli/views/alloc_json.hpp"
#include "app/cli/views/diagnosis_json.hpp"
#include "app/cli/views/job_json.hpp"
#include "app/cli/views/lease_json.hpp"
#include "app/cli/views/view.hpp"
#include "app/cli/views/wording.hpp"
#include "app/cli/views/worker_json.hpp"
#include "base/text.hpp"
#include "core/client/job_stats.hpp"

namespace towline::app {
namespace {

using json::or_null;
using json::time;

// Writes a document a part at a time, laid out as if it had been dumped whole.
class JsonStream {
 public:
  explicit JsonStream(Console& console) : console_(console) {}

  void open(char bracket, std::string_view key = {}) {
    begin_item(key);
    console_.write({&bracket, 1});
    closers_ += bracket == '[' ? ']' : '}';
    is_first_ = true;
  }

  void value(const Json& json, std::string_view key = {}) {
    begin_item(key);
    const std::string text = json.dump(2, ' ', false, Json::error_handler_t::replace);
    bool is_first_line = true;
    for (const std::string_view line : split(text, '\n')) {
      if (!std::exchange(is_first_line, false)) new_line();
      console_.write(line);
    }
    end_item();
  }

  void close() {
    const char closer = closers_.back();
    closers_.pop_back();
    if (!is_first_) new_line();
    console_.write({&closer, 1});
    end_item();
  }

  [[nodiscard]] bool has_begun() const { return has_begun_; }

  // For an error in the middle of a document.
  void abandon() {
    if (!std::exchange(closers_, {}).empty()) console_.write("\n");
  }

 private:
  void begin_item(std::string_view key) {
    has_begun_ = true;
    if (closers_.empty()) return;
    if (!is_first_) console_.write(",");
    new_line();
    if (!key.empty()) console_.write(fmt::format("\"{}\": ", key));
  }

  void end_item() {
    is_first_ = false;
    if (closers_.empty()) console_.write("\n");
  }

  void new_line() { console_.write("\n" + std::string(2 * closers_.size(), ' ')); }

  Console& console_;
  std::string closers_;
  bool is_first_ = true;
  bool has_begun_ = false;
};

class JsonView : public View {
 public:
  explicit JsonView(Console& console) : out_(console) {}

  void server(const pb::ServerInfo& info, const std::optional<std::string>& directory) override {
    out_.value({{"server_dir", or_null(directory.has_value(), directory.value_or(""))},
                {"server_uid", info.uid()},
                {"client_host", info.client_host()},
                {"client_port", info.client_port()},
                {"worker_host", info.worker_host()},
                {"worker_port", info.worker_port()},
                {"version", info.version()},
                {"pid", info.pid()},
                {"start_date", time(info.started_at())},
                {"journal_path", info.journal_path()},
                {"journal_trouble", json::unless_empty(info.journal_trouble())}});
  }

  void submitted(JobId job) override { out_.value({{"id", raw(job)}}); }

  void job_summary(const JobsByState& jobs) override { out_.value(json::job_summary(jobs)); }

  void job_list(std::span<const pb::JobInfo> jobs, std::size_t /*hidden*/,
                bool /*verbose*/) override {
    out_.open('[');
    for (const pb::JobInfo& job : jobs) out_.value(json::job(job));
    out_.close();
  }

  Result<> job_info(Jobs jobs, const Hostnames& /*hosts*/) override {
    out_.open('[');
    for (const JobReport& job : jobs) {
      out_.open('{');
      out_.value(time(job.info.ended_at()), "finished_at");
      if (job.info.gate().ByteSizeLong() > 0) out_.value(json::gate(job.info.gate()), "gate");
      out_.value(json::job(job.info), "info");
      out_.value(or_null(job.info.has_max_fails(), job.info.max_fails()), "max_fails");
      out_.value(time(job.info.submitted_at()), "started_at");
      TRY(submits(job));
      TRY(tasks({&job, 1}, "tasks"));
      out_.value(json::unless_empty(job.info.waits_for()), "waits_for");
      out_.close();
    }
    out_.close();
    return {};
  }

  Result<> task_list(Jobs jobs, const Hostnames& /*hosts*/, bool /*verbose*/) override {
    std::map<std::string, const JobReport*> by_key;
    for (const JobReport& job : jobs) by_key[std::to_string(job.info.id())] = &job;
    out_.open('{');
    for (const auto& [key, job] : by_key) TRY(tasks({job, 1}, key));
    out_.close();
    return {};
  }

  Result<> task_info(Jobs jobs, const Hostnames& /*hosts*/, bool /*verbose*/) override {
    return tasks(jobs, {});
  }

  void task_ids(const std::map<JobId, IdSet>& by_job) override {
    std::map<std::string, const IdSet*> by_key;
    for (const auto& [job, ids] : by_job) by_key[std::to_string(raw(job))] = &ids;
    out_.open('{');
    for (const auto& [key, ids] : by_key) {
      out_.open('[', key);
      for (std::uint64_t at = 0; at < ids->size(); ++at) out_.value(ids->at(at));
      out_.close();
    }
    out_.close();
  }

  void task_explain(const core::Explanation& explanation) override {
    out_.value(json::explanation(explanation));
  }

  void preview(const core::Preview& preview) override { out_.value(json::preview(preview)); }

  void job_stats(const std::vector<core::JobStats>& jobs) override {
    out_.open('[');
    for (const core::JobStats& stats : jobs) out_.value(json::stats(stats));
    out_.close();
  }

  void steered(const std::map<JobId, std::uint64_t>& tasks) override {
    out_.open('[');
    for (const auto& [job, count] : tasks) out_.value({{"id", raw(job)}, {"tasks", count}});
    out_.close();
  }

  void reasons(std::span<const pb::Reply::Reasons> answers) override {
    out_.open('[');
    for (const pb::Reply::Reasons& answer : answers) out_.value(json::reasons(answer));
    out_.close();
  }

  void worker_list(Workers workers) override { worker_info(workers, false); }

  void worker_info(Workers workers, bool with_load) override {
    out_.open('[');
    for (const pb::WorkerInfo& worker : workers) out_.value(json::worker(worker, with_load));
    out_.close();
  }

  void queue_list(Queues queues) override {
    out_.open('[');
    for (const pb::QueueInfo& queue : queues) out_.value(json::queue(queue));
    out_.close();
  }

  void queue_info(const pb::QueueInfo& /*queue*/, Allocations allocations) override {
    out_.open('[');
    for (const pb::Allocation& allocation : allocations) out_.value(json::allocation(allocation));
    out_.close();
  }

  void node_groups(const pb::FleetReply& status) override { out_.value(json::node_groups(status)); }

  void lease_list(const pb::LeaseReply& reply) override {
    Json list = Json::array();
    for (const pb::LeaseInfo& each : reply.leases()) list.push_back(json::lease(each));
    out_.value(list);
  }

  void lease_info(const pb::LeaseInfo& lease) override { out_.value(json::lease(lease)); }

  void cards(const pb::LeaseReply& reply) override {
    Json list = Json::array();
    for (const pb::CardInfo& each : reply.cards()) list.push_back(json::card(each));
    out_.value(list);
  }

  void hardware(const pb::Hardware& hardware) override { out_.value(json::hardware(hardware)); }

  void stream_summary(const std::string& path, const core::StreamSummary& summary) override {
    out_.value(json::stream_summary(path, summary));
  }

  [[nodiscard]] bool allows_raw_output() const override { return false; }
  void stand_aside() override { stands_aside_ = true; }

  void finish() override {
    if (!out_.has_begun() && !stands_aside_) out_.value(Json::object());
  }

  void error(const std::string& message) override {
    out_.abandon();
    out_.value({{"error", message}});
  }

 private:
  Result<> submits(const JobReport& job) {
    const std::vector<pb::SubmitInfo> all = TRY(job.submits());
    const auto describe = [&](const pb::TaskInfo& /*task*/, const pb::TaskSpec& spec) {
      out_.value(json::description(job.shown(spec)));
      return Result<>{};
    };
    out_.open('[', "submits");
    for (std::uint32_t number = 0; number < all.size(); ++number) {
      out_.open('{');
      if (all[number].is_graph()) {
        out_.open('[', "graph");
        TRY(job.for_each_task_of(number, describe));
        out_.close();
      } else {
        out_.value(json::description(job.shown(all[number].task())), "array");
      }
      out_.close();
    }
    out_.close();
    return {};
  }

  Result<> tasks(Jobs jobs, std::string_view key) {
    out_.open('[', key);
    for (const JobReport& job : jobs) {
      TRY(job.for_each_task([&](const pb::TaskInfo& task, const pb::TaskSpec& spec) {
        out_.value(json::task(job, task, spec));
        return Result<>{};
      }));
    }
    out_.close();
    return {};
  }

  JsonStream out_;
  bool stands_aside_ = false;
};

}  // namespace

std::unique_ptr<View> make_json_view(Console& console) {
  return std::make_unique<JsonView>(console);
}

}  // namespace towline::app
