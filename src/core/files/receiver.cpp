#include "core/files/receiver.hpp"

#include "base/containers.hpp"
#include "core/model/policy.hpp"

namespace towline::core {
namespace {

constexpr Duration kFullDiskPause = 2s;
constexpr int kMostMismatches = 3;

Result<> check_offer(const pb::Manifest& manifest, const std::vector<Root>& roots) {
  TRY(check_manifest(manifest, roots.size()));
  for (const pb::FileEntry& entry : manifest.entries()) {
    const Root& root = roots[entry.root()];
    if (root.is_log && !root.is_folder && entry.kind() != pb::FileEntry::REGULAR) {
      return fail("the task has put a folder in the place of {}", root.path);
    }
  }
  return {};
}

// With `files`, only of the roots that are among those.
disk::Paths destinations_of(const std::vector<Root>& roots, const Layout* files = nullptr) {
  disk::Paths paths(roots.size());
  if (files == nullptr) {
    std::ranges::transform(roots, paths.begin(), &Root::path);
    return paths;
  }
  for (const pb::FileEntry& entry : files->manifest().entries()) {
    if (entry.path().empty()) paths[entry.root()] = roots[entry.root()].path;
  }
  return paths;
}

disk::Paths asides_of(const std::vector<Root>& roots, const Attempt& attempt, const State& state) {
  const Job& job = state.jobs().at(attempt.job);
  disk::Paths paths(roots.size());
  if (!job.keeps_last_output(job.find(attempt.task).value())) return paths;
  std::ranges::transform(roots, paths.begin(), [&](const Root& root) {
    return root.is_log && !root.is_folder ? root.path + aside_suffix(attempt.instance - 1) : "";
  });
  return paths;
}

}  // namespace

void Receiver::expect(WorkerId worker, const Attempt& attempt) {
  if (auto plan = dock_.plan_for(worker, attempt)) {
    intakes_[attempt] = {worker, std::move(plan->outputs)};
  }
}

void Receiver::on_offer(WorkerId worker, pb::FilesFromWorker& offer) {
  const Attempt attempt = attempt_from(offer.attempt());
  auto plan = dock_.plan_for(worker, attempt);
  if (!plan) {
    *dock_.answer(worker, attempt, offer.number()).mutable_trouble() = std::move(plan).error();
    return;
  }
  Intake& intake = intakes_.try_emplace(attempt, worker, std::move(plan->outputs)).first->second;
  // An attempt that was given back can be another worker's before its parts have been dropped.
  intake.worker = worker;
  if (!std::exchange(intake.is_over, false) && intake.files && offer.number() == intake.offer) {
    intake.asked = intake.received;  // The rest was asked for on a link that is gone.
    may_pull_.insert(worker);
    if (intake.stage == Stage::answered) answer(attempt, intake);
    return;
  }
  intake.offer = offer.number();
  intake.must_drop_parts = offer.number() > 1;
  intake.refusal.reset();
  intake.mismatches = 0;
  retries_.erase(attempt);
  if (const Result<> checked = check_offer(offer.offer(), intake.roots); !checked) {
    intake.files.reset();
    return on_trouble({}, attempt, make_trouble(pb::FileTrouble::LASTING, checked.error().message));
  }
  intake.files = std::make_shared<const Layout>(std::move(*offer.mutable_offer()));
  enter(attempt, Stage::opening);
  advance(attempt);
}

void Receiver::on_chunk(WorkerId worker, const pb::FilesFromWorker& message) {
  const Attempt attempt = attempt_from(message.attempt());
  const std::string& data = message.chunk().data();
  Intake* intake = find_in(intakes_, attempt);
  if (intake == nullptr || intake->worker != worker || intake->offer != message.number() ||
      intake->stage != Stage::receiving || message.chunk().offset() != intake->received ||
      data.size() > intake->asked - intake->received) {
    return;
  }
  intake->received += data.size();
  intake->unwritten += data;
  advance(attempt);
}

void Receiver::on_changed(const Attempt& attempt) {
  Intake* intake = find_in(intakes_, attempt);
  if (intake == nullptr || dock_.state.find_active(attempt)) return;
  if (intake->is_renaming) overdue_.insert(attempt);
  intake->is_over = true;
  retries_.erase(attempt);
  enter(attempt, Stage::idle);
  advance(attempt);
}

void Receiver::advance(const Attempt& attempt) {
  Intake& intake = intakes_.at(attempt);
  if (intake.is_busy || retries_.contains(attempt)) return;
  if ((intake.is_over || intake.must_drop_parts) && intake.may_have_parts) {
    intake.may_have_parts = false;
    return run(attempt, disk::DropParts{destinations_of(intake.roots), mark_of(attempt)}, {});
  }
  intake.must_drop_parts = false;
  if (intake.is_over) {
    intakes_.erase(attempt);
  } else if (intake.stage == Stage::opening) {
    intake.may_have_parts = true;
    const std::string earlier =
        attempt.instance == 0 ? "" : mark_of({attempt.job, attempt.task, attempt.instance - 1});
    run(attempt,
        disk::OpenParts{intake.files, destinations_of(intake.roots, intake.files.get()),
                        mark_of(attempt), earlier},
        [this, attempt](Intake& opened, disk::Yield found) {
          opened.parts = std::move(found.paths);
          opened.asked = opened.received = opened.written = found.bytes;
          enter(attempt, Stage::receiving);
        });
  } else if (intake.stage == Stage::receiving && intake.written < intake.files->bytes()) {
    write(attempt, intake);
  } else if (intake.stage == Stage::receiving) {
    enter(attempt, Stage::verifying);
    run(attempt, disk::Verify{intake.files, intake.parts, true},
        [this, attempt](Intake&, const disk::Yield&) { enter(attempt, Stage::placing); });
  } else if (intake.stage == Stage::placing) {
    run(attempt,
        disk::Place{intake.parts, destinations_of(intake.roots, intake.files.get()),
                    asides_of(intake.roots, attempt, dock_.state),
                    dock_.state.jobs().at(attempt.job).submitted_at},
        [this, attempt](Intake& placed, const disk::Yield&) {
          placed.may_have_parts = false;
          enter(attempt, Stage::answered);
          answer(attempt, placed);
        });
  }
}

void Receiver::write(const Attempt& attempt, Intake& intake) {
  if (intake.unwritten.empty()) return;
  std::vector<Slice> slices =
      intake.files->slices(intake.parts, intake.written, intake.unwritten.size());
  run(attempt, disk::Write{std::move(slices), std::exchange(intake.unwritten, {})},
      [this, attempt, end = intake.received](Intake& written, const disk::Yield&) {
        stuck_.erase(attempt);
        written.written = end;
        may_pull_.insert(written.worker);
      });
}

// What comes of work for an offer that has since been replaced, or is over, is of no interest.
void Receiver::run(const Attempt& attempt, disk::Work work, Step next) {
  Intake& intake = intakes_.at(attempt);
  intake.is_busy = true;
  intake.is_renaming = std::holds_alternative<disk::Place>(work);
  dock_.disk.add(attempt.job, std::move(work),
                 [this, attempt, offer = intake.offer, next = std::move(next)](Instant now,
                                                                               disk::Answer done) {
                   Intake& same = intakes_.at(attempt);
                   same.is_busy = same.is_renaming = false;
                   overdue_.erase(attempt);
                   if (next && same.offer == offer && !same.is_over) {
                     if (!done) return on_trouble(now, attempt, done.error());
                     next(same, *std::move(done));
                   }
                   advance(attempt);
                 });
}

// With a full disk the outputs are safe on the worker, and somebody may make room.
void Receiver::on_trouble(Instant now, const Attempt& attempt, const pb::FileTrouble& trouble) {
  Intake& intake = intakes_.at(attempt);
  if (trouble.kind() == pb::FileTrouble::FULL) {
    enter(attempt, Stage::opening);
    stuck_[attempt] = trouble.message();
    retries_.set(attempt, now + kFullDiskPause);
  } else if (trouble.kind() == pb::FileTrouble::CHANGED && ++intake.mismatches < kMostMismatches) {
    enter(attempt, Stage::opening);
  } else {
    intake.refusal = make_trouble(pb::FileTrouble::LASTING, trouble.message());
    intake.must_drop_parts = true;
    enter(attempt, Stage::answered);
    answer(attempt, intake);
  }
  advance(attempt);
}

void Receiver::enter(const Attempt& attempt, Stage stage) {
  Intake& intake = intakes_.at(attempt);
  intake.stage = stage;
  intake.unwritten = std::string{};
  may_pull_.insert(intake.worker);
  if (stage == Stage::receiving) {
    receiving_[intake.worker].insert(attempt);
  } else {
    receiving_[intake.worker].erase(attempt);
  }
  if (stage == Stage::idle || stage == Stage::answered) {
    under_way_.erase(attempt);
    stuck_.erase(attempt);
  } else {
    under_way_.insert(attempt);
  }
}

void Receiver::answer(const Attempt& attempt, const Intake& intake) {
  pb::FilesToWorker& message = dock_.answer(intake.worker, attempt, intake.offer);
  if (intake.refusal) {
    *message.mutable_trouble() = *intake.refusal;
  } else {
    message.set_placed(true);
  }
}

void Receiver::settle(Instant now) {
  while (const auto attempt = retries_.take_due(now)) advance(*attempt);
  for (const WorkerId worker : std::exchange(may_pull_, {})) pull(worker);
}

// What is nearly done goes first. None takes over half the window, since its disk may hang.
void Receiver::pull(WorkerId worker) {
  std::multimap<std::uint64_t, Attempt> by_rest;
  std::uint64_t under_way = 0;
  for (const Attempt& attempt : receiving_[worker]) {
    const Intake& intake = intakes_.at(attempt);
    by_rest.emplace(intake.files->bytes() - intake.asked, attempt);
    under_way += intake.asked - intake.written;
  }
  if (by_rest.empty()) receiving_.erase(worker);
  const std::uint64_t window = dock_.window_bytes(receiving_.size());
  for (const auto& [rest, attempt] : by_rest) {
    Intake& intake = intakes_.at(attempt);
    while (intake.asked < intake.files->bytes() && under_way < window &&
           intake.asked - intake.written < window / 2) {
      auto& request = *dock_.answer(worker, attempt, intake.offer).mutable_pull();
      request.set_offset(intake.asked);
      request.set_size(std::min(dock_.chunk_bytes, intake.files->bytes() - intake.asked));
      intake.asked += request.size();
      under_way += request.size();
    }
  }
}

std::string Receiver::mark_of(const Attempt& attempt) const {
  return fmt::format("{}-{}-{}-{}", dock_.state.server_uid(), raw(attempt.job), raw(attempt.task),
                     attempt.instance);
}

// A task that has ended holds up nothing, until a retry or a bench brings it back.
std::optional<TaskKey> Receiver::overdue() const {
  for (const Attempt& attempt : overdue_) {
    const auto task = dock_.state.find(attempt.key());
    if (task && !has_ended(task->state)) return attempt.key();
  }
  return std::nullopt;
}

std::optional<std::string> Receiver::why_stuck(TaskKey first, TaskKey last) const {
  const auto stuck = stuck_.lower_bound({first.job, first.task});
  if (stuck == stuck_.end() || stuck->first.key() > last) return std::nullopt;
  return fmt::format("worker {} holds the outputs of task {} until there is room: {}",
                     raw(intakes_.at(stuck->first).worker), raw(stuck->first.task), stuck->second);
}

std::optional<std::string> Receiver::why_waiting(TaskKey first, TaskKey last) const {
  const auto attempt = under_way_.lower_bound({first.job, first.task});
  if (attempt == under_way_.end() || attempt->key() > last) return std::nullopt;
  return fmt::format("the outputs of task {} are on their way from worker {}", raw(attempt->task),
                     raw(intakes_.at(*attempt).worker));
}

}  // namespace towline::core
