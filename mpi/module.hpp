// The table through which Open MPI uses a Transport: its limits, its abilities and its functions.
#pragma once

#include "open_mpi.hpp"

namespace towline::mpi {

// The component adds what concerns the transport's life: btl_component and btl_finalize.
mca_btl_base_module_t module_table() noexcept;

}  // namespace towline::mpi
