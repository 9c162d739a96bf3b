// Preloaded, this refuses new threads, as a machine that is out of processes does, for as long as
// the file named by NO_THREADS_WHILE_THERE_IS exists.
#include <dlfcn.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

extern "C" int pthread_create(void* thread, const void* attributes, void* body, void* argument) {
  const char* marker = std::getenv("NO_THREADS_WHILE_THERE_IS");
  if (marker != nullptr && ::access(marker, F_OK) == 0) return EAGAIN;
  const auto real =
      reinterpret_cast<decltype(&pthread_create)>(::dlsym(RTLD_NEXT, "pthread_create"));
  return real(thread, attributes, body, argument);
}
