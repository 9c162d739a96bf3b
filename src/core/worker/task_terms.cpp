// How a worker keeps its tasks to their terms: cards and windows.
#include <algorithm>

#include "core/cards/terms.hpp"
#include "core/cards/window.hpp"
#include "core/model/messages.hpp"
#include "core/worker/task_pool.hpp"

namespace towline::core {

bool TaskPool::take_cards(const pb::ToWorker::Assign& assign, Batch& batch) const {
  const Cards& cards = ledger_.cards();
  for (const std::uint32_t at : assign.cards()) {
    if (std::cmp_greater_equal(at, cards.size())) return false;
    batch.cards.push_back(&cards[static_cast<int>(at)]);
    batch.card_positions.push_back(at);
  }
  return true;
}

// The server's view of the cards is a moment old, and its clock is not ours.
std::optional<Grants> TaskPool::allocate(Now now, const Batch& batch) {
  const pb::Terms& terms = batch.spec->terms();
  if (terms.has_window() && !is_open(terms.window(), now.wall)) return std::nullopt;
  if (!ledger_.admits(batch.card_positions, terms)) return std::nullopt;
  std::vector<const pb::Card*> avoided;
  // A multi-node task takes an idle worker as it is.
  if (!ledger_.cards().empty() && batch.variant.nodes() == 0) {
    for (const std::uint32_t at : ledger_.unavailable()) {
      avoided.push_back(&ledger_.cards()[static_cast<int>(at)]);
    }
  }
  return allocator_.allocate(batch.claims, avoided);
}

void TaskPool::enter_terms(Now now, const Running& running) {
  const Batch& batch = *running.task.batch;
  const pb::Terms& terms = batch.spec->terms();
  if (terms.has_window()) window_looks_.set(running.task.attempt, next_look(terms.window(), now));
  if (ledger_.cards().empty()) return;

  pb::Attempt attempt;
  write_to(attempt, running.task.attempt);
  const bool is_kept = is_pinned(*batch.spec) || batch.variant.nodes() > 0;
  Holder holder = make_holder(attempt, terms, is_kept, to_unix_ns(now.wall));
  for (const std::uint32_t card : batch.card_positions) ledger_.add(card, holder);
  for (std::uint32_t card = 0; const pb::Card& each : ledger_.cards()) {
    for (std::size_t claim = 0; claim < batch.claims.size(); ++claim) {
      const Grant& grant = running.grants[claim];
      if (allocator_.stock(batch.claims[claim].resource).name() != each.resource() ||
          std::ranges::count(grant.units, each.unit()) == 0) {
        continue;
      }
      const bool is_shared = grant.amount % kUnit != 0 && grant.units.back() == each.unit();
      holder.set_share(is_shared ? grant.amount % kUnit : kUnit);
      ledger_.add(card, holder);
    }
    ++card;
  }
}

void TaskPool::enforce_terms(Now now) {
  while (const auto attempt = window_looks_.take_due(now.instant)) {
    const pb::Window& window = running_.at(*attempt).task.spec().terms().window();
    if (is_open(window, now.wall)) {
      window_looks_.set(*attempt, next_look(window, now));
    } else {
      drain(now.instant, *attempt, fmt::format("its window {} has closed", describe(window)));
    }
  }
}

}  // namespace towline::core
