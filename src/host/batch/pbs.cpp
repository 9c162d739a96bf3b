#include "host/batch/pbs.hpp"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "host/batch/script.hpp"
#include "io/system.hpp"

namespace towline::host {
namespace {

constexpr std::size_t kIdsPerQstat = 500;

std::string text_at(const nlohmann::json& object, const char* key) {
  const auto found = object.find(key);
  if (found == object.end()) return "";
  if (found->is_number_integer()) return found->dump();
  return found->is_string() ? found->get<std::string>() : "";
}

// Negative codes are PBS's own, and 256 is added to a signal.
core::Standing standing_after(std::string_view exit_status, std::string_view comment) {
  using enum core::Standing;
  if (exit_status == "0") return completed;
  if (exit_status == "-29" || comment.contains("walltime")) return expired;
  if (in_lower_case(comment).contains("preempted")) return preempted;
  return exit_status.empty() || exit_status == "271" ? canceled : failed;
}

BatchJob pbs_job(const std::string& id, const nlohmann::json& fields) {
  using enum core::Standing;
  const std::string state = text_at(fields, "job_state");
  const std::string comment = text_at(fields, "comment");
  const std::string exit_status = text_at(fields, "Exit_status");
  const auto is_among = [&](std::string_view letters) {
    return state.size() == 1 && letters.contains(state);
  };
  // M is left unknown: the job has moved to a server that we do not ask.
  BatchJob job{id, unknown, "in state " + state, text_at(fields, "Job_Name")};
  if (is_among("QHWT")) job.standing = waiting;
  if (is_among("H") && comment.contains("too many failed attempts")) job.standing = stuck;
  if (is_among("RBESU")) job.standing = running;
  if (is_among("FXC")) job.standing = standing_after(exit_status, comment);
  if (is_among("FXC") && !exit_status.empty()) job.detail += " with exit status " + exit_status;
  if (!comment.empty()) job.detail += fmt::format(": {}", head(comment, 200));

  const auto variables = fields.find("Variable_List");
  if (variables == fields.end()) return job;
  job.mark = text_at(*variables, kMarkVariable);
  const std::string directory = text_at(*variables, "PBS_O_WORKDIR");
  if (!directory.empty()) job.script = directory + "/hq-submit.sh";
  return job;
}

std::string user_name() {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16384> buffer;
  ::getpwuid_r(::getuid(), &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr ? found->pw_name : io::environment_variable("USER").value_or("");
}

// qstat copies a job's variables into its JSON as they are, even those that are not valid there.
std::string without_foreign_variables(std::string_view output) {
  std::string kept;
  bool is_in_variables = false;
  for (const std::string_view line : split(output, '\n')) {
    const std::string_view text = trim(line);
    if (is_in_variables && (text == "}" || text == "},") && line.size() > text.size()) {
      kept += R"("": "")";
      is_in_variables = false;
    }
    if (!is_in_variables) {
      kept.append(line).append(1, '\n');
    } else if (text.starts_with(fmt::format("\"{}\":", kMarkVariable))) {
      kept.append(text).append(text.ends_with(',') ? "" : ",");
    }
    is_in_variables |= text == R"("Variable_List":{)";
  }
  return kept;
}

}  // namespace

Tool Pbs::submitter(const std::string& script) const { return tool({"qsub", script}); }

// Sites' hooks print notices before it.
std::optional<std::string> Pbs::id_in(std::string_view reply) const {
  const std::string_view id = trim(split(trim(reply), '\n').back());
  return id.empty() || id.contains(' ') ? std::nullopt : std::optional<std::string>{id};
}

Tool Pbs::canceler(const std::string& id) const { return tool({"qdel", id}); }

Listing Pbs::list(const std::vector<std::string>& ids, bool all) const {
  Listing listing;
  Result<> shown = show(ids, listing);
  if (shown && all) shown = show_others(ids, listing);
  if (!shown) listing.error = shown.error().message;
  return listing;
}

Result<> Pbs::show(const std::vector<std::string>& ids, Listing& into) const {
  for (std::size_t first = 0; first < ids.size(); first += kIdsPerQstat) {
    std::vector<std::string> args{"qstat"};
    for (std::size_t each = first; each < std::min(ids.size(), first + kIdsPerQstat); ++each) {
      args.insert(args.end(), {"-f", ids[each]});
    }
    args.insert(args.end(), {"-F", "json", "-x"});
    ToolRun ran = TRY(run(tool(args)));
    if (ran.err.contains("not configured to maintain job history")) {
      args.pop_back();
      ran = TRY(run(tool(args)));
    }
    if (!ran.has_succeeded() && !complains_only_of_old_jobs(ran)) return fail("{}", ran.account);
    if (!ran.has_succeeded() && trim(ran.out).empty()) continue;
    for (BatchJob& job : TRY(parse_qstat(ran.out))) into.jobs.push_back(std::move(job));
  }
  return {};
}

Result<> Pbs::show_others(const std::vector<std::string>& ids, Listing& into) const {
  const std::string selected = TRY(output_of(tool({"qselect", "-u", user_name()})));
  std::vector<std::string> others;
  for (const std::string_view line : split(selected, '\n')) {
    if (!trim(line).empty() && std::ranges::count(ids, trim(line)) == 0) {
      others.emplace_back(trim(line));
    }
  }
  return show(others, into);
}

Result<std::vector<BatchJob>> parse_qstat(std::string_view output) {
  auto reply = nlohmann::json::parse(output, nullptr, false);
  if (!reply.is_object()) {
    reply = nlohmann::json::parse(without_foreign_variables(output), nullptr, false);
  }
  if (!reply.is_object()) return fail("qstat said '{}'", head(trim(output), 200));
  std::vector<BatchJob> jobs;
  if (!reply["Jobs"].is_object()) return jobs;
  for (const auto& entry : reply["Jobs"].items()) {
    jobs.push_back(pbs_job(entry.key(), entry.value()));
  }
  return jobs;
}

}  // namespace towline::host
