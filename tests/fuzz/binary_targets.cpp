// What comes from disks and peers. Past the checksums, an input is a series of messages, each
// behind a byte for its kind and two for its length, and goes into the real state machines.
#include "base/bytes.hpp"
#include "base/check.hpp"
#include "core/files/manifest.hpp"
#include "core/journal/records.hpp"
#include "core/journal/snapshot.hpp"
#include "core/model/resources.hpp"
#include "core/model/successes.hpp"
#include "core/server/server.hpp"
#include "core/stream/catalog.hpp"
#include "core/worker/worker.hpp"
#include "fuzz/targets.hpp"
#include "link/protocol/endpoint.hpp"

namespace towline::fuzz {
namespace {

void append(std::string& series, const google::protobuf::MessageLite& message,
            std::uint8_t kind = 0) {
  put(series, kind, static_cast<std::uint16_t>(message.ByteSizeLong()));
  series += message.SerializeAsString();
}

template <class Visit>
void for_each_message(std::string_view series, const Visit& visit) {
  std::uint8_t kind = 0;
  for (std::uint16_t size = 0; take(series, kind, size) && size <= series.size();) {
    visit(kind, std::string{series.substr(0, size)});
    series.remove_prefix(size);
  }
}

pb::WorkerConfig sample_config() {
  pb::WorkerConfig config;
  config.add_cpus(0);
  config.add_cpus(1);
  config.set_heartbeat(Duration{8s}.count());
  core::set_hardware(config, core::hardware_of(config));
  return config;
}

pb::TaskSpec sample_task() {
  pb::TaskSpec task;
  task.add_args("true");
  core::set_variants(task, {core::make_variant({core::make_need("cpus", kUnit / 2)})});
  return task;
}

enum Sender : std::uint8_t { client, worker, leaser, kSenders };

// A worker joins and runs the first of a graph's two tasks, and the job is listed and canceled.
std::string sample_conversation() {
  std::string series;
  pb::FromWorker message;
  *message.mutable_registration()->mutable_config() = sample_config();
  message.mutable_registration()->set_epoch(1);
  append(series, message, worker);

  pb::Request request;
  request.mutable_stage()->set_token(1);
  request.mutable_stage()->set_graph_size(2);
  for (const std::uint32_t id : {0, 1}) {
    pb::GraphTask& task = *request.mutable_stage()->add_tasks();
    task.set_id(id);
    task.set_spec(sample_task().SerializeAsString());
    if (id == 1) task.add_deps(0);
  }
  append(series, request);
  request.mutable_submit_extended()->set_token(1);
  request.mutable_submit_extended()->set_parts(1);
  request.mutable_submit_extended()->set_is_graph(true);
  append(series, request);

  pb::Progress& progress = *message.mutable_report()->add_progress();
  progress.mutable_attempt()->set_job(1);
  progress.mutable_outcome();
  append(series, message, worker);
  request.mutable_list_tasks()->set_job(1);
  request.mutable_list_tasks()->set_with_specs(true);
  request.mutable_list_tasks()->mutable_tasks()->set_kind(pb::Selector::ALL);
  append(series, request);
  request.mutable_cancel()->add_jobs(1);
  append(series, request);
  return series;
}

// A worker with a card joins, and a key that is only for leases takes the card and gives it back.
std::string sample_lease() {
  std::string series;
  pb::FromWorker message;
  pb::WorkerConfig& config = *message.mutable_registration()->mutable_config() = sample_config();
  pb::Resource& gpus = *config.mutable_hardware()->add_resources();
  gpus.set_name("gpus/nvidia");
  gpus.set_kind(pb::Resource::RANGE);
  pb::Card& card = *config.add_cards();
  card.set_name("gpu0");
  card.set_resource(gpus.name());
  card.set_label("0");
  config.set_knows_terms(true);
  config.set_pid_space("here");
  message.mutable_registration()->set_epoch(1);
  append(series, message, worker);
  message.mutable_cards()->add_cards();
  append(series, message, worker);

  pb::Request request;
  pb::LeaseRequest& lease = *request.mutable_lease();
  lease.mutable_spec()->set_machine("here");
  lease.mutable_spec()->set_secret(1);
  lease.mutable_spec()->set_owner(1);
  lease.mutable_terms()->set_count(1);
  lease.add_command("true");
  lease.set_lease(1);
  using Lease = pb::LeaseRequest;
  for (const auto verb : {Lease::ACQUIRE, Lease::LIST, Lease::SHOW_CARDS, Lease::RELEASE}) {
    lease.set_verb(verb);
    append(series, request, leaser);
  }
  return series;
}

// Gives the journal.
std::string converse(std::string_view series) {
  Now now{Instant{1h}, WallTime{1h}};
  core::Server server{now, {}, {}};
  std::string journal = core::journal::file_header();
  for_each_message(series, [&](std::uint8_t kind, const std::string& bytes) {
    const core::PeerId peer{kind};
    if (pb::Request request; kind % kSenders == client && request.ParseFromString(bytes)) {
      server.on_request(now, peer, std::move(request));
    }
    if (pb::Request request; kind % kSenders == leaser && request.ParseFromString(bytes)) {
      server.on_limited_request(now, peer, std::move(request));
    }
    if (pb::FromWorker message; kind % kSenders == worker && message.ParseFromString(bytes)) {
      server.on_message(now, peer, std::move(message));
    }
    now.instant += 1s;
    for (int writes = 0; writes < 3; ++writes) {
      const auto write = server.settle(now).write;
      if (write) server.on_written(now);
      journal += write.value_or("");
    }
  });
  return journal;
}

void server_messages(std::string_view series) { converse(series); }

void check_snapshot(const core::State& state) {
  const auto discard = [](std::string_view /*bytes*/) { return Result<>{}; };
  TOWLINE_CHECK(core::journal::write_snapshot(state, discard).has_value());
}

void journal_file(std::string_view bytes) {
  core::State state;
  core::journal::Reader reader;
  const auto apply = [&](pb::Fact fact) { state.apply(std::move(fact)); };
  std::ignore = reader.add(bytes.substr(0, bytes.size() / 2), apply);
  std::ignore = reader.add(bytes.substr(bytes.size() / 2), apply);
  check_snapshot(state);
}

void facts(std::string_view series) {
  core::State state;
  for_each_message(series, [&](std::uint8_t /*kind*/, const std::string& bytes) {
    if (pb::Fact fact; fact.ParseFromString(bytes)) state.apply(std::move(fact));
  });
  check_snapshot(state);
  core::Server{{}, std::move(state), {}}.settle({});
}

std::string facts_in(std::string_view journal) {
  std::string series;
  std::ignore = core::journal::scan(journal, [&](const pb::Fact& fact) { append(series, fact); });
  return series;
}

std::string snapshot_after(std::string_view journal) {
  core::State state;
  std::ignore = core::journal::scan(journal, [&](pb::Fact fact) { state.apply(std::move(fact)); });
  std::string snapshot;
  std::ignore = core::journal::write_snapshot(state, [&](std::string_view bytes) {
    snapshot += bytes;
    return Result<>{};
  });
  return snapshot;
}

// A worker joins, is given two tasks of an array at once, and tells of them in columns.
std::string sample_array() {
  std::string series;
  pb::FromWorker message;
  *message.mutable_registration()->mutable_config() = sample_config();
  message.mutable_registration()->set_epoch(1);
  append(series, message, worker);
  pb::Request request;
  *request.mutable_submit_extended()->mutable_task() = sample_task();
  request.mutable_submit_extended()->mutable_task()->set_submit_dir("/");
  core::write_to(*request.mutable_submit_extended()->mutable_ids(), IdSet::parse("1-9").value());
  append(series, request, client);
  for (const TaskId task : {TaskId{1}, TaskId{2}}) {
    pb::Progress success;
    core::write_to(*success.mutable_attempt(), {JobId{1}, task});
    success.set_started_at(1);
    core::append(*message.mutable_report()->mutable_successes(), success);
  }
  append(series, message, worker);
  return series;
}

void worker_messages(std::string_view series) {
  const Now now{};
  core::Worker machine{now.instant, Token{1}, sample_config(), "towline"};
  machine.on_linked(now.instant);
  for_each_message(series, [&](std::uint8_t /*kind*/, const std::string& bytes) {
    if (pb::ToWorker message; message.ParseFromString(bytes)) {
      machine.on_message(now.instant, message);
    }
    machine.settle(now);
  });
}

std::string sample_orders() {
  std::string series;
  pb::ToWorker message;
  message.mutable_welcome()->set_worker(1);
  message.mutable_welcome()->set_reconnect_timeout(Duration{1min}.count());
  append(series, message);
  *message.mutable_assign()->mutable_spec() = sample_task();
  message.mutable_assign()->add_tasks();
  append(series, message);
  message.mutable_stop()->add_attempts();
  append(series, message);
  return series;
}

void frames(std::string_view bytes) {
  link::Endpoint endpoint{1, {.own_port = 1}};
  const link::LaneId lane = endpoint.on_accepted({}, {}, {});
  endpoint.on_bytes({}, lane, bytes);
  while (const auto event = endpoint.next_event()) {
    while (endpoint.receive({}, event->link)) continue;
  }
  endpoint.on_deadline(Instant{1s});
}

std::string sample_frames() {
  std::string bytes;
  link::encode(
      link::Hello{.dialer = link::Cookie{7}, .generation = 1, .heartbeat_ms = 100, .knock_port = 1},
      bytes);
  link::encode(link::Chunk{0, link::Chunk::Kind::last_part, {}, "hello"}, bytes);
  link::encode(link::Ack{}, bytes);
  link::encode(link::Addresses{1, {{"eth0", {Ip::v4(10, 0, 0, 1), 8}}}}, bytes);
  link::encode(link::LaneDown{1}, bytes);
  return bytes;
}

void stream_file(std::string_view bytes) {
  const auto file = core::stream::Source::of(bytes);
  core::stream::Catalog catalog{[](const core::stream::Record& /*record*/) { return true; }};
  std::ignore = core::stream::read_server_uid(file);
  std::ignore = core::stream::scan(file, [&](const core::stream::Record& record) {
    TOWLINE_CHECK(record.offset + record.size <= bytes.size());
    catalog.add(0, record);
  });
  std::ignore = catalog.chunks_by_time();
}

std::string sample_stream() {
  std::string bytes = core::stream::file_header("abcdef");
  core::stream::append_record({.kind = core::stream::Kind::begin}, bytes);
  core::stream::append_record({.data = "hello"}, bytes);
  return bytes;
}

void manifest(std::string_view bytes) {
  pb::Manifest listed;
  if (!listed.ParseFromString(std::string{bytes}) || !core::check_manifest(listed, 2)) return;
  const core::Layout layout{listed};
  std::uint64_t covered = 0;
  for (const core::Slice& slice : layout.slices({"a", "b"}, 0, layout.bytes())) {
    TOWLINE_CHECK(!slice.path.starts_with('/') && !("/" + slice.path + "/").contains("/../"));
    covered += slice.size;
  }
  TOWLINE_CHECK(covered == layout.bytes());
}

std::string sample_manifest() {
  pb::Manifest listed;
  listed.add_entries()->set_kind(pb::FileEntry::FOLDER);
  pb::FileEntry& file = *listed.add_entries();
  file.set_path("data");
  file.set_size(5);
  pb::FileEntry& link = *listed.add_entries();
  link.set_kind(pb::FileEntry::LINK);
  link.set_path("latest");
  link.set_link_to("./data");
  return listed.SerializeAsString();
}

}  // namespace

std::vector<Target> binary_targets() {
  const std::string graph = converse(sample_conversation());
  const std::string array = converse(sample_array());
  return {
      {"server_messages", server_messages, {sample_conversation(), sample_array(), sample_lease()}},
      {"worker_messages", worker_messages, {sample_orders()}},
      {"journal_file", journal_file, {graph, snapshot_after(array)}},
      {"facts",
       facts,
       {facts_in(graph), facts_in(array), facts_in(converse(sample_lease())),
        facts_in(snapshot_after(graph)), facts_in(snapshot_after(array))}},
      {"manifest", manifest, {sample_manifest()}},
      {"frames", frames, {sample_frames()}},
      {"stream_file", stream_file, {sample_stream()}}};
}

}  // namespace towline::fuzz
