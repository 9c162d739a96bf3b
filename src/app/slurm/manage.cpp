#include "app/slurm/manage.hpp"

#include <fmt/ranges.h>

#include <csignal>
#include <list>

#include "base/text.hpp"
#include "core/slurm/doubts.hpp"
#include "host/ec2/client.hpp"
#include "host/slurm/cloud_dir.hpp"
#include "host/slurm/scontrol.hpp"
#include "host/store/journal_file.hpp"
#include "host/store/lock_file.hpp"
#include "io/log.hpp"
#include "io/system.hpp"

namespace towline::app {
namespace {

// Carries out the manager's effects, none of them on the loop.
class ManagerShell {
 public:
  ManagerShell(io::EventLoop& loop, host::JournalFile& journal, core::NodeManager& manager,
               const core::SlurmCloudSettings& settings)
      : loop_(loop), journal_(journal), manager_(manager), settings_(settings) {}

  void step() {
    core::NodeManagerEffects effects = manager_.settle(io::now());
    for (const Note& note : effects.notes) io::log(note);
    for (const core::CloudCall& call : effects.calls) start(call);
    if (effects.scontrol) start(*effects.scontrol);
    if (effects.write) write(*std::move(effects.write));
    is_heartbeat_due_ = is_heartbeat_due_ || effects.is_heartbeat_due;
    if (is_due(visit_at_, io::instant())) visit_directory();
    loop_.wait(earliest({manager_.next_deadline(), visit_at_}));
  }

 private:
  void start(const core::CloudCall& call) {
    const auto thread = callers_.emplace(callers_.end(), loop_);
    thread->run(
        [call, ec2 = ec2_, timeout = settings_.tuning.call_timeout] {
          return ec2->call(call, call.queue.spec().recipe().user_data(), timeout);
        },
        [this, call, thread](const core::CloudAnswer& answer) {
          manager_.on_cloud_answer(io::now(), call, answer);
          is_status_stale_ = true;
          callers_.erase(thread);
        });
  }

  void start(const core::Scontrol& command) {
    slurm_.run(
        [command, program = settings_.scontrol] { return host::run_scontrol(program, command); },
        [this](const Result<std::string>& output) {
          manager_.on_scontrol(io::now(), output);
          is_status_stale_ = true;
        });
  }

  void write(std::string bytes) {
    journal_.append(std::move(bytes), [this](const Result<>& written) {
      manager_.on_written(io::now(), written);
      journal_.compact_if_due(manager_.records().bytes());
    });
  }

  void visit_directory() {
    visit_at_.reset();
    std::optional<pb::FleetReply> status;
    if (std::exchange(is_status_stale_, false)) status = manager_.describe(io::now());
    disk_.run(
        [dir = host::CloudDir{settings_.state_dir}, status = std::move(status),
         beats = std::exchange(is_heartbeat_due_, false)] {
          Result<> written = status ? dir.write_status(*status) : Result<>{};
          if (written && beats) written = dir.write_heartbeat(io::now().wall);
          return std::pair{dir.take_requests(), written};
        },
        [this](const auto& visit) {
          for (const core::NodeRequest& each : visit.first) manager_.on_request(io::now(), each);
          if (!visit.second) io::log(Level::error, "{}", visit.second.error().message);
          visit_at_ = io::instant() + settings_.tuning.shortest_list_gap();
        });
  }

  io::EventLoop& loop_;
  host::JournalFile& journal_;
  core::NodeManager& manager_;
  const core::SlurmCloudSettings& settings_;
  std::shared_ptr<host::Ec2> ec2_ = std::make_shared<host::Ec2>();
  std::list<io::Background> callers_;
  io::Background slurm_{loop_};
  io::Background disk_{loop_};
  Deadline visit_at_ = io::instant();
  bool is_heartbeat_due_ = false;
  bool is_status_stale_ = false;
};

Result<core::SlurmDoubts> ask_slurm(const core::SlurmCloudSettings& settings) {
  const core::SlurmNodes nodes = TRY(host::read_nodes(settings.scontrol, std::nullopt));
  const std::string config = TRY(host::run_scontrol(settings.scontrol, {{"show", "config"}}));
  core::SlurmDoubts doubts = core::compare_with_slurm(settings, nodes, config);
  for (const std::string& warning : doubts.warnings) io::log(Level::warn, "{}", warning);
  return doubts;
}

}  // namespace

Result<> manage_cloud_nodes(const core::SlurmCloudSettings& settings) {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);
  const host::CloudDir dir{settings.state_dir};
  TRY(dir.create());
  const auto lock = host::LockFile::acquire(dir.lock(), "the directory " + settings.state_dir);
  if (!lock && host::LockFile::is_held(dir.lock())) {
    return fail("another `slurm-cloud manage` is using {}; stop it first", settings.state_dir);
  }
  if (!lock) return std::unexpected(lock.error());
  TRY(core::binding_of(TRY(host::run_scontrol(settings.scontrol, {{"--version"}}))));
  // Slurm may be away just now, and instances need their manager all the same.
  const core::SlurmDoubts doubts = ask_slurm(settings).value_or(core::SlurmDoubts{});
  for (const std::string& fault : doubts.faults) io::log(Level::warn, "{}", fault);

  io::EventLoop loop;
  host::JournalFile journal{loop};
  const core::Queues records = TRY(journal.open(dir.journal())).queues();
  TRY(core::check_continuity(records, settings));
  core::NodeManager manager{io::now(), records, settings, io::random_number()};
  bool is_ending = false;
  loop.on_signals({SIGINT, SIGTERM, SIGHUP}, [&](int) { is_ending = true; });
  io::log(Level::info, "Managing {} of cloud nodes", counted(settings.groups.size(), "group"));
  const io::BackgroundLog log;
  ManagerShell shell{loop, journal, manager, settings};
  while (!std::exchange(is_ending, false)) shell.step();
  io::log(Level::info, "The manager has stopped; its instances run on");
  return {};
}

Result<> check_node_groups(const core::SlurmCloudSettings& settings) {
  host::Ec2 ec2;
  for (const auto& [name, group] : settings.groups) {
    core::CloudCall call{core::CloudCall::Kind::check};
    *call.queue.mutable_spec()->mutable_recipe() = group.recipe;
    const auto answer = ec2.call(call, group.recipe.user_data(), settings.tuning.call_timeout);
    if (!answer.faults.empty()) return fail("group {}: {}", name, core::describe(answer.faults[0]));
  }
  const core::SlurmDoubts doubts = TRY(ask_slurm(settings));
  return doubts.faults.empty() ? Result<>{} : fail("{}", fmt::join(doubts.faults, "\n"));
}

}  // namespace towline::app
