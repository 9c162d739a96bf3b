// The transport's own MCA parameters, btl_towline_*.
#pragma once

#include <towline/link.hpp>

#include "open_mpi.hpp"

namespace towline::mpi {

void register_settings(const mca_base_component_t& component);

// A parameter overrides its TOWLINE_* variable. Throws HubError if either has a bad value.
link::HubOptions hub_options();
bool is_verbose();

}  // namespace towline::mpi
