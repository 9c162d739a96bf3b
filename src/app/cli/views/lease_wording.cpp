#include "app/cli/views/lease_wording.hpp"

#include <fmt/ranges.h>

#include "app/cli/views/table_cells.hpp"
#include "base/duration.hpp"
#include "base/text.hpp"
#include "core/cards/fit.hpp"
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
  return core::kCardStandings.at(
      raw(core::standing_of(card.card(), card.state(), card.has_cordon())));
}

std::vector<std::string> users_of(const pb::CardInfo& card) {
  std::vector<std::string> lines;
  for (int at = 0; at < std::min(card.state().holders_size(), card.who_size()); ++at) {
    const pb::CardState::Holder& holder = card.state().holders(at);
    const pb::CardInfo::Who& who = card.who(at);
    std::string& line =
        lines.emplace_back(who.is_lease() ? fmt::format("lease {}", holder.attempt().job())
                                          : fmt::format("task {}@{}", holder.attempt().job(),
                                                        holder.attempt().task()));
    line += fmt::format(" ({}): {}", cells::short_name(who.name()), core::name_of(holder.rank()));
    if (holder.measured() > 0) line += ", uses " + core::format_memory(holder.measured());
    if (holder.declared() > 0) line += ", has " + core::format_memory(holder.declared());
    if (holder.phase() != pb::CardState::Holder::HOLDING) {
      line += ", " + in_lower_case(pb::CardState::Holder::Phase_Name(holder.phase()));
    }
    if (holder.phase() >= pb::CardState::Holder::RELEASING && !holder.pids().empty()) {
      line += fmt::format(" in pid {}", fmt::join(holder.pids(), ", "));
    }
  }
  for (const pb::CardState::Stranger& each : card.state().strangers()) {
    lines.push_back(fmt::format("foreign pid {} ({}): uses {}", each.pid(), each.name(),
                                core::format_memory(each.bytes())));
  }
  if (!card.state().trouble().empty()) lines.push_back(card.state().trouble());
  if (!card.cordon().reason().empty()) lines.push_back("cordoned: " + card.cordon().reason());
  return lines;
}

}  // namespace towline::app
