// Sleeps for 10 ms, and does nothing else. It has neither a loader nor the start of the C library,
// which in `/bin/sleep` take more cpu than two cores have for 6,400 sleeps a second.
#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>

extern "C" void nap() {
  static constexpr timespec kLength{.tv_sec = 0, .tv_nsec = 10'000'000};
  ::syscall(SYS_exit_group, ::syscall(SYS_nanosleep, &kLength, nullptr));
}
