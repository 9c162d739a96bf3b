#include "sim/process.hpp"

#include "base/containers.hpp"
#include "sim/network.hpp"

namespace towline::sim {

Process::Process(Network& network, link::Role role, Machine* machine, link::Policy policy)
    : timeline(network.timeline),
      role(role),
      machine(machine != nullptr ? *machine : network.add_machine()),
      endpoint(timeline.random.next(), std::move(policy)),
      network_(network),
      clock_offset_(timeline.random.between(1h, 1000h)) {
  this->machine.processes.push_back(this);
  endpoint.on_interfaces(now().instant, this->machine.nics(timeline.now()));
  wake_at(timeline.now());
}

void Process::notice_interfaces() {
  post([this] { endpoint.on_interfaces(now().instant, machine.nics(timeline.now())); });
}

Now Process::now() const {
  return {timeline.now() + clock_offset_, WallTime{500'000h + timeline.now().time_since_epoch()}};
}

void Process::post(std::function<void()> event) {
  if (!is_alive_) return;
  inbox_.push_back(std::move(event));
  wake_at(timeline.now() + timeline.random.between(0us, 100us));
}

void Process::kill(bool silently) {
  if (!std::exchange(is_alive_, false)) return;
  network_.on_death(*this, silently);
  on_death(silently);
}

void Process::exit() {
  is_exiting_ = true;
  if (machine.listener == this) machine.listener = nullptr;
}

void Process::wake_at(Instant when) {
  when = std::max({when, frozen_until_, timeline.now()});
  if (wake_at_ && *wake_at_ <= when) return;
  wake_at_ = when;
  timeline.at(when, [this, when] {
    if (wake_at_ != when || !is_alive_) return;
    wake_at_.reset();
    is_frozen() ? wake_at(frozen_until_) : turn();
  });
}

// After a freeze, a real loop too may look at its deadlines before it has read all that waits.
void Process::turn() {
  do {
    if (const auto event = take_front(inbox_)) (*event)();
  } while (!inbox_.empty() && !timeline.random.one_in(4));
  endpoint.on_deadline(now().instant);
  if (!is_exiting_) step();
  if (is_exiting_) {
    while (const auto event = endpoint.next_event()) {
      while (endpoint.receive(now().instant, event->link)) continue;
    }
    endpoint.close_all(now().instant);
  }
  while (const auto action = endpoint.next_action()) network_.perform(*this, *action);
  if (is_exiting_ && !endpoint.has_links()) return kill();

  const Deadline next =
      earliest({is_exiting_ ? Deadline{} : next_deadline(), endpoint.next_deadline()});
  if (next) wake_at(std::max(on_timeline(*next), timeline.now() + 1us));
  if (!inbox_.empty() || endpoint.has_events()) wake_at(timeline.now());
}

}  // namespace towline::sim
