// The page of memory on which a shepherd notes the laps of a sprint, and its worker cuts it.
//
// One word decides between them whether the next task starts. So the worker knows exactly which
// tasks have run, even when the shepherd has been killed, and a lap costs no system call.
#pragma once

#include <memory>
#include <vector>

#include "core/worker/sprint.hpp"
#include "io/fd.hpp"

namespace towline::host {

class LapBoard {
 public:
  static Result<io::Fd> make_file();
  static Result<LapBoard> map(const io::Fd& file);

  // False if the sprint has been cut. The task is then its last, and no lap.
  [[nodiscard]] bool add(const core::Lap& lap);
  // It must stay cut until its next sprint is sent. A worker may drop a board that the shepherd
  // still has, and laps that were noted on that one would run again.
  std::vector<core::Lap> cut();
  void wipe();

 private:
  struct Page;
  struct Unmap {
    void operator()(Page* page) const;
  };

  explicit LapBoard(Page* page) : page_(page) {}

  std::unique_ptr<Page, Unmap> page_;
};

}  // namespace towline::host
