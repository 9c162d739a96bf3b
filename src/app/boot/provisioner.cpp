#include "app/boot/provisioner.hpp"

#include "core/fleet/spec.hpp"
#include "host/boot/user_data.hpp"
#include "host/process/tool.hpp"

namespace towline::app {

core::CloudAnswer Provisioner::call(const core::CloudCall& call, Duration timeout) {
  Result<std::string> user_data;
  if (call.kind == core::CloudCall::Kind::launch) user_data = user_data_for(call.queue);
  if (call.kind == core::CloudCall::Kind::check) user_data = user_data_to_check(call.queue);
  if (!user_data) return {.faults = {host::not_sent(user_data.error().message)}};
  return ec2_.call(call, *user_data, timeout);
}

Result<std::string> Provisioner::user_data_for(const pb::Queue& queue) {
  if (!queue.spec().recipe().program().empty()) {
    return host::make_user_data(queue, access_, {}, log_filter_);
  }
  return host::make_user_data(queue, access_, *TRY(bundler_->bundle()), log_filter_);
}

// Its token expired in 1970.
Result<std::string> Provisioner::user_data_to_check(pb::Queue queue) {
  const pb::QueueLimits& limits = queue.spec().limits();
  pb::Order& order = *queue.mutable_order();
  order.set_life(core::worker_life(limits).count());
  order.set_walltime(limits.walltime());
  order.set_idle_timeout(limits.idle_timeout());
  const Result<host::ToolRun> parsed =
      host::run({{"/bin/bash", "-n", "-c", host::make_worker_command(queue, log_filter_)}, 10s});
  if (parsed && !parsed->has_succeeded()) {
    return fail("the start, wrap or stop command breaks the script: {}", parsed->account);
  }
  return user_data_for(queue);
}

}  // namespace towline::app
