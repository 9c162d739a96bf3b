#include "core/files/sender.hpp"

#include "base/containers.hpp"
#include "core/model/summaries.hpp"

namespace towline::core {
namespace {

// An input that lies in an output folder and was not touched must not come back: it would undo
// what others have written there since.
pb::Manifest without_untouched(pb::Manifest outputs, const Workspace& workspace) {
  if (!workspace.inputs) return outputs;
  std::map<std::string, const pb::FileEntry*> given;
  for (const pb::FileEntry& entry : workspace.inputs->manifest().entries()) {
    given[path_below(workspace.plan.inputs[entry.root()].local, entry.path())] = &entry;
  }
  pb::Manifest changed;
  for (pb::FileEntry& entry : *outputs.mutable_entries()) {
    const auto* input =
        find_in(given, path_below(workspace.plan.outputs.at(entry.root()).local, entry.path()));
    const bool is_untouched = input != nullptr && entry.kind() == pb::FileEntry::REGULAR &&
                              (*input)->digest() == entry.digest() &&
                              (*input)->mode() == entry.mode() &&
                              (*input)->modified_at() == entry.modified_at();
    if (!is_untouched) *changed.add_entries() = std::move(entry);
  }
  return changed;
}

// A task is said to have lost files only if its own exit was good.
bool has_exited_well(const pb::Outcome& outcome) {
  return is_success(outcome) || outcome.kind() == pb::Outcome::FILES_LOST;
}

void add_loss(pb::Outcome& outcome, std::string_view what, std::string_view why) {
  const std::string earlier = is_success(outcome) ? "" : explain(outcome) + ", and ";
  outcome = make_outcome(pb::Outcome::FILES_LOST, 0,
                         fmt::format("{}{} could not be brought back: {}", earlier, what, why));
}

}  // namespace

void Sender::send(pb::Progress result, Workspace workspace) {
  const Attempt attempt = attempt_from(result.attempt());
  const bool is_stopped = result.outcome().kind() == pb::Outcome::STOPPED;
  const bool has_outputs = !workspace.plan.outputs.empty();
  parcels_[attempt] = {std::move(result), std::move(workspace)};
  has_outputs && !is_stopped ? pack(attempt) : finish(attempt);
}

void Sender::hurry(const Attempt& attempt) {
  if (Parcel* parcel = find_in(parcels_, attempt)) {
    *parcel->result.mutable_outcome() = make_outcome(pb::Outcome::STOPPED);
    finish(attempt);
  }
}

Sender::Parcel* Sender::find(const Attempt& attempt, std::uint64_t offer) {
  Parcel* parcel = find_in(parcels_, attempt);
  return parcel != nullptr && parcel->offer == offer ? parcel : nullptr;
}

void Sender::pack(const Attempt& attempt) {
  const Parcel& parcel = parcels_.at(attempt);
  const bool gives_outputs = parcel.offer == 1 && has_exited_well(parcel.result.outcome());
  disk::List list{.roots = parcel.workspace.plan.outputs,
                  .omits_bad = gives_outputs,
                  .may_lack_roots = !is_success(parcel.result.outcome())};
  for (Root& root : list.roots) {
    root.path = gives_outputs || root.is_log ? path_below(parcel.workspace.folder, root.local) : "";
    root.is_declared = root.is_declared && !root.is_log;
  }
  dock_.disk.add(attempt.job, std::move(list),
                 [this, attempt, offer = parcel.offer](Instant, disk::Answer done) {
                   Parcel* same = find(attempt, offer);
                   if (same == nullptr) return;
                   if (!done) return on_trouble(attempt, done.error());
                   if (!done->omissions.empty()) {
                     add_loss(*same->result.mutable_outcome(), "some of its outputs",
                              done->omissions);
                   }
                   same->files = std::make_shared<const Layout>(
                       without_untouched(std::move(done->manifest), same->workspace));
                   if (same->files->manifest().entries().empty()) return finish(attempt);
                   to_offer_.push_back(attempt);
                 });
}

void Sender::on_new_link() {
  to_offer_.clear();
  for (auto& [attempt, parcel] : parcels_) {
    parcel.pulls.clear();
    to_offer_.push_back(attempt);
  }
}

void Sender::offer() {
  for (const Attempt& attempt : std::exchange(to_offer_, {})) {
    const Parcel* parcel = find_in(parcels_, attempt);
    if (parcel == nullptr || !parcel->files) continue;
    *dock_.send(attempt, parcel->offer).mutable_offer() = parcel->files->manifest();
  }
}

void Sender::on_answer(const pb::FilesToWorker& answer) {
  const Attempt attempt = attempt_from(answer.attempt());
  Parcel* parcel = find(attempt, answer.number());
  if (parcel == nullptr || !parcel->files) return;
  if (answer.has_pull()) {
    parcel->pulls.push_back(answer.pull());
    read(attempt);
  } else if (answer.placed()) {
    finish(attempt);
  } else if (answer.has_trouble()) {
    on_trouble(attempt, answer.trouble());
  }
}

// One at a time, since the server takes them only in order.
void Sender::read(const Attempt& attempt) {
  Parcel& parcel = parcels_.at(attempt);
  if (parcel.is_reading || parcel.pulls.empty()) return;
  parcel.is_reading = true;
  const pb::FilesToWorker::Pull pull = take_front(parcel.pulls).value();
  disk::Read work{parcel.files->slices(parcel.workspace.paths_of(parcel.workspace.plan.outputs),
                                       pull.offset(), pull.size())};
  dock_.disk.add(
      attempt.job, std::move(work),
      [this, attempt, offer = parcel.offer, offset = pull.offset()](Instant, disk::Answer done) {
        Parcel* same = find(attempt, offer);
        if (same == nullptr) return;
        if (!done) return on_trouble(attempt, done.error());
        dock_.tally.set_output_bytes(dock_.tally.output_bytes() + done->data.size());
        pb::FilesFromWorker::Chunk& chunk = *dock_.send(attempt, offer).mutable_chunk();
        chunk.set_offset(offset);
        chunk.set_data(std::move(done->data));
        same->is_reading = false;
        read(attempt);
      });
}

void Sender::on_trouble(const Attempt& attempt, const pb::FileTrouble& trouble) {
  if (trouble.kind() == pb::FileTrouble::UNWANTED) return hurry(attempt);
  Parcel& parcel = parcels_.at(attempt);
  if (parcel.offer > 1) return finish(attempt);
  pb::Outcome& outcome = *parcel.result.mutable_outcome();
  const bool had_outputs = has_exited_well(outcome);
  add_loss(outcome, had_outputs ? "its outputs" : "its stdout and stderr", trouble.message());
  if (!had_outputs) return finish(attempt);
  parcel = {std::move(parcel.result), std::move(parcel.workspace), parcel.offer + 1};
  pack(attempt);
}

void Sender::finish(const Attempt& attempt) {
  Parcel parcel = std::move(parcels_.extract(attempt).mapped());
  dock_.disk.add(attempt.job, disk::Remove{std::move(parcel.workspace.folder)});
  results_.push_back(std::move(parcel.result));
}

std::vector<Attempt> Sender::results_held() const {
  std::vector<Attempt> attempts;
  attempts.reserve(parcels_.size() + results_.size());
  for (const auto& [attempt, parcel] : parcels_) attempts.push_back(attempt);
  for (const pb::Progress& result : results_) attempts.push_back(attempt_from(result.attempt()));
  return attempts;
}

}  // namespace towline::core
