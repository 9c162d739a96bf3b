#include "app/cli/views/wording.hpp"

#include "core/model/summaries.hpp"
#include "io/log.hpp"

namespace towline::app {
namespace {

constexpr int kShownArgs = 128;
constexpr std::size_t kShownArgBytes = 256;

std::pair<std::string_view, Color> style_of(pb::TaskState state) {
  switch (state) {
    case pb::RUNNING:
      return {"RUNNING", Color::yellow};
    case pb::FINISHED:
      return {"FINISHED", Color::green};
    case pb::FAILED:
      return {"FAILED", Color::red};
    case pb::CANCELED:
      return {"CANCELED", Color::magenta};
    case pb::ABORTED:
      return {"ABORTED", Color::red};
    case pb::OPENED:
      return {"OPENED", Color::cyan};
    default:
      return {"WAITING", Color::cyan};
  }
}

}  // namespace

std::string_view name_of(pb::TaskState state) { return style_of(state).first; }

Text colored(pb::TaskState state) { return {name_of(state), style_of(state).second}; }

std::string timestamp(std::int64_t unix_ns) {
  return fmt::format("{}.{:09}Z", io::format_utc(from_unix_ns(unix_ns), "%FT%T"),
                     (Duration{unix_ns} % 1s).count());
}

std::vector<std::string> shown_args(const pb::TaskSpec& task) {
  std::vector<std::string> args;
  for (const std::string& arg : task.args()) {
    if (args.size() == kShownArgs) break;
    args.push_back(arg.size() > kShownArgBytes ? fmt::format("<{} bytes>", arg.size()) : arg);
  }
  return args;
}

std::string abridged(const IdSet& ids) {
  constexpr std::size_t kShownBytes = 60;
  const std::string text = ids.to_string();
  return text.size() <= kShownBytes ? text : text.substr(0, text.rfind(',', kShownBytes)) + ",...";
}

Text progress_bar(const pb::TaskCounts& counts, std::size_t cells) {
  const std::uint64_t total = std::max<std::uint64_t>(core::total(counts), 1);
  Text bar = "[";
  std::size_t left = cells;
  for (const pb::TaskState state :
       {pb::CANCELED, pb::ABORTED, pb::FAILED, pb::FINISHED, pb::RUNNING}) {
    const std::size_t share =
        std::min(left, ((core::count_of(counts, state) * cells) + total - 1) / total);
    bar += Text{std::string(share, '#'), style_of(state).second};
    left -= share;
  }
  return bar + std::string(left, '.') + "]";
}

}  // namespace towline::app
