#include "remote_memory.hpp"

#include <atomic>
#include <cstring>

namespace towline::mpi {
namespace {

template <class Value>
Value* at(std::uint64_t address) {
  return reinterpret_cast<Value*>(address);  // NOLINT(performance-no-int-to-ptr)
}

template <class Integer>
Integer result_of(const Atomic& atomic, Integer old) {
  const auto operand = static_cast<Integer>(atomic.operand);
  switch (atomic.operation) {
    case MCA_BTL_ATOMIC_ADD:
      return static_cast<Integer>(static_cast<std::uint64_t>(old) + operand);  // It may wrap.
    case MCA_BTL_ATOMIC_AND:
      return old & operand;
    case MCA_BTL_ATOMIC_OR:
      return old | operand;
    case MCA_BTL_ATOMIC_XOR:
      return old ^ operand;
    case MCA_BTL_ATOMIC_LAND:
      return old != 0 && operand != 0;
    case MCA_BTL_ATOMIC_LOR:
      return old != 0 || operand != 0;
    case MCA_BTL_ATOMIC_LXOR:
      return (old != 0) != (operand != 0);
    case MCA_BTL_ATOMIC_SWAP:
      return operand;
    default:
      return old == static_cast<Integer>(atomic.expected) ? operand : old;
  }
}

// By the processor's own atomics, since ranks of this host change the same words directly.
template <class Integer>
std::int64_t fetch_and_apply(const Atomic& atomic) {
  const std::atomic_ref<Integer> word{*at<Integer>(atomic.address)};
  Integer old = word.load();
  while (!word.compare_exchange_weak(old, result_of(atomic, old))) {
  }
  return old;
}

Parcel answer_to(const Atomic& atomic) {
  const std::int64_t old = atomic.is_32_bits ? fetch_and_apply<std::int32_t>(atomic)
                                             : fetch_and_apply<std::int64_t>(atomic);
  return {.message = encode(Done{.ticket = atomic.ticket, .old_value = old})};
}

Parcel answer_to(const Read& read) {
  return {.memory = {at<char>(read.from), read.size},
          .address = read.to,
          .message = encode(Done{.ticket = read.ticket})};
}

Parcel answer_to(const Confirm& confirm) {
  return {.message = encode(Done{.ticket = confirm.ticket})};
}

}  // namespace

void RemoteMemory::put(const Operation& operation, std::uint64_t address, std::size_t size) {
  links_.send(*operation.target, {.memory = {static_cast<const char*>(operation.local), size},
                                  .address = address,
                                  .message = encode(Confirm{.ticket = begin({operation})})});
}

void RemoteMemory::get(const Operation& operation, std::uint64_t address, std::size_t size) {
  const Read read{.ticket = begin({operation}),
                  .from = address,
                  .to = reinterpret_cast<std::uintptr_t>(operation.local),
                  .size = size};
  links_.send(*operation.target, {.message = encode(read)});
}

void RemoteMemory::apply(const Operation& operation, Atomic atomic) {
  const std::size_t width = atomic.is_32_bits ? sizeof(std::int32_t) : sizeof(std::int64_t);
  atomic.ticket = begin({operation, operation.local == nullptr ? 0 : width});
  links_.send(*operation.target, {.message = encode(atomic)});
}

std::optional<Operation> RemoteMemory::handle(Endpoint& sender, std::string_view message) {
  switch (kind_of(message)) {
    case Kind::write:
      message.copy(at<char>(header_of<Write>(message).address), message.size(), sizeof(Write));
      break;
    case Kind::confirm:
      links_.send(sender, answer_to(header_of<Confirm>(message)));
      break;
    case Kind::read:
      links_.send(sender, answer_to(header_of<Read>(message)));
      break;
    case Kind::atomic:
      links_.send(sender, answer_to(header_of<Atomic>(message)));
      break;
    case Kind::done:
      return finish(header_of<Done>(message));
    default:
      break;
  }
  return std::nullopt;
}

Ticket RemoteMemory::begin(const Pending& pending) {
  const std::scoped_lock lock{mutex_};
  return pending_.emplace(Ticket{++tickets_issued_}, pending).first->first;
}

Operation RemoteMemory::finish(const Done& done) {
  const std::scoped_lock lock{mutex_};
  const auto [operation, width] = pending_.at(done.ticket);
  pending_.erase(done.ticket);
  const auto narrow = static_cast<std::int32_t>(done.old_value);
  if (width == sizeof narrow) std::memcpy(operation.local, &narrow, width);
  if (width == sizeof done.old_value) std::memcpy(operation.local, &done.old_value, width);
  return operation;
}

}  // namespace towline::mpi
