#include "link/net/connector.hpp"

#include "base/containers.hpp"

namespace towline::link {
namespace {

struct Located {
  Target target;
  std::vector<io::Address> addresses;
};

std::expected<Located, Fault> look_up(const Locator& locate) {
  Target target = TRY(locate());
  auto addresses = io::resolve(target.host, target.port);
  if (!addresses) return std::unexpected(Fault{Fault::Kind::broken, addresses.error().message});
  return Located{std::move(target), *std::move(addresses)};
}

}  // namespace

Connector::Connector(io::EventLoop& loop, const Locator& locate, Done done)
    : loop_(loop), done_(std::move(done)), lookup_(loop) {
  lookup_.run([locate] { return look_up(locate); },
              [this](std::expected<Located, Fault> located) {
                if (!located) return finish(std::unexpected(located.error()));
                target_ = std::move(located->target);
                addresses_.assign(located->addresses.begin(), located->addresses.end());
                try_next_address(ECONNREFUSED);
              });
}

void Connector::try_next_address(int last_error) {
  watch_.reset();
  all_refused_ = all_refused_ && last_error == ECONNREFUSED;
  const auto address = take_front(addresses_);
  if (!address) {
    return finish(
        std::unexpected(Fault{all_refused_ ? Fault::Kind::refused : Fault::Kind::broken,
                              fmt::format("{}: {}", target_.name(), io::error_text(last_error))}));
  }
  socket_ = io::start_connecting(*address);
  if (!socket_) return try_next_address(errno);
  watch_.emplace(loop_, socket_, io::Watch::For::writing, [this] {
    if (const int error = io::connection_error(socket_)) return try_next_address(error);
    watch_.reset();
    finish(std::move(socket_));
  });
}

void Connector::finish(std::expected<io::Fd, Fault> result) {
  std::exchange(done_, {})(std::move(result));
}

}  // namespace towline::link
