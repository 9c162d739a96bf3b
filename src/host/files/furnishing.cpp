#include "host/files/furnishing.hpp"

#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include <array>
#include <filesystem>

#include "host/process/task_dir.hpp"

namespace towline::host {
namespace {

// Not a hard link, through which a task could change what the next one gets. XFS and Btrfs share
// the blocks until they are written to.
Carried<> copy_contents(const std::string& source, std::uint64_t size, const io::Fd& copy,
                        const std::string& name) {
  const io::Fd original = TRY(open_below(source, "", O_RDONLY));
  struct stat status{};
  if (::fstat(original.get(), &status) != 0) return cannot("read", source);
  if (std::cmp_not_equal(status.st_size, size)) return has_changed(source);
  if (::ioctl(copy.get(), FICLONE, original.get()) == 0) return {};
  for (std::uint64_t left = size; left > 0;) {
    const ssize_t copied = ::sendfile(copy.get(), original.get(), nullptr, left);
    if (copied < 0) return cannot("write", name);
    if (copied == 0) return has_changed(source);
    left -= static_cast<std::uint64_t>(copied);
  }
  return {};
}

Carried<> furnish_file(const core::disk::Furnish& work, const pb::FileEntry& entry,
                       const std::string& path) {
  if (work.may_link && entry.size() > 0 &&
      ::link(work.sources.at(entry.digest()).c_str(), path.c_str()) == 0) {
    struct stat status{};
    const bool is_whole =
        ::stat(path.c_str(), &status) == 0 && std::cmp_equal(status.st_size, entry.size());
    if (is_whole) return {};
  }
  ::unlink(path.c_str());  // An earlier try may have left such a link.
  const io::Fd copy = TRY(open_below(path, "", O_WRONLY | O_CREAT | O_TRUNC));
  if (entry.size() > 0) {
    TRY(copy_contents(work.sources.at(entry.digest()), entry.size(), copy, path));
  }
  const Duration modified{entry.modified_at()};
  const auto seconds = std::chrono::floor<std::chrono::seconds>(modified);
  const timespec time{seconds.count(), (modified - seconds).count()};
  const std::array times{time, time};
  ::futimens(copy.get(), times.data());
  if (::fchmod(copy.get(), entry.mode() & ACCESSPERMS) != 0) return cannot("set the mode of", path);
  return {};
}

// Links come last, so that nothing is written through one.
Carried<> furnish(const core::disk::Furnish& work) {
  std::vector<std::pair<std::string, std::string>> links;
  for (const pb::FileEntry& entry : work.files->manifest().entries()) {
    const std::filesystem::path path = core::path_below(work.roots.at(entry.root()), entry.path());
    const bool is_folder = entry.kind() == pb::FileEntry::FOLDER;
    std::error_code error;
    if (is_folder || entry.path().empty()) {
      std::filesystem::create_directories(is_folder ? path : path.parent_path(), error);
    }
    errno = error.value();
    if (error) return cannot("make", path.native());
    if (entry.kind() == pb::FileEntry::REGULAR) TRY(furnish_file(work, entry, path));
    if (entry.kind() == pb::FileEntry::LINK) links.emplace_back(path, entry.link_to());
  }
  for (const auto& [path, target] : links) {
    if (::symlink(target.c_str(), path.c_str()) != 0 && errno != EEXIST) {
      return cannot("make", path);
    }
  }
  return {};
}

}  // namespace

core::disk::Answer carry_out(const core::disk::Furnish& work) {
  Carried<> furnished = furnish(work);
  if (furnished) return {};
  remove_tree(work.folder);
  return std::unexpected(std::move(furnished).error());
}

}  // namespace towline::host
