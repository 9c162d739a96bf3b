// towline worker join
#include <algorithm>

#include "app/boot/joining.hpp"
#include "app/cli/command.hpp"
#include "app/cli/input/values.hpp"
#include "base/text.hpp"
#include "core/model/lease.hpp"
#include "host/ec2/metadata.hpp"
#include "io/files.hpp"
#include "io/log.hpp"

namespace towline::app {
namespace {

Result<std::vector<std::string>> parse_server_hosts(std::string_view text) {
  std::vector<std::string> hosts;
  for (std::string_view host : split(text, ' ')) {
    if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
    if (!host.empty() && std::ranges::count(hosts, host) == 0) hosts.emplace_back(host);
  }
  if (hosts.empty()) return fail("it must name a host");
  return hosts;
}

class WorkerJoin : public Command {
 public:
  void declare(Syntax& syntax) override {
    syntax
        .option("--hosts", "NAMES", target_.hosts, parse_server_hosts,
                "The server's names and addresses, with spaces between")
        .is_required = true;
    syntax.option("--port", "PORT", target_.port, parse_port, "The server's port for workers")
        .is_required = true;
    syntax.option("--token", "TOKEN", target_.token, host::JoinToken::parse, "From the user data")
        .is_required = true;
    syntax.option("--timeout", "TIME", target_.timeout, parse_duration, "How long to try [10m]");
  }

  Result<> run(Context& context) override {
    const std::string path = host::RunDir{context.dir.path()}.access_file();
    if (io::exists(path) || context.dir.newest_run()) {
      return fail("{} belongs to a server already; name another with --server-dir",
                  context.dir.path());
    }
    const std::string instance = TRY(host::own_instance_id());
    const std::string access = TRY(join_server(target_, instance));
    TRY(io::make_private_directory(context.dir.path()));
    TRY(io::replace_file(path, access, 0400));
    io::log(Level::info, "{} has joined the server", instance);
    return {};
  }

 private:
  JoinTarget target_{.timeout = core::kDefaultReconnectTimeout};
};

}  // namespace

void add_join_command(Commands& commands) {
  add<WorkerJoin>(commands, "worker join",
                  "Trade a join token for an access file; a queue's EC2 instances run this",
                  "worker join --hosts 10.0.0.5 --port 6790 --token \"$token\"");
}

}  // namespace towline::app
