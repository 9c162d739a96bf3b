#include "app/cli/input/file_paths.hpp"

#include "core/files/plan.hpp"
#include "io/files.hpp"
#include "io/system.hpp"

namespace towline::app {

std::vector<std::string> names_of_current_directory(const std::string& here) {
  const std::string in_shell = io::environment_variable("PWD").value_or(here);
  if (in_shell == here || io::resolved(in_shell) != here) return {here};
  return {here, in_shell};
}

Result<std::string> parse_input_path(std::string_view text) {
  std::string path{text};
  if (text.starts_with('/')) {
    std::optional<std::string> way;
    for (const std::string& here : names_of_current_directory(TRY(io::current_directory()))) {
      if (!way) way = core::path_within(here, text);
    }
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
