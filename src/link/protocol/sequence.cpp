#include "link/protocol/sequence.hpp"

#include "base/check.hpp"
#include "base/containers.hpp"
#include "link/protocol/types.hpp"

namespace towline::link {

void Outbox::push(std::string_view message) {
  TOWLINE_CHECK(!closing_ && message.size() <= kMaxMessageBytes);
  while (message.size() > kMaxChunkBytes) {
    chunks_.push_back({Chunk::Kind::part, std::string{message.substr(0, kMaxChunkBytes)}});
    message.remove_prefix(kMaxChunkBytes);
  }
  chunks_.push_back({Chunk::Kind::last_part, std::string{message}});
}

void Outbox::push_close() {
  if (!std::exchange(closing_, true)) chunks_.push_back({Chunk::Kind::close, {}});
}

bool Outbox::can_send() const {
  return sent_ < chunks_.size() && sent_weight_ + chunks_[sent_].weight() <= kWindowBytes;
}

Chunk Outbox::send() {
  TOWLINE_CHECK(can_send());
  const StoredChunk& next = chunks_[sent_];
  sent_weight_ += next.weight();
  return {acknowledged_ + sent_++, next.kind, next.bytes};
}

Result<> Outbox::acknowledge(std::uint64_t received) {
  if (received > acknowledged_ + chunks_.size()) return fail("the peer acknowledged unsent data");
  for (; acknowledged_ < received; ++acknowledged_) {
    if (sent_ > 0) {  // Otherwise it arrived over an earlier lane.
      --sent_;
      sent_weight_ -= chunks_.front().weight();
    }
    chunks_.pop_front();
  }
  return {};
}

void Outbox::rewind() {
  sent_ = 0;
  sent_weight_ = 0;
}

Result<> Inbox::accept(const Chunk& chunk) {
  const std::uint64_t expected = taken_ + waiting_.size();
  if (chunk.number < expected) return {};
  if (chunk.number > expected) return fail("the peer skipped a chunk");

  waiting_.push_back({chunk.kind, std::string{chunk.bytes}});
  waiting_weight_ += waiting_.back().weight();
  message_bytes_ += chunk.bytes.size();
  if (waiting_weight_ > kWindowBytes) return fail("the peer sent more than the window allows");
  if (message_bytes_ > kMaxMessageBytes) return fail("the peer sent a message over 1 GiB");
  if (chunk.kind != Chunk::Kind::part) message_bytes_ = 0;
  return {};
}

std::optional<std::string> Inbox::take() {
  while (auto chunk = take_front(waiting_)) {
    ++taken_;
    waiting_weight_ -= chunk->weight();
    owed_weight_ += chunk->weight();
    if (chunk->kind == Chunk::Kind::close) {
      closed_ = true;
      break;
    }
    partial_ = partial_.empty() ? std::move(chunk->bytes) : std::move(partial_) + chunk->bytes;
    if (chunk->kind == Chunk::Kind::last_part) return std::exchange(partial_, {});
  }
  return std::nullopt;
}

std::uint64_t Inbox::acknowledge() {
  owed_weight_ = 0;
  return taken_;
}

}  // namespace towline::link
