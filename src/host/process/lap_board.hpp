// The memory in which a worker lines up a sprint's tasks, and its shepherd notes their laps.
//
// One word decides between them whether the next task starts. So the worker knows exactly which
// tasks have run, even when the shepherd has been killed, and a lap costs no system call.
// Tasks and laps lie in rings, which the limits in sprint.hpp keep from overflowing.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/worker/sprint.hpp"
#include "io/fd.hpp"

namespace towline::host {

class LapBoard {
 public:
  static Result<io::Fd> make_file();
  static Result<LapBoard> map(const io::Fd& file);

  // For the shepherd. Gives the next follower, which lasts until the next call. There is none if
  // the sprint has been cut or has run out: the task that has ended is then its last, and no lap.
  [[nodiscard]] std::optional<std::string_view> go_on(const core::Lap& lap);

  // For the worker.
  void wipe();
  void line_up(const core::SprintLineup& lineup);
  // Those since the last call.
  std::vector<core::Lap> take_laps();
  // It must stay cut until its next sprint is sent. A worker may drop a board that the shepherd
  // still has, and laps that were noted on that one would run again.
  void cut();
  [[nodiscard]] bool has_had_laps() const;

 private:
  struct Page;
  struct Unmap {
    void operator()(Page* page) const;
  };

  explicit LapBoard(Page* page) : page_(page) {}

  std::string_view read(std::size_t size);

  std::unique_ptr<Page, Unmap> page_;
  std::string unwrapped_;
};

}  // namespace towline::host
