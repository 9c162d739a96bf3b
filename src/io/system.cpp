#include "io/system.hpp"

#include <sys/ioctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <cstring>

#include "base/check.hpp"

namespace towline::io {

Instant instant() { return Instant{std::chrono::steady_clock::now().time_since_epoch()}; }

Now now() { return {instant(), WallTime{std::chrono::system_clock::now().time_since_epoch()}}; }

int milliseconds_until(Deadline deadline) {
  if (!deadline) return -1;
  const Duration left = std::clamp<Duration>(*deadline - instant(), 0s, 24h);
  return static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(left).count());
}

std::string random_bytes(std::size_t count) {
  std::string bytes(count, '\0');
  TOWLINE_CHECK(::getentropy(bytes.data(), count) == 0);
  return bytes;
}

std::uint64_t random_number() {
  std::uint64_t number = 0;
  std::memcpy(&number, random_bytes(sizeof number).data(), sizeof number);
  return number;
}

std::string hostname() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  return ::gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "localhost";
}

const std::string& program_path() {
  static const std::string path = [] {
    std::array<char, PATH_MAX> target{};
    const bool found = ::readlink("/proc/self/exe", target.data(), target.size() - 1) > 0;
    return std::string{found ? target.data() : "towline"};
  }();
  return path;
}

std::optional<std::string> environment_variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value != nullptr ? std::optional<std::string>{value} : std::nullopt;
}

std::optional<std::size_t> terminal_columns(int fd) {
  winsize size{};
  if (::ioctl(fd, TIOCGWINSZ, &size) != 0) return std::nullopt;
  return size.ws_col > 0 ? size.ws_col : 80;
}

std::uint64_t raise_open_file_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return RLIM_INFINITY;
  limit.rlim_cur = std::max(limit.rlim_cur, std::min<rlim_t>(limit.rlim_max, 1U << 18U));
  ::setrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

}  // namespace towline::io
