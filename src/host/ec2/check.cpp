#include "host/ec2/check.hpp"

#include <fmt/ranges.h>
#include <sys/utsname.h>

#include <algorithm>

#include "host/ec2/requests.hpp"
#include "host/ec2/templates.hpp"
#include "io/system.hpp"

namespace towline::host {
namespace {

std::unexpected<core::CloudFault> objection(std::string code, std::string message) {
  return std::unexpected(core::CloudFault{std::move(code), std::move(message), 400});
}

// In EC2's words.
std::string own_architecture() {
  utsname system{};
  ::uname(&system);
  return std::string_view{system.machine} == "aarch64" ? "arm64" : system.machine;
}

CloudResult<> dry_run(const AwsService& ec2, Form form) {
  const CloudResult<std::string> reply = ec2.send(form.add("DryRun", "true"));
  if (reply || reply.error().code == "DryRunOperation") return {};
  return std::unexpected(reply.error());
}

CloudResult<Architectures> look_up(const AwsService& ec2, const Form& form) {
  return parse_architectures(form.action(), TRY(ec2.send(form)));
}

// Empty if the image is only named at launch, by a parameter.
CloudResult<std::string> architecture_of(const AwsService& ec2, const std::string& image) {
  if (image.starts_with("resolve:")) return "";
  const Architectures found = TRY(look_up(ec2, Form{"DescribeImages"}.add("ImageId.1", image)));
  if (found.contains(image)) return found.at(image).front();
  return objection("InvalidAMIID.NotFound",
                   fmt::format("the image {} is not available in {}", image, ec2.region));
}

CloudResult<> check_machines(const AwsService& ec2, const pb::Recipe& recipe,
                             const std::string& image, bool fetches_program) {
  const std::string architecture = TRY(architecture_of(ec2, image));
  if (fetches_program && !architecture.empty() && architecture != own_architecture()) {
    return objection("InvalidParameterCombination",
                     fmt::format("the image {} is for {}, and the server's program for {}; choose "
                                 "another image, or put Towline in it and name it with --program",
                                 image, architecture, own_architecture()));
  }
  if (!recipe.instance_types().empty()) {
    Form form{"DescribeInstanceTypes"};
    for (const auto& [type, suited] :
         TRY(look_up(ec2, form.add_list("InstanceType", recipe.instance_types())))) {
      if (architecture.empty() || suited.empty() || std::ranges::count(suited, architecture) > 0) {
        continue;
      }
      return objection("InvalidParameterCombination",
                       fmt::format("the image {} is for {}, and the instance type {} for {}", image,
                                   architecture, type, fmt::join(suited, " or ")));
    }
  }
  if (recipe.subnets().empty()) return {};
  TRY(ec2.send(Form{"DescribeSubnets"}.add_list("SubnetId", recipe.subnets())));
  return {};
}

CloudResult<> check_fleet(const AwsService& ec2, const pb::Recipe& recipe, const pb::Order& order,
                          const TemplateVersion& source, const std::string& user_data) {
  const std::string number = std::to_string(source.number);
  if (const auto form = TRY(create_version(recipe, order, source, user_data))) {
    TRY(dry_run(ec2, *form));
    // No version has this number, so nothing is lost even if the dry run is not honoured.
    const CloudResult<> deleted = dry_run(ec2, delete_versions(recipe, {"2147483647"}));
    if (!deleted && deleted.error().code == "UnauthorizedOperation") return deleted;
  }
  return dry_run(ec2, create_fleet(recipe, order, number));
}

}  // namespace

CloudResult<> check_recipe(const AwsService& ec2, const pb::Recipe& recipe,
                           const std::string& user_data) {
  TRY(dry_run(ec2, Form{"DescribeInstances"}.add("MaxResults", "5")));
  TRY(dry_run(ec2, Form{"DescribeInstanceStatus"}.add("MaxResults", "5")));

  pb::Order order;
  order.set_token(io::random_number());
  order.set_count(1);
  pb::Market& market = *order.add_markets();
  if (!recipe.instance_types().empty()) market.set_instance_type(recipe.instance_types(0));
  if (!recipe.subnets().empty()) market.set_subnet(recipe.subnets(0));
  const bool fetches_program =
      !user_data.empty() && recipe.program().empty() && recipe.user_data().empty();

  if (recipe.launch_template().empty()) {
    TRY(check_machines(ec2, recipe, recipe.image(), fetches_program));
    return dry_run(ec2, run_instances(recipe, order, user_data));
  }
  const TemplateVersion source = TRY(survey_template(ec2, recipe)).source;
  if (source.image.empty() || (source.instance_type.empty() && recipe.instance_types().empty())) {
    return objection("MissingParameter",
                     fmt::format("the template {} names no {}", recipe.launch_template(),
                                 source.image.empty() ? "image" : "instance type; give one"));
  }
  TRY(check_machines(ec2, recipe, source.image, fetches_program));
  return check_fleet(ec2, recipe, order, source, user_data);
}

}  // namespace towline::host
