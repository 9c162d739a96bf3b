// Keeps the addresses in the access file true, for workers that have lost every lane.
#pragma once

#include <string>

#include "host/store/access_file.hpp"
#include "io/background.hpp"

namespace towline::app {

class Herald {
 public:
  Herald(const io::EventLoop& loop, std::string path, host::Access published)
      : path_(std::move(path)), published_(std::move(published)), writer_(loop) {}

  void advertise(const std::vector<Nic>& nics);

 private:
  std::string path_;
  host::Access published_;
  io::Background writer_;
  bool is_writing_ = false;
};

}  // namespace towline::app
