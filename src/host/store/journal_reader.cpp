#include "host/store/journal_reader.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/limits.hpp"
#include "io/system.hpp"

namespace towline::host {
namespace {

constexpr std::uint64_t kPieceBytes = 256 * limits::kKiB;
constexpr Duration kLongestPause = 1min;

// The same after a restart of the server, and different for a file that took this one's place.
std::uint64_t name_of(const io::Fd& file) {
  struct statx status{};
  ::statx(file.get(), "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &status);
  const auto born = static_cast<std::uint64_t>(status.stx_btime.tv_sec) + status.stx_btime.tv_nsec;
  return ((status.stx_ino << 1U) ^ (born << 32U)) | 1U;
}

Result<pb::Reply::JournalBytes> read_piece(const io::Fd& file, std::uint64_t offset,
                                           std::uint64_t size) {
  if (!file || offset > size) {
    return fail("the journal was compacted before it had been read; run the command again");
  }
  pb::Reply::JournalBytes piece;
  std::string& bytes = *piece.mutable_bytes();
  bytes.resize(std::min(size - offset, kPieceBytes));
  const ssize_t got = ::pread(file.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
  if (got < 0) return io::fail_with_errno("the server cannot read its journal");
  bytes.resize(static_cast<std::size_t>(got));
  piece.set_file(name_of(file));
  piece.set_end(offset + bytes.size());
  piece.set_has_more(piece.end() < size);
  return piece;
}

}  // namespace

Result<pb::Reply::JournalBytes> JournalReader::read(const pb::Request::ReadJournal& from,
                                                    const io::Fd& current, std::uint64_t size) {
  last_read_ = io::instant();
  if (from.file() == 0 || from.file() == name_of(current)) {
    return read_piece(current, from.offset(), size);
  }
  if (!replaced_ || from.file() != replaced_->name) return read_piece({}, 0, 0);
  if (from.offset() == replaced_->size) return read_piece(current, replaced_->goes_on_at, size);
  pb::Reply::JournalBytes piece = TRY(read_piece(replaced_->fd, from.offset(), replaced_->size));
  piece.set_has_more(true);
  return piece;
}

void JournalReader::on_replaced(io::Fd old, std::uint64_t old_size, std::uint64_t new_size) {
  const bool is_being_read = last_read_ && io::instant() - *last_read_ < kLongestPause;
  const std::uint64_t name = name_of(old);
  replaced_ = {name, is_being_read ? std::move(old) : io::Fd{}, old_size, new_size};
}

}  // namespace towline::host
