#include "link/protocol/sequence.hpp"

#include <algorithm>

#include "base/check.hpp"

namespace towline::link {

void Outbox::push(Message message) {
  std::string_view rest = *message;
  TOWLINE_CHECK(!closing_ && rest.size() <= kMaxMessageBytes);
  for (; rest.size() > kMaxChunkBytes; rest.remove_prefix(kMaxChunkBytes)) {
    add({Chunk::Kind::part, message, rest.substr(0, kMaxChunkBytes)});
  }
  add({Chunk::Kind::last_part, std::move(message), rest});
}

void Outbox::push_close() {
  if (!std::exchange(closing_, true)) add({Chunk::Kind::close});
}

void Outbox::add(Piece piece) {
  unsent_weight_ += weight_of(piece.bytes);
  pieces_.push_back(std::move(piece));
}

std::size_t Outbox::sendable() const {
  return next_weight() == 0 ? 0 : again_weight_ + std::min(unsent_weight_, window_ - sent_weight_);
}

std::size_t Outbox::next_weight() const {
  if (!again_.empty()) return weight_of(at(*again_.begin()).bytes);
  if (unsent_weight_ == 0) return 0;
  const std::size_t weight = weight_of(pieces_[sent_].bytes);
  return sent_weight_ + weight <= window_ ? weight : 0;
}

std::uint64_t Outbox::send() {
  const std::size_t weight = next_weight();
  TOWLINE_CHECK(weight > 0);
  if (!again_.empty()) {
    again_weight_ -= weight;
    return again_.extract(again_.begin()).value();
  }
  sent_weight_ += weight;
  unsent_weight_ -= weight;
  return acknowledged_ + sent_++;
}

const Outbox::Piece& Outbox::at(std::uint64_t number) const {
  return pieces_[number - acknowledged_];
}

void Outbox::send_again(std::uint64_t number) {
  if (number >= acknowledged_ && again_.insert(number).second) {
    again_weight_ += weight_of(at(number).bytes);
  }
}

Result<> Outbox::acknowledge(std::uint64_t received) {
  if (received > acknowledged_ + sent_) return fail("the peer acknowledged unsent data");
  for (; acknowledged_ < received; ++acknowledged_, --sent_) {
    const std::size_t weight = weight_of(pieces_.front().bytes);
    if (!again_.empty() && again_.erase(acknowledged_) > 0) again_weight_ -= weight;
    sent_weight_ -= weight;
    pieces_.pop_front();
  }
  return {};
}

Result<> Inbox::accept(const Chunk& chunk) {
  if (chunk.number < joined_.chunks || early_.contains(chunk.number)) return {};
  if (joined_.weight - taken_.weight + early_weight_ + weight_of(chunk.bytes) > window_) {
    return fail("the peer sent more than the window allows");
  }
  if (chunk.number > joined_.chunks) {
    early_[chunk.number] = {chunk.kind, std::string{chunk.bytes}};
    early_weight_ += weight_of(chunk.bytes);
    return {};
  }
  TRY(join(chunk.kind, chunk.bytes));
  while (!early_.empty() && early_.begin()->first == joined_.chunks) {
    const Early next = std::move(early_.extract(early_.begin()).mapped());
    early_weight_ -= weight_of(next.bytes);
    TRY(join(next.kind, next.bytes));
  }
  return {};
}

Result<> Inbox::join(Chunk::Kind kind, std::string_view bytes) {
  if (close_arrived_) return fail("the peer sent more after its close");
  if (partial_.size() + bytes.size() > kMaxMessageBytes) {
    return fail("the peer sent a message over 1 GiB");
  }
  joined_ = {joined_.chunks + 1, joined_.weight + weight_of(bytes)};
  // Long messages tend to be alike, and growing by steps would copy each once more.
  if (kind == Chunk::Kind::part && partial_.empty()) partial_.reserve(last_long_size_);
  partial_ += bytes;
  close_arrived_ = kind == Chunk::Kind::close;
  if (kind == Chunk::Kind::last_part) {
    if (partial_.size() > kMaxChunkBytes) last_long_size_ = std::min(partial_.size(), window_);
    whole_.push_back({std::exchange(partial_, {}), joined_});
  }
  return {};
}

std::optional<std::string> Inbox::take() {
  if (whole_.empty()) {
    taken_ = joined_;
    return std::nullopt;
  }
  std::optional<std::string> message{std::move(whole_.front().message)};
  taken_ = whole_.front().end;
  whole_.pop_front();
  return message;
}

}  // namespace towline::link
