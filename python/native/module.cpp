#include <nanobind/stl/string.h>

#include "app/cli/input/values.hpp"
#include "app/client/locator.hpp"
#include "bridge.hpp"
#include "host/process/detached.hpp"

// NOLINTNEXTLINE(performance-unnecessary-value-param)
NB_MODULE(_native, module) {
  using namespace towline;
  using namespace towline::python;

  const nb::exception<Refusal> error{module, "TowlineError"};
  module.attr("VERSION") = TOWLINE_VERSION;
  module.def("use_program", [](const nb::bytes& path) { host::use_program(from_python(path)); });
  module.def("default_server_dir", [] {
    const auto named = value_of(app::setting("SERVER_DIR", app::parse_path));
    return to_python(named.value_or(app::default_server_dir()));
  });
  add_tasks(module);
  add_connection(module);
}
