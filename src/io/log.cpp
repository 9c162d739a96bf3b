#include "io/log.hpp"

#include <unistd.h>

#include <array>
#include <condition_variable>
#include <ctime>
#include <memory>
#include <mutex>

#include "base/ids.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "io/background.hpp"
#include "io/system.hpp"

namespace towline::io {
namespace {

class Spool {
 public:
  void add(std::string_view line) {
    const std::scoped_lock lock{mutex_};
    if (lines_.size() < limits::kMiB) {
      lines_ += line;
    } else {
      ++dropped_;
    }
    changed_.notify_all();
  }

  void write_until_closed() {
    std::unique_lock lock{mutex_};
    while (!is_closed_ || !lines_.empty()) {
      changed_.wait(lock, [this] { return is_closed_ || !lines_.empty(); });
      std::string lines = std::exchange(lines_, {});
      if (dropped_ > 0) {
        lines += fmt::format("({} dropped)\n", counted(std::exchange(dropped_, 0), "line"));
      }
      lock.unlock();
      std::ignore = write_all(STDERR_FILENO, lines);
      lock.lock();
    }
    is_drained_ = true;
    changed_.notify_all();
  }

  void close() {
    std::unique_lock lock{mutex_};
    is_closed_ = true;
    changed_.notify_all();
    changed_.wait_for(lock, 1s, [this] { return is_drained_; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::string lines_;
  std::uint64_t dropped_ = 0;
  bool is_closed_ = false;
  bool is_drained_ = false;
};

Level lowest_level = Level::info;
std::shared_ptr<Spool> spool;

std::string format_time(WallTime time, const char* pattern, decltype(&::gmtime_r) break_down) {
  const std::time_t seconds = time.time_since_epoch() / 1s;
  std::tm parts{};
  break_down(&seconds, &parts);
  std::array<char, 64> text{};
  return {text.data(), std::strftime(text.data(), text.size(), pattern, &parts)};
}

}  // namespace

void log_from(Level level) { lowest_level = level; }

bool is_logged(Level level) { return level >= lowest_level; }

void log(const Note& note) {
  if (!is_logged(note.level)) return;
  constexpr std::array kNames{"DEBUG", "INFO", "WARN", "ERROR"};
  const WallTime time = now().wall;
  const std::string seconds = format_utc(time, "%FT%T");
  const char* level = kNames.at(raw(note.level));
  const std::string prefix = is_logged(Level::debug)
                                 ? fmt::format("[{}.{:03}Z {} towline]", seconds,
                                               time.time_since_epoch() % 1s / 1ms, level)
                                 : fmt::format("{}Z {}", seconds, level);
  const std::string line = fmt::format("{} {}\n", prefix, printable(note.text));
  if (spool) return spool->add(line);
  std::ignore = write_all(STDERR_FILENO, line);
}

BackgroundLog::BackgroundLog() {
  spool = std::make_shared<Spool>();
  if (!start_thread([own = spool] { own->write_until_closed(); })) spool.reset();
}

BackgroundLog::~BackgroundLog() {
  if (spool) std::exchange(spool, nullptr)->close();
}

std::string format_utc(WallTime time, const char* pattern) {
  return format_time(time, pattern, ::gmtime_r);
}

std::string format_local(WallTime time, const char* pattern) {
  return format_time(time, pattern, ::localtime_r);
}

}  // namespace towline::io
