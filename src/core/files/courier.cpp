#include "core/files/courier.hpp"

#include <algorithm>
#include <iterator>

namespace towline::core {
namespace {

constexpr Duration kTallyInterval = 1s;  // Each costs a fact in the journal.

}  // namespace

std::vector<Courier::Arrival> Courier::take_arrivals(Instant now) {
  std::vector<Arrival> arrivals;
  for (Fetcher::Arrival& arrival : fetcher_.settle(now, !running_.empty() || !sender_.is_empty())) {
    running_[arrival.attempt] = std::move(arrival.workspace);
    if (arrival.trouble) abandon(arrival.attempt);
    arrivals.push_back({arrival.attempt, std::move(arrival.trouble)});
  }
  return arrivals;
}

void Courier::on_exit(pb::Progress result) {
  const Attempt attempt = attempt_from(result.attempt());
  auto workspace = running_.extract(attempt);
  if (!workspace) return results_.push_back(std::move(result));
  cache_.release(attempt);
  sender_.send(std::move(result), std::move(workspace.mapped()));
}

void Courier::abandon(const Attempt& attempt) {
  fetcher_.abandon(attempt);
  cache_.release(attempt);
  if (auto workspace = running_.extract(attempt)) {
    dock_.disk.add(attempt.job, disk::Remove{std::move(workspace.mapped().folder)});
  }
}

std::vector<pb::Progress> Courier::take_results() {
  std::vector<pb::Progress> results = std::exchange(results_, {});
  std::ranges::move(sender_.take_results(), std::back_inserter(results));
  return results;
}

void Courier::on_message(Instant now, pb::FilesToWorker message) {
  dock_.chunk_bytes = std::max<std::uint64_t>(message.chunk_bytes(), 1);
  dock_.window_bytes = std::max<std::uint64_t>(message.window_bytes(), 1);
  dock_.tally.set_input_bytes(dock_.tally.input_bytes() + message.data().size());
  if (message.number() < WorkerDock::kFirstRequest) return sender_.on_answer(message);
  if (!fetcher_.on_answer(now, message)) cache_.on_answer(std::move(message));
}

void Courier::on_new_link() {
  dock_.outbox.clear();
  told_.Clear();
  fetcher_.on_new_link();
  sender_.on_new_link();
}

bool Courier::is_tally_told() const {
  return told_.input_bytes() == dock_.tally.input_bytes() &&
         told_.output_bytes() == dock_.tally.output_bytes();
}

void Courier::send_news(Instant now, bool is_reporting, std::vector<pb::FromWorker>& out) {
  fetcher_.ask();
  sender_.offer();
  for (pb::FilesFromWorker& message : std::exchange(dock_.outbox, {})) {
    *out.emplace_back().mutable_files() = std::move(message);
  }
  if (is_tally_told() || (now < tell_at_ && !is_reporting)) return;
  *out.emplace_back().mutable_tally() = told_ = dock_.tally;
  tell_at_ = now + kTallyInterval;
}

Deadline Courier::next_deadline(bool can_talk) const {
  const Deadline for_inputs = fetcher_.next_deadline();
  return can_talk && !is_tally_told() ? earliest({for_inputs, tell_at_}) : for_inputs;
}

}  // namespace towline::core
