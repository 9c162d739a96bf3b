#include "app/boot/joining.hpp"

#include <thread>

#include "base/duration.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "io/conversation.hpp"
#include "io/log.hpp"
#include "io/system.hpp"

namespace towline::app {
namespace {

constexpr Duration kJoinTryTimeout = 10s;
constexpr Duration kLongestJoinPause = 5s;

// An error is worth another try.
Result<std::string> ask_to_join(const JoinTarget& target, const std::string& host,
                                const std::string& instance) {
  io::Conversation talk =
      TRY(io::Conversation::open(host, target.port, io::instant() + kJoinTryTimeout));
  link::Tls tls{{target.token.claim.text(), target.token.key}, link::Plain::refused};
  std::string unsent{kJoinRequest};
  std::string received;
  std::string reply;
  while (reply.size() < limits::kMiB) {
    const bool was_established = tls.is_established();
    if (const auto read = tls.decrypt(received, reply); !read) {
      if (read.error().kind != link::Fault::Kind::wrong_key) return fail("{}", read.error().detail);
      return "refused\nit did not give out this token";
    }
    if (reply.contains('\0')) return reply.substr(0, reply.find('\0'));
    if (tls.is_established() && !was_established) {
      tls.encrypt(fmt::format("{}\n{}\n{}{}", instance, host, target.port, '\0'));
    }
    tls.take_for_wire(unsent);
    TRY(talk.send(std::exchange(unsent, {})));
    received = TRY(talk.receive());
    if (received.empty()) break;
  }
  return fail("{} gave no answer", host);
}

}  // namespace

Result<std::string> join_server(const JoinTarget& target, const std::string& instance) {
  const Instant end = io::instant() + target.timeout;
  for (Duration pause = 100ms;; pause = std::min(2 * pause, kLongestJoinPause)) {
    std::string obstacles;
    for (const std::string& host : target.hosts) {
      const Result<std::string> reply = ask_to_join(target, host, instance);
      std::string rest = reply ? reply->substr(reply->find('\n') + 1) : reply.error().message;
      if (reply && reply->starts_with("granted\n")) return rest;
      if (reply && reply->starts_with("refused\n")) return fail("the server refuses: {}", rest);
      obstacles += "; " + rest;
      if (reply) break;
    }
    if (io::instant() >= end) {
      return fail("cannot join the server within {}{}", format_duration(target.timeout), obstacles);
    }
    std::this_thread::sleep_for(pause);
  }
}

JoinDesk::JoinDesk(const host::Access& access, Judge judge)
    : access_(access),
      judge_(std::move(judge)),
      tls_(link::KeyFinder{std::bind_front(&JoinDesk::key_for, this)}, link::Plain::refused) {}

bool JoinDesk::on_bytes(std::string_view wire, std::string& reply) {
  const bool is_sound = tls_.decrypt(wire, request_).has_value();
  const std::size_t end = request_.find('\0');
  const bool is_whole = is_sound && end != std::string::npos;
  if (is_whole) tls_.encrypt(answer(request_.substr(0, end)) + '\0');
  tls_.take_for_wire(reply);
  return is_sound && !is_whole;
}

// TLS asks no further once it has a key, so the claim is the one whose key the peer has to prove.
std::optional<std::string> JoinDesk::key_for(std::string_view identity) {
  claim_ = core::JoinClaim::parse(identity);
  if (!claim_) return std::nullopt;
  return host::JoinToken::make(*claim_, access_.worker.value().key).key;
}

std::string JoinDesk::answer(std::string_view request) const {
  using enum core::Admission::Verdict;
  const auto lines = split(request, '\n');
  if (!claim_ || lines.size() < 2) return "refused\nthe request cannot be read";
  const core::Admission admission = judge_(*claim_, lines[0]);
  if (admission.verdict == too_early) return "later\n" + admission.reason;
  if (admission.verdict == refused) {
    io::log(Level::warn, "{} may not join: {}", printable(head(lines[0], 40)), admission.reason);
    return "refused\n" + admission.reason;
  }
  host::Access access = access_;
  host::Door& door = access.worker.value();
  door.host = lines[1];
  const std::uint32_t port = lines.size() > 2 ? parse_uint(lines[2]).value_or(0) : 0;
  if (port != 0 && port <= UINT16_MAX && port != door.port) {
    // It has come through a tunnel, whose port means nothing at our own addresses.
    door.port = static_cast<std::uint16_t>(port);
    access.nics.clear();
  }
  return "granted\n" + host::format_access_file(access);
}

}  // namespace towline::app
