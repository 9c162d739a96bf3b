#include "sim/task_files.hpp"

#include "core/model/placeholders.hpp"

namespace towline::sim {
namespace {

std::vector<std::string> files_of_output(const std::string& path) {
  if (path.ends_with(".folder")) return {path + "/a", path + "/b"};
  return {path};
}

std::string product_of(const Attempt& attempt) {
  return contents_of(fmt::format("{}@{}", raw(attempt.job), raw(attempt.task)), attempt.instance);
}

}  // namespace

void write_inputs(Tree& home, std::uint32_t version) {
  home.put("/in/shared", contents_of(std::string(100, 's'), version));
  home.put("/in/folder/a", contents_of("same", 0));
  home.put("/in/folder/b", contents_of("same", version));
}

void add_files(pb::TaskSpec& task) {
  task.add_inputs("in/shared");
  task.add_inputs("in/folder");
  task.add_outputs("out/%{JOB_ID}-%{TASK_ID}");
  task.add_outputs("out/%{JOB_ID}-%{TASK_ID}.folder");
}

void use_inputs(Tree& tree, const pb::Launch& launch) {
  for (const pb::Launch::Declared& input : launch.inputs()) {
    const auto files = tree.under(input.path());
    require(!files.empty(), "a task started without {}", input.name());
    for (const auto& [below, file] : files) {
      require(version_of(file.contents).has_value(), "a task got a damaged {}", input.name());
      if (input.path() != input.name()) tree.put(core::path_below(input.path(), below), "spoilt");
    }
  }
}

// A worker that finishes its tasks without a server may do so after their next attempt.
void write_outputs(Tree& tree, const Attempt& attempt, const pb::Launch& launch) {
  if (launch.out().kind() == pb::Sink::FILE) tree.put(launch.out().path(), product_of(attempt));
  for (const pb::Launch::Declared& output : launch.outputs()) {
    for (const std::string& path : files_of_output(output.path())) {
      const Tree::File* earlier = tree.find(path);
      if (earlier != nullptr && version_of(earlier->contents) > attempt.instance) continue;
      tree.put(path, product_of(attempt));
    }
  }
}

void check_outputs(const Tree& home, const core::Job& job, core::Place place) {
  const Attempt attempt{job.id, job.id_at(place), job.at(place).instance};
  const pb::TaskSpec spec = job.submit(place.submit).task_at(place.position);
  for (const std::string& output : spec.outputs()) {
    const std::string root = "/" + core::TaskText{spec, attempt, ""}.argument(output, nullptr);
    for (const std::string& path : files_of_output(root)) {
      const Tree::File* file = home.find(path);
      require(file != nullptr && file->is_synced && file->contents == product_of(attempt),
              "promise 1: a task has finished, but its output {} is not on disk", path);
    }
  }
}

void check_tidiness(const Tree& tree, std::uint64_t cache_bytes) {
  std::uint64_t cached = 0;
  for (const auto& [path, file] : tree.under(std::string{kPrivateFolder})) {
    require(path.starts_with("input."), "a worker has left {} behind", path);
    cached += file.contents.size();
  }
  require(cached <= cache_bytes, "a worker's cache is over its bound");
}

}  // namespace towline::sim
