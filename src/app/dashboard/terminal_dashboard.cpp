#include "app/dashboard/terminal_dashboard.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "app/dashboard/pages.hpp"
#include "app/dashboard/screen.hpp"
#include "app/dashboard/viewport.hpp"
#include "base/text.hpp"
#include "io/log.hpp"
#include "io/system.hpp"

namespace towline::app {
namespace {

constexpr Duration kRefreshInterval = 1s;
constexpr Duration kEscapeDelay = 50ms;  // After this, ESC is a key and not the start of one.
constexpr Duration kSparklineSpan = 1h;
constexpr std::size_t kFrameRows = 3;  // Above and below the page.
constexpr std::size_t kMainSheets = 3;
constexpr std::size_t kFairRows = 3;
constexpr std::size_t kLongestPrompt = 24;
constexpr Key kRedrawKey{'L' - '@'};

bool locale_has_unicode() {
  for (const char* name : {"LC_ALL", "LC_CTYPE", "LANG"}) {
    const std::string value = in_lower_case(io::environment_variable(name).value_or(""));
    if (!value.empty()) return value.contains("utf-8") || value.contains("utf8");
  }
  return false;
}

// Keys and signals are dealt with as they come, even while a survey is under way.
class TerminalDashboard {
 public:
  TerminalDashboard(io::EventLoop& loop, Source& source, Look look)
      : source_(source),
        look_(look),
        keyboard_watch_(loop, keyboard_, io::Watch::For::reading, [this] { read_keys(); }),
        outputs_(loop, [this] { paint(); }) {}

  void run() {
    paint();
    while (!is_over_) {
      if (io::instant() >= survey_at_) survey();
      if (is_due(escape_at_, io::instant())) {
        escape_at_.reset();
        if (std::exchange(typed_, {}) == "\x1b") on_key(Key::escape);
        paint();
      }
      if (!is_over_) source_.wait(earliest({survey_at_, escape_at_}));
    }
  }

  void on_signal(int signal) {
    if (signal == SIGTSTP) {
      screen_.give_back();
      ::raise(SIGSTOP);
    }
    if (signal != SIGTSTP && signal != SIGCONT && signal != SIGWINCH) is_over_ = true;
    if (!is_over_) screen_.take();
    paint();
  }

 private:
  // A page on the way from a tab to what is shown.
  struct Stop {
    Route route;
    std::optional<Surveyed> surveyed;
    Viewport viewport;
  };

  void survey() {
    const Route route = path_.back().route;
    pb::Survey request = survey_for(route);
    if (source_.is_live()) request.set_span(kSparklineSpan.count());
    survey_at_ = io::instant() + kRefreshInterval;
    Surveyed surveyed = source_.survey(request, [this] { return !is_over_; });
    outage_.reset();
    if (!surveyed && surveyed.error().is_outage) {
      outage_ = surveyed.error().message;
      survey_at_ = io::instant() + kRefreshInterval;
    } else if (route == path_.back().route) {
      path_.back().surveyed = std::move(surveyed);
    }
    paint();
  }

  void read_keys() {
    std::array<char, 256> buffer;
    const ssize_t size = ::read(keyboard_.get(), buffer.data(), buffer.size());
    if (size == 0 || (size < 0 && errno != EINTR && errno != EAGAIN)) is_over_ = true;
    typed_.append(buffer.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0)));
    for (const Key key : take_keys(typed_)) on_key(key);
    escape_at_ = typed_.empty() ? Deadline{} : io::instant() + kEscapeDelay;
    paint();
  }

  void on_key(Key key) {
    if (prompt_) return on_prompt_key(key, *prompt_);
    const auto is = [key](auto... keys) { return ((key == static_cast<Key>(keys)) || ...); };
    const std::size_t tab = raw(path_.back().route.tab);
    const auto page = static_cast<std::ptrdiff_t>(page_height());
    Viewport& viewport = path_.back().viewport;
    if (is(Key::down, 'j')) return viewport.move(1);
    if (is(Key::up, 'k')) return viewport.move(-1);
    if (is(Key::page_down, ' ')) return viewport.move(page - 1);
    if (is(Key::page_up, 'b')) return viewport.move(1 - page);
    if (is(Key::end, 'G')) return viewport.move(INT32_MAX);
    if (is(Key::home, 'g')) return viewport.move(-INT32_MAX);
    if (is(Key::enter, '\n')) return open(viewport.selected());
    if (is(Key::escape, Key::backspace)) return go_back();
    if (is(Key::tab, Key::right, 'l')) return go_to_tab(tab + 1);
    if (is(Key::back_tab, Key::left, 'h')) return go_to_tab(tab + kTabNames.size() - 1);
    if (raw(key) >= '1' && raw(key) < '1' + kTabNames.size()) return go_to_tab(raw(key) - '1');
    if (is(kRedrawKey)) return screen_.take();
    if (is('/')) prompt_ = "";
    if (is('q')) is_over_ = true;
  }

  void on_prompt_key(Key key, std::string& text) {
    const auto letter = static_cast<char>(key);
    if (std::string_view{"0123456789.@"}.contains(letter) && text.size() < kLongestPrompt) {
      text += letter;
    }
    if (key == Key::backspace && !text.empty()) text.pop_back();
    const Result<Subject> subject = parse_subject(text);
    if (key == Key::enter && subject) open(*subject);
    if (key == Key::escape || (key == Key::enter && (subject || text.empty()))) prompt_.reset();
  }

  void open(Subject subject) {
    if (subject.job == 0) return;
    path_.push_back({{path_.back().route.tab, subject}});
    survey_at_ = {};
  }

  void go_back() {
    if (path_.size() > 1) path_.pop_back();
    survey_at_ = {};
  }

  // Any tab can be drawn from the last panorama, which is all there is during an outage.
  void go_to_tab(std::size_t number) {
    path_ = {{{static_cast<Tab>(number % kTabNames.size())}, std::move(path_.front().surveyed)}};
    survey_at_ = {};
    paint();  // For the keys that were typed ahead.
  }

  static std::size_t page_height() {
    return std::max(Screen::size().rows, kFrameRows + 2) - kFrameRows;
  }

  [[nodiscard]] std::vector<BodyLine> lay_out(const Page& page, const pb::Panorama& panorama,
                                              std::size_t width, bool is_spacious) const {
    Body body{look_, width, from_unix_ns(panorama.taken_at())};
    body.add_figures(page.figures);
    if (!page.figures.empty()) body.add_sparklines(panorama.charts());
    for (const Sheet& sheet : page.sheets) {
      if (is_spacious && !body.lines.empty()) body.lines.push_back({Line{look_}});
      body.add_sheet(sheet);
    }
    return std::move(body.lines);
  }

  // The overview gives up its blank lines, then rows, then its last sheets, to be seen at one
  // glance.
  std::vector<BodyLine> lines_of(const Stop& stop, std::size_t width) {
    if (!stop.surveyed) return {};
    if (!*stop.surveyed) {
      return {{Line{look_}.add(" " + stop.surveyed->error().message, {Tone::bad})}};
    }
    const pb::Panorama& panorama = **stop.surveyed;
    Page page = page_for(stop.route, panorama, outputs_);
    std::vector<BodyLine> lines = lay_out(page, panorama, width, true);
    while (stop.route.shows(Tab::overview) && lines.size() > page_height()) {
      lines = lay_out(page, panorama, width, false);
      Sheet& longest = *std::max_element(
          page.sheets.rbegin(), page.sheets.rend(),
          [](const Sheet& one, const Sheet& other) { return one.rows.size() < other.rows.size(); });
      if (longest.rows.size() <= kFairRows && page.sheets.size() > kMainSheets) {
        page.sheets.pop_back();
      } else if (longest.rows.size() > 1) {
        longest.keep_rows(longest.rows.size() - 1);
      } else {
        break;
      }
    }
    return lines;
  }

  [[nodiscard]] Line tabs_line() const {
    Line line{look_};
    for (std::size_t at = 0; at < kTabNames.size(); ++at) {
      const bool is_current = at == raw(path_.back().route.tab);
      line.add(fmt::format(" {} ", at + 1),
               {is_current ? Tone::plain : Tone::faint, is_current, is_current})
          .add(fmt::format("{} ", kTabNames.at(at)), {Tone::plain, is_current, is_current});
    }
    return line;
  }

  [[nodiscard]] Line status_line() const {
    Line line{look_};
    if (outage_) {
      return line.add(" Reconnecting. What is shown may be out of date.", {Tone::warning, true});
    }
    const auto& surveyed = path_.back().surveyed;
    if (!surveyed || !*surveyed) return line;
    const pb::Panorama& panorama = **surveyed;
    if (!panorama.census().trouble().empty()) {
      return line.add(" " + panorama.census().trouble(), {Tone::bad, true});
    }
    const WallTime time = from_unix_ns(panorama.taken_at());
    return line.add(
        fmt::format(
            " Towline run {}, {} in, {}", panorama.server_uid(),
            briefly(panorama.taken_at() - panorama.started_at()),
            io::format_local(time, panorama.is_live() ? "at %T" : "where its journal ends: %F %T")),
        {Tone::faint});
  }

  [[nodiscard]] Line help_line() const {
    Line line{look_};
    if (prompt_) {
      return line.add(" Go to a job, like 3, or a task, like 3@17 or 3.17: ")
          .add(*prompt_ + "_", {.is_bold = true});
    }
    const auto offer = [&](bool applies, std::string_view key, std::string_view what) {
      if (applies) {
        line.add(" ").add(key, {.is_bold = true}).add(fmt::format(" {} ", what), {Tone::faint});
      }
    };
    const Viewport& viewport = path_.back().viewport;
    offer(true, look_.has_unicode ? "↑↓" : "j/k", viewport.has_more_below() ? "more" : "move");
    offer(viewport.selected().job != 0, "Enter", "open");
    offer(path_.size() > 1, "Esc", "back");
    offer(true, "Tab", "next view");
    offer(true, "/", "go to a job or task");
    offer(true, "q", "quit");
    return line;
  }

  void paint() {
    if (is_over_) return;
    const auto [width, height] = Screen::size();
    Stop& stop = path_.back();
    Body notice{look_, width};
    if (outage_) notice.add_sheet({.title = "No answer", .if_empty = *outage_});
    std::ranges::move(lines_of(stop, width), std::back_inserter(notice.lines));
    stop.viewport.show(std::move(notice.lines), page_height());
    std::vector<std::string> frame = stop.viewport.visible(width);
    frame.insert(frame.begin(), {tabs_line().bytes(width), status_line().bytes(width)});
    frame.push_back(help_line().bytes(width));
    frame.resize(height);
    if (!screen_.draw(std::move(frame))) is_over_ = true;
  }

  Source& source_;
  Look look_;
  Screen screen_;
  io::Fd keyboard_{::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)};
  io::Watch keyboard_watch_;
  Outputs outputs_;
  std::vector<Stop> path_{1};
  std::optional<std::string> outage_;
  std::optional<std::string> prompt_;
  std::string typed_;
  Instant survey_at_;
  Deadline escape_at_;
  bool is_over_ = false;
};

}  // namespace

void show_in_terminal(io::EventLoop& loop, Source& source, bool has_colors) {
  io::log_from(Level::error);  // A line of the log would land in the middle of the page.
  const auto dashboard = std::make_shared<std::optional<TerminalDashboard>>();
  // First, so that no signal finds the terminal taken and goes unhandled. The loop outlasts us.
  loop.on_signals({SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGCONT, SIGWINCH},
                  [dashboard](int signal) {
                    if (*dashboard) (*dashboard)->on_signal(signal);
                  });
  dashboard->emplace(loop, source, Look{has_colors, locale_has_unicode()}).run();
  dashboard->reset();
}

}  // namespace towline::app
