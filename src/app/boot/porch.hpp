// Serves instances that have no key yet, over plain HTTP on the worker port. It never blocks.
//
//     GET /ORDER/SHA256          a file of the program
//     POST /ORDER/log/INSTANCE   the end of an instance's log
//     POST /join                 see joining.hpp
//
// ORDER is the token of a launch that is under way, or that still has an instance. 503 means
// "ask again", and 410 "do not".
#pragma once

#include <memory>

#include "app/boot/joining.hpp"
#include "app/http/head.hpp"
#include "app/http/visits.hpp"
#include "host/boot/bundle.hpp"
#include "io/background.hpp"

namespace towline::app {

class Porch {
 public:
  Porch(io::EventLoop& loop, const core::Queues& queues, host::Access access,
        std::shared_ptr<host::Bundler> bundler);

  void receive(io::Fd socket);
  // Drops the visitors whose time is up. Gives when to come again.
  Deadline sweep(Instant now) { return visits_.sweep(now); }

 private:
  bool on_input(Visit& visit, std::optional<JoinDesk>& desk);
  // The head of the reply. None if more must be read first.
  std::optional<std::string> answer(Visit& visit, const HttpHead& head);
  std::string offer_file(Visit& visit, const std::string& sha256);
  std::string keep_log(std::uint64_t order, const std::string& instance, std::string_view text);

  const core::Queues& queues_;
  host::Access access_;
  std::shared_ptr<host::Bundler> bundler_;
  std::shared_ptr<const host::Bundle> bundle_;
  bool is_bundling_ = false;
  std::size_t unwritten_logs_ = 0;
  io::Background bundling_;
  io::Background log_writer_;
  Visits visits_;
};

}  // namespace towline::app
