// %{NAME} in paths and arguments.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.hpp"
#include "model.pb.h"

namespace towline::core {

struct Placeholder {
  std::string_view name;
  std::string_view value;
};

// Names that are not given stay as they are, and values are never searched for more.
std::string expand(std::string_view text, std::initializer_list<Placeholder> known);

// The names of all the placeholders in `text`, in order.
std::vector<std::string_view> placeholders_in(std::string_view text);

// `path` as seen from the directory `base`.
std::string join_path(std::string_view base, std::string_view path);

// Fills in what is the same for all tasks of a job, as `job info` shows it.
pb::TaskSpec with_job_placeholders(pb::TaskSpec task, JobId job, std::string_view server_uid);

std::string stream_dir_of(const pb::TaskSpec& task, JobId job, std::string_view server_uid);

// Resolves the text of a task spec for one attempt.
class TaskText {
 public:
  TaskText(const pb::TaskSpec& task, const Attempt& attempt, std::string_view server_uid);

  // From here on the task is elsewhere. `submit_dir` must outlive this.
  void relocate(std::string_view submit_dir, std::string cwd) {
    submit_dir_ = submit_dir;
    cwd_ = std::move(cwd);
  }

  [[nodiscard]] const std::string& cwd() const { return cwd_; }
  [[nodiscard]] pb::Sink sink(pb::Sink sink) const;
  [[nodiscard]] std::string argument(std::string_view text, const std::string* entry) const;

 private:
  [[nodiscard]] std::string fill(std::string_view text, Placeholder extra = {}) const;

  std::string_view submit_dir_;
  std::string_view server_uid_;
  std::string job_;
  std::string task_;
  std::string instance_;
  std::string cwd_;
};

}  // namespace towline::core
