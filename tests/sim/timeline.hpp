// Simulated time, the one source of chance, and a digest of all that happens.
#pragma once

#include <fmt/format.h>

#include <cstdio>
#include <functional>
#include <map>
#include <set>
#include <stdexcept>
#include <string>
#include <string_view>

#include "base/random.hpp"

namespace towline::sim {

struct Violation : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <class... Args>
void require(bool holds, fmt::format_string<Args...> what, Args&&... args) {
  if (!holds) throw Violation{fmt::format(what, std::forward<Args>(args)...)};
}

class Timeline {
 public:
  Timeline(std::uint64_t seed, bool is_traced) : random(seed), is_traced_(is_traced) {}

  [[nodiscard]] Instant now() const { return now_; }

  void at(Instant when, std::function<void()> event) {
    events_.emplace(std::max(when, now_), std::move(event));
  }
  void after(Duration delay, std::function<void()> event) { at(now_ + delay, std::move(event)); }

  // False if nothing is left to happen by `limit`.
  bool step(Instant limit) {
    if (events_.empty() || events_.begin()->first > limit) {
      now_ = limit;
      return false;
    }
    const auto event = events_.extract(events_.begin());
    now_ = event.key();
    event.mapped()();
    return true;
  }

  template <class... Args>
  void trace(fmt::format_string<Args...> text, Args&&... args) {
    if (!is_traced_) return;
    fmt::print("{:12.6f} {}\n", to_seconds(now_.time_since_epoch()),
               fmt::format(text, std::forward<Args>(args)...));
  }

  // Notes that something rare has happened, so that a campaign can insist on seeing it.
  void probe(std::string_view name) {
    probes.emplace(name);
    trace("{}", name);
  }

  void absorb(std::string_view bytes) {
    digest = (digest * 31) + std::hash<std::string_view>{}(bytes) +
             static_cast<std::uint64_t>(now_.time_since_epoch().count());
  }

  Random random;
  std::uint64_t digest = 0;
  std::set<std::string, std::less<>> probes;

 private:
  bool is_traced_;
  Instant now_;
  std::multimap<Instant, std::function<void()>> events_;  // Equal times keep their order.
};

}  // namespace towline::sim
