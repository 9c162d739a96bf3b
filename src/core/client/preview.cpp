#include "core/client/preview.hpp"

#include "core/model/messages.hpp"
#include "core/model/placeholders.hpp"
#include "core/model/spec.hpp"

namespace towline::core {
namespace {

constexpr std::size_t kTasksPreviewed = 3;

Preview::Task filled_in(std::uint32_t id, pb::TaskSpec spec, std::string_view entry) {
  const std::string number = std::to_string(id);
  const auto fill = [&](std::string& text, Placeholder extra) {
    text = expand(
        text, {{"TASK_ID", number}, {"SUBMIT_DIR", spec.submit_dir()}, {"CWD", spec.cwd()}, extra});
  };
  fill(*spec.mutable_cwd(), {});
  spec.set_cwd(join_path(spec.submit_dir(), spec.cwd()));
  for (pb::Sink* sink : {spec.mutable_out(), spec.mutable_err()}) fill(*sink->mutable_path(), {});
  for (std::string& arg : *spec.mutable_args()) {
    if (spec.expand_args()) fill(arg, {"ENTRY", entry});
  }
  return {id, std::move(spec)};
}

}  // namespace

Result<Preview> preview_of(const pb::JobSpec& job, const Graph& graph) {
  constexpr std::string_view kNoEntry = "%{ENTRY}";
  const IdSet ids = TRY(id_set_from(job.ids()));
  Preview preview{job, ids.size()};
  std::string_view entries = job.entries();
  for (std::uint64_t at = 0; at < std::min<std::uint64_t>(ids.size(), kTasksPreviewed); ++at) {
    const std::string_view entry = entries.substr(0, entries.find('\0'));
    if (!entries.empty()) entries.remove_prefix(entry.size() + 1);
    preview.first_tasks.push_back(
        filled_in(ids.at(at), job.task(), job.has_entries() ? entry : kNoEntry));
  }
  TRY(graph.for_each_part([&](const pb::Part& part) {
    preview.tasks = part.graph_size();
    for (const pb::GraphTask& task : part.tasks()) {
      pb::TaskSpec own;
      if (preview.first_tasks.size() == kTasksPreviewed || !own.ParseFromString(task.spec())) break;
      preview.first_tasks.push_back(
          filled_in(task.id(), inherit(std::move(own), job.task()), kNoEntry));
    }
    return Result<>{};
  }));
  return preview;
}

}  // namespace towline::core
