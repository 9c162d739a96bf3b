// The worker process.
#pragma once

#include <functional>

#include "base/ids.hpp"
#include "client.pb.h"
#include "host/store/server_dir.hpp"
#include "link/net/settings.hpp"
#include "link/protocol/types.hpp"

namespace towline::app {

struct Networking {
  link::InterfaceFilter interfaces;
  link::Recovery recovery;
};

// Runs tasks until the worker leaves. An error means that it was not asked to.
// Without a `work_dir` it takes one in the temporary directory.
Result<> work(const host::ServerDir& dir, pb::WorkerConfig config, const Networking& networking,
              const std::function<void(const pb::WorkerInfo&)>& on_registered);

// Tells the server that a worker and all its tasks are dead.
void report_death(const host::ServerDir& dir, Token worker,
                  const link::InterfaceFilter& interfaces);

}  // namespace towline::app
