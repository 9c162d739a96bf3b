#include "outbox.hpp"

#include "buffers.hpp"

namespace towline::mpi {
namespace {

constexpr std::size_t kPieceBytes = kLargeBufferBytes - sizeof(Write);

Message cut_piece(Parcel& parcel) {
  const std::string_view bytes = parcel.memory.substr(0, kPieceBytes);
  auto piece = make_buffer(sizeof(Write) + bytes.size());
  bytes_of(Write{.address = parcel.address}).copy(piece->data(), sizeof(Write));
  bytes.copy(piece->data() + sizeof(Write), bytes.size());
  parcel.memory.remove_prefix(bytes.size());
  parcel.address += bytes.size();
  return piece;
}

}  // namespace

bool Outbox::send(link::Hub& hub, link::Peer link, Parcel parcel) {
  if (waiting_.empty() && hand_over(hub, link, parcel)) return true;
  waiting_.push_back({link, std::move(parcel)});
  return false;
}

void Outbox::flush(link::Hub& hub, std::vector<Fragment*>& gone) {
  while (!waiting_.empty()) {
    auto& [link, parcel] = waiting_.front();
    if (!hand_over(hub, link, parcel)) return;
    if (parcel.fragment != nullptr) gone.push_back(parcel.fragment);
    waiting_.pop_front();
  }
}

// A peer that is gone takes everything: it has finalized, or the news of its loss is on the way.
bool Outbox::hand_over(link::Hub& hub, link::Peer link, Parcel& parcel) {
  while (piece_ || !parcel.memory.empty()) {
    if (!piece_) piece_ = cut_piece(parcel);
    const link::SendOptions options{.more = parcel.memory.empty(), .wait = false};
    if (hub.send(link, piece_, options) == link::Sent::full) return false;
    piece_.reset();
  }
  return hub.send(link, parcel.message, {.wait = false}) != link::Sent::full;
}

}  // namespace towline::mpi
