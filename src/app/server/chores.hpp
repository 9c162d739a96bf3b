// The requests that take files to answer. None holds up the loop.
#pragma once

#include "core/server/server.hpp"
#include "host/store/journal_file.hpp"

namespace towline::app {

class Chores {
 public:
  Chores(const io::EventLoop& loop, core::Server& server, host::JournalFile& journal)
      : loop_(loop), server_(server), journal_(journal), dumper_(loop) {}

  void start(const core::Chore& chore);

 private:
  const io::EventLoop& loop_;
  core::Server& server_;
  host::JournalFile& journal_;
  io::Background dumper_;
};

}  // namespace towline::app
