#include "host/batch/script.hpp"

#include <fmt/ranges.h>

#include "base/duration.hpp"
#include "base/text.hpp"
#include "core/fleet/batch/recognition.hpp"
#include "core/fleet/spec.hpp"

namespace towline::host {
namespace {

bool is_pbs(const pb::Queue& queue) { return queue.spec().manager() == pb::WorkerConfig::PBS; }

std::string in_double_quotes(std::string_view text, std::string_view special) {
  std::string quoted = "\"";
  for (const char letter : text) {
    if (special.contains(letter)) quoted += '\\';
    quoted += letter;
  }
  return quoted + '"';
}

std::string for_shell(std::string_view text) { return in_double_quotes(text, "\"\\$`"); }

std::string for_directive(const std::string& text) {
  return quoted_for_shell(text) == text ? text : in_double_quotes(text, "\"\\");
}

// PBS has no way to escape what it gives a meaning to, but takes a bare name to be in the directory
// where the job was submitted. Slurm expands % in that too, unless a path has a backslash.
std::string log_path(const pb::Queue& queue, const pb::Allocation& allocation,
                     const std::string& name) {
  const std::string path = allocation.directory() + "/" + name;
  if (path.find_first_of(is_pbs(queue) ? "\"'\\:\n" : "\n") != std::string::npos) return name;
  const char doubled = path.contains('\\') ? '\\' : '%';
  std::string escaped;
  for (const char letter : path) {
    escaped.append(letter == doubled && !is_pbs(queue) ? 2 : 1, letter);
  }
  return for_directive(escaped);
}

std::string clock_time(Duration span) {
  const auto seconds = std::chrono::ceil<std::chrono::seconds>(span).count();
  return fmt::format("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
}

// Ours come first, so that the user's own take their place.
std::vector<std::string> directives(const pb::Queue& queue, const pb::Allocation& allocation) {
  const std::string name = for_directive(core::job_name(queue, allocation));
  const std::string out = log_path(queue, allocation, "stdout");
  const std::string err = log_path(queue, allocation, "stderr");
  const std::string walltime = clock_time(Duration{queue.spec().limits().walltime()});
  const std::string nodes = std::to_string(allocation.nodes());
  std::vector<std::string> lines =
      is_pbs(queue) ? std::vector{"-l select=" + nodes,
                                  "-N " + name,
                                  "-o " + out,
                                  "-e " + err,
                                  "-l walltime=" + walltime,
                                  fmt::format("-v {}={}", kMarkVariable, core::mark_of(allocation))}
                    : std::vector{"--nodes=" + nodes,   "--job-name=" + name,
                                  "--output=" + out,    "--error=" + err,
                                  "--time=" + walltime, "--comment=" + core::mark_of(allocation)};
  if (!queue.spec().manager_args().empty()) {
    lines.push_back(fmt::format("{}", fmt::join(queue.spec().manager_args(), " ")));
  }
  if (is_pbs(queue) && queue.is_trial()) lines.emplace_back("-h");
  return lines;
}

std::string command_for_node(const pb::Queue& queue, const Homeland& home) {
  const pb::QueueSpec& spec = queue.spec();
  return with_users_commands(
      spec, home.log_filter,
      fmt::format("{} worker start --idle-timeout {} --manager {} --server-dir {} {}",
                  quoted_for_shell(home.program),
                  for_shell(format_duration(Duration{spec.limits().idle_timeout()})),
                  for_shell(is_pbs(queue) ? "pbs" : "slurm"), for_shell(home.run_dir),
                  fmt::join(worker_args(spec), " ")));
}

std::string launch_line(const pb::Queue& queue, std::uint32_t nodes, const Homeland& home) {
  std::string command = command_for_node(queue, home);
  if (nodes == 1) return command;
  if (is_pbs(queue)) return "pbsdsh -- bash -l -c " + quoted_for_shell(command);
  const pb::QueueSpec& spec = queue.spec();
  const bool needs_shell = home.log_filter || !spec.start_command().empty() ||
                           !spec.wrap_command().empty() || !spec.stop_command().empty();
  return fmt::format("srun --overlap --ntasks={0} --nodes={0} {1}", nodes,
                     needs_shell ? "bash -c " + quoted_for_shell(command) : command);
}

}  // namespace

std::string make_script(const pb::Queue& queue, const pb::Allocation& allocation,
                        const Homeland& home) {
  std::string script = "#!/bin/bash\n";
  for (const std::string& line : directives(queue, allocation)) {
    script += fmt::format("#{} {}\n", is_pbs(queue) ? "PBS" : "SBATCH", line);
  }
  return fmt::format("{}\n{}\n", script, launch_line(queue, allocation.nodes(), home));
}

std::string with_users_commands(const pb::QueueSpec& spec,
                                const std::optional<std::string>& log_filter,
                                const std::string& worker_start) {
  std::string command;
  if (!spec.start_command().empty()) command += spec.start_command() + " && ";
  if (log_filter) command += fmt::format("RUST_LOG={} ", quoted_for_shell(*log_filter));
  if (!spec.wrap_command().empty()) command += spec.wrap_command() + " ";
  command += worker_start;
  if (!spec.stop_command().empty()) command += "; " + spec.stop_command();
  return command;
}

std::vector<std::string> worker_flag_words(const pb::QueueSpec& spec) {
  std::vector<std::string> words;
  for (const pb::Variable& flag : spec.worker_flags()) {
    words.push_back(quoted_for_shell(flag.name()));
    if (flag.value().empty()) continue;
    const bool is_bare = flag.name() == "--group" || flag.name() == "--detect-resources" ||
                         flag.name() == "--min-utilization";
    words.push_back(is_bare ? quoted_for_shell(flag.value()) : for_shell(flag.value()));
  }
  return words;
}

std::vector<std::string> worker_args(const pb::QueueSpec& spec) {
  std::vector<std::string> words = worker_flag_words(spec);
  words.emplace_back("--time-limit");
  words.push_back(for_shell(format_duration(core::worker_life(spec.limits()))));
  return words;
}

}  // namespace towline::host
