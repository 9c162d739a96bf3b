#include "app/cli/input/recipe_flags.hpp"

#include "app/cli/input/values.hpp"
#include "base/text.hpp"
#include "core/cloud/recipe.hpp"
#include "host/boot/server_host.hpp"
#include "host/ec2/client.hpp"

namespace towline::app {
namespace {

// Each time, it takes one name or several with commas between them.
void add_name_list(Syntax& syntax, std::string name, std::string value_name,
                   google::protobuf::RepeatedPtrField<std::string>& names, std::string help) {
  syntax.parameters.push_back({std::move(name), std::move(value_name), std::move(help),
                               [&names](std::string_view text) -> Result<> {
                                 for (const std::string_view each : split(text, ',')) {
                                   names.Add(std::string{trim(each)});
                                 }
                                 return {};
                               },
                               true});
}

Result<std::string> parse_host_and_port(std::string_view text) {
  TRY(host::parse_server_host(text));
  return std::string{text};
}

Result<std::string> parse_installed_program(std::string_view text) {
  const bool is_relative = text.contains('/') && !text.starts_with('/');
  if (!is_relative && !text.ends_with('/')) return parse_path(text);
  return fail(
      "'{}' is not the absolute path of a program in the image, such as /usr/local/bin/towline; "
      "without --program, instances fetch it from the server",
      text);
}

template <class Set>
Parameter parameter_for(std::string name, std::string value_name, Set set, std::string help) {
  return {std::move(name), std::move(value_name), std::move(help), std::move(set)};
}

}  // namespace

void RecipeFlags::declare(Syntax& syntax) {
  Syntax own;
  own.option("--image", "AMI", *recipe_.mutable_image(), parse_path, "The instances' image");
  own.option("--launch-template", "NAME[:VERSION]", template_, parse_path, "In place of --image")
      .excludes("--image");
  add_name_list(own, "--instance-type", "TYPES", *recipe_.mutable_instance_types(),
                "The best first; the next is tried when one has no capacity");
  add_name_list(own, "--subnet", "IDS", *recipe_.mutable_subnets(), "Likewise");
  own.parameters.push_back(parameter_for(
      "--spot", "",
      [this](std::string_view) {
        recipe_.set_is_spot(true);
        return Result<>{};
      },
      "Launch spot instances"));
  own.option("--region", "NAME", *recipe_.mutable_region(), parse_path,
             "Where to launch [AWS_REGION, or the profile's]");
  own.option("--aws-profile", "NAME", *recipe_.mutable_profile(), parse_path,
             "Whose credentials the server uses [as its environment says]");
  add_name_list(own, "--security-group", "IDS", *recipe_.mutable_security_groups(),
                "The instances' security groups");
  own.option("--instance-profile", "NAME", *recipe_.mutable_instance_profile(), parse_path,
             "The instances' IAM instance profile");
  own.option("--key-name", "NAME", *recipe_.mutable_key_name(), parse_path, "A key pair, for ssh");
  own.repeated("--tag", "KEY=VALUE", tags_, parse_variable, "A tag for each instance");
  own.parameters.push_back(parameter_for(
      "--instance-info-timeout", "TIME",
      [this](std::string_view text) -> Result<> {
        recipe_.set_info_timeout(TRY(parse_positive_duration(text)).count());
        return {};
      },
      "How long a new instance may be missing from EC2's lists [90s]"));
  own.option("--program", "PATH", *recipe_.mutable_program(), parse_installed_program,
             "Where the image has Towline [it is fetched from the server]");
  own.option("--server-host", "HOST[:PORT]", *recipe_.mutable_server_host(), parse_host_and_port,
             "By which instances reach the server [its own name, addresses and port]");
  own.parameters.push_back(parameter_for(
      "--shared-disk", "",
      [this](std::string_view) {
        recipe_.set_has_shared_disk(true);
        return Result<>{};
      },
      "The instances see your files at the same paths"));

  for (Parameter& parameter : own.parameters) {
    parameter.help = "EC2: " + parameter.help;
    parameter.accept = [this, accept = parameter.accept, name = parameter.name](auto text) {
      given_ = name;
      return accept(text);
    };
  }
  syntax.parameters.splice(syntax.parameters.end(), own.parameters);
}

Result<pb::Recipe> RecipeFlags::make_recipe() const {
  pb::Recipe recipe = recipe_;
  if (recipe.image().empty() && template_.empty()) {
    return fail("an EC2 queue needs --image AMI or --launch-template NAME");
  }
  if (template_.empty() && recipe.instance_types().empty()) {
    return fail("--image needs --instance-type too, such as c7i.large");
  }
  set_launch_template(recipe, template_);
  recipe.mutable_tags()->Add(tags_.begin(), tags_.end());
  if (recipe.info_timeout() == 0) recipe.set_info_timeout(core::kDefaultInfoTimeout.count());
  if (recipe.region().empty()) recipe.set_region(TRY(host::default_region(recipe.profile())));
  return recipe;
}

void set_launch_template(pb::Recipe& recipe, std::string_view text) {
  const std::size_t colon = text.find(':');
  recipe.set_launch_template(std::string{text.substr(0, colon)});
  if (colon != std::string_view::npos) {
    recipe.set_template_version(std::string{text.substr(colon + 1)});
  }
}

}  // namespace towline::app
