#include "host/ec2/client.hpp"

#include "base/limits.hpp"
#include "host/ec2/check.hpp"
#include "host/ec2/requests.hpp"
#include "host/ec2/templates.hpp"
#include "io/system.hpp"

namespace towline::host {
namespace {

using CallKind = core::CloudCall::Kind;

CloudResult<core::CloudAnswer> ask_ec2(const AwsService& ec2, const Form& form) {
  return parse_answer(form.action(), TRY(ec2.send(form)));
}

CloudResult<core::CloudAnswer> launch_order(const AwsService& ec2, const pb::Recipe& recipe,
                                            const pb::Order& order, const std::string& user_data) {
  const bool is_fleet = !recipe.launch_template().empty();
  auto answer = is_fleet ? launch_fleet(ec2, recipe, order, user_data)
                         : ask_ec2(ec2, run_instances(recipe, order, user_data));
  if (!answer) return answer;
  for (core::InstanceReport& instance : answer->instances) {
    instance.owner = recipe.owner();
    instance.token = order.token();
  }
  return answer;
}

CloudResult<core::CloudAnswer> carry_out(const AwsService& ec2, const core::CloudCall& call,
                                         const std::string& user_data) {
  const pb::Recipe& recipe = call.queue.spec().recipe();
  if (user_data.size() > limits::kUserDataBytes) {
    return std::unexpected(core::CloudFault{
        "InvalidParameterValue",
        fmt::format("the user data would have {} bytes, and EC2 allows {}; move long commands "
                    "into the image",
                    user_data.size(), limits::kUserDataBytes),
        400});
  }
  switch (call.kind) {
    case CallKind::launch:
      return launch_order(ec2, recipe, call.queue.order(), user_data);
    case CallKind::list:
      return ask_ec2(ec2, Form{"DescribeInstances"}
                              .add("Filter.1.Name", fmt::format("tag:{}", core::kOwnerTag))
                              .add_even_if_empty("Filter.1.Value.1", recipe.owner())
                              .add("MaxResults", "1000")
                              .add("NextToken", call.page));
    case CallKind::terminate:
      return ask_ec2(ec2, Form{"TerminateInstances"}.add_list("InstanceId", call.ids));
    case CallKind::health:
      // Without ids, EC2 would tell of every instance in the account.
      if (call.ids.empty()) return {};
      return ask_ec2(ec2, Form{"DescribeInstanceStatus"}.add_list("InstanceId", call.ids));
    case CallKind::check:
      TRY(check_recipe(ec2, recipe, user_data));
      return {};
  }
  return {};
}

bool blames_credentials(const core::CloudFault& fault) {
  return fault.code == "RequestExpired" || fault.code.starts_with("ExpiredToken") ||
         fault.code == "AuthFailure";
}

}  // namespace

core::CloudAnswer Ec2::call(const core::CloudCall& call, const std::string& user_data,
                            Duration timeout) {
  const pb::Recipe& recipe = call.queue.spec().recipe();
  const Result<AwsService> ec2 = service_for(recipe, io::instant() + timeout);
  if (!ec2) return {.faults = {not_sent(ec2.error().message)}};
  CloudResult<core::CloudAnswer> answer = carry_out(*ec2, call, user_data);
  if (answer) return *std::move(answer);
  if (blames_credentials(answer.error())) keyring_.forget(recipe.profile());
  return {.faults = {std::move(answer).error()}};
}

Result<AwsService> Ec2::service_for(const pb::Recipe& recipe, Instant deadline) {
  const Profile profile = TRY(read_profile(recipe.profile()));
  const std::string region =
      recipe.region().empty() ? TRY(default_region(recipe.profile())) : recipe.region();
  const std::string url = TRY(endpoint_of("ec2", region, profile));
  const AwsCredentials keys = TRY(keyring_.get(recipe.profile(), region, deadline));
  return AwsService{"ec2", region, url, trusted_roots_of(profile), keys, deadline};
}

Result<std::string> default_region(const std::string& profile) {
  std::string region = aws_variable("AWS_REGION");
  if (region.empty()) region = aws_variable("AWS_DEFAULT_REGION");
  if (region.empty()) region = TRY(read_profile(profile))["region"];
  if (region.empty()) return fail("no region is set; give one with --region, or set AWS_REGION");
  return region;
}

}  // namespace towline::host
