#include "app/worker/will.hpp"

#include <fmt/ranges.h>

#include "app/client/client.hpp"
#include "app/worker/work.hpp"
#include "base/bytes.hpp"
#include "base/text.hpp"

namespace towline::app {
namespace {

std::string make_will(const host::ServerDir& dir, Token worker, Token job,
                      const link::InterfaceFilter& interfaces = {}) {
  std::string will;
  put(will, worker, job);
  return will +=
         fmt::format("{1}{0}{2}{0}{3}", '\0', dir.path(), fmt::join(interfaces.include, ","),
                     fmt::join(interfaces.exclude, ","));
}

}  // namespace

std::string will_of_worker(const host::ServerDir& dir, Token worker,
                           const link::InterfaceFilter& interfaces) {
  return make_will(dir, worker, {}, interfaces);
}

std::string will_of_run(const host::ServerDir& dir, Token job) { return make_will(dir, {}, job); }

void execute_will(std::string_view will) {
  Token worker{};
  Token job{};
  if (!take(will, worker, job)) return;
  const std::vector<std::string_view> parts = split(will, '\0');
  const host::ServerDir dir{std::string{parts.at(0)}};
  if (worker != Token{}) {
    return report_death(
        dir, worker,
        {link::parse_interfaces(parts.at(1)).value(), link::parse_interfaces(parts.at(2)).value()});
  }

  // If this fails, the server gives the job up by itself, only later.
  io::EventLoop loop;
  std::ignore = Client{loop, dir, Wake::never}.cancel(job, "its `towline run` was killed");
}

}  // namespace towline::app
