#include "host/process/lap_board.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>

namespace towline::host {
namespace {

constexpr std::uint32_t kIsCut = 1U << 31U;

}  // namespace

// A new file's zeros are a board with no laps.
struct LapBoard::Page {
  std::atomic<std::uint32_t> count;  // With kIsCut.
  std::array<core::Lap, core::kMostInSprint> laps;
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

bool LapBoard::add(const core::Lap& lap) {
  std::uint32_t count = page_->count.load() & ~kIsCut;
  page_->laps.at(count) = lap;
  return page_->count.compare_exchange_strong(count, count + 1);
}

std::vector<core::Lap> LapBoard::cut() {
  const std::uint32_t count = page_->count.fetch_or(kIsCut) & ~kIsCut;
  return {page_->laps.begin(), page_->laps.begin() + count};
}

void LapBoard::wipe() { page_->count = 0; }

}  // namespace towline::host
