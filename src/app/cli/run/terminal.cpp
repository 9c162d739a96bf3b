#include "app/cli/run/terminal.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <thread>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "io/files.hpp"
#include "io/system.hpp"

namespace towline::app {
namespace {

constexpr std::size_t kHeldInMemory = 256 * limits::kKiB;

constexpr Duration kEchoDelay = 20ms;

bool is_pipe(int fd) {
  struct stat status{};
  return ::fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode);
}

io::Fd make_temporary_file() {
  std::string path = io::environment_variable("TMPDIR").value_or("/tmp") + "/towline-XXXXXX";
  io::Fd file{::mkostemp(path.data(), O_CLOEXEC)};
  if (file) ::unlink(path.c_str());
  return file;
}

}  // namespace

Terminal::Terminal(bool is_live)
    : is_live_(is_live),
      stdout_is_terminal_(::isatty(STDOUT_FILENO) == 1),
      stdout_is_pipe_(is_pipe(STDOUT_FILENO)) {}

int Terminal::print(std::span<const pb::Piece> pieces) {
  for (const pb::Piece& piece : pieces) accept(piece);
  return redraw();
}

void Terminal::accept(const pb::Piece& piece) {
  const TaskId task{piece.attempt().task()};
  const auto [entry, is_new] = tasks_.try_emplace(task);
  TaskOutput& output = entry->second;
  if (!is_new && output.instance != piece.attempt().instance()) {
    output = {};
    if (is_live_) say("towline: the task lost its worker, and starts over");
  }
  output.instance = piece.attempt().instance();

  const int channel = piece.kind() == pb::Piece::ERR ? 1 : 0;
  if (piece.kind() == pb::Piece::END) {
    release(output);
    tasks_.erase(task);
  } else if (is_live_) {
    write(STDOUT_FILENO + channel, piece.data());
  } else {
    hold(output.channels.at(channel), piece.data());
  }
}

// What the temporary file will not take stays in memory.
void Terminal::hold(Held& held, std::string_view data) {
  held.tail += data;
  if (held.tail.size() < kHeldInMemory) return;
  if (!held.file) held.file = make_temporary_file();
  const ssize_t written = ::write(held.file.get(), held.tail.data(), held.tail.size());
  if (written > 0) held.tail.erase(0, static_cast<std::size_t>(written));
}

void Terminal::release(TaskOutput& output) {
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) {
    const Held& held = output.channels.at(static_cast<std::size_t>(fd - STDOUT_FILENO));
    if (held.file) {
      ::lseek(held.file.get(), 0, SEEK_SET);
      const Result<> copied =
          io::read_in_pieces(held.file, "held output", [&](std::string_view piece) {
            write(fd, piece);
            return Result<>{};
          });
      if (!copied && error_ == 0) error_ = EIO;
    }
    write(fd, held.tail);
  }
}

int Terminal::show_status(std::string line) {
  erase_status();
  status_ = std::move(line);
  if (!status_.empty()) std::this_thread::sleep_for(echo_over_at_ - io::instant());
  return redraw();
}

int Terminal::say(const std::string& line) {
  write(STDERR_FILENO, fmt::format("{}{}\n", is_mid_line_ ? "\n" : "", printable(line)));
  return redraw();
}

int Terminal::finish() {
  for (auto& [task, output] : std::exchange(tasks_, {})) release(output);
  return show_status("");
}

void Terminal::write(int fd, std::string_view bytes) {
  if (bytes.empty() || error_ != 0) return;
  if (fd == STDERR_FILENO || stdout_is_terminal_) {
    erase_status();
    is_mid_line_ = !bytes.ends_with('\n');
  }
  if (fd == STDOUT_FILENO && stdout_is_pipe_) erase_status();
  if (!io::write_all(fd, bytes)) error_ = errno;
  if (fd == STDOUT_FILENO && stdout_is_pipe_) echo_over_at_ = io::instant() + kEchoDelay;
}

void Terminal::erase_status() {
  if (std::exchange(status_is_drawn_, false)) {
    std::ignore = io::write_all(STDERR_FILENO, "\r\x1b[2K");
  }
}

int Terminal::redraw() {
  if (io::instant() < echo_over_at_) return error_;
  // A live task may be about to finish its line.
  if (status_is_drawn_ || status_.empty() || (is_live_ && is_mid_line_)) return error_;
  std::ignore =
      io::write_all(STDERR_FILENO, std::exchange(is_mid_line_, false) ? "\n" + status_ : status_);
  status_is_drawn_ = true;
  return error_;
}

}  // namespace towline::app
