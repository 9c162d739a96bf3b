// Outputs on the server's side, from their first byte until they have their own names.
#pragma once

#include "host/files/access.hpp"

namespace towline::host {

core::disk::Answer carry_out(const core::disk::OpenParts& work);
core::disk::Answer carry_out(const core::disk::Place& work);
core::disk::Answer carry_out(const core::disk::DropParts& work);

}  // namespace towline::host
