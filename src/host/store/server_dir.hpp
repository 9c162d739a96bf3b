// The server directory. docs/formats.md lists what is in it.
//
// A *run* lasts from a fresh start to `server stop`, through any number of server processes, and
// has a numbered directory.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/result.hpp"

namespace towline::host {

class RunDir {
 public:
  enum class Mark : std::uint8_t {
    stopped,     // For workers and clients that were out of contact when it happened.
    background,  // `towline run` started it, and any command may wake it.
  };

  explicit RunDir(std::string path) : path_(std::move(path)) {}

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string access_file() const { return path_ + "/access.json"; }
  // The file itself, or a link to it.
  [[nodiscard]] std::string journal() const { return path_ + "/journal"; }

  [[nodiscard]] bool has(Mark mark) const;
  [[nodiscard]] Result<> set(Mark mark, bool is_set) const;

 private:
  [[nodiscard]] std::string path_of(Mark mark) const;

  std::string path_;
};

class ServerDir {
 public:
  explicit ServerDir(std::string path) : path_(std::move(path)) {}

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string server_lock() const { return path_ + "/server.lock"; }
  [[nodiscard]] std::string wake_lock() const { return path_ + "/wake.lock"; }
  [[nodiscard]] std::string background_log() const { return path_ + "/background.log"; }

  // The run that has not been stopped, whether or not its server is up.
  [[nodiscard]] std::optional<RunDir> current_run() const;
  [[nodiscard]] std::optional<RunDir> newest_run() const;
  // Where to look for the access file: the current run, or else a copy in the directory itself.
  [[nodiscard]] RunDir run_to_join() const { return current_run().value_or(RunDir{path_}); }

  [[nodiscard]] Result<RunDir> make_run() const;
  [[nodiscard]] Result<> make_current(const RunDir& run) const;
  [[nodiscard]] Result<> end_run(const RunDir& run) const;

 private:
  [[nodiscard]] std::string current_link() const { return path_ + "/hq-current"; }
  [[nodiscard]] std::uint32_t newest_number() const;
  [[nodiscard]] RunDir numbered(std::uint32_t number) const;

  std::string path_;
};

}  // namespace towline::host
