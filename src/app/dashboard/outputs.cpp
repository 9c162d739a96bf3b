#include "app/dashboard/outputs.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <ranges>

#include "base/containers.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "core/model/placeholders.hpp"
#include "host/stream/reader.hpp"
#include "io/files.hpp"
#include "io/system.hpp"

namespace towline::app {
namespace {

constexpr std::size_t kShownOutputBytes = 16 * limits::kKiB;
constexpr std::size_t kRememberedOutputs = 32;
constexpr Duration kLeastFreshness = 500ms;

// Both give more than is shown, if there is more.
Result<std::string> end_of_file(const std::string& path) {
  const io::Fd file = TRY(io::open_file(path, O_RDONLY | O_NONBLOCK | O_NOCTTY));
  struct stat status{};
  if (::fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) {
    return fail("{} is not a regular file", path);
  }
  std::string text(std::min<std::size_t>(status.st_size, kShownOutputBytes + 1), '\0');
  const ssize_t got =
      ::pread(file.get(), text.data(), text.size(), status.st_size - std::ssize(text));
  if (got < 0) return io::fail_with_errno("cannot read {}", path);
  text.resize(static_cast<std::size_t>(got));
  return text;
}

Result<std::string> end_of_stream(const std::string& directory, const std::string& server_uid,
                                  const Attempt& attempt, core::stream::Kind channel) {
  host::StreamReader reader = TRY(host::StreamReader::open(directory, server_uid));
  const auto catalog = TRY(reader.catalog([&](const core::stream::Record& record) {
    return record.attempt == attempt && record.kind == channel;
  }));
  std::string text;
  const auto* stream = find_in(catalog.tasks(), TaskKey{attempt.job, attempt.task});
  if (stream == nullptr) return text;
  for (const core::stream::Chunk& chunk : std::views::reverse(stream->chunks)) {
    if (text.size() > kShownOutputBytes) break;
    text.insert(0, TRY(reader.data_of(chunk)));
  }
  return text;
}

OutputEnd read_end(const pb::TaskSpec& spec, const std::string& server_uid, const Attempt& attempt,
                   core::stream::Kind channel) {
  const core::TaskText filled{spec, attempt, server_uid};
  const pb::Sink sink = filled.sink(channel == core::stream::Kind::out ? spec.out() : spec.err());
  if (sink.kind() == pb::Sink::DISCARD) return {.if_empty = "It is discarded."};
  if (sink.kind() == pb::Sink::RELAY) {
    return {.if_empty = "It goes to the terminal of `towline run`, or to a Python executor."};
  }
  const bool is_file = sink.kind() == pb::Sink::FILE;
  OutputEnd end{.place =
                    is_file ? sink.path() : core::stream_dir_of(spec, attempt.job, server_uid)};
  const Result<std::string> text =
      is_file ? end_of_file(end.place) : end_of_stream(end.place, server_uid, attempt, channel);
  end.if_empty = text ? "Nothing." : "Not to be had on this machine: " + text.error().message;
  if (!text) return end;
  end.text = tail(*text, kShownOutputBytes);
  end.is_cut = end.text.size() < text->size();
  const std::size_t first_line = end.text.find('\n') + 1;
  if (end.is_cut && first_line < end.text.size() / 2) end.text.erase(0, first_line);
  return end;
}

}  // namespace

OutputEnds Outputs::of(const pb::Panorama& panorama) {
  const pb::Panorama::Closeup& closeup = panorama.closeup();
  if (closeup.tasks().empty() || closeup.tasks(0).started_at() == 0) {
    const OutputEnd none{.if_empty = "The task has not started."};
    return {none, none};
  }
  const pb::TaskInfo& task = closeup.tasks(0);
  const Attempt attempt{JobId{closeup.job().info().id()}, TaskId{task.id()}, task.instance()};
  const Key key{panorama.server_uid(), raw(attempt.job), task.id(), task.instance()};
  if (entries_.size() >= kRememberedOutputs && !entries_.contains(key)) {
    std::erase_if(entries_, [](const auto& each) { return each.second.stale_at.has_value(); });
    if (entries_.size() >= kRememberedOutputs) return {};
  }
  Entry& entry = entries_[key];
  if (!is_due(entry.stale_at, io::instant())) return entry.ends;
  entry.stale_at.reset();
  reader_.run(
      [spec = closeup.spec(), uid = panorama.server_uid(), attempt] {
        const Instant began = io::instant();
        const OutputEnds ends{read_end(spec, uid, attempt, core::stream::Kind::out),
                              read_end(spec, uid, attempt, core::stream::Kind::err)};
        // Streams are searched from their start, and that must not keep a disk busy.
        return Entry{ends, io::instant() + std::max(kLeastFreshness, 4 * (io::instant() - began))};
      },
      [this, &entry](Entry read) {
        entry = std::move(read);
        on_read_();
      });
  return entry.ends;
}

}  // namespace towline::app
