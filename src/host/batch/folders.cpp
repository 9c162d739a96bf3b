#include "host/batch/folders.hpp"

#include <filesystem>
#include <map>

#include "core/fleet/batch/recognition.hpp"
#include "io/files.hpp"

namespace towline::host {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kFailuresKept = 20;

}  // namespace

Result<> write_script(const pb::Allocation& allocation, const std::string& script) {
  TRY(io::make_private_directory(allocation.directory()));
  return io::replace_file(core::script_path(allocation), script, 0700);
}

void mark_submitted(const pb::Allocation& allocation, const std::string& id) {
  std::error_code ignored;
  fs::remove(allocation.directory() + "/error", ignored);
  std::ignore = io::replace_file(allocation.directory() + "/jobid", id, 0600);
}

void mark_failed(const pb::Allocation& allocation, const std::string& error) {
  std::ignore = io::replace_file(allocation.directory() + "/error", error + "\n", 0600);
  const fs::path root = fs::path{allocation.directory()}.parent_path().parent_path();
  std::multimap<fs::file_time_type, fs::path> failures;
  std::error_code trouble;
  for (const std::string& queue : io::names_in(root)) {
    for (const std::string& number : io::names_in(root / queue)) {
      const auto time = fs::last_write_time(root / queue / number / "error", trouble);
      if (!trouble) failures.emplace(time, root / queue / number);
    }
  }
  while (failures.size() > kFailuresKept) {
    fs::remove_all(failures.extract(failures.begin()).mapped(), trouble);
  }
}

void remove_folder(const pb::Allocation& allocation) {
  std::error_code ignored;
  fs::remove_all(allocation.directory(), ignored);
}

}  // namespace towline::host
