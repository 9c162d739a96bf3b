#include "app/worker/will.hpp"

#include "app/client/client.hpp"
#include "app/worker/work.hpp"
#include "base/bytes.hpp"

namespace towline::app {
namespace {

std::string make_will(const host::ServerDir& dir, Token worker, Token job) {
  std::string will;
  put(will, worker, job);
  return will += dir.path();
}

}  // namespace

std::string will_of_worker(const host::ServerDir& dir, Token worker) {
  return make_will(dir, worker, {});
}

std::string will_of_run(const host::ServerDir& dir, Token job) { return make_will(dir, {}, job); }

void execute_will(std::string_view will) {
  Token worker{};
  Token job{};
  if (!take(will, worker, job)) return;
  const host::ServerDir dir{std::string{will}};
  if (worker != Token{}) return report_death(dir, worker);

  // If this fails, the server gives the job up by itself, only later.
  io::EventLoop loop;
  std::ignore = Client{loop, dir, Wake::never}.cancel(job, "its `towline run` was killed");
}

}  // namespace towline::app
