// One rank's transport, from MPI_Init to MPI_Finalize. To Open MPI it is a BTL module.
//
// Open MPI calls it from any thread, and again from within its own callbacks. So no lock is held
// while one of those runs.
#pragma once

#include <atomic>
#include <mutex>

#include "links.hpp"
#include "open_mpi.hpp"
#include "remote_memory.hpp"

namespace towline::mpi {

class Transport : public mca_btl_base_module_t {
 public:
  Transport(const mca_btl_base_module_t& module, const link::HubOptions& options)
      : mca_btl_base_module_t(module), links(options) {}

  // Does what can be done without waiting. Returns how many things that was.
  int progress();

  Links links;
  RemoteMemory memory{links};
  mca_btl_base_module_error_cb_fn_t on_error = nullptr;

 private:
  int receive();
  void abort_job(std::string_view reason);

  std::mutex receiving_;
  std::atomic<unsigned> calls_without_links_ = 0;
  std::atomic<bool> is_aborting_ = false;
};

}  // namespace towline::mpi
