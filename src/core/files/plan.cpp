#include "core/files/plan.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "core/model/placeholders.hpp"

namespace towline::core {
namespace {

std::vector<std::string_view> steps_of(std::string_view path) {
  std::vector<std::string_view> steps;
  for (const std::string_view step : split(path, '/')) {
    if (step == ".." && !steps.empty()) steps.pop_back();
    if (!step.empty() && step != "." && step != "..") steps.push_back(step);
  }
  return steps;
}

bool climbs(std::string_view path) { return std::ranges::count(split(path, '/'), "..") > 0; }

std::unexpected<Error> outside(std::string_view path) {
  return fail(
      "'{}' is not a path down from the submit directory; submit from further up, or make a "
      "symbolic link to it there",
      path);
}

bool is_device(std::string_view path) {
  return path.starts_with("/dev/") && !path.starts_with("/dev/shm/");
}

void add_root(std::vector<Root>& roots, Root root) {
  const auto same = std::ranges::find(roots, root.path, &Root::path);
  if (same == roots.end()) return roots.push_back(std::move(root));
  same->is_log |= root.is_log;
  same->is_folder |= root.is_folder;
}

class RootFinder {
 public:
  RootFinder(const pb::TaskSpec& spec, const Attempt& attempt,
             const std::optional<std::string>& entry, std::string_view server_uid)
      : spec_(spec), text_(spec, attempt, server_uid), entry_(entry ? &*entry : nullptr) {}

  [[nodiscard]] Result<Root> declared(std::string_view written) const {
    const std::string filled = text_.argument(written, entry_);
    if (filled.empty()) return fail("'{}' gives an empty path", written);
    const bool climbs_itself = climbs(std::string_view{filled}.substr(
        filled.starts_with(spec_.submit_dir()) ? spec_.submit_dir().size() : 0));
    std::optional<Root> root = inside(join_path(spec_.submit_dir(), filled));
    if (!root || climbs_itself) return outside(filled);
    root->is_declared = true;
    root->is_folder = filled.ends_with('/');
    return *std::move(root);
  }

  // Unless it is one that is sought in PATH.
  [[nodiscard]] std::optional<Root> program() const {
    if (std::cmp_greater_equal(spec_.program_arg(), spec_.args_size())) return std::nullopt;
    const std::string& written = spec_.args(static_cast<int>(spec_.program_arg()));
    const std::string name = spec_.expand_args() ? text_.argument(written, entry_) : written;
    if (spec_.program_arg() == 0 && !name.contains('/')) return std::nullopt;
    return inside(join_path(text_.cwd(), name));
  }

  [[nodiscard]] std::optional<Root> log(const pb::Sink& sink, std::string_view channel) const {
    const std::string path = text_.sink(sink).path();
    if (sink.kind() != pb::Sink::FILE || is_device(path)) return std::nullopt;
    Root root = inside(path).value_or(Root{path, std::string{channel}});
    root.is_log = true;
    return root;
  }

 private:
  [[nodiscard]] std::optional<Root> inside(std::string_view path) const {
    const auto way = path_within(spec_.submit_dir(), path);
    if (!way) return std::nullopt;
    return Root{path_below(spec_.submit_dir(), *way), path_below(kSubmitFolder, *way)};
  }

  const pb::TaskSpec& spec_;
  TaskText text_;
  const std::string* entry_;
};

}  // namespace

Result<> check_declared(std::string_view path) {
  if (path.empty() || path.contains('\0')) return fail("a path cannot be empty, or contain NUL");
  if (path.starts_with('/') || climbs(path)) return outside(path);
  return {};
}

std::optional<std::string> path_within(std::string_view base, std::string_view path) {
  const std::vector<std::string_view> to_base = steps_of(base);
  const std::vector<std::string_view> to_path = steps_of(path);
  auto [unmatched, step] = std::ranges::mismatch(to_base, to_path);
  if (unmatched != to_base.end()) return std::nullopt;
  std::string way;
  for (; step != to_path.end(); ++step) way.append(way.empty() ? "" : "/").append(*step);
  return way;
}

std::string path_below(std::string_view base, std::string_view path) {
  return path.empty() ? std::string{base} : join_path(base, path);
}

Result<FilePlan> plan_files(const pb::TaskSpec& spec, const Attempt& attempt,
                            const std::optional<std::string>& entry, std::string_view server_uid) {
  const RootFinder finder{spec, attempt, entry, server_uid};
  FilePlan plan{.only_reads_inputs = spec.policy().is_call()};
  for (const std::string& path : spec.inputs()) add_root(plan.inputs, TRY(finder.declared(path)));
  if (auto program = finder.program()) add_root(plan.inputs, *std::move(program));
  for (const std::string& path : spec.outputs()) add_root(plan.outputs, TRY(finder.declared(path)));
  if (auto out = finder.log(spec.out(), "stdout")) add_root(plan.outputs, *std::move(out));
  if (auto err = finder.log(spec.err(), "stderr")) add_root(plan.outputs, *std::move(err));
  if (spec.out().kind() == pb::Sink::STREAM || spec.err().kind() == pb::Sink::STREAM) {
    plan.outputs.push_back({.path = stream_dir_of(spec, attempt.job, server_uid),
                            .local = std::string{kStreamFolder},
                            .is_log = true,
                            .is_folder = true});
  }
  return plan;
}

}  // namespace towline::core
