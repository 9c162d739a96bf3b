// The TOML file of the `slurm-cloud` commands.
#pragma once

#include <string>
#include <string_view>

#include "base/result.hpp"
#include "core/slurm/settings.hpp"

namespace towline::app {

// `name` is for errors.
Result<core::SlurmCloudSettings> parse_cloud_file(std::string_view text, const std::string& name);

}  // namespace towline::app
