#include "app/client/wake.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "host/process/detached.hpp"
#include "host/store/lock_file.hpp"
#include "io/files.hpp"
#include "io/system.hpp"

namespace towline::app {
namespace {

// The last thing that the server writes to its starter, if all went well.
constexpr std::string_view kAwake{"\0", 1};
constexpr Duration kStartingTimeout = 10s;

Result<> start_background_server(const host::ServerDir& dir) {
  io::FdPair pipe = TRY(io::make_pipe());
  const pid_t pid = TRY(host::spawn_self({io::program_path(), "--server-dir", dir.path(),
                                          "--output-mode=quiet", "server", "start", "--background"},
                                         {.err = pipe.theirs.get()}));
  pipe.theirs = {};
  std::string said;
  TRY(io::read_in_pieces(pipe.ours, "from the server", [&](std::string_view piece) {
    said += piece;
    return Result<>{};
  }));
  if (said.ends_with(kAwake)) {
    said.pop_back();
    std::ignore = io::write_all(STDERR_FILENO, said);  // News of a damaged journal, say.
    return {};
  }
  ::waitpid(pid, nullptr, 0);
  return fail("the background server did not start:\n{}", trim(said));
}

bool has_run(const host::ServerDir& dir) { return io::exists(dir.run_to_join().access_file()); }

}  // namespace

bool has_background_run(const host::ServerDir& dir) {
  const auto run = dir.current_run();
  return run && run->has(host::RunDir::Mark::background);
}

bool is_asleep(const host::ServerDir& dir) {
  return has_background_run(dir) && !host::LockFile::is_held(dir.server_lock());
}

bool stays_asleep(const host::ServerDir& dir) {
  return is_asleep(dir) && host::LockFile::wait_for(dir.wake_lock()) && is_asleep(dir);
}

Result<> wake_if_asleep(const host::ServerDir& dir) {
  if (!is_asleep(dir)) return {};
  const host::LockFile turn = TRY(host::LockFile::wait_for(dir.wake_lock()));
  return is_asleep(dir) ? start_background_server(dir) : Result<>{};
}

Result<> ensure_server(const host::ServerDir& dir) {
  if (has_run(dir)) return {};
  TRY(io::make_private_directory(dir.path()));
  const host::LockFile turn = TRY(host::LockFile::wait_for(dir.wake_lock()));
  // A lock without a run is a server that is just starting, or has just been stopped.
  const Instant give_up_at = io::instant() + kStartingTimeout;
  while (!has_run(dir) && host::LockFile::is_held(dir.server_lock()) &&
         io::instant() < give_up_at) {
    std::this_thread::sleep_for(10ms);
  }
  return has_run(dir) ? Result<>{} : start_background_server(dir);
}

Result<> announce_awake(const host::ServerDir& dir) {
  const io::Fd log = TRY(io::open_file(dir.background_log(), O_WRONLY | O_CREAT | O_APPEND));
  struct stat status{};
  if (::fstat(log.get(), &status) == 0 && std::cmp_greater(status.st_size, limits::kMiB)) {
    std::ignore = ::ftruncate(log.get(), 0);
  }
  const bool has_starter = ::fstat(STDERR_FILENO, &status) == 0 && S_ISFIFO(status.st_mode);
  if (has_starter) std::ignore = io::write_all(STDERR_FILENO, kAwake);
  ::dup2(log.get(), STDERR_FILENO);
  std::ignore = ::chdir("/");  // Keeps no file system busy.
  return {};
}

}  // namespace towline::app
