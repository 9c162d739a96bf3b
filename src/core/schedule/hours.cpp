#include "core/schedule/hours.hpp"

#include "base/containers.hpp"
#include "core/cards/window.hpp"

namespace towline::core {

bool Hours::update(Now now, const ReadyQueue& ready) {
  const bool has_news = std::exchange(lots_seen_, ready.lots_arrived()) != ready.lots_arrived();
  if (!has_news && !is_due(look_at_, now.instant)) return false;
  look_at_.reset();
  std::map<ShapeId, WallTime> opens_at;
  for (const auto& [id, line] : ready.lines()) {
    if (!line.shape->terms.has_window()) continue;
    const pb::Window& window = line.shape->terms.window();
    if (!is_open(window, now.wall)) opens_at[id] = next_change(window, now.wall);
    look_at_ = earliest({look_at_, next_look(window, now)});
  }
  return std::exchange(opens_at_, opens_at) != opens_at;
}

std::optional<WallTime> Hours::opens_at(const Shape& shape) const {
  const WallTime* time = find_in(opens_at_, shape.id);
  return time != nullptr ? std::optional{*time} : std::nullopt;
}

}  // namespace towline::core
