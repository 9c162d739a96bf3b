// towline lease run, and lease hold
#include <fmt/ranges.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "app/cli/commands/leasing.hpp"
#include "app/cli/input/term_flags.hpp"
#include "app/cli/input/values.hpp"
#include "app/cli/views/lease_wording.hpp"
#include "app/client/wake.hpp"
#include "app/worker/will.hpp"
#include "base/text.hpp"
#include "core/cards/terms.hpp"
#include "core/model/summaries.hpp"
#include "core/worker/launch.hpp"
#include "host/cards/tenure.hpp"
#include "host/process/keeper.hpp"

namespace towline::app {
namespace {

constexpr int kNotGranted = 75;  // EX_TEMPFAIL.
constexpr Duration kQuietWait = 300ms;
constexpr std::size_t kArgumentsShown = 16;
constexpr std::size_t kArgumentBytesShown = 100;

Result<Duration> parse_wait(std::string_view text) {
  return text == "forever" || text == "unlimited" ? Duration{-1} : parse_duration(text);
}

std::string user_name() {
  if (const auto name = io::environment_variable("USER")) return *name;
  std::array<char, 4096> buffer;
  passwd entry{};
  passwd* found = nullptr;
  ::getpwuid_r(::getuid(), &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr ? found->pw_name : std::to_string(::getuid());
}

// A background server starts its own, so it is not for the user to.
void point_to_missing_worker(Context& context) {
  if (!has_background_run(context.dir)) return;
  if (const auto workers = context.client().list_present_workers(); workers && workers->empty()) {
    remark(
        fmt::format("the background server has no worker yet; if it cannot start one, {} says why",
                    context.dir.background_log()));
  }
}

class TakeCards : public Command {
 public:
  Result<> run(Context& context) final {
    context.view.stand_aside();
    if (!terms_.names && !terms_.count) terms_.count = 1;
    terms_.apply_to(task_);
    if (wait_) task_.mutable_lease()->set_wait(wait_->count());
    if (!core::asks_for_cards(task_)) return fail("a lease is for at least one card");
    TRY(core::validate_terms(task_));
    const Result<int> status = take_and_use(context);
    if (!status) remark(status.error().message);
    context.exit_status = status.value_or(kNotGranted);
    return {};
  }

 protected:
  void declare_wait(Syntax& syntax) {
    syntax.option(
        "--wait", "TIME", wait_, parse_wait,
        "Give up after this long, or `forever` [the server's 2m; with a window, forever]");
  }

  TermFlags terms_;
  std::vector<std::string> command_;  // None for a hold.
  std::string reason_;
  std::optional<Duration> hold_for_;
  bool requeues_ = false;

 private:
  // An error means that the cards were not granted.
  Result<int> take_and_use(Context& context) {
    TRY(ensure_server(context.dir));
    if (const core::Cards ours = TRY(find_enclosing_cards(context)); !ours.empty()) {
      return reuse(ours);
    }
    std::optional<int> status;
    for (pb::Request request = make_request(context);;) {
      const Token secret{request.lease().spec().secret()};
      const pb::LeaseInfo lease = TRY(acquire(context, request));
      if (lease.state() == pb::LeaseInfo::ENDED) {
        remark(fmt::format("lease {} is over: {}", lease.id(), lease.why()));
        point_to_missing_worker(context);
        return status.value_or(kNotGranted);
      }
      request.mutable_lease()->set_instance(lease.instance() + 1);
      auto tenure = TRY(
          host::Tenure::take(lease.door(), {JobId{lease.id()}, {}, lease.instance()}, raw(secret)));
      if (!tenure) continue;
      const host::Tenure::End end = use(context, *std::move(tenure), lease);
      if (end.outcome.kind() == pb::Outcome::NOT_STARTED) remark(end.outcome.message());
      status = core::exit_status(end.outcome);
      if (end.was_drained && requeues_) {
        if (end.signal == 0) continue;
        std::ignore = context.client().cancel(secret, "");
      }
      const bool is_signaled = end.outcome.kind() == pb::Outcome::SIGNALED;
      if (is_signaled && end.outcome.code() == end.signal) die_by(end.signal);
      return *status;
    }
  }

  pb::Request make_request(const Context& context) const {
    pb::Request request = make_lease_request(context, pb::LeaseRequest::ACQUIRE);
    pb::LeaseRequest& wish = *request.mutable_lease();
    wish.mutable_spec()->MergeFrom(task_.lease());
    wish.mutable_spec()->set_user(user_name());
    wish.mutable_spec()->set_pid(static_cast<std::uint32_t>(::getpid()));
    wish.mutable_spec()->set_secret(raw(make_token()));
    *wish.mutable_terms() = task_.terms();
    wish.set_requeues(requeues_);
    // Only to be shown.
    if (command_.empty()) wish.add_command(reason_.empty() ? "(a hold)" : reason_);
    for (std::size_t at = 0; at < std::min(command_.size(), kArgumentsShown); ++at) {
      wish.add_command(std::string{head(command_[at], kArgumentBytesShown)});
    }
    return request;
  }

  // A wait that is over in a moment is not worth a word, nor a keeper to call it off if we die.
  Result<pb::LeaseInfo> acquire(Context& context, const pb::Request& request) {
    const Instant began_at = io::instant();
    std::optional<host::Keeper> keeper;
    pb::LeaseInfo latest;
    std::string told;
    const auto on_turn = [&](const pb::Reply* news) {
      if (news != nullptr && !news->leases().leases().empty()) latest = news->leases().leases(0);
      if (latest.id() == 0) return;
      if (auto started = keeper ? fail("") : host::Keeper::start()) {
        keeper = *std::move(started);
        keeper->bequeath(will_of_run(context.dir, Token{request.lease().spec().secret()}));
      }
      if (io::instant() >= began_at + kQuietWait &&
          std::exchange(told, latest.why()) != latest.why()) {
        remark(fmt::format("lease {} waits: {}", latest.id(), describe_wait(latest)));
      }
    };
    const bool has_deadline = wait_ >= 0s && request.lease().instance() == 0;
    const Duration patience =
        has_deadline ? std::min(wait_.value_or(0s), Client::kPatient) : Client::kPatient;
    const Result<pb::Reply> reply = context.client().follow(request, patience, on_turn);
    // If we have given up, it tells the server when that is back.
    if (keeper && reply) keeper->dismiss();
    has_waited_ = !told.empty();
    if (!reply) return std::unexpected(reply.error());
    if (reply->leases().leases().empty()) return fail("the server's answer has no lease");
    return reply->leases().leases(0);
  }

  host::Tenure::End use(Context& context, host::Tenure tenure, const pb::LeaseInfo& lease) const {
    const std::string cards = fmt::format("{}", fmt::join(lease.cards(), ","));
    if (command_.empty() || has_waited_) {
      remark(fmt::format("lease {} has {}{}", lease.id(), cards,
                         command_.empty() ? "; Ctrl-C ends it" : ""));
    }
    tenure.start(command_);
    context.disconnect();
    return std::move(tenure).wait(
        hold_for_ ? io::instant() + *hold_for_ : Deadline{}, [&](const std::string& why) {
          remark(fmt::format("lease {} is drained, because {}", lease.id(), why));
        });
  }

  // To wait for other cards while holding these could deadlock, or drain our own parent.
  Result<int> reuse(const core::Cards& ours) const {
    if (task_.terms().has_window()) {
      return fail("this command already runs with cards; give the outer lease the window");
    }
    const auto sets = core::candidates_for(ours, task_.terms());
    if (!sets || command_.empty()) {
      return fail("this command already runs with cards, and can use only those{}{}",
                  sets ? "" : "; among them, ", sets ? "" : sets.error().message);
    }
    std::vector<const pb::Card*> cards;
    for (const std::uint32_t at : sets->front()) cards.push_back(&ours[static_cast<int>(at)]);
    if (cards.size() > task_.terms().count()) {
      remark("a nested lease always takes its parent's first cards; --gpu names others");
    }
    cards.resize(task_.terms().count());
    const pb::Outcome failure = host::become_command(command_, core::variables_for(cards));
    remark(failure.message());
    return core::exit_status(failure);
  }

  pb::TaskSpec task_;
  std::optional<Duration> wait_;
  bool has_waited_ = false;
};

class LeaseRun : public TakeCards {
 public:
  void declare(Syntax& syntax) override {
    terms_.rank = pb::Terms::INTERACTIVE;
    terms_.declare(syntax, "interactive");
    declare_wait(syntax);
    syntax.flag("--requeue", requeues_, "After a drain, wait in the old place and run it again");
    syntax.program = &command_;
  }
};

class LeaseHold : public TakeCards {
 public:
  void declare(Syntax& syntax) override {
    terms_.rank = pb::Terms::HOLD;
    terms_.is_pinned = true;
    terms_.declare_cards(syntax);
    syntax.option("--for", "TIME", hold_for_, parse_with_units,
                  "How long to hold them [until Ctrl-C]");
    syntax.option("--reason", "TEXT", reason_, parse_text, "For others to see");
    declare_wait(syntax);
  }
};

}  // namespace

void add_lease_run_commands(Commands& commands) {
  add<LeaseRun>(commands, "lease run", "Wait for cards on this machine, then run a command here",
                "lease run --gpus 2 --window 23:00-07:00 -- python3 train.py");
  add<LeaseHold>(commands, "lease hold",
                 "Take cards from all but pinned holders, and keep them idle",
                 "lease hold --gpu gpu0 --for 2h");
}

}  // namespace towline::app
