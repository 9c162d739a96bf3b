#include "core/stream/catalog.hpp"

#include <algorithm>

namespace towline::core::stream {
namespace {

void add_to(StreamSummary::Sizes& total, const StreamSummary::Sizes& more) {
  total = {total[0] + more[0], total[1] + more[1]};
}

}  // namespace

void Catalog::add(std::size_t file, const Record& record) {
  const Attempt& attempt = record.attempt;
  const bool is_output = record.kind == Kind::out || record.kind == Kind::err;
  TaskStream& task = tasks_.try_emplace(attempt.key(), TaskStream{attempt.instance}).first->second;
  if (attempt.instance < task.instance) {
    superseded_.insert(attempt);
    if (is_output) superseded_bytes_.at(raw(record.kind)) += record.size;
    return;
  }
  if (attempt.instance > task.instance) {
    superseded_.insert({attempt.job, attempt.task, task.instance});
    add_to(superseded_bytes_, task.bytes);
    task = {attempt.instance};
  }
  task.has_ended |= record.kind == Kind::end;
  if (!is_output) return;
  task.bytes.at(raw(record.kind)) += record.size;
  if (!wants_(record)) return;
  const WallTime previous = task.chunks.empty() ? record.time : task.chunks.back().record.time;
  task.chunks.push_back({file, record});
  task.chunks.back().record.time = std::max(record.time, previous);
}

std::vector<JobId> Catalog::jobs() const {
  std::vector<JobId> jobs;
  for (const auto& [key, task] : tasks_) {
    if (jobs.empty() || jobs.back() != key.job) jobs.push_back(key.job);
  }
  return jobs;
}

StreamSummary Catalog::summary(std::size_t files) const {
  StreamSummary summary{.files = files,
                        .jobs = jobs().size(),
                        .tasks = tasks_.size(),
                        .superseded = superseded_.size(),
                        .superseded_bytes = superseded_bytes_};
  for (const auto& [key, task] : tasks_) {
    if (!task.has_ended) ++summary.open;
    add_to(summary.bytes, task.bytes);
  }
  return summary;
}

std::vector<const Chunk*> Catalog::chunks_by_time() const {
  std::vector<const Chunk*> chunks;
  for (const auto& [key, task] : tasks_) {
    for (const Chunk& chunk : task.chunks) chunks.push_back(&chunk);
  }
  std::ranges::stable_sort(chunks, {}, [](const Chunk* chunk) { return chunk->record.time; });
  return chunks;
}

}  // namespace towline::core::stream
