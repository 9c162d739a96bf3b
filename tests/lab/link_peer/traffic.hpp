// Numbered messages whose every byte the receiver can check. Each belongs to a *stream*, within
// which the link must keep the order: one thread's ordinary messages, or its urgent ones.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace lab {

class Stream {
 public:
  Stream();  // With an id that no other stream of this process has.

  // The next message, of at least 16 bytes. It stays the next until `advance`.
  [[nodiscard]] std::string compose(std::size_t size) const;
  void advance() { ++number_; }

 private:
  std::uint32_t id_;
  std::uint64_t number_ = 0;
};

// Checks all that comes from one peer.
class Audit {
 public:
  // What is wrong with the message, if anything is.
  std::optional<std::string> check(std::string_view message);

 private:
  std::map<std::uint32_t, std::uint64_t> due_;  // By stream.
};

}  // namespace lab
