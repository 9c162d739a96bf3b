#include "host/process/declared_files.hpp"

#include <sys/stat.h>

#include <filesystem>
#include <vector>

#include "io/files.hpp"

namespace towline::host {

Result<> prepare_declared_files(const pb::Launch& launch) {
  for (const pb::Launch::Declared& input : launch.inputs()) {
    if (!io::exists(input.path())) return io::fail_with_errno("cannot find '{}'", input.name());
  }
  for (const pb::Launch::Declared& output : launch.outputs()) {
    std::error_code error;
    const mode_t own_umask = launch.has_umask() ? ::umask(launch.umask()) : 0;
    std::filesystem::create_directories(output.folder(), error);
    if (launch.has_umask()) ::umask(own_umask);
    if (error) return fail("cannot make the folder for '{}': {}", output.name(), error.message());
  }
  return {};
}

Result<> check_outputs(const pb::Launch& launch) {
  std::vector<std::string_view> missing;
  for (const pb::Launch::Declared& output : launch.outputs()) {
    if (!io::exists(output.path())) missing.emplace_back(output.name());
  }
  if (missing.empty()) return {};
  return fail("it exited with 0, but did not make its output '{}'{}", missing.front(),
              missing.size() > 1 ? fmt::format(" or {} more", missing.size() - 1) : "");
}

}  // namespace towline::host
