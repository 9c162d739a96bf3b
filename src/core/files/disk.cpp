#include "core/files/disk.hpp"

#include "base/containers.hpp"

namespace towline::core {
namespace {

constexpr std::size_t kPlacesPerJob = 4;
constexpr std::size_t kPlacesInAll = 32;

}  // namespace

void DiskQueue::add(JobId job, disk::Work work, Then then) {
  Line& line = lines_[job];
  if (line.waiting.empty() && line.taken < kPlacesPerJob) turns_.push_back(job);
  line.waiting.emplace_back(std::move(work), std::move(then));
}

std::vector<disk::Job> DiskQueue::take() {
  std::vector<disk::Job> jobs;
  while (!turns_.empty() && taken_.size() < kPlacesInAll) {
    const JobId job = take_front(turns_).value();
    Line& line = lines_.at(job);
    auto [work, then] = take_front(line.waiting).value();
    jobs.push_back({++last_number_, std::move(work)});
    taken_[last_number_] = {job, std::move(then)};
    if (++line.taken < kPlacesPerJob && !line.waiting.empty()) turns_.push_back(job);
  }
  return jobs;
}

void DiskQueue::on_done(Instant now, std::uint64_t number, disk::Answer answer) {
  const auto [job, then] = std::move(taken_.extract(number).mapped());
  Line& line = lines_.at(job);
  if (line.taken-- == kPlacesPerJob && !line.waiting.empty()) turns_.push_back(job);
  if (line.taken == 0 && line.waiting.empty()) lines_.erase(job);
  if (then) then(now, std::move(answer));
}

}  // namespace towline::core
