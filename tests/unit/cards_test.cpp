#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

#include "app/cli/input/term_flags.hpp"
#include "core/cards/inventory.hpp"
#include "core/cards/window.hpp"
#include "core/worker/definitions.hpp"
#include "host/cards/amd.hpp"
#include "host/process/task_dir.hpp"

namespace towline {
namespace {

// A Monday, at midnight in UTC.
constexpr WallTime kMonday{19723 * 24h};

TEST(Window, IncludesItsStartAndNotItsEnd) {
  const pb::Window night = core::parse_window("23:00-07:00").value();
  EXPECT_FALSE(core::is_open(night, kMonday + 23h - 1ns));
  EXPECT_TRUE(core::is_open(night, kMonday + 23h));
  EXPECT_TRUE(core::is_open(night, kMonday + 6h + 59min));
  EXPECT_FALSE(core::is_open(night, kMonday + 7h));
  EXPECT_EQ(core::next_change(night, kMonday + 7h), kMonday + 23h);
  EXPECT_EQ(core::next_change(night, kMonday + 23h), kMonday + 31h);
}

TEST(Window, RefusesWhatIsNoTimeOfDay) {
  for (const char* text : {"7:00-9:00", "22:00-24:00", "08:00-08:00", "", "08:00", "mo 08:00-09:00",
                           "08:60-09:00", "08:00-09:00 UTC extra", "08:00-09:00 Mars/Olympus"}) {
    EXPECT_FALSE(app::parse_zoned_window(text)) << text;
  }
}

TEST(Window, ItsDaysAreThoseOnWhichItOpens) {
  const pb::Window weekend = core::parse_window("Fri-sunday,wed 22:00-06:00").value();
  EXPECT_EQ(core::describe(weekend), "wed,fri,sat,sun 22:00-06:00");
  EXPECT_TRUE(core::is_open(weekend, kMonday + 1h));
  EXPECT_FALSE(core::is_open(weekend, kMonday + 23h));
  EXPECT_EQ(core::local_time(weekend, core::next_change(weekend, kMonday + 7h)), "Wed 22:00");
}

TEST(Window, AnHourThatSummerTimeSkipsNeverMatchesAndOneThatItRepeatsMatchesTwice) {
  // The last Sundays of March and October, at 01:00 in UTC.
  const pb::Window window = app::parse_zoned_window("02:00-02:30 Europe/Oslo").value();
  ASSERT_GT(window.shifts_size(), 20);
  for (const auto& shift : {window.shifts(1), window.shifts(2)}) {
    const WallTime at{std::chrono::seconds{shift.at()}};
    const bool is_spring = shift.offset() == 7200;
    EXPECT_EQ(core::local_time(window, at), is_spring ? "Sun 03:00" : "Sun 02:00");
    EXPECT_EQ(core::next_change(window, at - 2h), is_spring ? at + 23h : at - 1h);
    EXPECT_EQ(core::is_open(window, at), !is_spring);
  }
}

TEST(Cards, AreFoundByAnyOfTheirNames) {
  pb::Card known;
  known.set_name("gpu3");
  known.set_label("3");
  known.set_resource("gpus/nvidia");
  known.set_uuid("GPU-abcdef12-3456");
  known.set_pci(core::plain_pci("00000000:3B:00.0"));
  pb::Hardware hardware;
  *hardware.add_resources() = core::make_range("gpus/amd", 1);
  *hardware.add_resources() = core::make_groups("gpus/nvidia", {{"spare", "GPU-abcdef12"}});
  const core::Cards cards = core::list_cards(hardware, {known}, 0);
  for (const char* name :
       {"gpu3", "3", "GPU-abcdef12-3456", "GPU-abcd", "0000:3B:00.0", "3b:00.0"}) {
    EXPECT_EQ(core::find_card(cards, name).value_or(9), 1U) << name;
  }
  EXPECT_EQ(core::find_card(cards, "gpu0").error().message,
            "there is no card gpu0, only spare, gpu3, amd0");
}

TEST(Cards, AmdsAreReadFromTheKernelsFiles) {
  const std::string root = testing::TempDir() + "towline-amd";
  const auto write = [&](const std::string& path, const std::string& text) {
    std::filesystem::create_directories(std::filesystem::path{root + path}.parent_path());
    std::ofstream{root + path} << text << "\n";
  };
  const std::string device = "/sys/bus/pci/drivers/amdgpu/0000:03:00.0";
  write(device + "/mem_info_vram_total", "17163091968");
  write(device + "/mem_info_vram_used", "3145728");
  write(device + "/unique_id", "5f1e");
  write("/sys/bus/pci/drivers/amdgpu/bind", "");
  const std::string client = "drm-pdev:\t0000:03:00.0\ndrm-client-id:\t";
  write("/proc/40/fdinfo/3", client + "1\ndrm-resident-vram:\t1024 KiB\ndrm-memory-vram:\t9 KiB");
  write("/proc/40/fdinfo/4", client + "1\ndrm-resident-vram:\t1024 KiB");
  write("/proc/40/fdinfo/5", client + "2\ndrm-memory-vram:\t1 MiB");
  write("/proc/41/fdinfo/3", "drm-pdev:\t0000:04:00.0\ndrm-client-id:\t3\ndrm-memory-vram:\t1 MiB");

  const std::vector<pb::Card> cards = host::find_amd_cards(root);
  ASSERT_EQ(cards.size(), 1U);
  EXPECT_EQ(cards[0].uuid(), "GPU-5f1e");
  EXPECT_EQ(cards[0].memory(), 17163091968U);
  const core::CardReading reading = host::read_amd_card(cards[0], root);
  EXPECT_EQ(reading.used, 3145728U);
  ASSERT_EQ(reading.processes.size(), 1U);
  EXPECT_EQ(reading.processes[0].bytes, 2097152U);
  host::remove_tree(root);
  EXPECT_EQ(host::read_amd_card(cards[0], root).health, pb::CardState::LOST);
}

}  // namespace
}  // namespace towline
