// What a page says, apart from how a terminal or a browser draws it. Its texts may hold anything.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace towline::app {

enum class Tone : std::uint8_t { plain, faint, good, busy, waiting, warning, bad, odd };

// A job or one of its tasks. Job 0 is none.
struct Subject {
  std::uint32_t job = 0;
  std::optional<std::uint32_t> task;

  bool operator==(const Subject&) const = default;
};

struct Share {
  Tone tone{};
  double fraction = 0;
  bool is_pale = false;
};

struct Cell {
  [[nodiscard]] bool is_empty() const { return text.empty() && bar.empty() && time == 0; }

  std::string text;
  Tone tone = Tone::plain;
  std::vector<Share> bar;  // It stands before the text.
  std::int64_t time = 0;   // In place of the text, in the reader's zone.
};

struct Column {
  // Only the last three give way when there is little room.
  enum class Fit : std::uint8_t { left, right, clipped, wrapped, verbatim };

  std::string_view heading;
  Fit fit = Fit::left;
  int dispensability = 0;      // The highest is the first to be left out, and 0 never is.
  bool names_subject = false;  // What its row opens. If no column does, the first.
};

struct Sheet {
  struct Row {
    std::vector<Cell> cells;
    Subject opens;
  };

  // Drops the columns in which no row has anything.
  void tidy();
  // Says so in the note, if that is not all of them.
  void keep_rows(std::size_t most);
  [[nodiscard]] bool has_headings() const {
    return !rows.empty() && !columns.at(0).heading.empty();
  }

  std::string title;
  std::vector<Column> columns;
  std::string if_empty;
  std::uint64_t total = 0;  // Of the things that have a row, or would if there were room.
  std::string note;
  std::vector<Row> rows;
};

// A headline number.
struct Figure {
  std::string_view label;
  std::string value;
  std::string note;
  Tone tone = Tone::plain;
};

// "1,234,567".
std::string grouped(std::uint64_t number);
// With three digits or so: "0.25", "12.5", "1,235".
std::string rounded(double number);
inline std::string in_hours(double seconds) { return rounded(seconds / 3600); }
// Its two largest units: "2h 5m".
std::string briefly(std::int64_t ns);
// It is neither 0% nor 100% unless that is so.
std::string percent(double part, double whole);

}  // namespace towline::app
