#include "link/net/lookup.hpp"

#include <condition_variable>
#include <map>
#include <mutex>

#include "base/containers.hpp"
#include "io/address.hpp"
#include "io/background.hpp"
#include "io/system.hpp"
#include "io/tcp.hpp"

namespace towline::link {
namespace {

using Resolved = Result<std::vector<Ip>>;

// Keeps a slow name service from delaying a peer that has advertised its addresses. What it finds
// too late serves the next round.
class ImpatientResolver : public std::enable_shared_from_this<ImpatientResolver> {
 public:
  Resolved resolve(const std::string& host) {
    const auto look_up = [host, self = shared_from_this()] {
      self->answer(host, io::resolve(host));
    };
    std::unique_lock lock{mutex_};
    if (!is_busy_) is_busy_ = io::start_thread(look_up);
    done_.wait_for(lock, kPatience, [&] { return !is_busy_; });
    const Resolved* known = find_in(answers_, host);
    return known != nullptr ? *known : fail("cannot look up {}: no answer yet", host);
  }

 private:
  static constexpr Duration kPatience = 250ms;

  void answer(const std::string& host, Resolved resolved) {
    const std::scoped_lock lock{mutex_};
    answers_ = {{host, std::move(resolved)}};
    is_busy_ = false;
    done_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable done_;
  bool is_busy_ = false;
  std::map<std::string, Resolved> answers_;
};

}  // namespace

Lookup make_lookup(Locator locate) {
  return [locate = std::move(locate),
          impatient =
              std::make_shared<ImpatientResolver>()]() -> std::expected<Whereabouts, Fault> {
    const Target target = TRY(locate());
    const bool is_instant = target.host == io::hostname() || io::parse_ip(target.host);
    const Resolved resolved = is_instant || target.nics.empty() ? io::resolve(target.host)
                                                                : impatient->resolve(target.host);
    return Whereabouts{.port = target.port,
                       .credential = target.credential,
                       .nics = target.nics,
                       .host = target.host,
                       .host_addresses = resolved.value_or(std::vector<Ip>{}),
                       .host_trouble = resolved ? "" : resolved.error().message};
  };
}

}  // namespace towline::link
