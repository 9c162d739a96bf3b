// bench_fleet SERVER_DIR WORKERS TASK_TIME [wait]
//
// Many unequal workers in one process, each on a real connection. Their tasks only pretend to run,
// for about that time. It ends when the server dismisses them. It fails if a link breaks first,
// unless they are to `wait`: then they register again, as holding nothing.
#include <fmt/format.h>

#include <map>
#include <span>

#include "app/client/locator.hpp"
#include "base/duration.hpp"
#include "base/text.hpp"
#include "core/model/resources.hpp"
#include "core/model/successes.hpp"
#include "io/system.hpp"
#include "link/net/transport.hpp"
#include "node/roles.hpp"
#include "node/worker_node.hpp"
#include "worker.pb.h"

namespace towline {
namespace {

constexpr Duration kHeartbeat = 8s;

pb::WorkerConfig random_config(Random& random, bool waits) {
  const std::uint32_t cpus = 16U << random.below(4);
  const std::uint32_t gpus = random.one_in(4) ? 4U << random.below(2) : 0;
  pb::Hardware hardware;
  for (const auto& [name, units] : {std::pair{"cpus", cpus}, {"gpus", gpus}}) {
    if (units == 0) continue;
    pb::Resource& resource = *hardware.add_resources();
    resource.set_name(name);
    resource.set_kind(pb::Resource::RANGE);
    resource.set_last(units - 1);
  }
  pb::Resource& memory = *hardware.add_resources();
  memory.set_name("mem");
  memory.set_kind(pb::Resource::SUM);
  memory.set_size(cpus * (2048U << random.below(3)) * kUnit);

  pb::WorkerConfig config;
  core::set_hardware(config, hardware);
  config.set_hostname("simulated");
  config.set_heartbeat(kHeartbeat.count());
  config.set_knows_own_specs(true);
  if (!waits) config.set_on_server_lost(pb::WorkerConfig::STOP);  // A stall of 16 s loses it.
  return config;
}

class Fleet {
 public:
  Fleet(const host::ServerDir& dir, std::uint32_t size, Duration task_time, bool waits)
      : task_time_(task_time),
        waits_(waits),
        transport_(loop_, {.locate = app::make_locator(dir, node::kWorkerRole, app::Wake::never)}) {
    while (workers_.size() < size) {
      Worker worker;
      worker.registration.set_token(random_.nonzero() ^ io::random_number());
      *worker.registration.mutable_config() = random_config(random_, waits);
      dial(std::move(worker));
    }
  }

  // False if a worker lost its link.
  bool run() {
    while (!workers_.empty()) {
      const Now now = io::now();
      while (const auto event = endpoint().next_event()) {
        if (workers_.contains(event->link) && !on_event(now, *event)) return false;
      }
      end_tasks(now);
      while (const auto link = renewals_.take_due(now.instant)) renew(now, *link);
      for (auto& [link, message] : std::exchange(reports_, {})) send(link, message);
      const Deadline next_end = tasks_.empty() ? Deadline{} : tasks_.begin()->first;
      transport_.wait(earliest({next_end, renewals_.next(), now.instant + 1s}));
    }
    transport_.close();
    return true;
  }

 private:
  struct Worker {
    pb::FromWorker::Register registration;
    std::uint64_t reports = 0;
  };

  link::Endpoint& endpoint() { return transport_.endpoint(); }

  void dial(Worker worker) {
    const link::DialOptions options =
        waits_ ? node::dial_options_for(worker.registration.config(), {}) : link::DialOptions{};
    workers_[endpoint().dial(io::instant(), options)] = std::move(worker);
  }

  void send(link::LinkId link, const pb::FromWorker& message) {
    if (workers_.contains(link)) endpoint().send(link, message.SerializeAsString());
  }

  bool on_event(Now now, const link::Event& event) {
    using enum link::Event::Kind;
    if (event.kind == opened) {
      pb::FromWorker::Register& registration = workers_.at(event.link).registration;
      registration.set_epoch(registration.epoch() + 1);
      pb::FromWorker message;
      *message.mutable_registration() = registration;
      send(event.link, message);
      renewals_.set(event.link, now.instant + (kHeartbeat / 2));
    } else if (event.kind != readable && !waits_) {
      fmt::print(stderr, "A link broke: {}\n", event.fault.detail);
      return false;
    } else if (event.kind == lost || event.kind == closed) {
      renewals_.erase(event.link);
      dial(std::move(workers_.extract(event.link).mapped()));
      return true;
    }
    pb::ToWorker message;
    while (const auto bytes = endpoint().receive(now.instant, event.link)) {
      if (message.ParseFromString(*bytes)) on_message(now, event.link, message);
    }
    return true;
  }

  void on_message(Now now, link::LinkId link, const pb::ToWorker& message) {
    if (message.has_farewell()) workers_.erase(link);
    if (!workers_.contains(link)) return;
    pb::FromWorker::Register& registration = workers_.at(link).registration;
    if (message.has_welcome()) {
      registration.set_worker(message.welcome().worker());
      registration.set_server_uid(message.welcome().server_uid());
    }
    if (message.has_dismiss()) {
      pb::FromWorker leave;
      leave.mutable_leave()->set_token(registration.token());
      leave.mutable_leave()->set_reason(pb::STOPPED);
      send(link, leave);
    }
    for (const auto& task : message.assign().tasks()) {
      pb::Progress progress;
      core::write_to(*progress.mutable_attempt(),
                     {JobId{message.assign().job()}, TaskId{task.id()}, task.instance()});
      progress.set_started_at(to_unix_ns(now.wall));
      // A real worker does not tell of a start either, if it can tell of the end.
      if (task_time_ > 0s) *report_of(link).add_progress() = progress;
      tasks_.emplace(now.instant + random_.between(task_time_ / 2, task_time_ * 3 / 2),
                     std::pair{link, std::move(progress)});
    }
  }

  void end_tasks(Now now) {
    while (!tasks_.empty() && tasks_.begin()->first <= now.instant) {
      auto [link, progress] = std::move(tasks_.extract(tasks_.begin()).mapped());
      progress.set_ran_for(to_unix_ns(now.wall) - progress.started_at());
      progress.mutable_usage()->set_cpu_seconds(0.001F);
      progress.mutable_usage()->set_peak_kib(1000);
      if (workers_.contains(link)) core::append(*report_of(link).mutable_successes(), progress);
    }
  }

  pb::Report& report_of(link::LinkId link) {
    pb::Report& report = *reports_[link].mutable_report();
    if (report.number() == 0) report.set_number(++workers_.at(link).reports);
    return report;
  }

  void renew(Now now, link::LinkId link) {
    pb::FromWorker message;
    message.mutable_renew();
    send(link, message);
    renewals_.set(link, now.instant + (kHeartbeat / 2));
  }

  Duration task_time_;
  bool waits_;
  Random random_{1};
  io::EventLoop loop_;
  link::Transport transport_;
  std::map<link::LinkId, Worker> workers_;
  std::multimap<Instant, std::pair<link::LinkId, pb::Progress>> tasks_;  // By their end.
  std::map<link::LinkId, pb::FromWorker> reports_;
  Agenda<link::LinkId> renewals_;
};

int run(std::span<char*> args) {
  const bool waits = args.back() == std::string_view{"wait"};
  if (waits) args = args.first(args.size() - 1);
  const auto size = args.size() == 4 ? parse_uint(args[2]) : std::nullopt;
  const auto task_time = parse_duration(args.back());
  if (!size || !task_time) {
    fmt::print(stderr, "Usage: bench_fleet SERVER_DIR WORKERS TASK_TIME [wait]\n");
    return 2;
  }
  io::raise_open_file_limit();
  return Fleet{host::ServerDir{args[1]}, *size, *task_time, waits}.run() ? 0 : 1;
}

}  // namespace
}  // namespace towline

int main(int argc, char** argv) { std::quick_exit(towline::run({argv, argv + argc})); }
