#include "host/files/listing.hpp"

#include <fcntl.h>

#include <filesystem>
#include <set>

#include "base/containers.hpp"
#include "base/limits.hpp"
#include "io/system.hpp"

namespace towline::host {
namespace {

// A file's times may be no finer than a second, so a change just after the last need not show.
constexpr Duration kSettledAfter = 2s;
constexpr std::size_t kMostDigests = 4 * limits::kFilesPerTask;

Duration since_1970(const timespec& time) { return (time.tv_sec * 1s) + Duration{time.tv_nsec}; }

template <class... Args>
std::unexpected<pb::FileTrouble> refuse(fmt::format_string<Args...> text, Args&&... args) {
  return std::unexpected(
      core::make_trouble(pb::FileTrouble::LASTING, fmt::format(text, std::forward<Args>(args)...)));
}

class Lister {
 public:
  Lister(const core::disk::List& work, Digests& digests)
      : work_(work), roots_(work.roots), digests_(digests) {
    for (const core::Root& root : roots_) root_paths_.insert(root.path);
  }

  core::disk::Answer list() && {
    for (; root_ < roots_.size(); ++root_) {
      if (roots_[root_].path.empty()) continue;
      const int kept = manifest_.entries_size();
      is_full_ = false;
      TRY(omit_if_bad(add_root(roots_[root_]), kept));
    }
    if (omitted_ > 1) first_omission_ += fmt::format(" (and {} more)", omitted_ - 1);
    return core::disk::Yield{.manifest = std::move(manifest_),
                             .omissions = std::move(first_omission_)};
  }

 private:
  // The entries after the first `kept` are those of what was `added`.
  Carried<> omit_if_bad(Carried<> added, int kept) {
    if (added || !work_.omits_bad) return added;
    manifest_.mutable_entries()->DeleteSubrange(kept, manifest_.entries_size() - kept);
    if (omitted_++ == 0) first_omission_ = added.error().message();
    return {};
  }

  Carried<> add_root(const core::Root& root) {
    struct stat status{};
    if (::stat(root.path.c_str(), &status) == 0) {
      if (root.is_declared || root.is_folder || S_ISREG(status.st_mode)) TRY(add("", status));
    } else if ((root.is_declared && !work_.may_lack_roots) ||
               (errno != ENOENT && errno != ENOTDIR)) {
      return refuse("cannot find '{}': {}", root.path, io::error_text());
    }
    return {};
  }

  Carried<> add(const std::string& below, const struct stat& status) {
    const std::string path = core::path_below(roots_[root_].path, below);
    if (std::cmp_equal(manifest_.entries_size(), limits::kFilesPerTask)) {
      is_full_ = true;
      return refuse("with {}, the task is over the limit of {} files; pack them into an archive",
                    roots_[root_].path, limits::kFilesPerTask);
    }
    pb::FileEntry& entry = *manifest_.add_entries();
    entry.set_root(root_);
    entry.set_path(below);
    entry.set_mode(status.st_mode & ACCESSPERMS);
    if (S_ISDIR(status.st_mode)) {
      entry.set_kind(pb::FileEntry::FOLDER);
      return add_contents(below, path);
    }
    if (S_ISLNK(status.st_mode)) {
      std::error_code ignored;  // It then leads nowhere.
      entry.set_kind(pb::FileEntry::LINK);
      entry.set_link_to(std::filesystem::read_symlink(path, ignored));
      if (core::stays_inside(below, entry.link_to())) return {};
      return refuse(
          "the link {} may lead out of its folder; to send what it leads to, give it an --input or "
          "--output of its own",
          path);
    }
    if (!S_ISREG(status.st_mode)) return refuse("{} is no file, folder or link", path);
    if (std::cmp_greater(status.st_size, limits::kFileBytes)) {
      return refuse("{} is over the limit of {} TiB", path, limits::kFileBytes >> 40U);
    }
    entry.set_size(static_cast<std::uint64_t>(status.st_size));
    entry.set_stamp(stamp_of(status));
    entry.set_modified_at(since_1970(status.st_mtim).count());
    entry.set_digest(TRY(digests_.of(path, status)));
    return {};
  }

  Carried<> add_contents(const std::string& below, const std::string& folder) {
    for (const std::string& name : TRY(sorted_names_in(folder))) {
      const std::string path = core::path_below(folder, name);
      if (name.starts_with(core::kPartPrefix) || root_paths_.contains(path)) continue;
      const int kept = manifest_.entries_size();
      struct stat status{};
      Carried<> added = ::lstat(path.c_str(), &status) == 0
                            ? add(below.empty() ? name : core::path_below(below, name), status)
                            : Carried<>{cannot("read", path)};
      if (is_full_) return added;  // No one file is to blame, so the whole root is bad.
      TRY(omit_if_bad(std::move(added), kept));
    }
    return {};
  }

  const core::disk::List& work_;
  const std::vector<core::Root>& roots_;
  Digests& digests_;
  std::set<std::string_view> root_paths_;
  std::uint32_t root_ = 0;
  pb::Manifest manifest_;
  bool is_full_ = false;
  std::uint64_t omitted_ = 0;
  std::string first_omission_;
};

}  // namespace

Carried<std::string> Digests::of(const std::string& path, const struct stat& status) {
  const std::pair key{status.st_dev, stamp_of(status)};
  {
    const std::scoped_lock lock{mutex_};
    if (const std::string* known = find_in(by_stamp_, key)) return *known;
  }
  const Duration age = io::now().wall.time_since_epoch() - since_1970(status.st_ctim);
  const io::Fd file = TRY(open_below(path, "", O_RDONLY));
  std::string digest = TRY(digest_of(file, path));
  struct stat after{};
  if (::fstat(file.get(), &after) != 0 || stamp_of(after) != key.second) return has_changed(path);
  if (std::chrono::abs(age) < kSettledAfter) return digest;
  const std::scoped_lock lock{mutex_};
  if (by_stamp_.size() == kMostDigests) by_stamp_.clear();
  return by_stamp_[key] = digest;
}

core::disk::Answer carry_out(const core::disk::List& work, Digests& digests) {
  return Lister{work, digests}.list();
}

}  // namespace towline::host
