#include "core/client/piece_filter.hpp"

#include "core/model/messages.hpp"

namespace towline::core {

PieceFilter::Delivery PieceFilter::accept(pb::Output output) {
  Delivery delivery;
  std::map<Attempt, std::uint64_t> received;
  for (pb::Piece& piece : *output.mutable_pieces()) {
    const Attempt attempt = attempt_from(piece.attempt());
    if (completed(attempt)) {
      received[attempt] = UINT64_MAX;
      continue;
    }
    // A piece beyond a gap is dropped too: the worker has been asked to start over.
    std::uint64_t& next = next_piece_[attempt];
    const bool is_next = piece.number() == next;
    received[attempt] = is_next ? ++next : next;
    if (!is_next) continue;
    if (piece.kind() == pb::Piece::END) {
      completed(attempt) = true;
      next_piece_.erase(attempt);
    }
    delivery.pieces.push_back(std::move(piece));
  }
  for (const auto& [attempt, pieces] : received) {
    pb::Receipts::Receipt& receipt = *delivery.receipts.add_receipts();
    write_to(*receipt.mutable_attempt(), attempt);
    receipt.set_pieces(pieces);
  }
  return delivery;
}

std::bitset<PieceFilter::kBlock>::reference PieceFilter::completed(const Attempt& attempt) {
  const std::uint32_t task = raw(attempt.task);
  return completed_[{attempt.job, TaskId{task / kBlock}, attempt.instance}][task % kBlock];
}

}  // namespace towline::core
