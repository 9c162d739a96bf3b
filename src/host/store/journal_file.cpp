#include "host/store/journal_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "core/journal/records.hpp"
#include "host/store/journal_reader.hpp"
#include "io/files.hpp"
#include "io/heap.hpp"
#include "io/log.hpp"

namespace towline::host {
namespace {

using core::journal::Keep;

constexpr std::uint64_t kCompactionFloor = limits::kMiB;
// It takes seconds, and should leave the cores to the loop.
constexpr int kCompactionNiceness = 10;

struct Replay {
  core::State state;
  core::journal::Scan scan;
};

Result<Replay> replay(const io::Fd& fd, std::uint64_t size, const std::string& path) {
  const io::Mapping file = TRY(io::Mapping::of(fd, size, path));
  core::State state;
  auto scan =
      core::journal::scan(file.bytes(), [&](pb::Fact fact) { state.apply(std::move(fact)); });
  if (!scan) return fail("cannot use {}: {}", path, scan.error().message);
  return Replay{std::move(state), *std::move(scan)};
}

std::string draft_of(const std::string& path) { return path + ".new"; }

Result<> write_draft(const core::State& state, const std::string& path, Keep keep) {
  const io::Fd draft = TRY(io::open_file(draft_of(path), O_WRONLY | O_CREAT | O_TRUNC));
  const auto write = [&](std::string_view bytes) -> Result<> {
    // Bit by bit, since one large sync would hold up the commits that queue behind it.
    constexpr unsigned kAndWait = SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER;
    if (io::write_all(draft.get(), bytes) &&
        (::sync_file_range(draft.get(), 0, 0, kAndWait) == 0 || errno == ENOSYS)) {
      return {};
    }
    return io::fail_with_errno("cannot write {}", draft_of(path));
  };
  TRY(core::journal::write_snapshot(state, write, keep));
  return ::fdatasync(draft.get()) == 0 ? Result<>{}
                                       : io::fail_with_errno("cannot write {}", draft_of(path));
}

// What the server holds in memory is not at hand here, so damage must not be papered over.
Result<> draft_from_file(const std::string& path, std::uint64_t size, Keep keep) {
  const io::Fd fd = TRY(io::open_file(path, O_RDONLY));
  const Replay old = TRY(replay(fd, size, path));
  if (!old.scan.damage.empty() || old.scan.end != size) return fail("{} is damaged", path);
  return write_draft(old.state, path, keep);
}

Result<std::string> keep_damaged(const std::string& path, const io::Fd& fd, std::uint64_t size) {
  int number = 1;
  const auto copy = [&] { return fmt::format("{}.damaged-{}", path, number); };
  while (io::exists(copy())) ++number;
  if (::link(path.c_str(), copy().c_str()) != 0) {
    const io::Mapping file = TRY(io::Mapping::of(fd, size, path));
    TRY(io::replace_file(copy(), file.bytes(), 0600));
  }
  return copy();
}

void report_damage(const std::string& path, const core::journal::Scan& scan,
                   const std::string& copy) {
  std::uint64_t bytes = 0;
  for (const auto& stretch : scan.damage) bytes += stretch.length;
  io::log(
      Level::error,
      "The journal {} is damaged: {} cannot be read, in {} from offset {} on. {} were salvaged. "
      "Jobs submitted in the damaged part are missing, and tasks whose results were there will "
      "run again. The damaged file is kept as {}",
      path, counted(bytes, "byte"), counted(scan.damage.size(), "place"),
      scan.damage.front().offset, counted(scan.facts, "record"), copy);
}

}  // namespace

struct JournalFile::File {
  std::string path;
  io::Fd fd;
  std::uint64_t size = 0;
  // Both must be put right before anything more is acknowledged.
  bool has_stray_bytes = true;
  bool has_unsynced_name = true;
  JournalReader reader;

  // After a failed sync the kernel may call the pages clean, so they are cut and written anew.
  Result<std::uint64_t> append(std::string_view bytes) {
    if (has_unsynced_name) TRY(io::sync_directory_of(path));
    has_unsynced_name = false;
    if ((!has_stray_bytes || cut()) && io::write_all(fd.get(), bytes) &&
        ::fdatasync(fd.get()) == 0) {
      return size += bytes.size();
    }
    auto failure = io::fail_with_errno("the journal {} cannot be written", path);
    cut();
    return failure;
  }

  bool cut() {
    has_stray_bytes =
        ::ftruncate(fd.get(), static_cast<off_t>(size)) != 0 || ::fdatasync(fd.get()) != 0;
    return !has_stray_bytes;
  }

  // Adds what was written since the draft's snapshot, and puts the draft in the journal's place.
  Result<std::uint64_t> adopt_draft(std::uint64_t covered) {
    io::Fd draft = TRY(io::open_file(draft_of(path), O_RDWR | O_APPEND));
    const io::Mapping old = TRY(io::Mapping::of(fd, size, path));
    struct stat status{};
    if (!io::write_all(draft.get(), old.bytes().substr(covered)) || ::fdatasync(draft.get()) != 0 ||
        ::fstat(draft.get(), &status) != 0 || ::rename(draft_of(path).c_str(), path.c_str()) != 0) {
      return io::fail_with_errno("cannot write {}", draft_of(path));
    }
    const auto new_size = static_cast<std::uint64_t>(status.st_size);
    reader.on_replaced(std::exchange(fd, std::move(draft)), size, new_size);
    has_unsynced_name = true;
    return size = new_size;
  }
};

JournalFile::JournalFile(const io::EventLoop& loop)
    : file_(std::make_shared<File>()),
      policy_(kCompactionFloor),
      writer_(loop),
      compactor_(&writer_, kCompactionNiceness) {}

Result<core::State> JournalFile::open(const std::string& path) {
  file_->path = path_ = path;
  file_->fd = TRY(io::open_file(path, O_RDWR | O_CREAT | O_APPEND));
  struct stat status{};
  if (::fstat(file_->fd.get(), &status) != 0 || !S_ISREG(status.st_mode)) {
    return fail("cannot use {} as a journal: it is not a regular file", path);
  }
  const auto size = static_cast<std::uint64_t>(status.st_size);
  Replay found = TRY(replay(file_->fd, size, path));
  ::unlink(draft_of(path).c_str());

  file_->size = found.scan.end;
  was_damaged_ = !found.scan.damage.empty();
  if (was_damaged_) {
    report_damage(path, found.scan, TRY(keep_damaged(path, file_->fd, size)));
    TRY(write_draft(found.state, path, Keep::all));
    TRY(file_->adopt_draft(file_->size));
  } else if (found.scan.is_old_version) {
    TRY(io::replace_file(draft_of(path), core::journal::file_header(), 0600));
    TRY(file_->adopt_draft(core::journal::file_header().size()));
  }
  // This also syncs what a crashed server had only written, before we act on it.
  synced_bytes_ = TRY(file_->append(file_->size == 0 ? core::journal::file_header() : ""));
  return std::move(found.state);
}

void JournalFile::append(std::string bytes, std::function<void(Result<>)> done) {
  writer_.run([file = file_, bytes = std::move(bytes)] { return file->append(bytes); },
              [this, done = std::move(done)](const Result<std::uint64_t>& size) {
                synced_bytes_ = size.value_or(synced_bytes_);
                done(size ? Result<>{} : std::unexpected(size.error()));
                wake_readers();
              });
}

void JournalFile::compact_if_due(std::uint64_t retained_bytes) {
  retained_bytes_ = retained_bytes;
  if (!is_compacting_ && policy_.is_due(synced_bytes_, retained_bytes)) compact();
}

void JournalFile::prune(std::function<void(Result<>)> done) {
  to_prune_.push_back(std::move(done));
  if (!is_compacting_) compact();
}

void JournalFile::compact() {
  is_compacting_ = true;
  pruning_ = std::exchange(to_prune_, {});
  const Keep keep = pruning_.empty() ? Keep::all : Keep::live;
  const std::uint64_t covered = synced_bytes_;
  const auto draft = [path = path_, covered, keep] {
    io::trim_heap();  // A job that was just forgotten is about to be replayed.
    Result<> drafted = draft_from_file(path, covered, keep);
    io::trim_heap();
    return drafted;
  };
  compactor_.run(draft, [this, covered](const Result<>& drafted) {
    writer_.run(
        [file = file_, drafted, covered] {
          auto size = drafted ? file->adopt_draft(covered) : std::unexpected(drafted.error());
          ::unlink(draft_of(file->path).c_str());
          return size;
        },
        [this](const auto& size) { on_compacted(size); });
  });
}

void JournalFile::on_compacted(const Result<std::uint64_t>& size) {
  if (!size) io::log(Level::warn, "The journal was not compacted: {}", size.error().message);
  synced_bytes_ = size.value_or(synced_bytes_);
  policy_.on_attempted(synced_bytes_, retained_bytes_);
  is_compacting_ = false;
  for (const auto& done : pruning_) done(size ? Result<>{} : std::unexpected(size.error()));
  wake_readers();
  if (!to_prune_.empty()) compact();
}

void JournalFile::wake_readers() {
  for (auto& [from, done] : std::exchange(waiting_readers_, {})) read(from, std::move(done));
}

void JournalFile::read(const pb::Request::ReadJournal& from, Reading done) {
  writer_.run([file = file_, from] { return file->reader.read(from, file->fd, file->size); },
              [this, from, done = std::move(done)](Result<pb::Reply::JournalBytes> piece) {
                if (piece && piece->bytes().empty() && from.waits()) {
                  auto& place = waiting_readers_.emplace_back(from, done).first;
                  place.set_file(piece->file());
                  place.set_offset(piece->end());
                } else {
                  done(std::move(piece));
                }
              });
}

}  // namespace towline::host
