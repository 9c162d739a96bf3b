// At most one deadline per key, taken in order of time and then of key.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <utility>

#include "base/time.hpp"

namespace towline {

template <class Key>
class Agenda {
 public:
  void set(const Key& key, Instant when) {
    erase(key);
    by_key_.emplace(key, when);
    by_time_.emplace(when, key);
  }

  void erase(const Key& key) {
    if (auto entry = by_key_.extract(key)) by_time_.erase({entry.mapped(), key});
  }

  [[nodiscard]] bool contains(const Key& key) const { return by_key_.contains(key); }

  [[nodiscard]] Deadline next() const {
    return by_time_.empty() ? Deadline{} : by_time_.begin()->first;
  }

  std::optional<Key> take_due(Instant now) {
    if (!is_due(next(), now)) return std::nullopt;
    const Key key = by_time_.begin()->second;
    erase(key);
    return key;
  }

 private:
  std::map<Key, Instant> by_key_;
  std::set<std::pair<Instant, Key>> by_time_;
};

}  // namespace towline
