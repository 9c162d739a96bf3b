#include "app/cli/commands/tails.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/limits.hpp"
#include "core/model/policy.hpp"
#include "io/files.hpp"
#include "io/log.hpp"

namespace towline::app {

Result<> Tails::catch_up(std::uint32_t job, const pb::TaskInfo& task, const std::string& path) {
  const Key key{job, task.id()};
  Tail& tail = tails_.try_emplace(key, Tail{task.instance()}).first->second;
  // An attempt counts as running a moment before it moves the last one's file out of its way.
  const bool is_fresh = tail.instance < task.instance() && task.state() == pb::RUNNING;
  if (is_fresh && !std::exchange(tail.has_seen_the_next, true)) return {};
  for (; tail.instance < task.instance(); tail = {tail.instance + 1}) {
    // Not every attempt leaves a file.
    std::ignore = print_rest(key, tail, path + core::aside_suffix(tail.instance), true);
  }
  if (tail.is_complete) return {};
  tail.is_complete = task.state() != pb::RUNNING;
  const Result<> printed = print_rest(key, tail, path, tail.is_complete);
  if (!printed && tail.is_complete) {
    io::log(Level::warn, "Job {}, task {}: {}", job, task.id(), printed.error().message);
  }
  return console_.flush();
}

Result<> Tails::print_rest(Key key, Tail& tail, const std::string& path, bool is_final) {
  constexpr std::size_t kLongestLine = limits::kMiB;
  const io::Fd file = TRY(io::open_file(path, O_RDONLY | O_NONBLOCK));
  struct stat status{};
  ::fstat(file.get(), &status);
  if (tail.printed > 0 &&
      (status.st_ino != tail.inode || std::cmp_less(status.st_size, tail.printed))) {
    // Whose file this is will be clear when the attempt has ended.
    if (!is_final) return {};
    tail.printed = 0;
  }
  tail.inode = status.st_ino;
  ::lseek(file.get(), static_cast<off_t>(tail.printed), SEEK_SET);
  std::string unprinted;
  const auto print = [&](std::size_t bytes) {
    if (bytes == 0) return;
    if (with_headers_ && std::exchange(last_printed_, key) != key) {
      console_.line(fmt::format("# Job {}, task {}", key.first, key.second));
    }
    console_.write(std::string_view{unprinted}.substr(0, bytes));
    unprinted.erase(0, bytes);
    tail.printed += bytes;
  };
  return io::read_in_pieces(file, path, [&](std::string_view piece) {
    unprinted += piece;
    const bool holds_back = keeps_lines_whole_ && !is_final && unprinted.size() < kLongestLine;
    print(holds_back ? unprinted.rfind('\n') + 1 : unprinted.size());
    return Result<>{};
  });
}

}  // namespace towline::app
