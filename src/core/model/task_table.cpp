#include "core/model/task_table.hpp"

#include <algorithm>
#include <utility>

namespace towline::core {

TaskRecord TaskTable::at(std::uint32_t position) const {
  if (position >= touched_ || position % kPage >= pages_[position / kPage].size()) {
    return untouched();
  }
  TaskRecord record = pages_[position / kPage][position % kPage];
  if (record.state == pb::WAITING) record.state = rest_;
  return record;
}

void TaskTable::set(std::uint32_t position, const TaskRecord& record) {
  if (at(position).state == pb::WAITING) --waiting_;
  touched_ = std::max(touched_, position + 1);
  pages_.resize((touched_ + kPage - 1) / kPage);
  std::vector<TaskRecord>& page = pages_[position / kPage];
  while (page.size() <= position % kPage) page.emplace_back();
  page[position % kPage] = record;
  if (at(position).state == pb::WAITING) ++waiting_;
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
