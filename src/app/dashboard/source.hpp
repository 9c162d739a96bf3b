// Where a dashboard gets its panoramas: from a server, or from a journal file.
#pragma once

#include <functional>
#include <memory>

#include "core/model/state.hpp"
#include "host/store/server_dir.hpp"
#include "io/event_loop.hpp"
#include "survey.pb.h"

namespace towline::app {

struct NoPanorama {
  std::string message;
  bool is_outage = false;  // Otherwise it is this survey that has no answer.
};

using Surveyed = std::expected<pb::Panorama, NoPanorama>;

// The loop runs within both calls, so its callbacks must make neither.
class Source {
 public:
  virtual ~Source() = default;

  // It takes a few seconds at most, and gives up at once if `is_wanted` turns false.
  virtual Surveyed survey(const pb::Survey& request, const std::function<bool()>& is_wanted) = 0;
  // Returns early if the loop has had something to do.
  virtual void wait(Deadline deadline) = 0;
  [[nodiscard]] virtual bool is_live() const = 0;
};

// It fails if no server answers now. Afterwards it follows whichever server the directory has.
Result<std::unique_ptr<Source>> watch_server(io::EventLoop& loop, const host::ServerDir& dir);

struct Recording {
  // `place` is a journal, or the directory of a run or a server. What lies around damage is kept.
  static Result<Recording> read(const std::string& place);

  core::State state;
  WallTime end;
  std::string damage;  // A warning, if there is any.
};

std::unique_ptr<Source> watch_recording(io::EventLoop& loop, Recording recording);

}  // namespace towline::app
