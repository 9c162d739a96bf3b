// towline dashboard ..., and towline journal report
#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include "app/cli/command.hpp"
#include "app/cli/input/values.hpp"
#include "app/dashboard/screen.hpp"
#include "app/dashboard/terminal_dashboard.hpp"
#include "app/dashboard/web_dashboard.hpp"
#include "app/dashboard/web_page.hpp"
#include "core/journal/records.hpp"
#include "core/survey/survey.hpp"
#include "io/files.hpp"
#include "io/log.hpp"

namespace towline::app {
namespace {

constexpr const char* kJournalHelp = "A journal, or a server's directory for that of its last run";

class Dashboard : public Command {
 public:
  void declare(Syntax& syntax) override {
    syntax.flag("--web", is_for_browsers_, "Serve it to a browser, and print its address");
    syntax.option("--port", "PORT", port_, parse_port, "The port for --web [any free one]");
    syntax.option("--address", "IP", ip_, parse_address,
                  "Where that port is; 0.0.0.0 opens it to the network, unencrypted [127.0.0.1]");
  }

  Result<> run(Context& context) final {
    if (!is_for_browsers_ && (port_ || ip_)) return fail("--port and --address need --web");
    if (!is_for_browsers_) TRY(Screen::check());
    std::signal(SIGPIPE, SIG_IGN);
    const std::unique_ptr<Source> source = TRY(open(context));
    context.view.stand_aside();
    if (!is_for_browsers_) {
      show_in_terminal(context.loop, *source, context.console.has_colors());
      return {};
    }
    return serve_to_browsers(context.loop, *source, {ip_.value_or(kLoopback), port_.value_or(0)},
                             [&](const std::string& url) {
                               io::log(Level::info,
                                       "The dashboard is at this address until Ctrl-C:");
                               context.console.line(url);
                               return context.console.flush();
                             });
  }

 private:
  virtual Result<std::unique_ptr<Source>> open(Context& context) {
    return watch_server(context.loop, context.dir);
  }

  bool is_for_browsers_ = false;
  std::optional<std::uint16_t> port_;
  std::optional<Ip> ip_;
};

class DashboardReplay : public Dashboard {
  void declare(Syntax& syntax) override {
    syntax.argument("FILE", path_, parse_path, kJournalHelp);
    Dashboard::declare(syntax);
  }

  Result<std::unique_ptr<Source>> open(Context& context) override {
    return watch_recording(context.loop, TRY(Recording::read(path_)));
  }

  std::string path_;
};

bool holds_a_journal(const std::string& path) {
  const std::string header = core::journal::file_header();
  std::string start(header.size(), '\0');
  const Result<io::Fd> file = io::open_file(path, O_RDONLY | O_NONBLOCK);
  return file && ::pread(file->get(), start.data(), start.size(), 0) == std::ssize(start) &&
         core::journal::scan(start, [](const pb::Fact& /*fact*/) {});
}

class JournalReport : public Command {
 public:
  void declare(Syntax& syntax) override {
    syntax.argument("FILE", journal_, parse_path, kJournalHelp);
    syntax.argument("OUT", out_, parse_path, "The HTML file to write, or - for stdout");
    syntax.option("--start-time", "TIME", start_, parse_duration,
                  "Begin this long after the run did");
    syntax.option("--end-time", "TIME", end_, parse_duration, "End this long after the run began");
  }

  Result<> run(Context& context) override {
    if (end_ && *end_ <= start_) return fail("--end-time must be later than --start-time");
    if (out_ != "-" && holds_a_journal(out_)) {
      return fail("{} is a journal, and the report would replace it; name another file", out_);
    }
    const auto [state, end, damage] = TRY(Recording::read(journal_));
    const Duration length = end - state.started_at();
    if (start_ > 0s && start_ >= length) {
      return fail("the run in {} lasts {}, which is less than --start-time", journal_,
                  format_roughly(length));
    }
    pb::Panorama panorama =
        core::survey_for_report(state, end,
                                {state.started_at() + start_,
                                 state.started_at() + std::min(end_.value_or(length), length)});
    panorama.mutable_census()->set_trouble(damage);
    const std::string html = web_page(page_data(report_page(panorama), panorama));
    context.view.stand_aside();
    if (out_ != "-") return write(html);
    context.console.write(html);
    return {};
  }

 private:
  [[nodiscard]] Result<> write(std::string_view html) const {
    const io::Fd file{::open(out_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)};
    if (!file || !io::write_all(file.get(), html)) {
      return io::fail_with_errno("cannot write {}", out_);
    }
    io::log(Level::info, "The report is in {}", io::absolute(out_));
    return {};
  }

  std::string journal_;
  std::string out_;
  Duration start_{};
  std::optional<Duration> end_;
};

}  // namespace

void add_dashboard_commands(Commands& commands) {
  add<Dashboard>(commands, "dashboard",
                 "Watch jobs, workers and GPUs, in the terminal or a browser", "dashboard --web");
  add<Dashboard>(commands, "dashboard stream", "The same as `dashboard`", "dashboard stream");
  add<DashboardReplay>(commands, "dashboard replay",
                       "Look at the run in a journal file, as it stood at the end",
                       "dashboard replay ~/.towline");
}

void add_report_command(Commands& commands) {
  add<JournalReport>(commands, "journal report",
                     "Write the charts and core-hours of a run as one HTML file",
                     "journal report ~/.towline report.html");
}

}  // namespace towline::app
