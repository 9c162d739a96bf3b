// What libtomlplusplus holds, of which distributions ship no archive.
#define TOML_IMPLEMENTATION
#include <toml++/toml.h>
