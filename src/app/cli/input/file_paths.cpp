#include "app/cli/input/file_paths.hpp"

#include "core/files/plan.hpp"
#include "io/files.hpp"
#include "io/system.hpp"

namespace towline::app {

Result<std::string> parse_input_path(std::string_view text) {
  std::string path{text};
  if (text.starts_with('/')) {
    // The shell's name for this directory may lead through a link.
    const std::string here = TRY(io::current_directory());
    const std::string in_shell = io::environment_variable("PWD").value_or(here);
    auto way = core::path_within(here, text);
    if (!way && io::resolved(in_shell) == here) way = core::path_within(in_shell, text);
    if (way) path = (way->empty() ? "." : *way) + (text.ends_with('/') ? "/" : "");
  }
  TRY(core::check_declared(path));
  return path;
}

Result<std::string> parse_output_path(std::string_view text) {
  const std::string path = TRY(parse_input_path(text));
  return !path.ends_with('/') && io::exists(path + "/") ? path + "/" : path;
}

}  // namespace towline::app
