// towline doc
#include <filesystem>

#include "app/cli/command.hpp"
#include "app/cli/input/values.hpp"
#include "app/cli/program.hpp"
#include "base/text.hpp"
#include "io/files.hpp"
#include "io/system.hpp"

namespace towline::app {
namespace {

Result<std::string_view> parse_topic(std::string_view text) {
  constexpr std::string_view kJobs = "docs/jobs.md";
  constexpr std::string_view kWorkers = "docs/workers.md";
  constexpr std::string_view kAllocations = "docs/allocations.md";
  constexpr std::string_view kWatching = "docs/watching.md";
  constexpr std::string_view kMissing = "docs/moving-from-hq.md#what-is-missing";
  return parse_choice<std::string_view>(text, {{"job", kJobs},
                                               {"jobs", kJobs},
                                               {"tasks", kJobs},
                                               {"taskarray", "docs/jobs.md#arrays"},
                                               {"resources", "docs/resources.md"},
                                               {"worker", kWorkers},
                                               {"workers", kWorkers},
                                               {"mpi", "docs/mpi.md"},
                                               {"autoalloc", kAllocations},
                                               {"pbs", kAllocations},
                                               {"slurm", kAllocations},
                                               {"slurm-cloud", "docs/slurm-cloud.md"},
                                               {"ec2", "docs/ec2.md"},
                                               {"ec2-setup", "docs/ec2-setup.md"},
                                               {"files", "docs/files.md"},
                                               {"leases", "docs/leases.md"},
                                               {"gpu", "docs/leases.md"},
                                               {"retries", "docs/bad-days.md"},
                                               {"bad-days", "docs/bad-days.md"},
                                               {"steering", "docs/steering.md"},
                                               {"why", "docs/why.md"},
                                               {"dashboard", kWatching},
                                               {"metrics", kWatching},
                                               {"missing", kMissing},
                                               {"job-files", "docs/job-files.md"},
                                               {"scheduling", "docs/scheduling.md"},
                                               {"servers", "docs/servers.md"},
                                               {"networks", "docs/networks.md"},
                                               {"streaming", "docs/streaming.md"},
                                               {"journal", "docs/journal.md"},
                                               {"security", "docs/security.md"},
                                               {"limits", "docs/limits.md"},
                                               {"installing", "docs/installing.md"},
                                               {"python-api", "docs/python.md"},
                                               {"python", "docs/python.md"},
                                               {"cheatsheet", "docs/commands.md"},
                                               {"changelog", "docs/moving-from-hq.md"},
                                               {"faq", "docs/failures.md"}});
}

class Doc : public Command {
 public:
  void declare(Syntax& syntax) override {
    syntax.option("TOPIC", "TOPIC", page_, parse_topic,
                  "job, taskarray, resources, retries, steering, why, dashboard, leases, worker, "
                  "files, slurm, slurm-cloud, ec2, ec2-setup, mpi, python, servers, streaming, "
                  "security, limits, installing, cheatsheet or faq [the first page]");
    syntax.flag("--open", opens_, "Open it with xdg-open");
  }

  Result<> run(Context& context) override {
    const std::string installed =
        std::filesystem::path{io::program_path()}.parent_path().parent_path() / "share/doc/towline";
    const std::string manual = io::exists(installed) ? installed : TOWLINE_CHECKOUT;
    if (!io::exists(manual + "/docs")) {
      return fail("the manual is not installed in {}; see {} in Towline's sources", installed,
                  page_);
    }
    context.view.stand_aside();
    const std::string url = fmt::format("file://{}/{}", percent_encoded(manual, "/-._~"), page_);
    if (opens_) return run_program({"xdg-open", url});
    context.console.line(url);
    return {};
  }

 private:
  std::string_view page_ = "README.md";
  bool opens_ = false;
};

}  // namespace

void add_doc_command(Commands& commands) {
  add<Doc>(commands, "doc", "Print where a page of the manual is", "doc resources");
}

}  // namespace towline::app
