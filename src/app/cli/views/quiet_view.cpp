// --output-mode=quiet: bare lines for scripts.
#include "app/cli/views/view.hpp"
#include "app/cli/views/wording.hpp"
#include "app/cli/views/worker_wording.hpp"
#include "core/model/summaries.hpp"

namespace towline::app {
namespace {

class QuietView : public View {
 public:
  explicit QuietView(Console& console) : console_(console) {}

  void server(const pb::ServerInfo& /*info*/,
              const std::optional<std::string>& directory) override {
    if (directory) console_.line(*directory);
  }

  void submitted(JobId job) override { console_.line(std::to_string(raw(job))); }

  void job_summary(const JobsByState& jobs) override {
    for (const auto& [state, count] : jobs) {
      if (state != pb::OPENED) console_.line(fmt::format("{} {}", name_of(state), count));
    }
  }

  void job_list(std::span<const pb::JobInfo> jobs, std::size_t /*hidden*/,
                bool /*verbose*/) override {
    for (const pb::JobInfo& job : jobs) {
      console_.line(
          fmt::format("{} {}", job.id(), name_of(core::job_state(job.counts(), job.is_open()))));
    }
  }

  void reasons(std::span<const pb::Reply::Reasons> answers) override {
    for (const pb::Reply::Reasons& answer : answers) {
      for (const pb::Reason& reason : answer.reasons()) {
        console_.line(fmt::format("{} {} {}", answer.job().id(), reason.kind(), reason.tasks()));
      }
    }
  }

  void worker_list(Workers workers) override {
    for (const pb::WorkerInfo& worker : workers) {
      console_.line(fmt::format("{} {}", worker.id(), state_of(worker)));
    }
  }

 private:
  Console& console_;
};

}  // namespace

std::unique_ptr<View> make_quiet_view(Console& console) {
  return std::make_unique<QuietView>(console);
}

}  // namespace towline::app
