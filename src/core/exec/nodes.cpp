#include "core/exec/nodes.hpp"

#include <algorithm>
#include <set>

#include "base/text.hpp"

namespace towline::core {
namespace {

constexpr std::size_t kMostNamesShown = 8;

// An IPv4 address stays whole.
std::string_view short_name_of(std::string_view hostname) {
  const auto parts = split(hostname, '.');
  const bool is_address = parts.size() == 4 && std::ranges::all_of(parts, [](auto part) {
                            return parse_uint(part).value_or(256) < 256;
                          });
  return is_address ? hostname : parts.front();
}

pb::Launch::File& add_file(pb::Launch& launch, std::string_view name) {
  pb::Launch::File& file = *launch.add_files();
  file.set_path(launch.task_dir() + std::string{name});
  return file;
}

// A different name for each, since mpirun takes two lines with one name for one node.
std::vector<std::string> names_of(const Nodes& nodes) {
  std::vector<std::string> names;
  std::set<std::string_view> taken;
  for (const pb::Node& node : nodes) {
    const std::string_view name = short_name_of(node.hostname());
    names.push_back(taken.insert(name).second ? std::string{name}
                                              : fmt::format("towline-node-{}", names.size()));
  }
  return names;
}

}  // namespace

Result<int> find_node(const pb::NodeFile& file, std::string_view host) {
  const Nodes& nodes = file.nodes();
  const std::vector<std::string> names = names_of(nodes);
  if (const auto named = std::ranges::find(names, host); named != names.end()) {
    return static_cast<int>(named - names.begin());
  }
  for (int at = 0; at < nodes.size(); ++at) {
    if (nodes[at].hostname() == host) return at;
  }
  if (host == "localhost") return static_cast<int>(file.own());
  if (const auto at = parse_uint(host); at && *at < names.size()) return static_cast<int>(*at);

  std::string shown;
  for (std::size_t at = 0; at < std::min(names.size(), kMostNamesShown); ++at) {
    shown.append(at == 0 ? "" : ", ").append(names[at]);
  }
  return fail("'{}' is not a node of this task, which has {}{}", host, shown,
              names.size() > kMostNamesShown ? " and the others in $TOWLINE_NODE_FILE" : "");
}

void add_host_files(pb::Launch& launch, const std::vector<std::string>& hostnames) {
  std::string& whole = *add_file(launch, kHostFile).mutable_contents();
  std::string& cut = *add_file(launch, kShortHostFile).mutable_contents();
  for (const std::string& hostname : hostnames) {
    whole.append(hostname).append("\n");
    cut.append(short_name_of(hostname)).append("\n");
  }
}

void add_node_files(pb::Launch& launch, const pb::NodeFile& file) {
  add_file(launch, kNodeFile).set_contents(file.SerializeAsString());
  std::string& open_mpi = *add_file(launch, kOpenMpiHostFile).mutable_contents();
  std::string& hydra = *add_file(launch, kHydraHostFile).mutable_contents();
  for (int at = 0; const std::string& name : names_of(file.nodes())) {
    const std::uint32_t cpus = file.nodes(at++).cpus();
    open_mpi += fmt::format("{} slots={}\n", name, cpus);
    hydra += fmt::format("{}:{}\n", name, cpus);
  }
}

void add_program(pb::Launch& launch, std::string_view name, const std::string& target) {
  add_file(launch, name).set_link_to(target);
}

}  // namespace towline::core
