// Preloaded into a server, this makes its disk hang, as a hard NFS mount does, for as long as the
// file named by HANG_WHILE_THERE_IS exists.
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int fdatasync(int fd) {
  const char* marker = std::getenv("HANG_WHILE_THERE_IS");
  while (marker != nullptr && ::access(marker, F_OK) == 0) ::usleep(10'000);
  return static_cast<int>(::syscall(SYS_fdatasync, fd));
}
