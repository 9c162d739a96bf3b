#include "app/client/locator.hpp"

#include <unistd.h>

#include <future>
#include <mutex>

#include "app/client/wake.hpp"
#include "io/background.hpp"
#include "io/files.hpp"
#include "io/system.hpp"
#include "node/roles.hpp"

namespace towline::app {
namespace {

const char* name_of(link::Role role) {
  if (role == node::kLeaseRole) return "lease";
  return role == node::kClientRole ? "client" : "worker";
}

class Finder {
 public:
  Finder(host::ServerDir dir, link::Role role, Wake wake)
      : dir_(std::move(dir)), role_(role), wake_(wake) {}

  Result<link::Target> find() {
    if (run_ && run_->has(host::RunDir::Mark::stopped)) return fail("the server was stopped");
    if (wake_ == Wake::if_asleep) TRY(wake_if_asleep(dir_));

    const host::RunDir run = dir_.run_to_join();
    const Result<host::Access> access = host::read_access_file(run.access_file());
    // A network file system that gives an error says nothing about the server.
    if (!access && run_) return last_known_;
    if (!access) {
      return io::exists(run.access_file()) ? std::unexpected(access.error()) : explain_absence();
    }
    if (run_ && access->server_uid != server_uid_) return fail("the server has started a new run");

    const bool only_leases = role_ == node::kClientRole && !access->client && access->lease;
    const auto& usual = role_ == node::kClientRole ? access->client : access->worker;
    const auto& door = only_leases ? access->lease : usual;
    if (!door) {
      return fail("{} has no key for a {}; copy the server's whole access file", run.access_file(),
                  name_of(role_));
    }
    run_ = run;
    server_uid_ = access->server_uid;
    return last_known_ = {door->host, door->port,
                          credential_for(only_leases ? node::kLeaseRole : role_, *door),
                          access->nics};
  }

 private:
  [[nodiscard]] std::unexpected<Error> explain_absence() const {
    if (dir_.newest_run()) {
      return fail(
          "the server in {} was stopped; `towline server start` starts afresh, and with "
          "--resume it brings back the old jobs",
          dir_.path());
    }
    return fail(
        "no server has been started in {}; start one with `towline server start`, name "
        "another directory with --server-dir, or use `towline run`, which needs neither",
        dir_.path());
  }

  host::ServerDir dir_;
  link::Role role_;
  Wake wake_;
  std::optional<host::RunDir> run_;
  std::string server_uid_;
  link::Target last_known_;
};

// Keeps a hung file system from standing between a worker and a server that is just where it was.
class ImpatientFinder : public std::enable_shared_from_this<ImpatientFinder> {
 public:
  explicit ImpatientFinder(Finder finder) : finder_(std::move(finder)) {}

  Result<link::Target> find() {
    const std::scoped_lock lock{mutex_};  // An abandoned attempt may still be in here.
    if (!last_known_) return remember(finder_.find());
    if (!lookup_.valid()) {
      const auto found = std::make_shared<std::promise<Result<link::Target>>>();
      const auto look_up = [found, self = shared_from_this()] {
        found->set_value(self->finder_.find());
      };
      lookup_ = found->get_future();
      if (!io::start_thread(look_up)) look_up();
    }
    if (lookup_.wait_for(kPatience) != std::future_status::ready) return *last_known_;
    return remember(lookup_.get());
  }

 private:
  static constexpr Duration kPatience = 250ms;

  Result<link::Target> remember(Result<link::Target> target) {
    if (target) last_known_ = *target;
    return target;
  }

  std::mutex mutex_;
  Finder finder_;
  std::future<Result<link::Target>> lookup_;
  std::optional<link::Target> last_known_;
};

}  // namespace

std::string default_server_dir() {
  const std::string home = io::environment_variable("HOME").value_or("");
  if (!home.empty()) return home + "/.towline";
  return fmt::format("{}/.towline-{}", io::environment_variable("TMPDIR").value_or("/tmp"),
                     ::getuid());
}

link::Credential credential_for(link::Role role, const host::Door& door) {
  return {fmt::format("towline-{}", name_of(role)), door.key};
}

link::Locator make_locator(host::ServerDir dir, link::Role role, Wake wake) {
  const auto finder = std::make_shared<ImpatientFinder>(Finder{std::move(dir), role, wake});
  return [finder]() -> std::expected<link::Target, link::Fault> {
    auto target = finder->find();
    if (target) return *std::move(target);
    return std::unexpected(link::Fault{link::Fault::Kind::withdrawn, target.error().message});
  };
}

}  // namespace towline::app
