// What Open MPI finds in mca_btl_towline.so, and the life of the one Transport that it makes.
#include <fmt/format.h>
#include <sys/resource.h>

#include <cstdlib>
#include <utility>

#include "module.hpp"
#include "settings.hpp"
#include "transport.hpp"

extern "C" [[gnu::visibility("default")]] mca_btl_base_component_t mca_btl_towline_component;

namespace towline::mpi {
namespace {

mca_btl_base_module_t table = module_table();  // Open MPI's common parameters change it.

// Never destroyed at exit: a rank that leaves without MPI_Finalize has died, and must look so.
Transport* transport = nullptr;

int register_parameters() noexcept {
  register_settings(mca_btl_towline_component.btl_version);
  return mca_btl_base_param_register(&mca_btl_towline_component.btl_version, &table);
}

// Every rank is in MPI_Finalize by now and needs nothing more, so it matters not how links end.
int stop(mca_btl_base_module_t* /*module*/) noexcept {
  delete std::exchange(transport, nullptr);
  return OPAL_SUCCESS;
}

// A socket for each network to each rank soon exceeds the usual 1,024.
void raise_open_file_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

mca_btl_base_module_t** start(int* count, bool /*may_use_threads*/, bool /*has_threads*/) noexcept {
  *count = 0;
  table.btl_component = &mca_btl_towline_component;
  table.btl_finalize = stop;
  raise_open_file_limit();
  try {
    transport = new Transport{table, hub_options()};
    if (!publish_contact(transport->links.contact())) {
      throw std::runtime_error{"Open MPI did not take this rank's addresses"};
    }
  } catch (const std::exception& error) {
    // To go on without it would bury the cause under Open MPI's guesses about unreachable ranks.
    say(fmt::format("cannot start: {}", error.what()));
    std::_Exit(EXIT_FAILURE);
  }
  // Open MPI frees the list.
  auto** modules = static_cast<mca_btl_base_module_t**>(std::malloc(sizeof(void*)));
  if (modules != nullptr) modules[(*count)++] = transport;
  return modules;
}

int progress() noexcept { return transport == nullptr ? 0 : transport->progress(); }

}  // namespace
}  // namespace towline::mpi

mca_btl_base_component_t mca_btl_towline_component{
    .btl_version = {MCA_BTL_DEFAULT_VERSION("towline"),
                    .mca_register_component_params = towline::mpi::register_parameters},
    .btl_init = towline::mpi::start,
    .btl_progress = towline::mpi::progress,
};
