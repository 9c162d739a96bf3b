#include "host/process/interpreter.hpp"

#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <bit>

#include "base/bytes.hpp"
#include "core/model/messages.hpp"
#include "host/process/mishap.hpp"
#include "host/process/task_process.hpp"

namespace towline::host {
namespace {

// A child that it has forked can keep the socket open after its death.
constexpr timeval kLookForDeathEvery{0, 250'000};
constexpr std::size_t kDescriptorsOfACall = 3;

}  // namespace

pb::Outcome Interpreter::call(pb::Launch& launch, std::span<const io::Fd> fds, int cgroup_door) {
  if (fds.size() != kDescriptorsOfACall) return no_room(EMFILE);
  if (!is_up()) {
    Result<io::FdPair> ends = io::make_socket_pair(SOCK_SEQPACKET);
    if (!ends) return no_room(EMFILE);
    const auto started =
        start_task_process(launch, environment_of(launch), fds, cgroup_door, ends->theirs.get());
    if (!started) return started.error();
    socket_ = std::move(ends->ours);
    ::setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &kLookForDeathEvery,
                 sizeof kLookForDeathEvery);
    pid_ = *started;
    kind_ = launch.call().interpreter();
  }
  if (io::send_with_fds(socket_, launch.cwd() + '\0' + launch.call().entry(), fds) < 0) {
    ::shutdown(socket_.get(), SHUT_RDWR);
  }
  return await_answer();
}

bool Interpreter::can_take(const pb::Launch& launch) const {
  return is_up() && launch.call().interpreter() == kind_ && !has_exited();
}

bool Interpreter::has_exited() const {
  siginfo_t info{};
  return ::waitid(P_PID, static_cast<id_t>(pid_), &info, WEXITED | WNOHANG | WNOWAIT) != 0 ||
         info.si_pid != 0;
}

pb::Outcome Interpreter::await_answer() {
  std::array<char, 2048> buffer;
  ssize_t size = 0;
  do {
    size = ::recv(socket_.get(), buffer.data(), buffer.size(), 0);
  } while (size < 0 && (errno == EAGAIN || errno == EINTR) && !has_exited());

  std::string_view answer{buffer.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0))};
  std::uint32_t code = 0;
  std::uint32_t peak_kib = 0;
  std::uint32_t cpu_seconds = 0;
  if (!take(answer, code, peak_kib, cpu_seconds)) {
    dismiss();
    pb::Outcome outcome = await_task_process(pid_);
    if (!core::is_success(outcome)) return outcome;
    return core::make_outcome(pb::Outcome::EXITED, 1, "its interpreter exited without an answer");
  }
  pb::Outcome outcome =
      core::make_outcome(pb::Outcome::EXITED, static_cast<std::uint8_t>(code), std::string{answer});
  outcome.mutable_usage()->set_peak_kib(peak_kib);
  outcome.mutable_usage()->set_cpu_seconds(std::bit_cast<float>(cpu_seconds));
  return outcome;
}

}  // namespace towline::host
