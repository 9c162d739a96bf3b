#include "app/cli/run/follower.hpp"

#include <unistd.h>

#include "io/system.hpp"

namespace towline::app {
namespace {

constexpr Duration kRedrawInterval = 100ms;
constexpr Duration kExplainAfter = 3s;

}  // namespace

Follower::Follower(io::EventLoop& loop, Client& client, std::uint64_t tasks, bool has_colors)
    : loop_(loop),
      client_(client),
      is_single_(tasks == 1),
      has_colors_(has_colors),
      terminal_(std::make_shared<Terminal>(is_single_)),
      writer_(loop),
      meter_(io::instant()),
      redraw_at_(io::instant()) {
  status_.mutable_counts()->set_waiting(tasks);
}

Result<pb::Reply::Status> Follower::follow(JobId job, const std::function<bool()>& goes_on) {
  return client_.watch({job},
                       {.on_status = [&](const pb::Reply::Status& status) { status_ = status; },
                        .on_output = [&](pb::Output output) { on_output(std::move(output)); },
                        .on_turn =
                            [&] {
                              show_progress();
                              return goes_on() && write_error_ == 0;
                            }});
}

void Follower::finish() {
  bool is_done = false;
  on_terminal(&Terminal::finish, [&] { is_done = true; });
  while (!is_done) loop_.wait(std::nullopt);
}

// Receipts wait for the terminal, so a slow reader slows the tasks.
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
  explain_delay(now);
  if (is_single_ || !is_due(redraw_at_, now)) return;
  redraw_at_.reset();
  const auto columns = io::terminal_columns(STDERR_FILENO);
  if (!columns) return;
  on_terminal([line = meter_.line(now, status_.counts(), *columns, has_colors_)](
                  Terminal& terminal) { return terminal.show_status(line); },
              [this, now] { redraw_at_ = now + kRedrawInterval; });
}

// Only of a reason that lasts.
void Follower::explain_delay(Instant now) {
  const std::string why = client_.outage() ? client_.outage()->detail : status_.waits_for();
  if (std::exchange(obstacle_, why) != why) {
    explain_at_ = why.empty() ? Deadline{} : now + kExplainAfter;
  }
  if (!is_due(explain_at_, now)) return;
  explain_at_.reset();
  on_terminal(
      [why](Terminal& terminal) { return terminal.say("towline: waiting, because " + why); });
}

void Follower::on_terminal(std::function<int(Terminal&)> action, io::Callback done) {
  writer_.run([terminal = terminal_, action = std::move(action)] { return action(*terminal); },
              [this, done = std::move(done)](int error) {
                write_error_ = error;
                if (done) done();
              });
}

}  // namespace towline::app
