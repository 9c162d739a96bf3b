#include "host/files/access.hpp"

#include <fcntl.h>
#include <openssl/evp.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/random.hpp"
#include "base/text.hpp"
#include "io/files.hpp"

namespace towline::host {
namespace {

Carried<> verify_file(const pb::FileEntry& entry, const std::string& root, bool will_sync) {
  const std::string name = core::path_below(root, entry.path());
  const io::Fd file = TRY(open_below(root, entry.path(), O_RDONLY));
  if (will_sync) ::sync_file_range(file.get(), 0, 0, SYNC_FILE_RANGE_WRITE);
  if (TRY(digest_of(file, name)) != entry.digest()) {
    ::unlink(name.c_str());
    return std::unexpected(core::make_trouble(
        pb::FileTrouble::CHANGED, fmt::format("{} does not have the sender's checksum", name)));
  }
  // Some file systems have no modes.
  if (will_sync) ::fchmod(file.get(), (entry.mode() & ACCESSPERMS) | S_IRUSR);
  return {};
}

Carried<> sync_entry(const pb::FileEntry& entry, const std::string& root) {
  const std::string name = core::path_below(root, entry.path());
  const io::Fd file = TRY(open_below(root, entry.path(), O_RDONLY));
  if (::fsync(file.get()) == 0 || errno == EINVAL) return {};
  const auto trouble = cannot("sync", name);
  ::unlink(name.c_str());  // A second sync would succeed, with the data lost.
  return trouble;
}

}  // namespace

std::unexpected<pb::FileTrouble> cannot(std::string_view verb, std::string_view path) {
  const int error = errno;
  auto kind = error == ENOENT ? pb::FileTrouble::CHANGED : pb::FileTrouble::LASTING;
  if (error == ENOSPC || error == EDQUOT) kind = pb::FileTrouble::FULL;
  return std::unexpected(
      core::make_trouble(kind, fmt::format("cannot {} {}: {}", verb, path, io::error_text(error))));
}

std::unexpected<pb::FileTrouble> has_changed(std::string_view path) {
  return std::unexpected(core::make_trouble(pb::FileTrouble::CHANGED,
                                            fmt::format("{} changed while it was read", path)));
}

Carried<io::Fd> open_below(const std::string& root, const std::string& path, int flags) {
  constexpr int kOnTheWay = O_PATH | O_DIRECTORY | O_CLOEXEC;
  flags |= O_CLOEXEC | O_NOCTTY | O_NONBLOCK;  // Somebody may have put a pipe in its place.
  io::Fd fd{::open(root.c_str(), path.empty() ? flags : kOnTheWay, 0600)};
  const auto steps = path.empty() ? std::vector<std::string_view>{} : split(path, '/');
  for (std::size_t at = 0; fd && at < steps.size(); ++at) {
    const int how = (at + 1 == steps.size() ? flags : kOnTheWay) | O_NOFOLLOW;
    fd = io::Fd{::openat(fd.get(), std::string{steps[at]}.c_str(), how, 0600)};
  }
  if (!fd) return cannot("open", core::path_below(root, path));
  return fd;
}

Carried<std::vector<std::string>> sorted_names_in(const std::string& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator each{folder, error}; !error && each != end(each);
       each.increment(error)) {
    names.push_back(each->path().filename());
  }
  errno = error.value();
  if (error) return cannot("list", folder);
  std::ranges::sort(names);
  return names;
}

std::uint64_t stamp_of(const struct stat& status) {
  std::uint64_t stamp = status.st_ino;
  for (const std::int64_t part : {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec,
                                  status.st_ctim.tv_sec, status.st_ctim.tv_nsec}) {
    stamp = Random{stamp}.next() ^ static_cast<std::uint64_t>(part);
  }
  return stamp;
}

Carried<std::string> digest_of(const io::Fd& file, const std::string& name) {
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context{EVP_MD_CTX_new(),
                                                                   EVP_MD_CTX_free};
  const auto check = [&](bool has_worked) -> Result<> {
    if (has_worked) return {};
    return fail("OpenSSL cannot make the checksum of {}", name);
  };
  std::array<unsigned char, 32> digest{};
  const Result<> made = [&]() -> Result<> {
    TRY(check(context && EVP_DigestInit_ex(context.get(), EVP_sha256(), nullptr) == 1));
    TRY(io::read_in_pieces(file, name, [&](std::string_view piece) {
      return check(EVP_DigestUpdate(context.get(), piece.data(), piece.size()) == 1);
    }));
    return check(EVP_DigestFinal_ex(context.get(), digest.data(), nullptr) == 1);
  }();
  if (made) return std::string{digest.begin(), digest.end()};
  return std::unexpected(core::make_trouble(pb::FileTrouble::LASTING, made.error().message));
}

core::disk::Answer carry_out(const core::disk::Read& work) {
  core::disk::Yield yield;
  for (const core::Slice& slice : work.slices) {
    const std::string name = core::path_below(slice.root, slice.path);
    const io::Fd file = TRY(open_below(slice.root, slice.path, O_RDONLY));
    const std::size_t start = yield.data.size();
    yield.data.resize(start + slice.size);
    for (std::size_t done = 0; done < slice.size;) {
      const ssize_t size = ::pread(file.get(), &yield.data[start + done], slice.size - done,
                                   static_cast<off_t>(slice.offset + done));
      if (size < 0) return cannot("read", name);
      if (size == 0) return has_changed(name);
      done += static_cast<std::size_t>(size);
    }
    struct stat status{};
    if (::fstat(file.get(), &status) != 0) return cannot("read", name);
    if (stamp_of(status) != slice.stamp) return has_changed(name);
  }
  return yield;
}

core::disk::Answer carry_out(const core::disk::Write& work) {
  std::string_view data = work.data;
  for (const core::Slice& slice : work.slices) {
    const io::Fd file = TRY(open_below(slice.root, slice.path, O_WRONLY | O_CREAT));
    // NFS reports a failed write when any descriptor is closed, and perhaps only then.
    if (::lseek(file.get(), static_cast<off_t>(slice.offset), SEEK_SET) < 0 ||
        !io::write_all(file.get(), data.substr(0, slice.size)) ||
        ::close(::fcntl(file.get(), F_DUPFD_CLOEXEC, 0)) != 0) {
      return cannot("write", core::path_below(slice.root, slice.path));
    }
    data.remove_prefix(slice.size);
  }
  return {};
}

// All files are on their way to the disk before the first is waited for, so they share its commits.
core::disk::Answer carry_out(const core::disk::Verify& work) {
  const auto& entries = work.files->manifest().entries();
  for (const pb::FileEntry& entry : entries) {
    if (entry.kind() != pb::FileEntry::REGULAR) continue;
    TRY(verify_file(entry, work.roots.at(entry.root()), work.syncs));
  }
  for (const pb::FileEntry& entry : entries) {
    if (!work.syncs || entry.kind() == pb::FileEntry::LINK) continue;
    TRY(sync_entry(entry, work.roots.at(entry.root())));
  }
  return {};
}

}  // namespace towline::host
