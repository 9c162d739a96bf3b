// What ranks send each other: each message of a link is a header, and sometimes bytes after it.
// The ranks of a job have one architecture, so a header travels as it lies in memory.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace towline::mpi {

// Ranks of different versions do not find each other.
constexpr int kWireVersion = 1;

enum class Kind : std::uint8_t {
  hello,
  moved_away,
  moved_here,
  move_seen,
  fragment,
  write,
  confirm,
  read,
  atomic,
  done,
};

// The first message on a link, from the rank that dialled.
struct alignas(8) Hello {
  Kind kind = Kind::hello;
  std::uint32_t job = 0;
  std::uint32_t rank = 0;
};

// `moved_away` is the sender's last message on the link that it gives up, and `moved_here` its
// first on the one that it takes. `move_seen` answers the former.
struct Move {
  Kind kind{};
};

// Followed by bytes for the part of Open MPI that the tag names, which expects them aligned.
struct alignas(8) FragmentHeader {
  Kind kind = Kind::fragment;
  std::uint8_t tag = 0;
};

// Followed by the bytes to store.
struct Write {
  Kind kind = Kind::write;
  std::uint64_t address = 0;
};

// Names an operation on remote memory, until `Done` brings it back.
enum class Ticket : std::uint64_t {};

// Asks for `Done`, which then proves that the writes before it are stored.
struct Confirm {
  Kind kind = Kind::confirm;
  Ticket ticket{};
};

// Answered by writes, and then `Done`.
struct Read {
  Kind kind = Kind::read;
  Ticket ticket{};
  std::uint64_t from = 0;
  std::uint64_t to = 0;
  std::uint64_t size = 0;
};

struct Atomic {
  static constexpr std::uint16_t kCompareAndSwap = 0;

  Kind kind = Kind::atomic;
  bool is_32_bits = false;
  std::uint16_t operation = kCompareAndSwap;  // Or one of mca_btl_base_atomic_op_t.
  Ticket ticket{};
  std::uint64_t address = 0;
  std::int64_t operand = 0;
  std::int64_t expected = 0;
};

struct Done {
  Kind kind = Kind::done;
  Ticket ticket{};
  std::int64_t old_value = 0;  // Of an atomic operation.
};

// Shared, since a hub that is full does not give back a string that was moved into it.
using Message = std::shared_ptr<const std::string>;

template <class Header>
std::string_view bytes_of(const Header& header) {
  return {reinterpret_cast<const char*>(&header), sizeof header};
}

template <class Header>
Message encode(const Header& header) {
  return std::make_shared<const std::string>(bytes_of(header));
}

template <class Header>
Header header_of(std::string_view message) {
  Header header{};
  message.copy(reinterpret_cast<char*>(&header), sizeof header);
  return header;
}

inline Kind kind_of(std::string_view message) { return header_of<Kind>(message); }

}  // namespace towline::mpi
