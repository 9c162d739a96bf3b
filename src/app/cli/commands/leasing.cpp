#include "app/cli/commands/leasing.hpp"

#include <unistd.h>

#include <csignal>

#include "base/bytes.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "core/cards/terms.hpp"
#include "core/model/messages.hpp"
#include "core/worker/launch.hpp"
#include "host/machine.hpp"
#include "io/files.hpp"
#include "io/system.hpp"

namespace towline::app {
namespace {

// Many users can have one lease key, so each also has a secret in their home. 0 if there is none.
std::uint64_t owner_secret(const host::ServerDir& dir) {
  const auto access = host::read_access_file(dir.run_to_join().access_file());
  const auto home = io::environment_variable("HOME");
  if (!access || access->client || !home) return 0;
  const std::string path = *home + "/.towline-lease-owner";
  if (!io::exists(path)) {
    // A link does not replace what a command beside us has just made.
    const std::string draft = fmt::format("{}.{}", path, ::getpid());
    if (io::replace_file(draft, io::random_bytes(sizeof(std::uint64_t)), 0400)) {
      std::ignore = ::link(draft.c_str(), path.c_str());
      ::unlink(draft.c_str());
    }
  }
  const std::string bytes = io::read_file(path, limits::kKiB).value_or("");
  std::string_view rest = bytes;
  std::uint64_t secret = 0;
  return take(rest, secret) ? secret : 0;
}

}  // namespace

pb::Request make_lease_request(const Context& context, pb::LeaseRequest::Verb verb) {
  pb::Request request;
  request.mutable_lease()->set_verb(verb);
  pb::LeaseSpec& spec = *request.mutable_lease()->mutable_spec();
  spec.set_machine(std::string{core::machine_of(host::pid_space())});
  if (verb == pb::LeaseRequest::ACQUIRE || verb == pb::LeaseRequest::RELEASE) {
    spec.set_owner(owner_secret(context.dir));
  }
  return request;
}

Result<core::Cards> find_enclosing_cards(Context& context) {
  const auto mark = io::environment_variable(std::string{core::kHolderVariable}).value_or("");
  const auto ours = core::attempt_named(std::string_view{mark}.substr(mark.rfind(':') + 1));
  core::Cards cards;
  if (!ours) return cards;
  const pb::Reply reply =
      TRY(context.client().call(make_lease_request(context, pb::LeaseRequest::SHOW_CARDS)));
  for (const pb::CardInfo& info : reply.leases().cards()) {
    for (const core::Holder& holder : info.state().holders()) {
      if (!mark.starts_with(info.door() + ":") || core::attempt_from(holder.attempt()) != *ours ||
          core::has_ended(holder)) {
        continue;
      }
      *cards.Add() = info.card();
      if (holder.declared() != 0) cards.rbegin()->set_memory(holder.declared());
    }
  }
  return cards;
}

void die_by(int signal) {
  sigset_t just_this;
  ::sigemptyset(&just_this);
  ::sigaddset(&just_this, signal);
  std::signal(signal, SIG_DFL);
  ::pthread_sigmask(SIG_UNBLOCK, &just_this, nullptr);
  std::raise(signal);
  ::_exit(128 + signal);
}

void remark(const std::string& text) {
  std::ignore = io::write_all(STDERR_FILENO, fmt::format("towline: {}\n", printable(text)));
}

}  // namespace towline::app
