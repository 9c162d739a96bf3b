#include "app/cli/views/lease_wording.hpp"

#include "base/duration.hpp"
#include "core/cards/terms.hpp"
#include "core/cards/window.hpp"
#include "io/system.hpp"

namespace towline::app {
namespace {

std::string time_until(std::int64_t unix_ns) {
  const Duration left = std::max<Duration>(from_unix_ns(unix_ns) - io::now().wall, 0s);
  return format_duration(left > 10min ? std::chrono::round<std::chrono::minutes>(left)
                                      : Duration{std::chrono::ceil<std::chrono::seconds>(left)});
}

}  // namespace

std::string describe_wait(const pb::LeaseInfo& lease) {
  std::string text = lease.why();
  if (lease.opens_at() != 0) text += ", in " + time_until(lease.opens_at());
  if (lease.gives_up_at() != 0) text += "; it gives up in " + time_until(lease.gives_up_at());
  return text;
}

std::string describe_terms(const pb::Terms& terms) {
  std::string text;
  if (terms.count() > 0) {
    text = fmt::format("{}, {}{}", core::describe_cards(terms), core::name_of(terms.rank()),
                       terms.is_pinned() ? ", pinned" : "");
  }
  if (terms.has_window()) {
    text += (text.empty() ? "" : "\n") + ("window " + core::describe(terms.window()));
  }
  return text;
}

std::string_view standing_of(const pb::CardInfo& card) {
  const pb::CardState& state = card.state();
  if (state.health() != pb::CardState::SOUND) {
    return state.health() == pb::CardState::LOST ? "lost" : "unknown";
  }
  if (card.has_cordon()) return "cordoned";
  if (!state.holders().empty()) return "held";
  return state.foreign() > card.card().tolerance() ? "foreign" : "free";
}

}  // namespace towline::app
