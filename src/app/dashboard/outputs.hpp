// The last output of the tasks that are being looked at. A thread reads it, as a mount may hang.
#pragma once

#include <array>
#include <map>
#include <string>

#include "io/background.hpp"
#include "survey.pb.h"

namespace towline::app {

struct OutputEnd {
  std::string place;  // A file or a folder.
  std::string text;
  std::string if_empty = "Reading...";
  bool is_cut = false;
};

using OutputEnds = std::array<OutputEnd, 2>;  // Of stdout and stderr.

class Outputs {
 public:
  Outputs(io::EventLoop& loop, io::Callback on_read)
      : reader_(loop), on_read_(std::move(on_read)) {}

  // What is known now of the one task in the panorama's closeup. It is read again if that is old.
  OutputEnds of(const pb::Panorama& panorama);

 private:
  // The server's uid, job, task and instance.
  using Key = std::tuple<std::string, std::uint32_t, std::uint32_t, std::uint32_t>;

  struct Entry {
    OutputEnds ends;
    Deadline stale_at = Instant{};  // None while it is being read.
  };

  io::Background reader_;
  io::Callback on_read_;
  std::map<Key, Entry> entries_;
};

}  // namespace towline::app
