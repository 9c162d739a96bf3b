// Keeps the targets working without libFuzzer: each gets its seeds, and seeded mutations of them.
#include "fuzz/targets.hpp"

#include <gtest/gtest.h>

#include "base/random.hpp"

namespace towline::fuzz {
namespace {

std::string mutated(std::string bytes, Random& random) {
  for (std::uint64_t edits = random.below(4); edits > 0 && !bytes.empty(); --edits) {
    const std::size_t at = random.below(bytes.size());
    if (random.one_in(2)) {
      bytes[at] = static_cast<char>(random.one_in(2) ? random.next() : random.below(4));
    } else {
      bytes.replace(at, random.below(4), bytes.substr(random.below(bytes.size()), random.below(9)));
    }
  }
  return bytes;
}

TEST(FuzzTargets, SurviveMutationsOfTheirSeeds) {
  Random random{1};
  for (const Target& target : all_targets()) {
    for (int round = 0; round < 500; ++round) {
      const std::string bytes = mutated(target.seeds.at(random.below(target.seeds.size())), random);
      ASSERT_NO_THROW(target.run(bytes)) << target.name << ": " << testing::PrintToString(bytes);
    }
  }
}

}  // namespace
}  // namespace towline::fuzz
