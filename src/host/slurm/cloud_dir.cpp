#include "host/slurm/cloud_dir.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "base/limits.hpp"
#include "io/files.hpp"
#include "io/system.hpp"

namespace towline::host {
namespace {

using Json = nlohmann::json;
using Verb = core::NodeRequest::Verb;

constexpr std::size_t kMostFileBytes = 64 * limits::kMiB;
constexpr std::array<std::string_view, 3> kVerbs{"resume", "suspend", "retry"};
constexpr std::string_view kRequestSuffix = ".json";
// Nodes read the heartbeat as whoever NFS makes of root.
constexpr mode_t kReadableFile = 0644;
constexpr mode_t kReadableDirectory = 0755;

std::optional<core::NodeRequest> parse_request(const std::string& text) {
  try {
    const Json file = Json::parse(text);
    const auto* const verb = std::ranges::find(kVerbs, file.at("verb").get<std::string>());
    if (verb == kVerbs.end()) return std::nullopt;
    return core::NodeRequest{static_cast<Verb>(verb - kVerbs.begin()),
                             from_unix_ns(file.at("made_at")), file.at("nodes"), file.at("jobs")};
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

}  // namespace

Result<> CloudDir::create() const {
  const bool is_new = !io::exists(path_);
  TRY(io::make_private_directory(path_));
  if (is_new) ::chmod(path_.c_str(), kReadableDirectory);
  return io::make_private_directory(path_ + "/requests");
}

Result<> CloudDir::send(const core::NodeRequest& request) const {
  const Json file{{"verb", kVerbs.at(raw(request.verb))},
                  {"made_at", to_unix_ns(request.made_at)},
                  {"nodes", request.nodes},
                  {"jobs", request.jobs}};
  return io::replace_file(
      fmt::format("{}/requests/{:020}-{:016x}{}", path_, to_unix_ns(request.made_at),
                  io::random_number(), kRequestSuffix),
      file.dump(), kReadableFile);
}

std::vector<core::NodeRequest> CloudDir::take_requests() const {
  std::vector<std::string> names = io::names_in(path_ + "/requests");
  std::ranges::sort(names);
  std::vector<core::NodeRequest> requests;
  for (const std::string& name : names) {
    if (!name.ends_with(kRequestSuffix)) continue;
    const std::string path = path_ + "/requests/" + name;
    auto request = parse_request(io::read_file(path, kMostFileBytes).value_or(""));
    if (::unlink(path.c_str()) == 0 && request) requests.push_back(*std::move(request));
  }
  return requests;
}

Result<> CloudDir::write_heartbeat(WallTime now) const {
  return io::replace_file(path_ + "/heartbeat", fmt::format("{}\n", to_unix_ns(now)),
                          kReadableFile);
}

std::optional<WallTime> CloudDir::read_heartbeat() const {
  const std::string text = io::read_file(path_ + "/heartbeat", limits::kKiB).value_or("");
  std::int64_t time = 0;
  std::from_chars(text.data(), text.data() + text.size(), time);
  return time > 0 ? std::optional{from_unix_ns(time)} : std::nullopt;
}

Result<> CloudDir::write_status(const pb::FleetReply& status) const {
  return io::replace_file(path_ + "/status", status.SerializeAsString(), kReadableFile);
}

Result<pb::FleetReply> CloudDir::read_status() const {
  pb::FleetReply status;
  if (status.ParseFromString(TRY(io::read_file(path_ + "/status", kMostFileBytes)))) return status;
  return fail("{}/status is damaged; the manager writes it anew at its next pass", path_);
}

// The key is `nodes` in Slurm 22.05, and `nodes_resume` later.
Result<std::vector<std::vector<std::string>>> parse_resume_file(std::string_view text) {
  const Json file = Json::parse(text, nullptr, false);
  if (!file.is_object() || !file.contains("jobs") || !file["jobs"].is_array()) {
    return fail("it has no list of jobs");
  }
  std::vector<std::vector<std::string>> jobs;
  for (const Json& job : file["jobs"]) {
    const char* key = job.contains("nodes_resume") ? "nodes_resume" : "nodes";
    if (!job.contains(key) || !job[key].is_string()) continue;
    jobs.push_back(TRY(core::expand_hostlist(job[key].get<std::string>())));
  }
  return jobs;
}

}  // namespace towline::host
