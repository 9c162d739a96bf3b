#include "transport.hpp"

#include <fmt/format.h>

#include <cstdlib>

#include "fragment.hpp"

namespace towline::mpi {
namespace {

// A look at the network is a system call, which takes as long as a whole message through shared
// memory. A rank that has talked only within its host looks once in this many calls.
constexpr unsigned kCallsPerIdleLook = 32;
constexpr int kMostMessagesPerCall = 64;

}  // namespace

int Transport::progress() {
  if (!links.has_any() && ++calls_without_links_ % kCallsPerIdleLook != 0) return 0;
  int events = 0;
  try {
    events += receive();
  } catch (const Links::Lost& lost) {
    abort_job(lost.what());
  }
  for (Fragment* fragment : links.flush()) {
    // Open MPI was told that it had not gone, so it waits to hear.
    fragment->des_flags |= MCA_BTL_DES_SEND_ALWAYS_CALLBACK;
    fragment->complete(this);
    ++events;
  }
  return events;
}

// Stops at the first message that Open MPI hears of, since a call may be waiting for just that one.
int Transport::receive() {
  std::unique_lock lock{receiving_, std::try_to_lock};
  int count = 0;
  while (lock && count < kMostMessagesPerCall) {
    std::optional<Links::Arrival> arrival = links.receive();
    if (!arrival) break;
    ++count;
    if (kind_of(arrival->message) == Kind::fragment) {
      lock.unlock();
      deliver_fragment(this, arrival->message);
    } else if (const auto operation = memory.handle(*arrival->sender, arrival->message)) {
      lock.unlock();
      operation->complete(this);
    }
  }
  return count;
}

void Transport::abort_job(std::string_view reason) {
  if (is_aborting_.exchange(true)) return;
  say(fmt::format("{}; aborting the job", reason));
  if (on_error != nullptr) on_error(this, MCA_BTL_ERROR_FLAGS_FATAL, nullptr, nullptr);
  std::_Exit(EXIT_FAILURE);  // Nobody took it up, and to go on would be to hang.
}

}  // namespace towline::mpi
