// What the server does for its fleet.
#include "base/containers.hpp"
#include "core/server/server.hpp"

namespace towline::core {

void Server::on_fleet_request(Now now, Asker asker, const pb::FleetRequest& request) {
  const bool is_new =
      request.verb() == pb::FleetRequest::TRY || request.verb() == pb::FleetRequest::ADD;
  if (is_new && options_.sleep_after) {
    return commits_.send_now(
        asker.refuse("this is the background server of `towline run`, which other machines cannot "
                     "reach; run `towline server start` first"));
  }
  if (is_new && commits_.trouble()) return commits_.send_now(asker.refuse(*commits_.trouble()));
  fleet_.on_request(now, asker, request);
}

void Server::on_provider_answer(Now now, const ProviderCall& call, const ProviderAnswer& answer) {
  fleet_.on_answer(now, call, answer);
}

void Server::on_cloud_answer(Now now, const CloudCall& call, const CloudAnswer& answer) {
  fleet_.on_answer(now, call, answer);
}

void Server::send_when_durable(Outgoing message) { commits_.send_when_durable(std::move(message)); }

void Server::drain(WorkerId worker) {
  roster_.contacts().at(worker).is_draining = true;
  review_seat(worker);
}

void Server::dismiss(Now now, WorkerId worker) {
  const WorkerRecord& record = state_.workers().at(worker);
  if (!record.dismissed_as || record.drains) stop_worker(now, worker);
}

void Server::give_up(Now now, WorkerId worker, bool is_reclaimed) {
  remove_worker(now, worker, pb::CONNECTION_LOST, is_reclaimed);
}

bool Server::is_in_contact(WorkerId worker) const {
  const Roster::Contact* contact = find_in(roster_.contacts(), worker);
  return contact != nullptr && contact->is_reachable();
}

}  // namespace towline::core
