// What libtomlplusplus holds, of which distributions ship no archive.

// Malformed input can fail its assertions, which NDEBUG would turn into assumptions.
#undef NDEBUG
#define TOML_ASSERT(condition) static_cast<void>(0)

#define TOML_IMPLEMENTATION
#include <toml++/toml.h>
