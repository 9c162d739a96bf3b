#include "settings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace towline::mpi {
namespace {

// A parameter that goes to HubOptions::set as the user wrote it.
struct TextSetting {
  const char* name;
  const char* help;
  char* value = nullptr;
};

// Open MPI keeps the addresses of these, and stores the user's values there.
std::array text_settings{
    TextSetting{"interfaces", "Use only these: names, patterns such as ib*, or subnets [all]"},
    TextSetting{"exclude_interfaces", "Never use these: names, patterns or subnets [none]"},
    TextSetting{"recovery_interval", "How often a failed lane is tried again [5s]"},
    TextSetting{"recovery_retries", "How many times a failed lane is tried again [inf]"},
    TextSetting{"lost_after", "Abort the job after this long without any lane to a rank [10m]"},
};
bool encrypt = false;
int verbosity = 0;

}  // namespace

void register_settings(const mca_base_component_t& component) {
  const auto add = [&](const char* name, const char* help, mca_base_var_type_t type, void* value) {
    mca_base_component_var_register(&component, name, help, type, nullptr, 0, MCA_BASE_VAR_FLAG_DWG,
                                    OPAL_INFO_LVL_1, MCA_BASE_VAR_SCOPE_READONLY, value);
  };
  for (TextSetting& setting : text_settings) {
    add(setting.name, setting.help, MCA_BASE_VAR_TYPE_STRING, static_cast<void*>(&setting.value));
  }
  add("encrypt", "Encrypt the lanes, which are always authenticated", MCA_BASE_VAR_TYPE_BOOL,
      &encrypt);
  add("verbose", "If 1, tell of each lane that fails or is rebuilt", MCA_BASE_VAR_TYPE_INT,
      &verbosity);
}

link::HubOptions hub_options() {
  auto options = link::HubOptions{.lost_after = std::chrono::minutes{10}, .encrypt = encrypt}
                     .with_environment();
  for (const TextSetting& setting : text_settings) {
    if (setting.value == nullptr || *setting.value == '\0') continue;
    std::string name = setting.name;
    std::ranges::replace(name, '_', '-');
    try {
      options.set(name, setting.value);
    } catch (const link::HubError& error) {
      // It begins with the option's name, which the user knows in another form.
      throw link::HubError{
          fmt::format("btl_towline_{}{}", setting.name, error.what() + name.size())};
    }
  }
  return options;
}

bool is_verbose() { return verbosity > 0; }

}  // namespace towline::mpi
