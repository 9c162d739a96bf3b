#include "buffers.hpp"

#include <mutex>
#include <vector>

namespace towline::mpi {
namespace {

// Acknowledgements free megabytes at once. malloc would return them to the kernel, and each page
// would then cost a fault on its next use.
class Spares {
 public:
  std::unique_ptr<std::string> take() {
    const std::scoped_lock lock{mutex_};
    if (spares_.empty()) return std::make_unique<std::string>(kLargeBufferBytes, '\0');
    std::unique_ptr<std::string> buffer = std::move(spares_.back());
    spares_.pop_back();
    return buffer;
  }

  void give_back(std::unique_ptr<std::string> buffer) {
    const std::scoped_lock lock{mutex_};
    if (spares_.size() < kMostSpares) spares_.push_back(std::move(buffer));
  }

 private:
  static constexpr std::size_t kMostSpares = 72;  // A little more than a link holds.

  std::mutex mutex_;
  std::vector<std::unique_ptr<std::string>> spares_;
};

std::shared_ptr<std::string> make_large_buffer() {
  // Its buffers share it, since the hub's thread can outlive static objects.
  static const auto all = std::make_shared<Spares>();
  return {all->take().release(), [spares = all](std::string* buffer) {
            spares->give_back(std::unique_ptr<std::string>{buffer});
          }};
}

}  // namespace

std::shared_ptr<std::string> make_buffer(std::size_t size) {
  const bool is_large = size > kLargeBufferBytes / 2 && size <= kLargeBufferBytes;
  auto buffer = is_large ? make_large_buffer() : std::make_shared<std::string>();
  buffer->resize_and_overwrite(size, [size](char*, std::size_t) { return size; });
  return buffer;
}

}  // namespace towline::mpi
