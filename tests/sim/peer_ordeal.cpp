#include "sim/peer_ordeal.hpp"

#include <algorithm>

#include "sim/peer_process.hpp"
#include "sim/workload.hpp"

namespace towline::sim {
namespace {

using Kind = link::Event::Kind;

class PeerOrdeal {
 public:
  explicit PeerOrdeal(Timeline& timeline) : timeline_(timeline), random_(timeline.random) {}

  void run() {
    network_.latency = any_of<Duration>(random_, {50us, 1ms, 10ms});
    dialer_.dial(network_.whereabouts_of(acceptor_.machine), {interval_});
    inflict_faults(10 * network_.latency);
    const auto length = any_of<Duration>(random_, {100ms, 2s, 20s});
    talk(length);
    inflict_faults(length);
    run_to(timeline_.now() + length);
    if (random_.one_in(2)) heal();
    if (random_.one_in(3)) return die();

    talk(4 * network_.latency);
    any_peer().close();
    timeline_.after(random_.between(0s, 4 * network_.latency), [this] { any_peer().close(); });
    inflict_faults(10 * network_.latency);
    run_until([&] { return !dialer_.is_alive() && !acceptor_.is_alive(); },
              timeline_.now() + (2 * kLostAfter));
    for (const PeerProcess* peer : {&dialer_, &acceptor_}) {
      require(peer->last_event.has_value(), "a close is stuck");
      require(peer->last_event->kind == Kind::closed, "a live peer was lost: {}",
              peer->last_event->fault.detail);
    }
    require(has_all_arrived(), "a message sent before the close never arrived");
  }

 private:
  void talk(Duration over) {
    for (std::uint64_t bursts = 1 + random_.below(6); bursts > 0; --bursts) {
      timeline_.after(random_.between(0s, over), [this] {
        PeerProcess& peer = any_peer();
        for (std::uint64_t left = 1 + random_.below(10); left > 0; --left) {
          peer.send(random_.one_in(4) ? link::Channel::urgent : link::Channel::ordinary);
        }
      });
    }
  }

  void inflict_faults(Duration over) {
    for (std::uint64_t left = random_.below(6); left > 0; --left) {
      timeline_.after(random_.between(0s, over), [this] { inflict_fault(); });
      healed_at_ = std::max(healed_at_, timeline_.now() + over);
    }
  }

  void inflict_fault() {
    const Duration span = random_.between(0s, any_of<Duration>(random_, {10ms, 300ms, 3s, 20s}));
    const std::uint64_t kind = random_.below(9);
    timeline_.trace("fault {} for {} s", kind, to_seconds(span));
    healed_at_ = std::max(healed_at_, timeline_.now() + span);
    if (kind == 0) return network_.reset_all();
    if (kind == 1) return network_.reset_one();
    if (kind == 2) return network_.stall_one(span);
    if (kind == 3) return any_peer().freeze(span);
    if (kind == 4) return any_peer().pause_reading(span);
    // Nothing could help if both moved at once, or one before it knew where the other is.
    const bool are_acquainted =
        dialer_.received != PeerProcess::Counts{} && acceptor_.received != PeerProcess::Counts{};
    if (kind == 5 && are_acquainted) return network_.renumber(mover_.machine);
    network_.fail_rail(any_peer().machine, span);
  }

  void heal() {
    while (timeline_.now() < healed_at_) run_to(healed_at_);
    timeline_.trace("healed");
    // The very first handshake has a longer time limit.
    const Duration allowed =
        (2 * interval_) + (dialer_.lanes().empty() ? link::DialOptions{}.handshake_timeout : 0s);
    run_until([&] { return are_all_lanes_up() && has_all_arrived(); }, timeline_.now() + allowed);
    require(are_all_lanes_up(), "a lane did not come back");
    require(has_all_arrived(), "a message never arrived");
    if (std::ranges::count_if(dialer_.lanes(), [](const auto& lane) {
          return lane.bytes_sent > link::kMaxChunkBytes;
        }) > 1) {
      timeline_.probe("bulk striped");
    }
  }

  void die() {
    // A death is noticed early only if the dialer's addresses have come, and they go before this.
    dialer_.send(link::Channel::ordinary);
    run_to(timeline_.now() + 1ms);
    heal();
    PeerProcess& victim = any_peer();
    const PeerProcess& mourner = &victim == &dialer_ ? acceptor_ : dialer_;
    const bool silently = random_.one_in(4);
    const bool may_be_unheard = silently || network_.is_backing_off();
    victim.kill(silently);
    run_until([&] { return mourner.last_event.has_value(); },
              timeline_.now() + (may_be_unheard ? kLostAfter + 10s : 3s));
    require(mourner.last_event && mourner.last_event->kind == Kind::lost, "a death went unnoticed");
    timeline_.probe("death noticed");
  }

  [[nodiscard]] bool are_all_lanes_up() const {
    return std::ranges::all_of(std::array{&dialer_, &acceptor_}, [](const PeerProcess* peer) {
      const auto is_up = [&](const link::LaneStatus& lane) {
        return lane.state == link::LaneStatus::State::up &&
               std::ranges::count(peer->machine.rails, lane.local, &Attachment::ip) == 1;
      };
      return std::cmp_equal(std::ranges::count_if(peer->lanes(), is_up),
                            peer->machine.rails.size());
    });
  }

  [[nodiscard]] bool has_all_arrived() const {
    return dialer_.sent == acceptor_.received && acceptor_.sent == dialer_.received;
  }

  void run_to(Instant end) {
    run_until([] { return false; }, end);
  }

  void run_until(const std::function<bool()>& holds, Instant end) {
    while (!holds() && timeline_.step(end)) continue;
  }

  PeerProcess& any_peer() { return random_.one_in(2) ? dialer_ : acceptor_; }

  Timeline& timeline_;
  Random& random_;
  Network network_{timeline_};
  PeerProcess acceptor_{network_, &network_.server_machine()};
  PeerProcess dialer_{network_, nullptr};
  PeerProcess& mover_ = any_peer();
  Duration interval_ = any_of<Duration>(random_, {500ms, 5s});
  Instant healed_at_;
};

}  // namespace

void run_peer_ordeal(Timeline& timeline) {
  timeline.trace("two peers");
  PeerOrdeal{timeline}.run();
}

}  // namespace towline::sim
