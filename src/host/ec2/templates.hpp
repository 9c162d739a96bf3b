// Launches from a template. CreateFleet takes user data only from there, so a launch makes a
// version of its own, and deletes it once the order needs no repeat.
//
// Such a version names its queue and its order in its description. That is how a repeat finds it
// and makes the same request, and how the queue's next launch finds one that a crash left behind.
#pragma once

#include <string>
#include <vector>

#include "cloud.pb.h"
#include "host/ec2/query.hpp"

namespace towline::host {

struct TemplateSurvey {
  TemplateVersion source;               // The one that the recipe means.
  std::vector<TemplateVersion> drafts;  // Those that this queue has made.
};

CloudResult<TemplateSurvey> survey_template(const AwsService& ec2, const pb::Recipe& recipe);

// None if the source will do as it is.
CloudResult<std::optional<Form>> create_version(const pb::Recipe& recipe, const pb::Order& order,
                                                const TemplateVersion& source,
                                                const std::string& user_data);
Form delete_versions(const pb::Recipe& recipe, const std::vector<std::string>& numbers);

CloudResult<core::CloudAnswer> launch_fleet(const AwsService& ec2, const pb::Recipe& recipe,
                                            const pb::Order& order, const std::string& user_data);

}  // namespace towline::host
