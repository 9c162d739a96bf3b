#include "core/model/placeholders.hpp"

#include <algorithm>
#include <optional>

namespace towline::core {
namespace {

struct Match {
  std::string_view before;
  std::string_view whole;
  std::string_view name;
};

// Takes everything up to the end of the next placeholder off `text`.
std::optional<Match> take_placeholder(std::string_view& text) {
  const std::size_t close = text.find('}', text.find("%{"));
  if (close == std::string_view::npos) return std::nullopt;
  const std::size_t open = text.rfind("%{", close);
  const Match match{text.substr(0, open), text.substr(open, close + 1 - open),
                    text.substr(open + 2, close - open - 2)};
  text.remove_prefix(close + 1);
  return match;
}

}  // namespace

std::string expand(std::string_view text, std::initializer_list<Placeholder> known) {
  std::string expanded;
  while (const auto match = take_placeholder(text)) {
    const auto* found = std::ranges::find(known, match->name, &Placeholder::name);
    expanded += match->before;
    expanded += found == known.end() || match->name.empty() ? match->whole : found->value;
  }
  return expanded += text;
}

std::vector<std::string_view> placeholders_in(std::string_view text) {
  std::vector<std::string_view> names;
  while (const auto match = take_placeholder(text)) names.push_back(match->name);
  return names;
}

std::string join_path(std::string_view base, std::string_view path) {
  if (path.starts_with('/')) return std::string{path};
  std::string joined{base};
  if (!joined.ends_with('/')) joined += '/';
  return joined += path;
}

pb::TaskSpec with_job_placeholders(pb::TaskSpec task, JobId job, std::string_view server_uid) {
  const std::string id = std::to_string(raw(job));
  for (std::string* path : {task.mutable_cwd(), task.mutable_out()->mutable_path(),
                            task.mutable_err()->mutable_path(), task.mutable_stream_dir()}) {
    *path = expand(*path,
                   {{"JOB_ID", id}, {"SUBMIT_DIR", task.submit_dir()}, {"SERVER_UID", server_uid}});
  }
  task.set_cwd(join_path(task.submit_dir(), task.cwd()));
  if (!task.stream_dir().empty()) {
    task.set_stream_dir(join_path(task.submit_dir(), task.stream_dir()));
  }
  return task;
}

std::string stream_dir_of(const pb::TaskSpec& task, JobId job, std::string_view server_uid) {
  pb::TaskSpec paths;  // The rest of a spec can be too large to copy.
  paths.set_submit_dir(task.submit_dir());
  paths.set_stream_dir(task.stream_dir());
  return with_job_placeholders(std::move(paths), job, server_uid).stream_dir();
}

TaskText::TaskText(const pb::TaskSpec& task, const Attempt& attempt, std::string_view server_uid)
    : submit_dir_(task.submit_dir()),
      server_uid_(server_uid),
      job_(std::to_string(raw(attempt.job))),
      task_(std::to_string(raw(attempt.task))),
      instance_(std::to_string(attempt.instance)) {
  cwd_ = join_path(submit_dir_, fill(task.cwd()));
}

pb::Sink TaskText::sink(pb::Sink sink) const {
  if (sink.kind() == pb::Sink::FILE) sink.set_path(join_path(cwd_, fill(sink.path())));
  return sink;
}

std::string TaskText::argument(std::string_view text, const std::string* entry) const {
  return fill(text, entry != nullptr ? Placeholder{"ENTRY", *entry} : Placeholder{});
}

std::string TaskText::fill(std::string_view text, Placeholder extra) const {
  return expand(text, {{"JOB_ID", job_},
                       {"TASK_ID", task_},
                       {"INSTANCE_ID", instance_},
                       {"SUBMIT_DIR", submit_dir_},
                       {"SERVER_UID", server_uid_},
                       {"CWD", cwd_},
                       extra});
}

}  // namespace towline::core
