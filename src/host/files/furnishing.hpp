// Copies a task's inputs from the worker's cache into its folder.
#pragma once

#include "host/files/access.hpp"

namespace towline::host {

core::disk::Answer carry_out(const core::disk::Furnish& work);

}  // namespace towline::host
