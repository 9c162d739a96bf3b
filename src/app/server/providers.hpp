// Makes the fleet's calls, each on a thread of its own, so that one that hangs delays no other.
#pragma once

#include <list>

#include "app/boot/provisioner.hpp"
#include "core/server/server.hpp"
#include "host/batch/script.hpp"
#include "io/background.hpp"

namespace towline::app {

class Providers {
 public:
  Providers(io::EventLoop& loop, core::Server& server, host::Homeland home,
            const host::Access& access, const std::shared_ptr<host::Bundler>& bundler,
            Duration timeout)
      : loop_(loop),
        server_(server),
        home_(std::move(home)),
        provisioner_(std::make_shared<Provisioner>(access, bundler, home_.log_filter)),
        timeout_(timeout) {}

  void start(const core::ProviderCall& call);
  void start(const core::CloudCall& call);

 private:
  io::EventLoop& loop_;
  core::Server& server_;
  host::Homeland home_;
  std::shared_ptr<Provisioner> provisioner_;
  Duration timeout_;
  std::list<io::Background> threads_;
};

}  // namespace towline::app
