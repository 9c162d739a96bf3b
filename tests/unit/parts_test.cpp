// Putting outputs in place, on a real disk.
#include "host/files/parts.hpp"

#include <gtest/gtest.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <future>
#include <thread>

#include "io/system.hpp"

namespace towline::host {
namespace {

ino_t inode_of(const std::string& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 ? status.st_ino : 0;
}

// As a worker with a shared disk does, which is about to open its stream file there.
TEST(Parts, AFolderThatAnotherHasJustMadeIsNotReplaced) {
  const std::string base = fmt::format("{}parts-{}", testing::TempDir(), io::random_number());
  int replaced = 0;
  for (int round = 0; round < 100; ++round) {
    const std::string part = fmt::format("{}/part-{}", base, round);
    const std::string destination = fmt::format("{}/out-{}", base, round);
    std::filesystem::create_directories(part);
    std::ofstream{part + "/file"} << round;
    const ino_t staged = inode_of(part);
    std::atomic<bool> is_ready = false;
    std::jthread porter{[&] {
      is_ready = true;
      EXPECT_TRUE(carry_out(core::disk::Place{.parts = {part}, .destinations = {destination}}));
    }};
    while (!is_ready) std::this_thread::yield();
    for (int delay = round; delay > 0; --delay) inode_of(base);
    const bool has_made_it = ::mkdir(destination.c_str(), 0777) == 0;
    porter.join();
    replaced += has_made_it && inode_of(destination) == staged ? 1 : 0;
    EXPECT_NE(inode_of(destination + "/file"), 0U);
  }
  EXPECT_EQ(replaced, 0);
  std::filesystem::remove_all(base);
}

TEST(Parts, ALinkThatAppearsDuringAMergeIsNotFollowed) {
  const std::string base = fmt::format("{}parts-{}", testing::TempDir(), io::random_number());
  for (const char* folder : {"/part/z", "/out", "/elsewhere"}) {
    std::filesystem::create_directories(base + folder);
  }
  for (int file = 0; file < 2000; ++file) std::ofstream{fmt::format("{}/part/{}", base, file)} << 1;
  std::ofstream{base + "/part/z/file"} << 1;
  auto placed = std::async(std::launch::async, [&] {
    return carry_out(core::disk::Place{.parts = {base + "/part"}, .destinations = {base + "/out"}});
  });
  while (inode_of(base + "/out/0") == 0 && placed.wait_for(0s) != std::future_status::ready) {
    std::this_thread::yield();
  }
  const bool is_linked = ::symlink("../elsewhere", (base + "/out/z").c_str()) == 0;
  EXPECT_NE(placed.get().has_value(), is_linked);
  EXPECT_TRUE(std::filesystem::is_empty(base + "/elsewhere"));
  std::filesystem::remove_all(base);
}

}  // namespace
}  // namespace towline::host
