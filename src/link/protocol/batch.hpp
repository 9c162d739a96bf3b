// The bytes of one write. Large pieces of messages are not copied in but shared, so they outlive an
// acknowledgement that comes over another lane while this one is still writing them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "link/protocol/types.hpp"

namespace towline::link {

class Batch {
 public:
  // Append to this.
  std::string& text() { return text_; }

  // `bytes` lie in `owner`.
  void add(const Message& owner, std::string_view bytes) {
    if (bytes.size() < kLeastShared) {
      text_ += bytes;
    } else {
      shared_.push_back({text_.size(), owner, bytes});
      shared_size_ += bytes.size();
    }
  }

  [[nodiscard]] bool empty() const { return size() == 0; }
  [[nodiscard]] std::size_t size() const { return text_.size() + shared_size_; }

  void for_each_piece(const auto& take) const {
    const std::string_view text = text_;
    std::size_t from = 0;
    for (const Shared& each : shared_) {
      take(text.substr(from, each.at - from));
      take(each.bytes);
      from = each.at;
    }
    take(text.substr(from));
  }

  [[nodiscard]] std::string joined() const {
    std::string all;
    for_each_piece([&](std::string_view piece) { all += piece; });
    return all;
  }

 private:
  static constexpr std::size_t kLeastShared = 8192;

  struct Shared {
    std::size_t at = 0;  // In the text.
    Message owner;
    std::string_view bytes;
  };

  std::string text_;
  std::vector<Shared> shared_;
  std::size_t shared_size_ = 0;
};

}  // namespace towline::link
