#include "host/manager.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/duration.hpp"
#include "base/text.hpp"
#include "host/batch/slurm.hpp"
#include "host/ec2/metadata.hpp"
#include "io/system.hpp"

namespace towline::host {
namespace {

using Config = pb::WorkerConfig;
using Json = nlohmann::json;

constexpr Duration kQueryTimeout = 30s;

Result<Allocation> find_pbs() {
  const std::string id = io::environment_variable("PBS_JOBID").value_or("");
  if (io::environment_variable("PBS_ENVIRONMENT") && !id.empty()) {
    return Allocation{Config::PBS, id};
  }
  return fail("this is no PBS job: PBS_ENVIRONMENT and PBS_JOBID are not both set");
}

Result<Allocation> find_slurm() {
  for (const char* name : {"SLURM_JOB_ID", "SLURM_JOBID"}) {
    const std::string id = io::environment_variable(name).value_or("");
    if (!id.empty()) return Allocation{Config::SLURM, id};
  }
  return fail("this is no Slurm job: neither SLURM_JOB_ID nor SLURM_JOBID is set");
}

// [[HH:]MM:]SS, with "D-" in front if there are days.
Result<Duration> parse_clock(std::string_view name, std::string_view text) {
  const auto parts = split(text, '-');
  const auto clock = parse_duration(parts.back());
  const auto days = parse_duration(fmt::format("{}d", parts.size() == 2 ? parts.front() : "0"));
  if (clock && days && parts.size() <= 2) return *days + *clock;
  return fail("its {} is '{}'", name, head(text, 100));
}

Result<Duration> slurm_time(std::string_view output, std::string_view key) {
  const auto value = scontrol_value(output, key);
  return value ? parse_clock(key, *value) : fail("scontrol shows no {}", key);
}

std::optional<std::string> pbs_walltime(const Json& reply, const std::string& id,
                                        const std::string& section) {
  const Json* node = &reply;
  for (const std::string& key : {std::string{"Jobs"}, id, section, std::string{"walltime"}}) {
    if (!node->contains(key)) return std::nullopt;
    node = &node->at(key);
  }
  return node->is_string() ? std::optional{node->get<std::string>()} : std::nullopt;
}

// A job that is past its limit but still runs has been given grace, of a length that is unknown.
Result<Duration> remainder(Duration limit, Duration used) {
  if (used > limit) return fail("it has already outrun its limit of {}", format_duration(limit));
  return limit - used;
}

}  // namespace

Result<Allocation> find_allocation(std::optional<Config::Manager> wanted) {
  if (!wanted) return find_pbs().value_or(find_slurm().value_or(Allocation{}));
  if (*wanted == Config::NO_MANAGER) return Allocation{};
  if (*wanted == Config::EC2) return Allocation{Config::EC2, TRY(own_instance_id())};
  return *wanted == Config::PBS ? find_pbs() : find_slurm();
}

Result<Duration> time_left_in(const Allocation& allocation) {
  const std::string& id = allocation.id;
  if (allocation.manager == Config::PBS) {
    return parse_qstat_time_left(TRY(output_of({{"qstat", "-f", id, "-F", "json"}, kQueryTimeout})),
                                 id);
  }
  return parse_scontrol_time_left(TRY(output_of({{"scontrol", "show", "job", id}, kQueryTimeout})));
}

Result<Duration> parse_scontrol_time_left(std::string_view output) {
  const Duration limit = TRY(slurm_time(output, "TimeLimit"));
  return remainder(limit, TRY(slurm_time(output, "RunTime")));
}

Result<Duration> parse_qstat_time_left(std::string_view output, const std::string& id) {
  const Json reply = Json::parse(output, nullptr, false);
  const auto walltime = pbs_walltime(reply, id, "Resource_List");
  if (!walltime) return fail("qstat shows no walltime for it");
  const Duration limit = TRY(parse_clock("walltime", *walltime));
  const std::string used = pbs_walltime(reply, id, "resources_used").value_or("0");
  return remainder(limit, TRY(parse_clock("used walltime", used)));
}

}  // namespace towline::host
