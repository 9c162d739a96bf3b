#include "link/protocol/frame.hpp"

#include <array>
#include <tuple>

#include "base/bytes.hpp"

namespace towline::link {
namespace {

constexpr std::size_t kMaxFrameBytes = kMaxChunkBytes + 256;

// The one statement of each frame's layout, for writing and reading alike.
auto fields(Hello& f) {
  return std::tie(f.oldest_version, f.newest_version, f.dialer, f.acceptor, f.generation,
                  f.received, f.heartbeat_ms);
}
auto fields(Welcome& f) { return std::tie(f.version, f.acceptor, f.received); }
auto fields(Reject& f) { return std::tie(f.reason); }
auto fields(Chunk& f) { return std::tie(f.number, f.kind); }
auto fields(Ack& f) { return std::tie(f.received); }

// A frame's type byte is its index in Frame.
std::optional<Frame> blank_frame(std::uint8_t type) {
  static constexpr std::array<Frame, std::variant_size_v<Frame>> kBlanks{Hello{}, Welcome{},
                                                                         Reject{}, Chunk{}, Ack{}};
  if (type >= kBlanks.size()) return std::nullopt;
  return kBlanks[type];
}

bool decode_into(Frame& frame, std::string_view body) {
  const auto take_all = [&](auto&... values) { return take(body, values...); };
  if (!std::visit([&](auto& each) { return std::apply(take_all, fields(each)); }, frame)) {
    return false;
  }
  auto* chunk = std::get_if<Chunk>(&frame);
  if (chunk != nullptr) chunk->bytes = body;
  return chunk == nullptr || chunk->kind <= Chunk::Kind::close;
}

}  // namespace

void encode(const Frame& frame, std::string& out) {
  const auto* chunk = std::get_if<Chunk>(&frame);
  const std::string_view bytes = chunk != nullptr ? chunk->bytes : "";
  const auto put_all = [&](auto... values) {
    const std::size_t length = (sizeof values + ...) + bytes.size();
    put(out, static_cast<std::uint32_t>(length), static_cast<std::uint8_t>(frame.index()),
        values...);
  };
  std::visit([&](auto each) { std::apply(put_all, fields(each)); }, frame);
  out += bytes;
}

void FrameReader::append(std::string_view bytes) {
  buffer_.erase(0, std::exchange(consumed_, 0));
  buffer_ += bytes;
}

Result<std::optional<Frame>> FrameReader::next() {
  while (true) {
    std::string_view rest = std::string_view{buffer_}.substr(consumed_);
    std::uint32_t length = 0;
    std::uint8_t type = 0;
    if (!take(rest, length, type)) return std::nullopt;
    if (length > kMaxFrameBytes) return fail("the peer sent a frame of {} bytes", length);
    if (rest.size() < length) return std::nullopt;
    consumed_ = buffer_.size() - rest.size() + length;

    std::optional<Frame> frame = blank_frame(type);
    if (!frame) continue;
    if (!decode_into(*frame, rest.substr(0, length))) return fail("the peer sent a broken frame");
    return frame;
  }
}

}  // namespace towline::link
