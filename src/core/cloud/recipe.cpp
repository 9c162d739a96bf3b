#include "core/cloud/recipe.hpp"

#include <algorithm>
#include <set>

#include "base/limits.hpp"
#include "base/text.hpp"

namespace towline::core {
namespace {

constexpr std::string_view kNameLetters = "abcdefghijklmnopqrstuvwxyz0123456789-.";

// The region becomes part of a host name.
bool is_plain_name(std::string_view name) {
  return !name.empty() && name.find_first_not_of(kNameLetters) == std::string_view::npos;
}

template <class Names>
Result<> validate_names(const Names& names, std::string_view what, std::string_view example) {
  std::set<std::string_view> seen;
  for (const std::string& name : names) {
    if (!is_plain_name(name)) {
      return fail("'{}' is no {}; one looks like {}", printable(name), what, example);
    }
    if (!seen.insert(name).second) return fail("the {} {} is given twice", what, name);
  }
  return {};
}

Result<> validate_tags(const pb::Recipe& recipe) {
  if (std::cmp_greater(recipe.tags_size(), limits::kInstanceTags)) {
    return fail("instances can have at most {} tags of yours", limits::kInstanceTags);
  }
  std::set<std::string_view> seen;
  for (const pb::Variable& tag : recipe.tags()) {
    const std::string& key = tag.name();
    if (key.empty() || key.starts_with("towline:") || key.starts_with("aws:")) {
      return fail("a tag's key cannot be empty, or begin with towline: or aws:, as '{}' does",
                  printable(key));
    }
    if (!seen.insert(key).second) return fail("the tag {} is given twice", printable(key));
  }
  return {};
}

}  // namespace

Result<> validate(const pb::Recipe& recipe) {
  if (recipe.image().empty() == recipe.launch_template().empty()) {
    return fail("instances need either an image or a launch template");
  }
  if (!recipe.image().empty() && recipe.instance_types().empty()) {
    return fail("an image needs an instance type too, such as c7i.large");
  }
  if (!is_plain_name(recipe.region()) || recipe.region().contains('.')) {
    return fail("'{}' is no region; one looks like eu-west-1", printable(recipe.region()));
  }
  TRY(validate_names(recipe.instance_types(), "instance type", "c7i.large"));
  TRY(validate_names(recipe.subnets(), "subnet", "subnet-0a1b2c3d"));
  TRY(validate_names(recipe.security_groups(), "security group id", "sg-0a1b2c3d"));
  const auto markets = static_cast<std::size_t>(std::max(recipe.instance_types_size(), 1)) *
                       static_cast<std::size_t>(std::max(recipe.subnets_size(), 1));
  if (markets > limits::kMarkets) {
    return fail("instance types times subnets make {} choices, and the limit is {}", markets,
                limits::kMarkets);
  }
  if (Duration{recipe.info_timeout()} < 1ms || Duration{recipe.info_timeout()} > 24h) {
    return fail("the instance info timeout must be above zero, and at most a day");
  }
  if (recipe.user_data().size() > limits::kUserDataBytes) {
    return fail("the user data has {} bytes, and EC2 takes at most {}", recipe.user_data().size(),
                limits::kUserDataBytes);
  }
  return validate_tags(recipe);
}

std::string phase_of(const pb::Allocation& instance) {
  const pb::Instance::Phase phase = instance.instance().phase();
  if (instance.is_gone() && phase != pb::Instance::TERMINATED) return "forgotten";
  if (phase == pb::Instance::SHUTTING_DOWN) return "shutting-down";
  return in_lower_case(pb::Instance::Phase_Name(phase));
}

double instance_hours(const QueueRecord& record, WallTime now) {
  double seconds = record.queue.past_instance_seconds();
  for (const auto& [number, instance] : record.open) seconds += record.seconds_of(instance, now);
  return seconds / to_seconds(1h);
}

}  // namespace towline::core
