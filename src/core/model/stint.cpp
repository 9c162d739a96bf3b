#include "core/model/stint.hpp"

#include "core/model/messages.hpp"

namespace towline::core {

bool Stint::has_crashed() const { return departure && is_crash(*departure) && !was_reclaimed; }

}  // namespace towline::core
