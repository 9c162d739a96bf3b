#include "app/exec/caller.hpp"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "app/cli/input/values.hpp"
#include "app/exec/station.hpp"
#include "base/text.hpp"
#include "core/exec/nodes.hpp"
#include "host/process/command.hpp"
#include "io/files.hpp"
#include "link/net/contact.hpp"

namespace towline::app {
namespace {

constexpr Duration kConnectTimeout = 60s;
constexpr int kOutputClosed = 128 + SIGPIPE;

// Empty at the end, and after an error.
std::string read_stdin() {
  std::string data(kExecReadBytes, '\0');
  ssize_t size = 0;
  while ((size = ::read(STDIN_FILENO, data.data(), data.size())) < 0 &&
         (errno == EAGAIN || errno == EINTR)) {
    pollfd readable{STDIN_FILENO, POLLIN, 0};
    ::poll(&readable, 1, -1);
  }
  data.resize(static_cast<std::size_t>(std::max<ssize_t>(size, 0)));
  return data;
}

// Our three descriptors are shared with others, and may be files. So they stay blocking, on threads
// that each have one piece under way.
class Call {
 public:
  Call(io::EventLoop& loop, link::Transport& transport, link::Whereabouts agent)
      : transport_(transport),
        endpoint_(transport.endpoint()),
        link_(endpoint_.dial(io::instant(), {}, std::move(agent))),
        reader_(loop),
        writer_(loop) {}

  Result<int> run(core::Command command) {
    pb::ToAgent first;
    *first.mutable_command() = std::move(command);
    endpoint_.send(link_, first.SerializeAsString());
    while (true) {
      take_output();
      if (result_) return *result_;
      TRY(take_events());
      take_input();
      transport_.wait(give_up_at_);
    }
  }

 private:
  Result<> take_events() {
    using enum link::Event::Kind;
    while (const auto event = endpoint_.next_event()) {
      if (event->kind == opened) give_up_at_.reset();
      if (event->kind == interrupted) trouble_ = event->fault.detail;
      if (event->kind == lost || event->kind == closed) {
        return fail("{} ({}); its worker may have ended",
                    give_up_at_ ? "cannot reach the node's agent" : "lost the node's agent",
                    event->fault.detail);
      }
    }
    if (!is_due(give_up_at_, io::instant())) return {};
    return fail("cannot reach the node's agent ({}); a firewall may be between the nodes",
                trouble_);
  }

  void take_input() {
    const bool has_room = endpoint_.backlog(link_, link::Channel::ordinary) < kMostExecBacklog;
    if (is_reading_ || !has_room) return;
    is_reading_ = true;
    reader_.run(read_stdin, [this](std::string data) {
      is_reading_ = data.empty();  // For ever, after the end.
      pb::ToAgent message;
      message.set_input(std::move(data));
      endpoint_.send(link_, message.SerializeAsString());
    });
  }

  void take_output() {
    while (!is_writing_ && !result_) {
      const auto bytes = endpoint_.receive(io::instant(), link_);
      pb::FromAgent message;
      if (!bytes || !message.ParseFromString(*bytes)) return;
      if (message.has_out()) write(STDOUT_FILENO, std::move(*message.mutable_out()));
      if (message.has_err()) write(STDERR_FILENO, std::move(*message.mutable_err()));
      if (message.has_status()) result_ = message.status();
    }
  }

  void write(int fd, std::string data) {
    is_writing_ = true;
    writer_.run([fd, data = std::move(data)] { return io::write_all(fd, data) ? 0 : errno; },
                [this](int error) {
                  is_writing_ = false;
                  if (error == 0) return;
                  result_ = error == EPIPE ? Result<int>{kOutputClosed}
                                           : fail("cannot write: {}", io::error_text(error));
                });
  }

  link::Transport& transport_;
  link::Endpoint& endpoint_;
  link::LinkId link_;
  io::Background reader_;
  io::Background writer_;
  Deadline give_up_at_ = io::instant() + kConnectTimeout;
  std::string trouble_ = "no answer";
  bool is_reading_ = false;
  bool is_writing_ = false;
  std::optional<Result<int>> result_;
};

Result<std::string> find_task_dir() {
  const std::optional<std::string> directory = TRY(setting("TASK_DIR", parse_text));
  if (!directory || !TRY(setting("NUM_NODES", parse_text))) {
    return fail("this works only inside a multi-node task, as from `submit --nodes 2`");
  }
  if (!TRY(setting("RSH", parse_text))) {
    return fail(
        "this task has no launch agents, since the server or one of its workers is of an earlier "
        "release; restart them with this version of Towline");
  }
  return *directory;
}

Result<int> call_agent(const pb::NodeFile& file, const pb::Node& node, core::Command command) {
  if (node.contact().empty()) return fail("the node's agent did not start: {}", node.trouble());
  const mode_t mask = ::umask(0);
  ::umask(mask);
  command.set_umask(mask);
  command.set_cwd(TRY(io::current_directory()));
  *command.mutable_nodes() = file.nodes();

  io::EventLoop loop;
  const Station station = TRY(open_station(loop, file.config()));
  Call call{loop, *station.transport, TRY(link::read_contact(node.contact()))};
  const int status = TRY(call.run(std::move(command)));
  station.transport->close();
  return status;
}

Result<int> try_to_run(const core::ExecCall& call) {
  core::Command command;
  command.set_task_dir(TRY(find_task_dir()));
  command.mutable_args()->Add(call.args.begin(), call.args.end());
  for (char* const* each = environ; *each != nullptr; ++each) command.add_env(*each);

  const pb::NodeFile file = TRY(read_node_file(command.task_dir()));
  const int position = TRY(core::find_node(file, call.host));
  if (std::cmp_equal(position, file.own())) host::become(command);
  const Result<int> status = call_agent(file, file.nodes(position), std::move(command));
  return status ? status : fail("{}: {}", call.host, status.error().message);
}

}  // namespace

int run_on_node(const Result<core::ExecCall>& call) {
  const Result<int> status = call ? try_to_run(*call) : std::unexpected(call.error());
  if (status) return *status;
  std::ignore = io::write_all(
      STDERR_FILENO, fmt::format("towline task exec: {}\n", printable(status.error().message)));
  return core::kExecFailed;
}

}  // namespace towline::app
