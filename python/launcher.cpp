// The `towline` and `hq` that pip puts in PATH. The program stays in the package, beside its
// libraries, and a script would start an interpreter for every command. This needs only libc.
#include <sys/auxv.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstring>
#include <initializer_list>

namespace {

// Where packages go, from the directory above that of commands.
constexpr std::array kPackageDirectories{
    "lib/" TOWLINE_PYTHON_NAME "/site-packages/",
    "lib64/" TOWLINE_PYTHON_NAME "/site-packages/",
    "lib/" TOWLINE_PYTHON_NAME "/dist-packages/",
    "lib/python3/dist-packages/",
    "lib/python/",  // --home
    "",             // --target
};

// The length of what comes before "bin/towline", or -1.
int prefix_length(const char* command) {
  const char* end = std::strrchr(command, '/');
  if (end == nullptr) return -1;
  while (end != command && end[-1] == '/') --end;
  while (end != command && end[-1] != '/') --end;
  return static_cast<int>(end - command);
}

}  // namespace

int main(int /*argc*/, char** argv) {
  // The first sees through a link to us, like pipx's. The second serves where `bin` is a link.
  std::array<char, PATH_MAX> resolved{};
  if (::readlink("/proc/self/exe", resolved.data(), resolved.size() - 1) < 0) resolved[0] = '\0';
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const auto* as_called = reinterpret_cast<const char*>(::getauxval(AT_EXECFN));

  for (const char* command : std::initializer_list<const char*>{resolved.data(), as_called}) {
    const int length = prefix_length(command);
    if (length < 0) continue;
    for (const char* packages : kPackageDirectories) {
      std::array<char, PATH_MAX + 64> program{};
      std::snprintf(program.data(), program.size(), "%.*s%stowline/bin/towline", length, command,
                    packages);
      ::execv(program.data(), argv);
      if (errno == ENOENT || errno == ENOTDIR) continue;
      std::fprintf(stderr, "Error: cannot run %s: %s\n", program.data(), std::strerror(errno));
      return 126;
    }
  }
  std::fprintf(stderr,
               "Error: the Python package towline is not installed beside %s. Install it again, "
               "and link to this command rather than copying it.\n",
               resolved.data());
  return 127;
}
