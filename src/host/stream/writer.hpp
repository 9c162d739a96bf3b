// Appends to a worker's stream files, on a thread for each directory that is being written to.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "core/worker/streamer.hpp"
#include "io/background.hpp"
#include "io/system.hpp"

namespace towline::host {

class StreamWriter {
 public:
  using OnWritten = std::function<void(const std::string& directory, const Result<>&)>;

  StreamWriter(io::EventLoop& loop, OnWritten on_written)
      : loop_(loop), on_written_(std::move(on_written)) {}

  // One at a time for each directory.
  void write(core::StreamWrite write);

 private:
  [[nodiscard]] std::string file_name_in(const std::string& directory) const;

  io::EventLoop& loop_;
  OnWritten on_written_;
  std::uint64_t seed_ = io::random_number();
  std::map<std::string, io::Background> threads_;
};

}  // namespace towline::host
