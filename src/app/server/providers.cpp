#include "app/server/providers.hpp"

#include "host/batch/provider.hpp"
#include "io/log.hpp"
#include "io/system.hpp"

namespace towline::app {

void Providers::start(const core::ProviderCall& call) {
  const auto thread = threads_.emplace(threads_.end(), loop_);
  thread->run([call, home = home_,
               timeout = timeout_] { return host::call_batch_system(call, home, timeout); },
              [this, call, thread](const core::ProviderAnswer& answer) {
                for (const core::Sighting& each : answer.sightings) {
                  if (each.detail.empty()) continue;
                  io::log(Level::debug, "Allocation {} is {}", each.id, each.detail);
                }
                server_.on_provider_answer(io::now(), call, answer);
                threads_.erase(thread);
              });
}

void Providers::start(const core::CloudCall& call) {
  const auto thread = threads_.emplace(threads_.end(), loop_);
  thread->run([call, provisioner = provisioner_,
               timeout = timeout_] { return provisioner->call(call, timeout); },
              [this, call, thread](const core::CloudAnswer& answer) {
                server_.on_cloud_answer(io::now(), call, answer);
                threads_.erase(thread);
              });
}

}  // namespace towline::app
