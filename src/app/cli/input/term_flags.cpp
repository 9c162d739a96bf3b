#include "app/cli/input/term_flags.hpp"

#include <algorithm>

#include "app/cli/input/requests.hpp"
#include "app/cli/input/values.hpp"
#include "base/text.hpp"
#include "core/cards/window.hpp"
#include "host/zones.hpp"

namespace towline::app {

Result<std::vector<std::string>> parse_card_names(std::string_view text) {
  std::vector<std::string> names;
  for (const std::string_view name : split(text, ',')) {
    if (trim(name).empty()) return fail("a card's name is missing; a list looks like gpu0,gpu1");
    if (std::ranges::count(names, trim(name)) > 0) return fail("{} is named twice", trim(name));
    names.emplace_back(trim(name));
  }
  return names;
}

Result<pb::Terms::Class> parse_class(std::string_view text) {
  return parse_choice<pb::Terms::Class>(text, {{"batch", pb::Terms::BATCH},
                                               {"interactive", pb::Terms::INTERACTIVE},
                                               {"foreground", pb::Terms::FOREGROUND}});
}

Result<pb::Window> parse_zoned_window(std::string_view text) {
  pb::Window window = TRY(core::parse_window(text));
  TRY(host::add_shifts(window));
  return window;
}

void TermFlags::declare_cards(Syntax& syntax) {
  syntax.option("--gpu", "CARDS", names, parse_card_names,
                "All of these cards, by name, index, UUID or PCI address: gpu0,gpu1");
  syntax.option("--gpus", "N", count, parse_count, "Any N cards of one machine").excludes("--gpu");
  syntax.option("--gpu-mem", "SIZE", memory, parse_size,
                "Only this much of each card, so that others can share it: 10G [all]");
}

void TermFlags::declare(Syntax& syntax, std::string_view usual_class) {
  declare_cards(syntax);
  syntax.option(
      "--class", "batch|interactive|foreground", rank, parse_class,
      fmt::format("A higher class gets cards first, and drains lower ones [{}]", usual_class));
  syntax.flag("--pinned", is_pinned, "Never be drained");
  syntax.option(
      "--grace", "TIME", grace, parse_duration,
      "The time between the signal to stop and SIGKILL [30s in a drain or with --stop-signal]");
  syntax.option("--window", "HOURS", window, parse_zoned_window,
                "Run only then: 23:00-07:00, or 'mon-fri 18:00-08:00 Europe/Oslo'");
}

void TermFlags::fall_back_on(const TermFlags& script) {
  if (!names && !count) std::tie(names, count) = std::tie(script.names, script.count);
  if (!memory) memory = script.memory;
  if (!rank) rank = script.rank;
  if (!grace) grace = script.grace;
  if (!window) window = script.window;
  is_pinned = is_pinned || script.is_pinned;
}

void TermFlags::apply_to(pb::TaskSpec& task) const {
  pb::Terms terms;
  terms.set_count(count.value_or(memory ? 1 : 0));
  if (names) {
    terms.mutable_names()->Add(names->begin(), names->end());
    terms.set_count(static_cast<std::uint32_t>(names->size()));
  }
  terms.set_memory(memory.value_or(0));
  terms.set_rank(rank.value_or(pb::Terms::BATCH));
  terms.set_is_pinned(is_pinned);
  if (grace) terms.set_grace(grace->count());
  if (window) *terms.mutable_window() = *window;
  if (terms.ByteSizeLong() > 0) *task.mutable_terms() = std::move(terms);
}

}  // namespace towline::app
