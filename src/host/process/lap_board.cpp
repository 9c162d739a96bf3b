#include "host/process/lap_board.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>

#include "base/bytes.hpp"
#include "base/check.hpp"

namespace towline::host {
namespace {

constexpr std::uint64_t kIsCut = std::uint64_t{1} << 63U;
static_assert(std::atomic<std::uint64_t>::is_always_lock_free, "a lock would not be shared");

}  // namespace

// A new file's zeros are a wiped board. The counts are from the start of the sprint.
struct LapBoard::Page {
  std::atomic<std::uint64_t> laps;  // With kIsCut.
  std::atomic<std::uint64_t> followers;
  std::uint64_t laps_taken;
  std::uint64_t bytes_written;
  std::atomic<std::uint64_t> bytes_read;
  std::array<core::Lap, core::kMostInSprint> lap_ring;
  std::array<char, core::kMostSprintBytes> byte_ring;  // The followers.
};

void LapBoard::Unmap::operator()(Page* page) const { ::munmap(page, sizeof(Page)); }

Result<io::Fd> LapBoard::make_file() {
  io::Fd file{::memfd_create("laps", MFD_CLOEXEC)};
  if (!file || ::ftruncate(file.get(), sizeof(Page)) != 0) {
    return io::fail_with_errno("cannot make memory to share with a shepherd");
  }
  return file;
}

Result<LapBoard> LapBoard::map(const io::Fd& file) {
  void* page = ::mmap(nullptr, sizeof(Page), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (page == MAP_FAILED) return io::fail_with_errno("cannot share memory with a shepherd");
  return LapBoard{static_cast<Page*>(page)};
}

std::optional<std::string_view> LapBoard::go_on(const core::Lap& lap) {
  std::uint64_t laps = page_->laps;
  if ((laps & kIsCut) != 0 || laps == page_->followers) return std::nullopt;
  page_->lap_ring.at(laps % core::kMostInSprint) = lap;
  if (!page_->laps.compare_exchange_strong(laps, laps + 1)) return std::nullopt;

  std::uint32_t size = 0;
  std::string_view bytes = read(sizeof size);
  TOWLINE_CHECK(take(bytes, size));
  return read(size);
}

void LapBoard::wipe() {
  page_->followers = page_->laps_taken = page_->bytes_written = page_->bytes_read = 0;
  page_->laps = 0;
}

void LapBoard::line_up(const core::SprintLineup& lineup) {
  TOWLINE_CHECK(page_->followers - page_->laps_taken + lineup.attempts.size() <
                core::kMostInSprint);
  TOWLINE_CHECK(page_->bytes_written - page_->bytes_read + lineup.followers.size() <=
                core::kMostSprintBytes);
  for (std::string_view bytes = lineup.followers; !bytes.empty();) {
    const std::size_t at = page_->bytes_written % core::kMostSprintBytes;
    const std::size_t size = bytes.copy(&page_->byte_ring.at(at), core::kMostSprintBytes - at);
    bytes.remove_prefix(size);
    page_->bytes_written += size;
  }
  page_->followers += lineup.attempts.size();
}

std::vector<core::Lap> LapBoard::take_laps() {
  std::vector<core::Lap> laps(
      static_cast<std::size_t>((page_->laps & ~kIsCut) - page_->laps_taken));
  for (core::Lap& lap : laps) lap = page_->lap_ring.at(page_->laps_taken++ % core::kMostInSprint);
  return laps;
}

void LapBoard::cut() { page_->laps |= kIsCut; }

bool LapBoard::has_had_laps() const { return (page_->laps & ~kIsCut) > 0; }

std::string_view LapBoard::read(std::size_t size) {
  const std::string_view ring{page_->byte_ring.data(), page_->byte_ring.size()};
  const std::string_view bytes = ring.substr(page_->bytes_read % ring.size(), size);
  page_->bytes_read += size;
  if (bytes.size() == size) return bytes;
  return unwrapped_.assign(bytes).append(ring.substr(0, size - bytes.size()));
}

}  // namespace towline::host
