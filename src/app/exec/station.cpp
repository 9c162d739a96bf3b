#include "app/exec/station.hpp"

#include "base/limits.hpp"
#include "core/exec/nodes.hpp"
#include "core/model/lease.hpp"
#include "io/files.hpp"
#include "io/tcp.hpp"
#include "link/net/contact.hpp"

namespace towline::app {

Result<pb::NodeFile> read_node_file(const std::string& task_dir) {
  const std::string path = task_dir + std::string{core::kNodeFile};
  pb::NodeFile file;
  if (!file.ParseFromString(TRY(io::read_file(path, 256 * limits::kMiB)))) {
    return fail("{} is damaged", path);
  }
  return file;
}

Result<Station> open_station(io::EventLoop& loop, const pb::AgentConfig& config) {
  const link::InterfaceFilter filter{
      {config.interfaces().begin(), config.interfaces().end()},
      {config.exclude_interfaces().begin(), config.exclude_interfaces().end()}};
  // An interface that is down may be up again by the time that somebody connects.
  std::vector<Nic> nics = TRY(link::list_interfaces({}));
  std::erase_if(nics, [&](const Nic& nic) { return !filter.allows(nic.name, nic.address.ip); });
  const link::Credential credential = TRY(link::make_credential(""));
  io::Listener listener = TRY(io::listen_on(0, false));

  auto transport = std::make_unique<link::Transport>(
      loop, link::TransportOptions{.interfaces = filter,
                                   .policy = {.linger = core::kDefaultReconnectTimeout,
                                              .peers_never_restart = true,
                                              .own_port = listener.port,
                                              .own_credential = credential}});
  transport->listen(std::move(listener.socket), link::Role{}, credential);
  return Station{std::move(transport), link::write_contact(credential, nics, listener.port)};
}

}  // namespace towline::app
