// How the server joins the depot to its workers.
#include "core/server/server.hpp"

namespace towline::core {

void Server::on_files(WorkerId worker, pb::FilesFromWorker message) {
  depot_.on_message(worker, std::move(message));
  watchers_.on_change();
}

// The worker does the counting, since it outlives a server's crash.
void Server::on_tally(Now now, WorkerId worker, const pb::FileTally& tally) {
  pb::Fact fact;
  fact.mutable_carried()->set_worker(raw(worker));
  *fact.mutable_carried()->mutable_tally() = tally;
  record(now, std::move(fact));
}

void Server::on_disk_done(Now now, std::uint64_t number, disk::Answer answer) {
  depot_.on_disk_done(now.instant, number, std::move(answer));
  watchers_.on_change();
}

// None of these waits for the journal. A worker without a link asks again when it has one.
std::vector<disk::Job> Server::settle_transfers(Instant now) {
  Depot::Effects effects = depot_.settle(now, roster_.contacts().size());
  for (auto& [worker, files] : effects.send) {
    pb::ToWorker message;
    *message.mutable_files() = std::move(files);
    if (const auto peer = peer_of(worker)) commits_.send_now({*peer, std::move(message)});
  }
  return std::move(effects.disk);
}

}  // namespace towline::core
