#include "host/store/lock_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <thread>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "io/files.hpp"
#include "io/system.hpp"
#include "io/tcp.hpp"

namespace towline::host {
namespace {

// A server that was just killed needs a moment to die. One that no longer listens may be waiting
// for a peer to confirm its goodbye.
constexpr Duration kDeathGrace = 200ms;
constexpr Duration kExitGrace = 4s;

struct Holder {
  std::string host;
  std::string pid;
  std::uint16_t port = 0;
  std::string server_dir;
};

std::optional<Holder> read_holder(const std::string& path) {
  const std::string text = io::read_file(path, limits::kMiB).value_or("");
  const auto lines = split(text, '\n');
  if (lines.size() < 5) return std::nullopt;
  return Holder{std::string{lines[0]}, std::string{lines[1]},
                static_cast<std::uint16_t>(parse_uint(lines[2]).value_or(0)),
                std::string{lines[3]}};
}

bool is_listening(const std::optional<Holder>& holder) {
  return holder && io::is_listening(holder->host, holder->port);
}

// 0, or errno.
int lock(const io::Fd& fd, int command) {
  flock whole{.l_type = F_WRLCK, .l_whence = SEEK_SET};
  return ::fcntl(fd.get(), command, &whole) == 0 ? 0 : errno;
}

bool is_contended(int error) { return error == EAGAIN || error == EACCES; }

}  // namespace

Result<LockFile> LockFile::acquire(const std::string& path, const std::string& what) {
  io::Fd fd = TRY(io::open_file(path, O_RDWR | O_CREAT));
  const Instant start = io::instant();
  int error = lock(fd, F_OFD_SETLK);
  for (; is_contended(error); error = lock(fd, F_OFD_SETLK)) {
    const Duration waited = io::instant() - start;
    if (waited > kExitGrace || (waited > kDeathGrace && is_listening(read_holder(path)))) break;
    std::this_thread::sleep_for(10ms);
  }

  const auto holder = read_holder(path);
  const bool lock_may_not_reach_it = holder && (error != 0 || holder->host != io::hostname());
  if (!is_contended(error) && !(lock_may_not_reach_it && is_listening(holder))) {
    return LockFile{std::move(fd)};
  }
  if (!holder) return fail("{} is in use by another server, which is still starting", what);
  return fail(
      "{} is in use by the server with pid {} on {}; to end that one, run: towline "
      "--server-dir {} server stop{}",
      what, holder->pid, holder->host, holder->server_dir,
      is_contended(error) ? "" : fmt::format("\nIf you know it to be dead, remove {}", path));
}

bool LockFile::is_held(const std::string& path) {
  const auto fd = io::open_file(path, O_RDONLY);
  flock probe{.l_type = F_WRLCK, .l_whence = SEEK_SET};
  if (!fd) return false;
  if (::fcntl(fd->get(), F_OFD_GETLK, &probe) == 0) return probe.l_type != F_UNLCK;
  return is_listening(read_holder(path));
}

Result<LockFile> LockFile::wait_for(const std::string& path) {
  io::Fd fd = TRY(io::open_file(path, O_RDWR | O_CREAT));
  lock(fd, F_OFD_SETLKW);
  return LockFile{std::move(fd)};
}

// Written over the old text, which works on a full disk too.
void LockFile::name_holder(const std::string& server_dir, std::uint16_t port) const {
  const std::string text =
      fmt::format("{}\n{}\n{}\n{}\n", io::hostname(), ::getpid(), port, server_dir);
  if (::pwrite(fd_.get(), text.data(), text.size(), 0) > 0) {
    std::ignore = ::ftruncate(fd_.get(), static_cast<off_t>(text.size()));
    ::fdatasync(fd_.get());
  }
}

}  // namespace towline::host
