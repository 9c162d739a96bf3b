// The TOML files of `job submit-file`.
#pragma once

#include <string_view>

#include "app/client/submission.hpp"

namespace towline::app {

// Checked throughout, but without a `submit_dir`. An array without `ids` has `shifts_ids` set.
// `name` is the file's, for errors.
Result<Submission> parse_job_file(std::string_view text, std::string_view name);

}  // namespace towline::app
