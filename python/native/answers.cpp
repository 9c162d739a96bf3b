// Puts the answers of calls together from the pieces of their output, and hands them over in
// batches.
#include <map>

#include "connection.hpp"
#include "core/client/piece_filter.hpp"
#include "core/model/messages.hpp"
#include "io/system.hpp"

namespace towline::python {
namespace {

class Answers {
 public:
  explicit Answers(const nb::callable& on_news) : on_news_(on_news) {}

  void on_output(pb::Output output) {
    core::PieceFilter::Delivery delivery = filter_.accept(std::move(output));
    for (pb::Piece& piece : delivery.pieces) {
      const Attempt attempt = core::attempt_from(piece.attempt());
      if (piece.kind() == pb::Piece::OUT) {
        unfinished_[attempt] += piece.data();
      } else if (piece.kind() == pb::Piece::ERR) {
        printed_.emplace_back(attempt, std::move(*piece.mutable_data()));
      } else {
        finished_.emplace_back(attempt, std::move(unfinished_[attempt]));
        // Attempts that were lost with their workers have no end.
        unfinished_.erase(unfinished_.lower_bound({attempt.job, attempt.task, 0}),
                          unfinished_.upper_bound(attempt));
      }
    }
    receipts_.MergeFrom(delivery.receipts);
  }

  void tell(const pb::Reply::Status& status, const std::string& obstacle) {
    constexpr Duration kQuietInterval = 100ms;
    if (finished_.empty() && printed_.empty() && io::instant() < tell_at_) return;
    const WithGil gil;
    const pb::TaskCounts& counts = status.counts();
    on_news_(take_list(printed_), take_list(finished_),
             counts.failed() + counts.canceled() + counts.aborted(), to_python(obstacle));
    tell_at_ = io::instant() + kQuietInterval;
  }

  // After tell(), or the server could report a failure whose exception Python has yet to see.
  pb::Receipts take_receipts() { return std::exchange(receipts_, {}); }

 private:
  using Texts = std::vector<std::pair<Attempt, std::string>>;

  static nb::list take_list(Texts& texts) {
    nb::list list;
    for (const auto& [attempt, text] : std::exchange(texts, {})) {
      list.append(nb::make_tuple(raw(attempt.task), attempt.instance, to_python(text)));
    }
    return list;
  }

  const nb::callable& on_news_;
  core::PieceFilter filter_;
  std::map<Attempt, std::string> unfinished_;
  pb::Receipts receipts_;
  Texts finished_;
  Texts printed_;
  Instant tell_at_;
};

}  // namespace

void follow_calls(Connection& connection, std::uint32_t job, const nb::callable& on_news) {
  Answers answers{on_news};
  pb::Reply::Status status;
  connection.ask([&](app::Client& client) {
    const auto on_turn = [&] {
      answers.tell(status, client.outage() ? client.outage()->detail : status.waits_for());
      if (auto receipts = answers.take_receipts(); receipts.receipts_size() > 0) {
        client.send_receipts(std::move(receipts));
      }
      return true;
    };
    return client.watch(
        {JobId{job}},
        {.on_status = [&](const pb::Reply::Status& news) { status = news; },
         .on_output = [&](pb::Output output) { answers.on_output(std::move(output)); },
         .on_turn = on_turn});
  });
  answers.tell(status, "");
}

}  // namespace towline::python
