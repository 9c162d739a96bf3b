#include "host/files/parts.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <set>

#include "host/process/task_dir.hpp"
#include "io/files.hpp"

namespace towline::host {
namespace {

std::string parent_of(const std::string& path) {
  return path.substr(0, std::max<std::size_t>(path.rfind('/'), 1));
}

// Zero if nothing is there. A link is not followed.
mode_t type_at(const std::string& path) {
  struct stat status{};
  return ::lstat(path.c_str(), &status) == 0 ? status.st_mode & S_IFMT : 0;
}

Carried<> sync_folder(const std::string& path) {
  const io::Fd folder = TRY(open_below(path, "", O_RDONLY | O_DIRECTORY));
  if (::fsync(folder.get()) != 0 && errno != EINVAL) return cannot("sync", path);
  return {};
}

Carried<> make_durable_folder(const std::string& path) {
  if (io::exists(path)) return {};
  if (path != "/") TRY(make_durable_folder(parent_of(path)));
  if (::mkdir(path.c_str(), 0777) != 0 && errno != EEXIST) return cannot("make the folder", path);
  return sync_folder(parent_of(path));
}

// Beside the destination, or in it if it is a folder: that may be a file system of its own.
std::array<std::string, 2> places_of_part(const std::string& destination, std::string_view mark,
                                          std::size_t root) {
  const std::string name = fmt::format("{}{}-{}", core::kPartPrefix, mark, root);
  const std::string real = io::resolved(destination);
  return {core::path_below(parent_of(real), name), core::path_below(real, name)};
}

void drop_part(const std::string& destination, std::string_view mark, std::size_t root) {
  for (const std::string& part : places_of_part(destination, mark, root)) {
    if (type_at(part) != 0) remove_tree(part);
  }
}

// Gives how many of the entry's bytes are there.
Carried<std::uint64_t> open_entry(const pb::FileEntry& entry, const std::string& path,
                                  bool may_keep_data) {
  struct stat status{};
  if (::lstat(path.c_str(), &status) == 0) {
    const auto size = static_cast<std::uint64_t>(status.st_size);
    if (entry.kind() == pb::FileEntry::FOLDER && S_ISDIR(status.st_mode)) return 0;
    if (entry.kind() == pb::FileEntry::REGULAR && S_ISREG(status.st_mode) && may_keep_data &&
        size <= entry.size()) {
      return size;
    }
    remove_tree(path);
  }
  bool is_made = false;
  if (entry.kind() == pb::FileEntry::FOLDER) {
    is_made = ::mkdir(path.c_str(), (entry.mode() & ACCESSPERMS) | S_IRWXU) == 0;
  } else if (entry.kind() == pb::FileEntry::LINK) {
    is_made = ::symlink(entry.link_to().c_str(), path.c_str()) == 0;
  } else {
    is_made = io::open_file(path, O_WRONLY | O_CREAT | O_EXCL).has_value();
  }
  if (!is_made) return cannot("make", path);
  return 0;
}

Carried<> in_the_way(const std::string& path, std::string_view kind) {
  return std::unexpected(core::make_trouble(
      pb::FileTrouble::LASTING, fmt::format("{} is in the way of a {}; move it", path, kind)));
}

// Links in the destination are never followed, since a worker may have made them.
Carried<> check_room_for(const std::string& from, const std::string& to) {
  const mode_t there = type_at(to);
  const bool is_folder = type_at(from) == S_IFDIR;
  if (there == 0 || (!is_folder && (there == S_IFREG || there == S_IFLNK))) return {};
  if (!is_folder || there != S_IFDIR) return in_the_way(to, is_folder ? "folder" : "file");
  for (const std::string& name : TRY(sorted_names_in(from))) {
    TRY(check_room_for(core::path_below(from, name), core::path_below(to, name)));
  }
  return {};
}

// A plain rename would replace an empty folder, under whoever has just made it. NFS has no other.
bool take_name(const std::string& from, const std::string& to) {
  if (type_at(from) == S_IFDIR) {
    if (::renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE) == 0) {
      return true;
    }
    if (errno == EEXIST) return false;
  }
  return std::rename(from.c_str(), to.c_str()) == 0;
}

Carried<> move_or_merge(const std::string& from, const std::string& to,
                        std::set<std::string>& changed_folders) {
  if (type_at(to) != S_IFDIR) {
    changed_folders.insert(parent_of(to));
    if (take_name(from, to)) return {};
    // Another task may have made the folder just now.
    if (errno != ENOTEMPTY && errno != EEXIST) return cannot("replace", to);
    if (type_at(to) != S_IFDIR) return in_the_way(to, "folder");
  }
  for (const std::string& name : TRY(sorted_names_in(from))) {
    TRY(move_or_merge(core::path_below(from, name), core::path_below(to, name), changed_folders));
  }
  ::rmdir(from.c_str());
  return {};
}

}  // namespace

core::disk::Answer carry_out(const core::disk::OpenParts& work) {
  core::disk::Yield yield{.paths = core::disk::Paths(work.destinations.size())};
  for (std::size_t root = 0; root < work.destinations.size(); ++root) {
    const std::string& destination = work.destinations[root];
    if (destination.empty()) continue;
    if (!work.earlier_mark.empty()) drop_part(destination, work.earlier_mark, root);
    const auto [beside, within] = places_of_part(destination, work.mark, root);
    TRY(make_durable_folder(parent_of(beside)));
    const bool goes_within = type_at(beside) == 0 && type_at(parent_of(within)) == S_IFDIR;
    yield.paths[root] = goes_within ? within : beside;
  }
  bool is_whole_so_far = true;
  for (const pb::FileEntry& entry : work.files->manifest().entries()) {
    const std::uint64_t bytes = TRY(open_entry(
        entry, core::path_below(yield.paths.at(entry.root()), entry.path()), is_whole_so_far));
    yield.bytes += bytes;
    is_whole_so_far = is_whole_so_far && bytes == entry.size();
  }
  return yield;
}

core::disk::Answer carry_out(const core::disk::Place& work) {
  std::vector<std::pair<std::string, std::string>> moves;
  for (std::size_t root = 0; root < work.parts.size(); ++root) {
    if (work.parts[root].empty()) continue;
    moves.emplace_back(work.parts[root], io::resolved(work.destinations.at(root)));
    TRY(check_room_for(moves.back().first, moves.back().second));
  }
  for (std::size_t root = 0; root < work.asides.size(); ++root) {
    if (work.asides[root].empty() || work.destinations.at(root).empty()) continue;
    io::set_aside(work.destinations[root].c_str(), work.asides[root].c_str(), work.submitted_at);
  }
  std::set<std::string> changed_folders;
  for (const auto& [from, to] : moves) TRY(move_or_merge(from, to, changed_folders));
  for (const std::string& folder : changed_folders) TRY(sync_folder(folder));
  return {};
}

core::disk::Answer carry_out(const core::disk::DropParts& work) {
  for (std::size_t root = 0; root < work.destinations.size(); ++root) {
    drop_part(work.destinations[root], work.mark, root);
  }
  return {};
}

}  // namespace towline::host
