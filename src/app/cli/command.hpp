// What every command is, and what it is given.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "app/cli/syntax.hpp"
#include "app/cli/views/view.hpp"
#include "app/client/client.hpp"

namespace towline::app {

class Context {
 public:
  Context(std::vector<std::string> args, host::ServerDir dir, Console& console, View& view)
      : args(std::move(args)), dir(std::move(dir)), console(console), view(view) {}

  // Connects on first use, waking a background server.
  Client& client() { return client_ ? *client_ : client_.emplace(loop, dir, Wake::if_asleep); }
  void disconnect() { client_.reset(); }

  const std::vector<std::string> args;
  const host::ServerDir dir;
  Console& console;
  View& view;
  io::EventLoop loop;
  int exit_status = 0;

 private:
  std::optional<Client> client_;
};

class Command {
 public:
  virtual ~Command() = default;
  virtual void declare(Syntax& /*syntax*/) {}
  virtual Result<> run(Context& context) = 0;
};

struct CommandEntry {
  std::string path;  // "job list".
  std::string summary;
  std::string example;               // What follows the program's name.
  std::unique_ptr<Command> command;  // None for a group of commands.
};

using Commands = std::vector<CommandEntry>;

template <class SomeCommand>
void add(Commands& commands, std::string path, std::string summary, std::string example) {
  commands.push_back(
      {std::move(path), std::move(summary), std::move(example), std::make_unique<SomeCommand>()});
}

void add_run_command(Commands& commands);
void add_submit_command(Commands& commands, const std::string& path);
void add_submit_file_command(Commands& commands);
void add_cat_command(Commands& commands);
void add_steering_commands(Commands& commands);
void add_why_command(Commands& commands);
void add_dashboard_commands(Commands& commands);
void add_report_command(Commands& commands);
void add_doc_command(Commands& commands);
void add_mpi_env_command(Commands& commands);
void add_job_commands(Commands& commands);
void add_task_commands(Commands& commands);
void add_notify_command(Commands& commands);
void add_exec_command(Commands& commands);
void add_worker_commands(Commands& commands);
void add_deploy_ssh_command(Commands& commands);
void add_join_command(Commands& commands);
void add_alloc_commands(Commands& commands);
void add_slurm_cloud_commands(Commands& commands);
void add_lease_commands(Commands& commands);
void add_lease_run_commands(Commands& commands);
void add_output_log_commands(Commands& commands);
void add_server_commands(Commands& commands);
void add_journal_commands(Commands& commands);

}  // namespace towline::app
