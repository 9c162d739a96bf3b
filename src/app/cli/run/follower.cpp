#include "app/cli/run/follower.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include "io/system.hpp"

namespace towline::app {
namespace {

constexpr Duration kRedrawInterval = 100ms;
constexpr Duration kExplainAfter = 2s;

std::size_t terminal_columns() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

Follower::Follower(io::EventLoop& loop, Client& client, std::uint64_t tasks, bool has_colors)
    : loop_(loop),
      client_(client),
      is_single_(tasks == 1),
      has_colors_(has_colors),
      stderr_is_terminal_(::isatty(STDERR_FILENO) == 1),
      terminal_(std::make_shared<Terminal>(is_single_)),
      writer_(loop),
      meter_(io::instant()),
      redraw_at_(io::instant()) {
  status_.mutable_counts()->set_waiting(tasks);
}

Result<pb::Reply::Status> Follower::follow(JobId job, const int& interrupted) {
  return client_.watch({job},
                       {.on_status = [&](const pb::Reply::Status& status) { status_ = status; },
                        .on_output = [&](pb::Output output) { on_output(std::move(output)); },
                        .on_turn =
                            [&] {
                              show_progress();
                              return interrupted == 0 && write_error_ == 0;
                            }});
}

void Follower::finish() {
  bool is_done = false;
  on_terminal(&Terminal::finish, [&] { is_done = true; });
  while (!is_done) loop_.wait(std::nullopt);
}

// Receipts wait for the terminal, so a slow reader slows the tasks and nothing piles up here.
void Follower::on_output(pb::Output output) {
  core::PieceFilter::Delivery delivery = filter_.accept(std::move(output));
  on_terminal(
      [pieces = std::move(delivery.pieces)](Terminal& terminal) { return terminal.print(pieces); },
      [this, receipts = std::move(delivery.receipts)] {
        if (write_error_ == 0) client_.send_receipts(receipts);
      });
}

void Follower::show_progress() {
  const Instant now = io::instant();
  const std::string why = obstacle(now);
  if (std::exchange(last_obstacle_, why) != why && !why.empty()) {
    on_terminal(
        [why](Terminal& terminal) { return terminal.say("towline: waiting, because " + why); });
  }
  if (!stderr_is_terminal_ || is_single_ || !is_due(redraw_at_, now)) return;
  redraw_at_.reset();
  on_terminal([line = meter_.line(now, status_.counts(), terminal_columns(), has_colors_)](
                  Terminal& terminal) { return terminal.show_status(line); },
              [this, now] { redraw_at_ = now + kRedrawInterval; });
}

std::string Follower::obstacle(Instant now) {
  const std::string why = client_.outage() ? client_.outage()->detail : status_.waits_for();
  held_up_since_ = why.empty() ? std::nullopt : std::optional{held_up_since_.value_or(now)};
  return held_up_since_ && now - *held_up_since_ >= kExplainAfter ? why : "";
}

void Follower::on_terminal(std::function<int(Terminal&)> action, io::Callback done) {
  writer_.run([terminal = terminal_, action = std::move(action)] { return action(*terminal); },
              [this, done = std::move(done)](int error) {
                write_error_ = error;
                if (done) done();
              });
}

}  // namespace towline::app
