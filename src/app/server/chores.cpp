#include "app/server/chores.hpp"

#include <fcntl.h>

#include <nlohmann/json.hpp>

#include "io/files.hpp"

namespace towline::app {
namespace {

using Json = nlohmann::json;

// What the planner has before it, as plain values, so that another thread can put them into words.
struct Dump {
  struct Worker {
    WorkerId id{};
    bool is_open = false;
    bool is_reserved = false;
    std::size_t tasks = 0;
    double load = 0;
  };
  struct Line {
    std::shared_ptr<const core::Shape> shape;
    std::int32_t priority = 0;
    std::uint64_t tasks = 0;
  };

  Duration longest_step{};
  std::vector<Worker> workers;
  std::vector<Line> lines;
  std::map<core::ResourceId, std::string> resources;
};

Dump take_dump(const core::Server& server, Duration longest_step) {
  Dump dump{longest_step};
  for (const auto& [id, seat] : server.planner().seats()) {
    dump.workers.push_back({id, seat.is_open, server.planner().is_reserved(id),
                            seat.worker->held.size(), seat.load()});
  }
  for (const auto& [id, line] : server.state().ready().lines()) {
    const auto& [priority, bucket] = *line.buckets.begin();
    dump.lines.push_back({line.shape, priority, bucket.tasks});
    for (const core::Variant& variant : line.shape->variants) {
      for (const core::Need& need : variant.needs) {
        dump.resources.try_emplace(need.resource, server.state().shapes().name_of(need.resource));
      }
    }
  }
  return dump;
}

Json to_json(const core::Variant& variant, const Dump& dump) {
  Json needs = Json::object();
  for (const core::Need& need : variant.needs) {
    needs[dump.resources.at(need.resource)] = need.amount == 0 ? "all" : format_amount(need.amount);
  }
  return {{"resources", needs}, {"nodes", variant.nodes}, {"weight", variant.weight}};
}

Result<> write_dump(const Dump& dump, const std::string& path) {
  Json state{{"longest_step_seconds", to_seconds(dump.longest_step)},
             {"workers", Json::array()},
             {"ready", Json::array()}};
  for (const Dump::Worker& worker : dump.workers) {
    state["workers"].push_back({{"id", raw(worker.id)},
                                {"takes_tasks", worker.is_open},
                                {"is_reserved", worker.is_reserved},
                                {"tasks", worker.tasks},
                                {"load", worker.load}});
  }
  for (const Dump::Line& line : dump.lines) {
    Json variants = Json::array();
    for (const core::Variant& each : line.shape->variants) variants.push_back(to_json(each, dump));
    state["ready"].push_back(
        {{"variants", variants}, {"top_priority", line.priority}, {"tasks", line.tasks}});
  }
  const std::string text =
      Json{{"tako", state}}.dump(2, ' ', false, Json::error_handler_t::replace);
  const io::Fd file = TRY(io::open_file(path, O_WRONLY | O_CREAT | O_TRUNC));
  if (io::write_all(file.get(), text + "\n")) return {};
  return io::fail_with_errno("cannot write {}", path);
}

}  // namespace

void Chores::start(const core::Chore& chore) {
  const auto answer = [this, asker = chore.asker](const Result<>& done) {
    server_.on_chore_done(asker, done ? Result<pb::Reply>{} : std::unexpected(done.error()));
  };
  if (chore.request.has_prune_journal()) return journal_.prune(answer);
  if (chore.request.has_debug_dump()) {
    return dumper_.run([dump = take_dump(server_, loop_.longest_step()),
                        path = chore.request.debug_dump()] { return write_dump(dump, path); },
                       answer);
  }
  journal_.read(chore.request.read_journal(),
                [this, answer, asker = chore.asker](Result<pb::Reply::JournalBytes> piece) {
                  if (!piece) return answer(std::unexpected(piece.error()));
                  pb::Reply reply;
                  *reply.mutable_journal() = *std::move(piece);
                  server_.on_chore_done(asker, std::move(reply));
                });
}

}  // namespace towline::app
