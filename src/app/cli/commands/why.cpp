// towline why
#include "app/cli/commands/lookup.hpp"
#include "io/log.hpp"

namespace towline::app {
namespace {

constexpr std::size_t kMostJobsExplained = 20;

struct Question {
  pb::Selector jobs = select_all();
  std::optional<std::uint32_t> task;
};

// Other commands print a task as JOB@TASK.
Result<Question> parse_question(std::string_view text) {
  const std::size_t mark = text.find_first_of(".@");
  if (mark == std::string_view::npos) return Question{TRY(parse_selector(text))};
  return Question{TRY(parse_last_or_id(text.substr(0, mark))),
                  TRY(parse_count(text.substr(mark + 1)))};
}

class Why : public Command {
 public:
  void declare(Syntax& syntax) override {
    syntax.option("JOB", "JOB", question_, parse_question,
                  "3, 1-5 or `last`, or one task as 3.17 [the jobs whose tasks wait]");
  }

  Result<> run(Context& context) override {
    auto jobs = TRY(find_jobs(context, question_.jobs, IfMissing::fail));
    if (question_.jobs.kind() == pb::Selector::ALL) {
      std::erase_if(jobs, [](const pb::JobInfo& job) { return job.counts().waiting() == 0; });
      if (jobs.size() > kMostJobsExplained) {
        io::log(Level::info,
                "These are the first {} of {} jobs whose tasks wait; name others by their ids",
                kMostJobsExplained, jobs.size());
        jobs.resize(kMostJobsExplained);
      }
    }
    std::vector<pb::Reply::Reasons> answers;
    answers.reserve(jobs.size());
    for (const pb::JobInfo& job : jobs) {
      answers.push_back(TRY(context.client().why(JobId{job.id()}, question_.task)));
    }
    context.view.reasons(answers);
    return {};
  }

 private:
  Question question_;
};

}  // namespace

void add_why_command(Commands& commands) {
  add<Why>(commands, "why", "Say why tasks are not running", "why last");
}

}  // namespace towline::app
