#include "traffic.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <utility>

namespace lab {
namespace {

struct Label {
  std::uint32_t stream;
  std::uint32_t size;
  std::uint64_t number;
};

// A prime, so that pieces of a power of two in size differ, and cannot change places unseen.
constexpr std::size_t kPeriod = 1'000'003;

// What follows the label is this, repeated. Copying and comparing stay quick under a sanitizer.
std::string_view noise_for(const Label& label, std::size_t position) {
  static const std::string noise = [] {
    std::string bytes(kPeriod, '\0');
    std::uint64_t state = 1;
    for (char& byte : bytes) {
      state = (state * 6364136223846793005U) + 1442695040888963407U;
      byte = static_cast<char>(state >> 56);
    }
    return bytes;
  }();
  const std::size_t start = (label.stream * 104'729) + (label.number * 7'919) + position;
  return std::string_view{noise}.substr(start % kPeriod, label.size - position);
}

std::atomic<std::uint32_t> streams_made;

}  // namespace

Stream::Stream() : id_{streams_made++} {}

std::string Stream::compose(std::size_t size) const {
  const Label label{id_, static_cast<std::uint32_t>(std::max(size, sizeof(Label))), number_};
  std::string message(sizeof label, '\0');
  std::memcpy(message.data(), &label, sizeof label);
  message.reserve(label.size);
  while (message.size() < label.size) message += noise_for(label, message.size());
  return message;
}

std::optional<std::string> Audit::check(std::string_view message) {
  if (message.empty()) return std::nullopt;  // These are only counted.
  Label label{};
  std::memcpy(&label, message.data(), std::min(message.size(), sizeof label));
  const auto fault = [&](std::string_view what) {
    return fmt::format("message {} of stream {} {}", label.number, label.stream, what);
  };
  if (message.size() != label.size) {
    return fault(fmt::format("has {} bytes instead of {}", message.size(), label.size));
  }
  const std::uint64_t due = std::exchange(due_[label.stream], label.number + 1);
  if (label.number != due) return fault(fmt::format("came when {} was due", due));
  for (std::size_t position = sizeof label; position < message.size();) {
    const std::string_view noise = noise_for(label, position);
    if (message.substr(position, noise.size()) != noise) return fault("is damaged");
    position += noise.size();
  }
  return std::nullopt;
}

}  // namespace lab
