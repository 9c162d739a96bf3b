#include "base/check.hpp"

#include <cstdio>
#include <cstdlib>

namespace towline {

void check_failed(const char* condition, const char* file, int line) {
  std::fprintf(stderr, "Bug in Towline: `%s` is false at %s:%d\n", condition, file, line);
  std::abort();
}

}  // namespace towline
