#include "app/cli/cli.hpp"

#include <unistd.h>

#include "app/cli/command.hpp"
#include "app/cli/commands/completion.hpp"
#include "app/cli/commands/man_page.hpp"
#include "app/cli/input/values.hpp"
#include "app/cli/parser.hpp"
#include "base/text.hpp"
#include "io/files.hpp"
#include "io/log.hpp"
#include "io/system.hpp"

namespace towline::app {
namespace {

using MakeView = std::unique_ptr<View> (*)(Console&);
enum class Colors : std::uint8_t { automatic, always, never };

Result<MakeView> parse_output_mode(std::string_view text) {
  return parse_choice<MakeView>(
      text, {{"cli", make_table_view}, {"json", make_json_view}, {"quiet", make_quiet_view}});
}

Result<Colors> parse_colors(std::string_view text) {
  return parse_choice<Colors>(
      text, {{"auto", Colors::automatic}, {"always", Colors::always}, {"never", Colors::never}});
}

Result<bool> parse_switch(std::string_view text) {
  return parse_choice<bool>(text, {{"true", true}, {"false", false}, {"1", true}, {"0", false}});
}

// A filter like "warn" or "tako=trace,towline=debug". What is not for us means nothing.
std::optional<Level> level_in(std::string_view filter) {
  std::optional<Level> level;
  for (std::string_view rule : split(filter, ',')) {
    if (rule.starts_with("towline=")) rule.remove_prefix(rule.find('=') + 1);
    const auto named = parse_choice<Level>(rule, {{"trace", Level::debug},
                                                  {"debug", Level::debug},
                                                  {"info", Level::info},
                                                  {"warn", Level::warn},
                                                  {"error", Level::error},
                                                  {"off", Level::error}});
    if (named) level = *named;
  }
  return level;
}

struct GlobalOptions {
  void declare(Syntax& syntax) {
    syntax.option("--server-dir", "PATH", server_dir, parse_path,
                  "The server's directory [TOWLINE_SERVER_DIR, or ~/.towline]");
    syntax.option("--output-mode", "cli|json|quiet", make_view, parse_output_mode,
                  "Tables, JSON or bare lines [TOWLINE_OUTPUT_MODE, or cli]");
    syntax.option("--colors", "auto|always|never", colors, parse_colors,
                  "`auto` is on a terminal [auto]");
    syntax.flag("--debug", debug, "Log in more detail [TOWLINE_DEBUG]");
  }

  Result<> fill_from_environment() {
    if (!server_dir) server_dir = TRY(setting("SERVER_DIR", parse_path));
    if (!make_view) make_view = TRY(setting("OUTPUT_MODE", parse_output_mode));
    if (!debug) debug = TRY(setting("DEBUG", parse_switch)).value_or(false);
    return {};
  }

  [[nodiscard]] Level log_level() const {
    return level_in(io::environment_variable("RUST_LOG").value_or(""))
        .value_or(debug ? Level::debug : Level::info);
  }

  [[nodiscard]] bool wants_colors() const {
    if (colors != Colors::automatic) return colors == Colors::always;
    return ::isatty(STDOUT_FILENO) == 1 &&
           io::environment_variable("NO_COLOR").value_or("").empty();
  }

  std::optional<std::string> server_dir;
  std::optional<MakeView> make_view;
  Colors colors = Colors::automatic;
  bool debug = false;
};

Commands all_commands() {
  Commands commands;
  add_run_command(commands);
  add_submit_command(commands, "submit");
  add_why_command(commands);
  add_dashboard_commands(commands);
  add_job_commands(commands);
  add_task_commands(commands);
  add_notify_command(commands);
  add_exec_command(commands);
  add_worker_commands(commands);
  add_lease_commands(commands);
  add_alloc_commands(commands);
  add_slurm_cloud_commands(commands);
  add_output_log_commands(commands);
  add_server_commands(commands);
  add_journal_commands(commands);
  add_mpi_env_command(commands);
  add_doc_command(commands);
  return commands;
}

int execute(Command& command, const GlobalOptions& options, const std::vector<std::string>& args) {
  io::log_from(options.log_level());
  Console console{options.wants_colors()};
  const std::unique_ptr<View> view = options.make_view.value_or(make_table_view)(console);
  if (const Result<> room = io::EventLoop::check_room(); !room) {
    view->error(room.error().message + "; raise `ulimit -n`");
    std::ignore = console.flush();
    return 1;
  }
  Context context{args,
                  host::ServerDir{io::absolute(options.server_dir.value_or(default_server_dir()))},
                  console, *view};
  const Result<> result = command.run(context);
  if (result) {
    view->finish();
  } else {
    view->error(result.error().message);
  }
  if (const Result<> flushed = console.flush(); !flushed) {
    io::log(Level::error, "{}", flushed.error().message);
    return 1;
  }
  return result ? context.exit_status : 1;
}

}  // namespace

int run_command_line(const std::vector<std::string>& args) {
  GlobalOptions options;
  Syntax global;
  options.declare(global);
  Commands commands = all_commands();
  std::vector<CommandSyntax> syntaxes;
  add_completion_command(commands, global, syntaxes);
  add_man_page_command(commands, global, syntaxes);
  for (const CommandEntry& entry : commands) {
    syntaxes.push_back({entry.path, entry.summary, entry.example, entry.command == nullptr});
    if (entry.command) entry.command->declare(syntaxes.back().syntax);
  }

  const auto chosen = parse_command_line(args, global, syntaxes);
  if (!chosen) return exit_with(chosen.error());
  if (const Result<> filled = options.fill_from_environment(); !filled) {
    return exit_with({kUsageError, fmt::format("Error: {}\n", filled.error().message)});
  }
  return execute(*commands.at(*chosen).command, options, args);
}

}  // namespace towline::app
