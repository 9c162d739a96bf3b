// The sheets that list a panorama's jobs, workers and so on.
#pragma once

#include "app/dashboard/sheet.hpp"
#include "survey.pb.h"

namespace towline::app {

Sheet list_jobs(const pb::Panorama& panorama);
Sheet list_workers(const pb::Panorama& panorama);
Sheet list_cards(const pb::Panorama& panorama);
// For a journal, which knows no more of the cards than who held them.
Sheet list_tenures(const pb::Panorama& panorama);
Sheet list_waiters(const pb::Panorama& panorama);
Sheet list_queues(const pb::Panorama& panorama);
Sheet list_failures(const pb::Panorama& panorama);
Sheet list_accounts(const pb::Panorama& panorama);

Cell state_cell(pb::TaskState state);
Cell state_cell(const pb::JobInfo& job);
Cell progress_cell(const pb::TaskCounts& counts);
// "lease 7 (USER)" or "job 3 (NAME)".
std::string name_holder(std::uint32_t job, bool is_lease, std::string_view name);

}  // namespace towline::app
