#include "link/protocol/frame.hpp"

#include <algorithm>
#include <tuple>

#include "base/bytes.hpp"
#include "base/ids.hpp"

namespace towline::link {
namespace {

constexpr std::size_t kHeaderBytes = 5;
constexpr std::size_t kMaxFrameBytes = kMaxChunkBytes + 256;
constexpr std::uint8_t kChunkType = 3;
constexpr unsigned kUrgentBit = 0x80;

// A frame's type byte is its index in Frame.
static_assert(std::is_same_v<std::variant_alternative_t<kChunkType, Frame>, Chunk>);

// The one statement of each frame's layout, for writing and reading alike.
auto fields(Hello& f) {
  return std::tie(f.oldest_version, f.newest_version, f.dialer, f.acceptor, f.generation,
                  f.received, f.heartbeat_ms);
}
auto fields(Welcome& f) { return std::tie(f.version, f.acceptor, f.received); }
auto fields(Reject& f) { return std::tie(f.reason); }
auto fields(Ack& f) { return std::tie(f.received); }
auto fields(Addresses& f) { return std::tie(f.revision); }
auto fields(LaneDown& f) { return std::tie(f.generation); }
auto fields(Knock& f) { return std::tie(f.dialer, f.acceptor, f.addresses.revision); }

// These follow, if the writer knows them.
auto later_fields(Hello& f) { return std::tie(f.slot, f.knock_port); }
auto later_fields(Ack& f) { return std::tie(f.urgent_received, f.receipt, f.stamp, f.echo); }

// Or this does.
auto& nics_in(Addresses& f) { return f.nics; }
auto& nics_in(Knock& f) { return f.addresses.nics; }

void put_nics(std::string& out, const std::vector<Nic>& nics) {
  const std::size_t count = std::min(nics.size(), kMostAddresses);
  put(out, static_cast<std::uint8_t>(count));
  for (std::size_t index = 0; index < count; ++index) {
    const auto& [ip, prefix] = nics[index].address;
    const std::string_view name = std::string_view{nics[index].name}.substr(0, UINT8_MAX);
    put(out, ip.is_v6, ip.bytes, prefix, static_cast<std::uint8_t>(name.size()));
    out += name;
  }
}

bool take_nics(std::string_view& in, std::vector<Nic>& nics) {
  std::uint8_t count = 0;
  if (!take(in, count) || count > kMostAddresses) return false;
  nics.resize(count);
  for (Nic& nic : nics) {
    std::uint8_t is_v6 = 0;
    std::uint8_t size = 0;
    if (!take(in, is_v6, nic.address.ip.bytes, nic.address.prefix, size) || in.size() < size) {
      return false;
    }
    nic.address.ip.is_v6 = is_v6 != 0;
    nic.name = in.substr(0, size);
    in.remove_prefix(size);
  }
  return true;
}

std::uint8_t flags_of(const Chunk& chunk) {
  return static_cast<std::uint8_t>(raw(chunk.kind) |
                                   (chunk.channel == Channel::urgent ? kUrgentBit : 0));
}

void put_body(std::string& out, const Chunk& chunk) {
  put(out, chunk.number, flags_of(chunk));
  out += chunk.bytes;
}

bool take_body(std::string_view in, Chunk& chunk) {
  std::uint8_t flags = 0;
  if (!take(in, chunk.number, flags)) return false;
  chunk.kind = Chunk::Kind{static_cast<std::uint8_t>(flags & ~kUrgentBit)};
  chunk.channel = (flags & kUrgentBit) != 0 ? Channel::urgent : Channel::ordinary;
  chunk.bytes = in;
  return chunk.kind <= Chunk::Kind::close;
}

void put_body(std::string& out, auto frame) {
  const auto put_all = [&](auto... values) { put(out, values...); };
  std::apply(put_all, fields(frame));
  if constexpr (requires { later_fields(frame); }) std::apply(put_all, later_fields(frame));
  if constexpr (requires { nics_in(frame); }) put_nics(out, nics_in(frame));
}

bool take_body(std::string_view in, auto& frame) {
  const auto take_all = [&](auto&... values) { return take(in, values...); };
  if (!std::apply(take_all, fields(frame))) return false;
  if constexpr (requires { later_fields(frame); }) std::apply(take_all, later_fields(frame));
  if constexpr (requires { nics_in(frame); }) return take_nics(in, nics_in(frame));
  return true;
}

template <std::size_t Type = 0>
std::optional<Frame> blank_frame(std::uint8_t type) {
  if constexpr (Type == std::variant_size_v<Frame>) {
    return std::nullopt;
  } else {
    return type == Type ? Frame{std::in_place_index<Type>} : blank_frame<Type + 1>(type);
  }
}

// With the header. If even that is not whole yet, its size.
Result<std::size_t> size_of_frame(std::string_view start) {
  std::uint32_t length = 0;
  if (!take(start, length)) return kHeaderBytes;
  if (length > kMaxFrameBytes) return fail("the peer sent a frame of {} bytes", length);
  return kHeaderBytes + length;
}

std::string_view take_up_to(std::string_view& in, std::size_t size) {
  const std::string_view front = in.substr(0, size);
  in.remove_prefix(front.size());
  return front;
}

}  // namespace

void encode(const Frame& frame, std::string& out) {
  const std::size_t start = out.size();
  put(out, std::uint32_t{0}, static_cast<std::uint8_t>(frame.index()));
  std::visit([&](const auto& each) { put_body(out, each); }, frame);
  const auto length = static_cast<std::uint32_t>(out.size() - start - kHeaderBytes);
  std::memcpy(&out[start], &length, sizeof length);
}

void encode(const Chunk& chunk, const Message& owner, Batch& out) {
  const std::uint8_t flags = flags_of(chunk);
  const std::size_t length = sizeof chunk.number + sizeof flags + chunk.bytes.size();
  put(out.text(), static_cast<std::uint32_t>(length), kChunkType, chunk.number, flags);
  out.add(owner, chunk.bytes);
}

Result<std::optional<Frame>> FrameReader::next(std::string_view& input) {
  while (const auto whole = TRY(next_whole(input))) {
    std::optional<Frame> frame = blank_frame(static_cast<std::uint8_t>((*whole)[kHeaderBytes - 1]));
    if (!frame) continue;
    const std::string_view body = whole->substr(kHeaderBytes);
    if (std::visit([&](auto& each) { return take_body(body, each); }, *frame)) return frame;
    return fail("the peer sent a broken frame");
  }
  return std::nullopt;
}

// Only a frame that lies across two inputs is copied.
Result<std::optional<std::string_view>> FrameReader::next_whole(std::string_view& input) {
  if (std::exchange(has_given_kept_, false)) kept_.clear();
  if (kept_.empty()) {
    const std::size_t size = TRY(size_of_frame(input));
    if (size == input.size()) kept_.shrink_to_fit();  // So an idle lane's heartbeat frees it.
    if (size <= input.size()) return take_up_to(input, size);
  }
  while (const std::size_t missing = TRY(size_of_frame(kept_)) - kept_.size()) {
    if (input.empty()) return std::nullopt;
    kept_ += take_up_to(input, missing);
  }
  has_given_kept_ = true;
  return kept_;
}

}  // namespace towline::link
