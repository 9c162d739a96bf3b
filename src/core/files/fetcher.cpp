#include "core/files/fetcher.hpp"

#include <algorithm>

#include "base/containers.hpp"

namespace towline::core {
namespace {

constexpr Duration kFetchPause = 1s;
constexpr int kMostChanges = 5;
constexpr int kListingsPerJob = 8;  // At once. Each can be megabytes in the server's memory.

}  // namespace

void Fetcher::fetch(const Attempt& attempt, Workspace workspace) {
  const bool has_inputs = !workspace.plan.inputs.empty();
  fetches_[attempt] = {std::move(workspace)};
  if (!has_inputs) return finish(attempt, std::nullopt);
  to_list_.insert(attempt);
}

void Fetcher::abandon(const Attempt& attempt) {
  std::erase_if(arrivals_, [&](const Arrival& arrival) {
    if (arrival.attempt == attempt) {
      dock_.disk.add(attempt.job, disk::Remove{arrival.workspace.folder});
    }
    return arrival.attempt == attempt;
  });
  const auto fetch = fetches_.extract(attempt);
  if (!fetch) return;
  if (!fetch.mapped().is_furnishing) {
    dock_.disk.add(attempt.job, disk::Remove{fetch.mapped().workspace.folder});
  }
  to_list_.erase(attempt);
  retries_.erase(attempt);
  std::erase_if(listings_, [&](const auto& listing) { return listing.second == attempt; });
}

void Fetcher::on_new_link() {
  for (const auto& [number, attempt] : std::exchange(listings_, {})) to_list_.insert(attempt);
  cache_.on_new_link();
}

void Fetcher::ask() {
  for (auto next = to_list_.begin(); next != to_list_.end();) {
    const Attempt attempt = *next;
    const auto is_of_its_job = [&](const auto& each) { return each.second.job == attempt.job; };
    if (std::ranges::count_if(listings_, is_of_its_job) == kListingsPerJob) {
      next = to_list_.lower_bound({successor(attempt.job)});
      continue;
    }
    next = to_list_.erase(next);
    dock_.send(attempt, ++dock_.last_request).set_list(true);
    listings_[dock_.last_request] = attempt;
  }
  if (!full_until_) cache_.ask();
}

bool Fetcher::on_answer(Instant now, pb::FilesToWorker& answer) {
  const auto listing = listings_.extract(answer.number());
  if (!listing) return false;
  const Attempt attempt = listing.mapped();
  Workspace& workspace = fetches_.at(attempt).workspace;
  if (!answer.has_listing()) {
    on_trouble(now, attempt, answer.trouble());
  } else if (const Result<> sound =
                 check_manifest(answer.listing(), workspace.plan.inputs.size())) {
    workspace.inputs = std::make_shared<const Layout>(std::move(*answer.mutable_listing()));
    cache_.hold(attempt, workspace.inputs->manifest());
  } else {
    finish(attempt, make_trouble(pb::FileTrouble::LASTING, sound.error().message));
  }
  return true;
}

std::vector<Fetcher::Arrival> Fetcher::settle(Instant now, bool will_free_room) {
  will_free_room_ = will_free_room;
  if (is_due(full_until_, now)) full_until_.reset();
  while (const auto attempt = retries_.take_due(now)) {
    if (fetches_.at(*attempt).workspace.inputs) {
      furnish(*attempt, fetches_.at(*attempt));
    } else {
      to_list_.insert(*attempt);
    }
  }
  while (auto news = cache_.take_news()) {
    Fetch* fetch = find_in(fetches_, news->attempt);
    if (fetch == nullptr || fetch->is_furnishing) continue;
    if (!news->trouble) {
      furnish(news->attempt, *fetch);
    } else if (news->trouble->kind() != pb::FileTrouble::FULL || !may_find_room(now)) {
      on_trouble(now, news->attempt, *std::move(news->trouble));
    }
  }
  return std::exchange(arrivals_, {});
}

void Fetcher::furnish(const Attempt& attempt, Fetch& fetch) {
  const Workspace& workspace = fetch.workspace;
  fetch.is_furnishing = true;
  dock_.disk.add(
      attempt.job,
      disk::Furnish{workspace.folder, workspace.inputs, workspace.paths_of(workspace.plan.inputs),
                    cache_.sources_of(attempt), workspace.plan.only_reads_inputs},
      [this, attempt, folder = workspace.folder](Instant now, disk::Answer done) {
        Fetch* same = find_in(fetches_, attempt);
        if (same == nullptr || same->workspace.folder != folder) {
          return dock_.disk.add(attempt.job, disk::Remove{folder});
        }
        same->is_furnishing = false;
        if (done) return finish(attempt, std::nullopt);
        if (done.error().kind() == pb::FileTrouble::CHANGED) cache_.distrust(attempt);
        if (done.error().kind() != pb::FileTrouble::FULL || !may_find_room(now)) {
          return on_trouble(now, attempt, std::move(done).error());
        }
        retries_.set(attempt, now + kFetchPause);
      });
}

// Each refusal starts a pause, so that of tasks that fill the disk together only one fails at once.
bool Fetcher::may_find_room(Instant now) {
  if (full_until_) return true;
  full_until_ = now + kFetchPause;
  return cache_.drop_idle() || will_free_room_;
}

void Fetcher::on_trouble(Instant now, const Attempt& attempt, pb::FileTrouble trouble) {
  Fetch& fetch = fetches_.at(attempt);
  if (trouble.kind() == pb::FileTrouble::CHANGED && ++fetch.changes < kMostChanges) {
    cache_.release(attempt);
    fetch.workspace.inputs.reset();
    return retries_.set(attempt, now + kFetchPause);
  }
  if (trouble.kind() == pb::FileTrouble::CHANGED) {
    trouble.mutable_message()->append(fmt::format(", {} times in a row", kMostChanges));
  } else if (trouble.kind() == pb::FileTrouble::FULL) {
    cache_.distrust(attempt);  // Or what has arrived would leave no room for the next task.
    trouble.set_message(fmt::format(
        "the worker has no room for the inputs, and needs a --work-dir on a larger disk: {}",
        trouble.message()));
  }
  finish(attempt, std::move(trouble));
}

void Fetcher::finish(const Attempt& attempt, std::optional<pb::FileTrouble> trouble) {
  if (trouble) cache_.release(attempt);
  retries_.erase(attempt);
  arrivals_.push_back(
      {attempt, std::move(fetches_.extract(attempt).mapped().workspace), std::move(trouble)});
}

}  // namespace towline::core
