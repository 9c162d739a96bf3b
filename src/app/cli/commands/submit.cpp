// towline submit, and job submit-file
#include "app/cli/commands/leasing.hpp"
#include "app/cli/commands/lookup.hpp"
#include "app/cli/commands/waiting.hpp"
#include "app/cli/input/entries.hpp"
#include "app/cli/input/job_file.hpp"
#include "app/cli/input/job_flags.hpp"
#include "app/cli/input/job_warnings.hpp"
#include "app/cli/input/shell_words.hpp"
#include "app/cli/input/task_defaults.hpp"
#include "app/client/wake.hpp"
#include "base/limits.hpp"
#include "core/client/preview.hpp"
#include "core/model/spec.hpp"
#include "io/files.hpp"
#include "io/log.hpp"

namespace towline::app {
namespace {

constexpr std::size_t kJobFileBytes = 2048 * limits::kMiB;

class Submitter : public Command {
 public:
  void declare(Syntax& syntax) override {
    syntax.option("--job", "ID", open_job_, parse_count, "Add the tasks to this open job");
    syntax.flag("--dry-run", is_dry_run_, "Check it and show what would run; needs no server");
  }

 protected:
  Result<> preview(Context& context, Submission submission) const {
    submission.spec.set_into_job(open_job_.value_or(0));
    TRY(core::validate(submission.spec));
    context.view.preview(TRY(core::preview_of(submission.spec, submission.graph)));
    return {};
  }

  Result<JobId> submit(Context& context, Submission submission) const {
    pb::JobSpec& spec = submission.spec;
    if (open_job_ == 0U) return fail("there is no job 0");
    spec.set_into_job(open_job_.value_or(0));
    if (!open_job_) spec.clear_shifts_ids();
    if (has_background_run(context.dir)) pass_on_environment(*spec.mutable_task(), true);
    TRY(resolve_last_job(context, spec));
    const Submitted submitted = TRY(context.client().submit(std::move(submission)));
    context.view.submitted(submitted.job);
    TRY(context.console.flush());
    if (!submitted.warning.empty()) io::log(Level::warn, "{}", submitted.warning);
    return submitted.job;
  }

  std::optional<std::uint32_t> open_job_;
  bool is_dry_run_ = false;
};

class Submit : public Submitter {
 public:
  void declare(Syntax& syntax) override {
    flags_.declare(syntax);
    Submitter::declare(syntax);
    syntax.flag("--wait", wait_, "Return only when the job has ended");
    syntax.flag("--progress", waiting_.shows_progress, "Wait, with a progress bar")
        .excludes("--wait");
    syntax.option("--on-notify", "COMMAND", waiting_.on_notify, parse_shell_words,
                  "While waiting, run this with each message of `task notify`");
  }

  Result<> run(Context& context) override {
    if (flags_.reads_stdin()) {
      context.console.line("Reading the tasks' input from stdin; Ctrl-D ends it.");
      TRY(context.console.flush());
    }
    const bool waits = wait_ || waiting_.shows_progress;
    const bool listens = !waiting_.on_notify.empty();
    if (listens && !waits) io::log(Level::warn, "--on-notify does nothing without --wait");
    pb::JobSpec spec = TRY(flags_.build(open_job_.has_value()));
    if (is_dry_run_) return preview(context, {std::move(spec)});
    if (waits && spec.task().terms().count() > 0 && !TRY(find_enclosing_cards(context)).empty()) {
      io::log(Level::warn, "This command holds cards while it waits; the job needs other ones");
    }
    const JobId job =
        TRY(submit(context, {.spec = std::move(spec), .keeps_notices = waits && listens}));
    if (!waits) return {};

    if (TRY(wait_for(context, {job}, waiting_)).unknown_jobs() == 0) return {};
    return fail(
        "the server no longer knows job {}: it was forgotten, or lost with a damaged part of the "
        "journal",
        raw(job));
  }

 private:
  JobFlags flags_{JobFlags::Style::batch};
  bool wait_ = false;
  Waiting waiting_;
};

class SubmitFile : public Submitter {
 public:
  void declare(Syntax& syntax) override {
    syntax.argument("FILE", path_, parse_path, "A job file, in TOML (- is stdin)");
    Submitter::declare(syntax);
  }

  Result<> run(Context& context) override {
    Submission submission = TRY(read());
    submission.spec.mutable_task()->set_submit_dir(TRY(io::current_directory()));
    if (open_job_ && (!submission.spec.name().empty() || submission.spec.has_max_fails())) {
      io::log(Level::warn,
              "The file's `name` and `max_fails` do nothing with --job; give them to `job open`");
    }
    if (!submission.spec.is_graph()) warn_of_likely_mistakes(submission.spec);
    if (is_dry_run_) return preview(context, submission);
    TRY(submit(context, std::move(submission)));
    return {};
  }

 private:
  [[nodiscard]] Result<Submission> read() const {
    const std::string name = path_ == "-" ? "stdin" : path_;
    return parse_job_file(TRY(decode_text(TRY(io::read_input(path_, kJobFileBytes)), name)), name);
  }

  std::string path_;
};

}  // namespace

void add_submit_command(Commands& commands, const std::string& path) {
  add<Submit>(commands, path, "Queue a command, or an array of them, and return at once",
              path + " --array 1-1000 --cpus 4 -- sh -c './simulate --seed $HQ_TASK_ID'");
}

void add_submit_file_command(Commands& commands) {
  add<SubmitFile>(commands, "job submit-file",
                  "Queue the graph or array that a TOML file describes",
                  "job submit-file pipeline.toml");
}

}  // namespace towline::app
