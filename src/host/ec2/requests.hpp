// The forms that launch instances. Each depends on its arguments alone, so a repeat is the same.
#pragma once

#include <string>

#include "cloud.pb.h"
#include "host/ec2/form.hpp"

namespace towline::host {

Form run_instances(const pb::Recipe& recipe, const pb::Order& order, const std::string& user_data);
Form create_fleet(const pb::Recipe& recipe, const pb::Order& order, const std::string& version);

// Adds the template's name or id, whichever the recipe has.
Form& name_template(Form& form, const pb::Recipe& recipe, const std::string& prefix = "");
// Adds what RunInstances and a template's data have in common.
void add_instance_settings(Form& form, const std::string& prefix, const pb::Recipe& recipe,
                           const std::string& user_data);

}  // namespace towline::host
