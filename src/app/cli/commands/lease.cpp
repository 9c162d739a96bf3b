// towline lease list|why|release, and towline gpu ...
#include "app/cli/commands/leasing.hpp"
#include "app/cli/input/term_flags.hpp"
#include "app/cli/input/values.hpp"
#include "app/client/wake.hpp"
#include "base/text.hpp"
#include "io/log.hpp"

namespace towline::app {
namespace {

using LeaseVerb = pb::LeaseRequest::Verb;

// A background server's worker needs a moment to read its cards.
constexpr Duration kCardsTimeout = 5s;

Result<std::uint32_t> parse_lease_id(std::string_view text) {
  if (const auto id = parse_uint(text); id > 0U) return id.value_or(0);
  return fail("'{}' is no lease's id; `towline lease list` shows all", text);
}

// As `lease run` does, it starts a server if there is none.
Result<pb::LeaseReply> show_cards(Context& context, const std::string& host) {
  TRY(ensure_server(context.dir));
  pb::Request request = make_lease_request(context, pb::LeaseRequest::SHOW_CARDS);
  request.mutable_lease()->set_host(host);
  for (const Instant end = io::instant() + kCardsTimeout;; context.client().pause(20ms)) {
    pb::Reply reply = TRY(context.client().call(request));
    if (!reply.leases().is_starting() || io::instant() >= end) return reply.leases();
  }
}

class LeaseList : public Command {
  Result<> run(Context& context) override {
    TRY(ensure_server(context.dir));
    const pb::Request request = make_lease_request(context, pb::LeaseRequest::LIST);
    context.view.lease_list(TRY(context.client().call(request)).leases());
    return {};
  }
};

template <LeaseVerb kVerb>
class AboutLease : public Command {
 public:
  void declare(Syntax& syntax) override {
    syntax.argument("ID", id_, parse_lease_id, "From `lease list`");
  }

  Result<> run(Context& context) override {
    pb::Request request = make_lease_request(context, kVerb);
    request.mutable_lease()->set_lease(id_);
    const pb::Reply reply = TRY(context.client().call(request));
    for (const pb::LeaseInfo& lease : reply.leases().leases()) {
      const bool was_over = lease.state() == pb::LeaseInfo::ENDED;
      if (kVerb == pb::LeaseRequest::LIST) {
        context.view.lease_info(lease);
      } else {
        io::log(Level::info, "Lease {} {}", id_, was_over ? "was over already" : "is released");
      }
    }
    return {};
  }

 private:
  std::uint32_t id_ = 0;
};

class GpuStatus : public Command {
 public:
  void declare(Syntax& syntax) override {
    syntax.option("--host", "NAME", host_, parse_path, "Only this machine's [all]");
  }

  Result<> run(Context& context) override {
    const pb::LeaseReply reply = TRY(show_cards(context, host_));
    if (reply.cards().empty() && !host_.empty()) {
      return fail("no worker with cards runs on {}; `towline gpu status` shows all", host_);
    }
    context.view.cards(reply);
    return {};
  }

 private:
  std::string host_;
};

template <LeaseVerb kVerb>
class SetCordon : public Command {
 public:
  void declare(Syntax& syntax) override {
    syntax.argument("CARDS", cards_, parse_card_names,
                    "By name, index, UUID or PCI address: gpu0,gpu1");
    syntax.option("--host", "NAME", host_, parse_path, "Whose cards they are [this machine's]");
    if (kVerb == pb::LeaseRequest::CORDON) {
      syntax.option("--reason", "TEXT", reason_, parse_text, "For others to see");
    }
  }

  Result<> run(Context& context) override {
    TRY(show_cards(context, host_));
    pb::Request request = make_lease_request(context, kVerb);
    request.mutable_lease()->set_host(host_);
    request.mutable_lease()->set_reason(reason_);
    request.mutable_lease()->mutable_cards()->Add(cards_.begin(), cards_.end());
    TRY(context.client().call(request));
    io::log(Level::info, "{} {}", counted(cards_.size(), "card"),
            kVerb == pb::LeaseRequest::CORDON ? "cordoned; holders run on" : "back in service");
    return {};
  }

 private:
  std::vector<std::string> cards_;
  std::string host_;
  std::string reason_;
};

}  // namespace

void add_lease_commands(Commands& commands) {
  commands.push_back({"lease", "Share this machine's GPUs"});
  add_lease_run_commands(commands);
  add<LeaseList>(commands, "lease list", "List the leases that hold or wait", "lease list");
  add<AboutLease<pb::LeaseRequest::LIST>>(commands, "lease why",
                                          "Say why a lease waits, or how it ended", "lease why 7");
  add<AboutLease<pb::LeaseRequest::RELEASE>>(
      commands, "lease release", "End a lease; its command gets its grace", "lease release 7");
  commands.push_back({"gpu", "Look at cards, and take them out of service"});
  add<GpuStatus>(commands, "gpu status", "Show each card's memory, holders and foreign processes",
                 "gpu status");
  add<SetCordon<pb::LeaseRequest::CORDON>>(commands, "gpu cordon",
                                           "Grant these cards to nobody new",
                                           "gpu cordon gpu1 --reason 'fan noise'");
  add<SetCordon<pb::LeaseRequest::UNCORDON>>(commands, "gpu uncordon", "Grant them again",
                                             "gpu uncordon gpu1");
}

}  // namespace towline::app
