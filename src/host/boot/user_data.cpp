#include "host/boot/user_data.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/duration.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "core/model/lease.hpp"
#include "host/batch/script.hpp"
#include "host/boot/join_token.hpp"
#include "host/boot/server_host.hpp"

namespace towline::host {
namespace {

// For the worker, before the walltime ends the instance. The script counts whole seconds, which can
// cost it one.
constexpr std::int64_t kSecondsToLeave = 5;
constexpr std::int64_t kFewestSecondsToLeave = 2;

// It follows the variables that make_user_data() sets. The user's commands run in a shell of their
// own, so that no mistake in them can keep the instance alive.
constexpr std::string_view kBootScript = R"script(
began=$(date +%s)
found=
export HOME="${HOME:-/root}" PATH="$PATH:/usr/sbin:/sbin"
halt_now() { shutdown -h now || poweroff -f; }
home=$(mktemp -d "${TMPDIR:-/var/lib}/towline.XXXXXX") || { halt_now; exit 1; }

# Prints the status of HTTP.
ask() {
  url=http://$1:$port/$order/$2
  shift 2
  curl --silent --show-error --globoff --noproxy '*' --connect-timeout 5 --write-out '%{http_code}' \
    "$@" "$url"
}

leave() {
  tail -c "$log_bytes" "$home/log" | tee "$home/tail"
  instance=$(cloud-init query instance_id 2>/dev/null)
  for pause in 1 2 4 0; do
    is_busy=
    for host in ${found:-$hosts}; do
      case $(ask "$host" "log/$instance" --max-time 10 --output /dev/null --data-binary "@$home/tail") in
        200 | 410) break 2 ;;
        503) is_busy=yes ;;
      esac
    done
    [ "$is_busy" ] || break
    sleep "$pause"
  done
  halt_now
}

fetch() {
  while :; do
    for host in $found $hosts; do
      case $(ask "$host" "$2" --max-time 300 --create-dirs --output "$home/bin/$1") in
        200) echo "$2  $home/bin/$1" | sha256sum -c --status && found=$host && return ;;
        503) found=$host && break ;;
        410) echo "The server no longer has $1 for this instance" && return 1 ;;
      esac
    done
    [ "$(date +%s)" -lt $((began + patience)) ] || { echo "Cannot fetch $1" && return 1; }
    sleep 2
  done
}

trap leave EXIT
set -f
(sleep "$walltime" && echo 'The time limit is reached' >>"$home/log" && leave) &
export PATH="$PATH:$home/bin" TOWLINE_SERVER_DIR="$home/server" TOWLINE_DEADLINE=$((began + worktime))
export TOWLINE_WORK_DIR="$home/work"
{
  chmod 755 "$home" && cd "$home" && mkdir -m 1777 work && get_program &&
    "$TOWLINE_PROGRAM" worker join --hosts "$found $hosts" --port "$port" --token "$token" \
      --timeout "${patience}s" &&
    bash -c "$work"
  echo "The instance shuts down, after exit status $?"
} >>"$home/log" 2>&1 </dev/null
)script";

std::int64_t whole_seconds(Duration span) {
  return std::chrono::ceil<std::chrono::seconds>(span).count();
}

const pb::Variable* find_flag(const pb::QueueSpec& spec, std::string_view name) {
  const auto found = std::ranges::find(spec.worker_flags(), name, &pb::Variable::name);
  return found != spec.worker_flags().end() ? &*found : nullptr;
}

// An instance waits as long for its first contact as its worker would for a later one.
Duration patience_for(const pb::QueueSpec& spec) {
  const pb::Variable* flag = find_flag(spec, "--reconnect-timeout");
  return parse_duration(flag != nullptr ? flag->value() : "")
      .value_or(core::kDefaultReconnectTimeout);
}

std::string define_get_program(const pb::Recipe& recipe, const Bundle& bundle) {
  if (!recipe.program().empty()) {
    return fmt::format("get_program() {{ export TOWLINE_PROGRAM={}; }}\n",
                       quoted_for_shell(recipe.program()));
  }
  std::string text = "get_program() {\n  export TOWLINE_PROGRAM=\"$home/bin/towline\"\n";
  for (const BundledFile& file : bundle) {
    text += fmt::format("  fetch {} {} &&\n", quoted_for_shell(file.name), file.sha256);
  }
  return text + "  chmod -R a+rx bin && ln -s towline bin/hq\n}\n";
}

}  // namespace

std::string make_worker_command(const pb::Queue& queue,
                                const std::optional<std::string>& log_filter) {
  const pb::QueueSpec& spec = queue.spec();
  std::vector<std::string> words = worker_flag_words(spec);
  if (find_flag(spec, "--group") == nullptr) {
    words.push_back(fmt::format("--group ec2-{}", queue.id()));
  }
  // The worker's own choice is in /tmp, which many images keep in memory.
  if (find_flag(spec, "--work-dir") == nullptr) {
    words.emplace_back(R"(--work-dir "$TOWLINE_WORK_DIR")");
  }
  if (!spec.recipe().has_shared_disk()) words.emplace_back("--no-shared-disk");
  // Booting and the start command may have left it less than its whole life.
  const std::string life = fmt::format(
      "$((left = TOWLINE_DEADLINE - $(date +%s), left < 1 ? 1 : left < {0} ? left : {0}))s",
      whole_seconds(Duration{queue.order().life()}));
  return with_users_commands(
      spec, log_filter,
      fmt::format(R"("$TOWLINE_PROGRAM" worker start --server-dir "$TOWLINE_SERVER_DIR" )"
                  R"(--manager ec2 --idle-timeout "{}" --time-limit "{}" {})",
                  format_duration(Duration{queue.order().idle_timeout()}), life,
                  fmt::join(words, " ")));
}

std::string make_user_data(const pb::Queue& queue, const Access& server, const Bundle& bundle,
                           const std::optional<std::string>& log_filter) {
  const pb::Recipe& recipe = queue.spec().recipe();
  const Door& door = server.worker.value();
  const ServerHosts way = server_hosts_for(recipe, server);
  const std::int64_t walltime =
      std::max(whole_seconds(Duration{queue.order().walltime()}), kFewestSecondsToLeave + 1);
  std::string script =
      "#!/bin/sh\n# Makes a Towline worker of this instance, and shuts it down when that ends.\n"
      "# shellcheck disable=SC2016\n";
  const auto set = [&](std::string_view name, const auto& value) {
    script += fmt::format("{}={}\n", name, quoted_for_shell(fmt::format("{}", value)));
  };
  set("hosts", fmt::format("{}", fmt::join(way.hosts, " ")));
  set("port", way.port);
  set("order", fmt::format("{:016x}", queue.order().token()));
  set("token", JoinToken::make(core::JoinClaim::of(queue.order()), door.key).text());
  set("patience", whole_seconds(patience_for(queue.spec())));
  set("walltime", walltime);
  set("worktime", walltime - std::clamp(walltime / 2, kFewestSecondsToLeave, kSecondsToLeave));
  set("log_bytes", limits::kBootLogBytes);
  set("work", make_worker_command(queue, log_filter));
  return script + define_get_program(recipe, bundle) + std::string{kBootScript};
}

}  // namespace towline::host
