// The sheets about the one job or task in a panorama's closeup.
#pragma once

#include "app/dashboard/outputs.hpp"
#include "app/dashboard/sheet.hpp"
#include "survey.pb.h"

namespace towline::app {

std::vector<Sheet> describe_job(const pb::Panorama& panorama);
std::vector<Sheet> describe_task(const pb::Panorama& panorama, const OutputEnds& output);

}  // namespace towline::app
