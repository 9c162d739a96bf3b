// mca_schizo_towline.so, a plug-in for mpirun itself. It passes the link's TOWLINE_* variables on
// to every rank, where otherwise only those on mpirun's own host would inherit them.
//
// The parameter mca_base_env_list could do that, but while it is set mpirun refuses `-x`.
#include <orte_config.h>

#include <opal/util/opal_environ.h>
#include <orte/mca/schizo/schizo.h>

#include <cstdlib>
#include <initializer_list>

namespace {

int forward(char* /*path*/, opal_cmd_line_t* /*line*/, char** /*ours*/, char*** theirs) noexcept {
  for (const char* name : {"TOWLINE_INTERFACES", "TOWLINE_EXCLUDE_INTERFACES",
                           "TOWLINE_RECOVERY_INTERVAL", "TOWLINE_RECOVERY_RETRIES"}) {
    if (const char* value = std::getenv(name)) opal_setenv(name, value, false, theirs);
  }
  return OPAL_SUCCESS;
}

int offer(mca_base_module_t** module, int* priority) noexcept {
  static orte_schizo_base_module_t functions{.parse_env = forward};
  *module = reinterpret_cast<mca_base_module_t*>(&functions);
  *priority = 0;
  return OPAL_SUCCESS;
}

}  // namespace

extern "C" {
[[gnu::visibility("default")]] orte_schizo_base_component_t mca_schizo_towline_component{
    .base_version = {MCA_SCHIZO_BASE_VERSION_1_0_0, .mca_component_name = "towline",
                     .mca_query_component = offer},
};
}
