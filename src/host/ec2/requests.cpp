#include "host/ec2/requests.hpp"

#include <algorithm>

#include "core/cloud/api.hpp"

namespace towline::host {
namespace {

void add_token_and_tags(Form& form, const pb::Recipe& recipe, const pb::Order& order) {
  const std::string token = fmt::format("{:016x}", order.token());
  form.add("ClientToken", "towline-" + token).add("TagSpecification.1.ResourceType", "instance");
  int number = 0;
  const auto add_tag = [&](std::string_view key, std::string_view value) {
    const std::string tag = fmt::format("TagSpecification.1.Tag.{}.", ++number);
    form.add(tag + "Key", key).add_even_if_empty(tag + "Value", value);
  };
  add_tag(core::kOwnerTag, recipe.owner());
  add_tag(core::kOrderTag, token);
  for (const pb::Variable& tag : recipe.tags()) add_tag(tag.name(), tag.value());
}

}  // namespace

Form run_instances(const pb::Recipe& recipe, const pb::Order& order, const std::string& user_data) {
  const pb::Market market = order.markets().empty() ? pb::Market{} : order.markets(0);
  Form form{"RunInstances"};
  form.add("MinCount", std::to_string(std::max(order.least(), 1U)))
      .add("MaxCount", std::to_string(order.count()))
      .add("ImageId", recipe.image())
      .add("InstanceType", market.instance_type())
      .add("SubnetId", market.subnet())
      .add("InstanceMarketOptions.MarketType", recipe.is_spot() ? "spot" : "");
  add_instance_settings(form, "", recipe, user_data);
  add_token_and_tags(form, recipe, order);
  return form;
}

Form create_fleet(const pb::Recipe& recipe, const pb::Order& order, const std::string& version) {
  const std::string config = "LaunchTemplateConfigs.1.";
  Form form{"CreateFleet"};
  form.add("Type", "instant")
      .add("TargetCapacitySpecification.TotalTargetCapacity", std::to_string(order.count()))
      .add("TargetCapacitySpecification.DefaultTargetCapacityType",
           recipe.is_spot() ? "spot" : "on-demand");
  name_template(form, recipe, config + "LaunchTemplateSpecification.")
      .add(config + "LaunchTemplateSpecification.Version", version);
  for (int number = 0; const pb::Market& market : order.markets()) {
    if (market.instance_type().empty() && market.subnet().empty()) continue;
    const std::string prefix = fmt::format("{}Overrides.{}.", config, ++number);
    form.add(prefix + "InstanceType", market.instance_type())
        .add(prefix + "SubnetId", market.subnet())
        .add(prefix + "Priority", std::to_string(number));
  }

  const std::string options = recipe.is_spot() ? "SpotOptions." : "OnDemandOptions.";
  form.add(options + "AllocationStrategy",
           recipe.is_spot() ? "capacity-optimized-prioritized" : "prioritized");
  if (order.least() > 1) {
    // EC2 takes a minimum only with one of these two.
    const bool has_one_type = std::ranges::all_of(order.markets(), [&](const pb::Market& market) {
      return market.instance_type() == order.markets(0).instance_type();
    });
    form.add(options + "MinTargetCapacity", std::to_string(order.least()))
        .add(options + (has_one_type ? "SingleInstanceType" : "SingleAvailabilityZone"), "true");
  }
  add_token_and_tags(form, recipe, order);
  return form;
}

Form& name_template(Form& form, const pb::Recipe& recipe, const std::string& prefix) {
  const std::string& name = recipe.launch_template();
  const bool is_id = name.starts_with("lt-") && name.size() == 20 &&
                     name.find_first_not_of("0123456789abcdef", 3) == std::string::npos;
  return form.add(prefix + (is_id ? "LaunchTemplateId" : "LaunchTemplateName"), name);
}

void add_instance_settings(Form& form, const std::string& prefix, const pb::Recipe& recipe,
                           const std::string& user_data) {
  const std::string& profile = recipe.instance_profile();
  form.add(prefix + "InstanceInitiatedShutdownBehavior", "terminate")
      .add_list(prefix + "SecurityGroupId", recipe.security_groups())
      .add(prefix + "IamInstanceProfile." + (profile.starts_with("arn:") ? "Arn" : "Name"), profile)
      .add(prefix + "KeyName", recipe.key_name())
      .add(prefix + "UserData", to_base64(user_data));
}

}  // namespace towline::host
