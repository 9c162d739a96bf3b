#include "core/model/task_table.hpp"

#include <algorithm>
#include <utility>

namespace towline::core {

void TaskTable::set(std::uint32_t position, const TaskRecord& record) {
  if (state_at(position) == pb::WAITING) --waiting_;
  if (read(record.state) == pb::WAITING) ++waiting_;
  touched_ = std::max(touched_, position + 1);
  if (pages_.size() <= position / kPage) pages_.resize((position / kPage) + 1);
  std::vector<TaskRecord>& page = pages_[position / kPage];
  if (page.empty() && position >= kPage) {
    page.reserve(std::min(kPage, size_ - (position / kPage * kPage)));
  }
  while (page.size() <= position % kPage) page.emplace_back();
  page[position % kPage] = record;
}

void TaskTable::end_waiting(pb::TaskState state) {
  rest_ = state;
  ended_ += std::exchange(waiting_, 0);
}

std::uint32_t TaskTable::reopen() {
  if (rest_ == pb::CANCELED) {
    for (std::uint32_t position = 0; position < size_; ++position) set(position, at(position));
    ended_ = 0;
  }
  rest_ = pb::WAITING;
  return waiting_ = std::exchange(ended_, 0);
}

}  // namespace towline::core
