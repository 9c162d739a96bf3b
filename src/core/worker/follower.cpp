#include "core/worker/follower.hpp"

#include <algorithm>

#include "base/check.hpp"
#include "base/frames.hpp"
#include "core/model/placeholders.hpp"

namespace towline::core {
namespace {

std::string_view next_field(std::string_view& follower) {
  std::string_view field;
  TOWLINE_CHECK(take_frame(follower, field));
  return field;
}

}  // namespace

void append_follower(std::string& followers, const Assignment& task, const LaunchSite& site) {
  const pb::TaskSpec& spec = task.spec();
  const TaskText text{spec, task.attempt, site.server_uid};
  put_frame(followers, [&] {
    put_frame(followers, [&] { add_identity(followers, task, site); });
    put_frame(followers, [&] { followers += text.cwd(); });
    for (const pb::Sink* sink : {&spec.out(), &spec.err()}) {
      put_frame(followers, [&] {
        if (sink->kind() == pb::Sink::FILE) followers += text.sink(*sink).path();
      });
    }
    // From the last, since a prefix such as `taskset` stays.
    for (int at = spec.expand_args() ? spec.args_size() : 0; at > 0; --at) {
      put_frame(followers, [&] { followers += filled_in(spec.args(at - 1), text, task); });
    }
  });
}

bool turn_into(pb::Launch& launch, std::string_view follower) {
  std::string& env = *launch.mutable_env();
  const std::string_view identity = next_field(follower);
  const auto ends_alike = [](char one, char other) { return (one == '\0') == (other == '\0'); };
  const bool lies_alike =
      std::ranges::equal(std::string_view{env}.substr(launch.identity_at()), identity, ends_alike);
  if (!lies_alike) env.resize(launch.identity_at() + identity.size());
  std::ranges::copy(identity, env.begin() + launch.identity_at());
  launch.mutable_cwd()->assign(next_field(follower));
  launch.mutable_out()->mutable_path()->assign(next_field(follower));
  launch.mutable_err()->mutable_path()->assign(next_field(follower));
  for (int at = launch.args_size(); !follower.empty(); --at) {
    TOWLINE_CHECK(at > 0);
    launch.mutable_args(at - 1)->assign(next_field(follower));
  }
  return lies_alike;
}

}  // namespace towline::core
