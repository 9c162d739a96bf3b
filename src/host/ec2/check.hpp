// Finds what is wrong with a recipe, without launching anything.
#pragma once

#include <string>

#include "cloud.pb.h"
#include "host/ec2/query.hpp"

namespace towline::host {

CloudResult<> check_recipe(const AwsService& ec2, const pb::Recipe& recipe,
                           const std::string& user_data);

}  // namespace towline::host
