#include "app/cli/views/lease_json.hpp"

#include "app/cli/views/lease_wording.hpp"
#include "core/cards/terms.hpp"
#include "core/cards/window.hpp"

namespace towline::app::json {
namespace {

Json holder_of(const pb::CardState::Holder& holder, const pb::CardInfo::Who& who) {
  return {{"kind", who.is_lease() ? "lease" : "task"},
          {"id", holder.attempt().job()},
          {"task", holder.attempt().task()},
          {"name", who.name()},
          {"class", core::name_of(holder.rank())},
          {"pinned", holder.is_pinned()},
          {"state", snake_case(pb::CardState::Holder::Phase_Name(holder.phase()))},
          {"declared_bytes", unless_zero(holder.declared())},
          {"used_bytes", holder.measured()},
          {"pids", holder.pids()},
          {"since", time(holder.since())}};
}

}  // namespace

Json terms(const pb::TaskSpec& task) {
  const pb::Terms& terms = task.terms();
  return {{"gpus", terms.count()},
          {"gpu", terms.names()},
          {"gpu_mem_bytes", unless_zero(terms.memory())},
          {"class", core::name_of(terms.rank())},
          {"pinned", terms.is_pinned()},
          {"grace", to_seconds(core::grace_of(task))},
          {"window", or_null(terms.has_window(), core::describe(terms.window()))}};
}

Json lease(const pb::LeaseInfo& lease) {
  pb::TaskSpec task;
  *task.mutable_terms() = lease.terms();
  return {{"id", lease.id()},
          {"state", snake_case(pb::LeaseInfo::State_Name(lease.state()))},
          {"why", unless_empty(lease.why())},
          {"user", lease.user()},
          {"pid", lease.pid()},
          {"command", lease.command()},
          {"terms", terms(task)},
          {"host", unless_empty(lease.host())},
          {"cards", lease.cards()},
          {"requeues", lease.instance()},
          {"asked_at", time(lease.asked_at())},
          {"granted_at", time(lease.granted_at())},
          {"ended_at", time(lease.ended_at())},
          {"opens_at", time(lease.opens_at())},
          {"gives_up_at", time(lease.gives_up_at())}};
}

Json card(const pb::CardInfo& info) {
  const pb::CardState& state = info.state();
  Json holders = Json::array();
  for (int at = 0; at < std::min(state.holders_size(), info.who_size()); ++at) {
    holders.push_back(holder_of(state.holders(at), info.who(at)));
  }
  Json strangers = Json::array();
  for (const pb::CardState::Stranger& each : state.strangers()) {
    strangers.push_back({{"pid", each.pid()}, {"name", each.name()}, {"used_bytes", each.bytes()}});
  }
  return {
      {"host", info.host()},
      {"name", info.card().name()},
      {"uuid", unless_empty(info.card().uuid())},
      {"pci", unless_empty(info.card().pci())},
      {"model", unless_empty(info.card().model())},
      {"state", standing_of(info)},
      {"trouble", unless_empty(state.trouble())},
      {"cordon", or_null(info.has_cordon(), {{"reason", unless_empty(info.cordon().reason())}})},
      {"memory_bytes", unless_zero(info.card().memory())},
      {"used_bytes", state.used()},
      {"foreign_bytes", state.foreign()},
      {"holders", std::move(holders)},
      {"foreign_processes", std::move(strangers)},
      {"awaited_by", unless_zero(info.awaited_by())}};
}

}  // namespace towline::app::json
