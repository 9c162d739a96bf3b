#include "core/files/input_cache.hpp"

#include <algorithm>

#include "base/containers.hpp"
#include "base/limits.hpp"

namespace towline::core {
namespace {

// A file takes a block however small it is, which also bounds how many there are.
std::uint64_t room_for(const pb::FileEntry& entry) {
  return std::max<std::uint64_t>(entry.size(), 4 * limits::kKiB);
}

constexpr std::size_t kMostRequests = 64;

}  // namespace

void InputCache::hold(const Attempt& attempt, const pb::Manifest& inputs) {
  Holding& holding = holdings_[attempt];
  for (const pb::FileEntry& entry : inputs.entries()) {
    if (entry.size() == 0) continue;
    const auto [known, is_new] = by_digest_.try_emplace(entry.digest(), ++ticks_);
    const std::uint64_t number = known->second;
    Blob& blob = blobs_[number];
    if (is_new) {
      blob.entry = entry;
      bytes_ += room_for(entry);
    }
    blob.holders.emplace(attempt, entry);
    holding.blobs.insert(number);
    if (!blob.is_whole) holding.missing.insert(number);
    review(number);
  }
  if (holding.missing.empty()) news_.push_back({attempt});
  shrink_to(bound_);
}

void InputCache::release(const Attempt& attempt) {
  const auto holding = holdings_.extract(attempt);
  if (!holding) return;
  std::erase_if(news_, [&](const News& news) { return news.attempt == attempt; });
  for (const std::uint64_t number : holding.mapped().blobs) {
    blobs_.at(number).holders.erase(attempt);
    review(number);
  }
  shrink_to(bound_);
}

void InputCache::distrust(const Attempt& attempt) {
  if (const Holding* holding = find_in(holdings_, attempt)) {
    for (const std::uint64_t number : holding->blobs) disown(number);
  }
}

void InputCache::disown(std::uint64_t number) {
  const auto known = by_digest_.find(blobs_.at(number).entry.digest());
  if (known != by_digest_.end() && known->second == number) by_digest_.erase(known);
}

std::map<std::string, std::string> InputCache::sources_of(const Attempt& attempt) const {
  std::map<std::string, std::string> sources;
  for (const std::uint64_t number : holdings_.at(attempt).blobs) {
    sources[blobs_.at(number).entry.digest()] = file_of(number);
  }
  return sources;
}

// Keeps the indexes in step with a blob that has changed.
void InputCache::review(std::uint64_t number) {
  Blob& blob = blobs_.at(number);
  wanted_.erase({blob.entry.size(), number});
  idle_.erase({blob.idle_since, number});
  if (!blob.holders.empty() && (blob.asked < blob.entry.size() || !blob.to_repeat.empty())) {
    wanted_.emplace(blob.entry.size(), number);
  }
  if (!blob.holders.empty() || blob.disk_jobs > 0) return;
  const std::uint64_t* known = find_in(by_digest_, blob.entry.digest());
  if (known == nullptr || *known != number) return drop(number);
  idle_.emplace(blob.idle_since = ++ticks_, number);
}

bool InputCache::shrink_to(std::uint64_t bytes) {
  const std::uint64_t before = bytes_;
  while (bytes_ > bytes && !idle_.empty()) drop(idle_.extract(idle_.begin()).value().second);
  return bytes_ < before;
}

void InputCache::drop(std::uint64_t number) {
  disown(number);
  bytes_ -= room_for(blobs_.extract(number).mapped().entry);
  dock_.disk.add(JobId{}, disk::Remove{file_of(number)});
}

void InputCache::ask() {
  while (!wanted_.empty() && under_way_ < dock_.window_bytes && requests_.size() < kMostRequests) {
    const std::uint64_t number = wanted_.begin()->second;
    Blob& blob = blobs_.at(number);
    std::optional<Chunk> chunk = take_front(blob.to_repeat);
    if (!chunk) {
      chunk = {number, blob.asked, std::min(dock_.chunk_bytes, blob.entry.size() - blob.asked)};
      blob.asked += chunk->size;
    }
    const auto& [attempt, entry] = *blob.holders.begin();
    pb::FilesFromWorker::Read& read = *dock_.send(attempt, ++dock_.last_request).mutable_read();
    read.set_root(entry.root());
    read.set_path(entry.path());
    read.set_stamp(entry.stamp());
    read.set_offset(chunk->offset);
    read.set_size(chunk->size);
    requests_[dock_.last_request] = *chunk;
    under_way_ += chunk->size;
    review(number);
  }
}

void InputCache::on_new_link() {
  for (const auto& [number, chunk] : std::exchange(requests_, {})) give_up(chunk);
}

void InputCache::give_up(const Chunk& chunk) {
  under_way_ -= chunk.size;
  if (Blob* blob = find_in(blobs_, chunk.blob)) {
    blob->to_repeat.push_back(chunk);
    review(chunk.blob);
  }
}

// Trouble is only with the attempt that asked. Another may have the same bytes in another file.
void InputCache::on_answer(pb::FilesToWorker answer) {
  const auto request = requests_.extract(answer.number());
  if (!request) return;
  const Chunk chunk = request.mapped();
  const Attempt attempt = attempt_from(answer.attempt());
  const Blob* blob = find_in(blobs_, chunk.blob);
  if (blob != nullptr && answer.data().size() == chunk.size) {
    return store(attempt.job, chunk, std::move(*answer.mutable_data()));
  }
  if (blob != nullptr && blob->holders.contains(attempt)) {
    news_.push_back({attempt, answer.trouble()});
  }
  give_up(chunk);
}

void InputCache::store(JobId job, const Chunk& chunk, std::string data) {
  ++blobs_.at(chunk.blob).disk_jobs;
  review(chunk.blob);
  disk::Write write{{{file_of(chunk.blob), "", chunk.offset, chunk.size}}, std::move(data)};
  dock_.disk.add(job, std::move(write), [this, job, chunk](Instant, const disk::Answer& done) {
    Blob& blob = blobs_.at(chunk.blob);
    --blob.disk_jobs;
    if (!done) {
      tell_holders(blob, done.error());
      return give_up(chunk);
    }
    under_way_ -= chunk.size;
    blob.written += chunk.size;
    if (blob.written == blob.entry.size()) verify(job, chunk.blob);
    review(chunk.blob);
    shrink_to(bound_);
  });
}

void InputCache::verify(JobId job, std::uint64_t number) {
  pb::Manifest alone;
  pb::FileEntry& entry = *alone.add_entries();
  entry.set_size(blobs_.at(number).entry.size());
  entry.set_digest(blobs_.at(number).entry.digest());
  ++blobs_.at(number).disk_jobs;
  disk::Verify work{std::make_shared<const Layout>(std::move(alone)), {file_of(number)}};
  dock_.disk.add(job, std::move(work), [this, number](Instant, const disk::Answer& done) {
    Blob& blob = blobs_.at(number);
    --blob.disk_jobs;
    blob.is_whole = done.has_value();
    for (const auto& [attempt, its] : blob.holders) {
      std::set<std::uint64_t>& missing = holdings_.at(attempt).missing;
      if (done && missing.erase(number) > 0 && missing.empty()) news_.push_back({attempt});
    }
    if (!done) {
      disown(number);
      tell_holders(blob, make_trouble(pb::FileTrouble::CHANGED,
                                      "an input did not arrive with its checksum"));
    }
    review(number);
    shrink_to(bound_);
  });
}

void InputCache::tell_holders(const Blob& blob, const pb::FileTrouble& trouble) {
  for (const auto& [attempt, entry] : blob.holders) news_.push_back({attempt, trouble});
}

std::optional<InputCache::News> InputCache::take_news() { return take_front(news_); }

}  // namespace towline::core
