#include "app/cli/views/lease_tables.hpp"

#include <fmt/ranges.h>

#include "app/cli/views/lease_wording.hpp"
#include "app/cli/views/table.hpp"
#include "app/cli/views/table_cells.hpp"
#include "base/text.hpp"
#include "core/cards/terms.hpp"

namespace towline::app {
namespace {

Text lease_state(const pb::LeaseInfo& lease) {
  const std::string& name = pb::LeaseInfo::State_Name(lease.state());
  return {name, lease.state() == pb::LeaseInfo::HOLDING ? Color::green : Color::cyan};
}

std::string spaced(const google::protobuf::RepeatedPtrField<std::string>& words, const char* by) {
  return fmt::format("{}", fmt::join(words, by));
}

}  // namespace

void print_lease_list(const pb::LeaseReply& reply, Console& console) {
  Table table{{">ID", "State", "User", "Asks for", "Has", "Since", "Command"}};
  for (const pb::LeaseInfo& lease : reply.leases()) {
    const bool waits = lease.state() == pb::LeaseInfo::WAITING;
    table.add({std::to_string(lease.id()), lease_state(lease), lease.user(),
               describe_terms(lease.terms()),
               waits ? "" : lease.host() + ": " + spaced(lease.cards(), ","),
               cells::local_date(waits ? lease.asked_at() : lease.granted_at()),
               cells::short_name(spaced(lease.command(), " "))});
  }
  table.print(console);
  for (const pb::LeaseInfo& lease : reply.leases()) {
    if (lease.why().empty()) continue;
    console.line(fmt::format("Lease {} waits: {}.", lease.id(), describe_wait(lease)));
  }
}

void print_lease(const pb::LeaseInfo& lease, Console& console) {
  Table table;
  table.field("ID", std::to_string(lease.id()));
  table.field("State", lease_state(lease));
  table.field("Why", describe_wait(lease));
  table.field("User", fmt::format("{} (pid {})", lease.user(), lease.pid()));
  table.field("Command", spaced(lease.command(), " "));
  table.field("Asks for", describe_terms(lease.terms()));
  table.field("Host", lease.host());
  table.field("Cards", spaced(lease.cards(), ","));
  table.field("Requeues", std::to_string(lease.instance()));
  table.field("Asked at", cells::local_date(lease.asked_at()));
  table.field("Granted at", cells::local_date(lease.granted_at()));
  table.field("Ended at", cells::local_date(lease.ended_at()));
  table.print(console);
}

void print_cards(const pb::LeaseReply& reply, Console& console) {
  Table table{{"Host", "Card", "Model", "State", "Memory", "Used by"}};
  for (const pb::CardInfo& info : reply.cards()) {
    const pb::Card& card = info.card();
    const std::string_view standing = standing_of(info);
    table.add({info.host(), card.name(), card.model(),
               Text{standing, standing == "free" ? Color::green : Color::yellow},
               card.memory() == 0
                   ? (card.has_driver() ? "unknown" : "no driver")
                   : fmt::format("{} of {}", core::format_memory(info.state().used()),
                                 core::format_memory(card.memory())),
               fmt::format("{}", fmt::join(users_of(info), "\n"))});
  }
  table.print(console);
  if (reply.cards().empty()) {
    console.line("No worker has cards; `towline worker hwdetect` shows what one would find here.");
  }
}

}  // namespace towline::app
