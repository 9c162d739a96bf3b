// This rank's links to the others. Between two ranks, messages keep their order.
//
// The first to send dials, and the other answers on the same link. If both dial at once, the higher
// rank moves to the lower's link: one link costs half the sockets, and lets TCP acknowledge with
// the reply. What it sends there is held back until all that it sent on its own has arrived.
//
// Any thread may call any method, but only one at a time `receive`.
#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <towline/link.hpp>
#include <vector>

#include "outbox.hpp"
#include "runtime.hpp"

// Open MPI declares this, and leaves it to each transport to define. Only Links looks inside.
struct mca_btl_base_endpoint_t {  // NOLINT(readability-identifier-naming)
  explicit mca_btl_base_endpoint_t(towline::mpi::RankName name) : name(name) {}

  const towline::mpi::RankName name;
  std::string contact;
  std::optional<towline::link::Peer> link;  // The one that we send on.
  towline::mpi::Outbox outbox;

  towline::link::Peer old_link{};  // Ours, after we have moved.
  // Its move has two halves, which come in either order.
  bool has_moved_away = false;
  bool has_moved_here = false;
  std::vector<std::string> held;
};

namespace towline::mpi {

using Endpoint = mca_btl_base_endpoint_t;

class Links {
 public:
  struct Arrival {
    Endpoint* sender = nullptr;
    std::string message;
  };

  // Thrown by `receive`, with words for the user.
  class Lost : public std::runtime_error {
    using std::runtime_error::runtime_error;
  };

  explicit Links(const link::HubOptions& options) : hub_(options) {}

  [[nodiscard]] std::string contact() const { return hub_.contact(); }
  // Makes no connection. The endpoint lasts as long as this object.
  Endpoint& add(RankName name, std::string contact);
  [[nodiscard]] bool has_any() const { return has_any_.load(std::memory_order_relaxed); }

  // True if it has gone. Otherwise it waits, and `flush` will return its fragment.
  bool send(Endpoint& to, Parcel parcel);
  std::vector<Fragment*> flush();

  std::optional<Arrival> receive();

 private:
  // These expect the mutex to be held.
  Endpoint& endpoint_named(RankName name);
  void dial(Endpoint& to);
  bool post(Endpoint& to, Parcel parcel);
  void on_message(link::Peer link, std::string message);
  void on_hello(link::Peer link, const Hello& hello);

  void on_news(const link::News& news);

  link::Hub hub_;
  std::atomic<bool> has_any_ = false;
  std::atomic<bool> has_backlog_ = false;

  std::mutex mutex_;
  std::map<RankName, Endpoint> endpoints_;
  std::map<link::Peer, Endpoint*> far_ends_;  // Null for a link given up, with all of it delivered.
  std::vector<Endpoint*> backlogged_;

  std::deque<Arrival> arrived_;  // Belongs to the thread in `receive`.
};

}  // namespace towline::mpi
