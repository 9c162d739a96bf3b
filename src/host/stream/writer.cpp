#include "host/stream/writer.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include "base/random.hpp"

namespace towline::host {
namespace {

// The file is opened anew each time, so a directory that was removed between jobs is made again.
Result<> append(const core::StreamWrite& write, const std::string& path) {
  const auto open = [&] {
    return io::Fd{::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666)};
  };
  io::Fd file = open();
  // On NFS, the folder of a worker without a shared disk can replace ours while that is empty.
  for (int tries = 0; tries < 3 && !file && (errno == ENOENT || errno == ESTALE); ++tries) {
    std::error_code error;
    std::filesystem::create_directories(write.directory, error);
    if (error) return fail("cannot make the directory {}: {}", write.directory, error.message());
    file = open();
  }
  if (!file) return io::fail_with_errno("cannot open {}", path);

  const off_t size = ::lseek(file.get(), 0, SEEK_END);
  std::string bytes = size <= 0 ? core::stream::file_header(write.server_uid) : "";
  for (const core::stream::Entry& entry : write.entries) core::stream::append_record(entry, bytes);
  // NFS reports a failed write when any descriptor is closed, and perhaps only then.
  if (io::write_all(file.get(), bytes) && ::close(::fcntl(file.get(), F_DUPFD_CLOEXEC, 0)) == 0 &&
      (!write.syncs || ::fdatasync(file.get()) == 0 || errno == EINVAL)) {
    return {};
  }
  const auto failure = io::fail_with_errno("cannot write {}", path);
  std::ignore = ::ftruncate(file.get(), size);  // So that later records follow a whole one.
  return failure;
}

}  // namespace

// Two spellings of one directory get two files, since they are written to by two threads.
std::string StreamWriter::file_name_in(const std::string& directory) const {
  constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyz0123456789";
  Random random{seed_ ^ std::hash<std::string>{}(directory)};
  std::string name(12, ' ');
  for (char& letter : name) letter = kLetters[random.below(kLetters.size())];
  return name += core::stream::kExtension;
}

void StreamWriter::write(core::StreamWrite write) {
  const std::string directory = write.directory;
  threads_.try_emplace(directory, loop_)
      .first->second.run(
          [write = std::move(write), path = directory + "/" + file_name_in(directory)] {
            return append(write, path);
          },
          [this, directory](const Result<>& written) {
            threads_.erase(directory);
            on_written_(directory, written);
          });
}

}  // namespace towline::host
