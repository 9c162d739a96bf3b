// The entry points for libFuzzer. TOWLINE_FUZZ_TARGET names the target, whose seeds are put in the
// directory that is the last argument. Without it, the targets are listed.
#include <algorithm>
#include <cstdlib>

#include "fuzz/targets.hpp"
#include "io/files.hpp"
#include "io/system.hpp"

namespace {

void (*chosen)(std::string_view) = nullptr;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are libFuzzer's.
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  using namespace towline;
  const std::vector<fuzz::Target> targets = fuzz::all_targets();
  const std::string name = io::environment_variable("TOWLINE_FUZZ_TARGET").value_or("");
  const auto target = std::ranges::find(targets, name, &fuzz::Target::name);
  if (target == targets.end()) {
    for (const fuzz::Target& each : targets) fmt::print("{}\n", each.name);
    std::exit(name.empty() ? 0 : 2);
  }
  chosen = target->run;
  for (std::size_t number = 0; number < target->seeds.size(); ++number) {
    std::ignore = io::replace_file(fmt::format("{}/seed-{}", (*argv)[*argc - 1], number),
                                   target->seeds[number], 0600);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  chosen({data, size});
  return 0;
}
// NOLINTEND(readability-identifier-naming)
