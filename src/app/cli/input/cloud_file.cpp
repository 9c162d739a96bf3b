#include "app/cli/input/cloud_file.hpp"

#include <algorithm>

#include "app/cli/input/recipe_flags.hpp"
#include "app/cli/input/toml_field.hpp"
#include "app/cli/input/values.hpp"
#include "base/limits.hpp"
#include "core/cloud/recipe.hpp"
#include "core/slurm/nodes.hpp"

namespace towline::app {
namespace {

constexpr int kTicksPerPoll = 12;
constexpr int kLeastPollsPerHeartbeat = 3;

Result<std::string> parse_label(std::string_view text) {
  constexpr std::string_view kLetters =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";
  if (text.empty() || text.size() > limits::kQueueNameBytes ||
      text.find_first_not_of(kLetters) != std::string_view::npos) {
    return fail("a name is 1 to {} letters, digits, - and _", limits::kQueueNameBytes);
  }
  return std::string{text};
}

// Slurm runs its programs with no PATH, and in any directory.
Result<std::string> parse_absolute_path(std::string_view text) {
  if (!text.starts_with('/')) return fail("it must be an absolute path");
  return std::string{text};
}

Result<Duration> parse_span(std::string_view text) {
  const Duration span = TRY(parse_with_units(text));
  if (span < 100ms || span > 24h) return fail("it must be from 100ms to 24h");
  return span;
}

Result<bool> parse_strategy(std::string_view text) {
  return parse_choice<bool>(text, {{"all-or-nothing", true}, {"best-effort", false}});
}

Read<> read_names(const Field& field, std::string_view example,
                  google::protobuf::RepeatedPtrField<std::string>& names) {
  return field.for_each_item(example, [&](const Field& item) -> Read<> {
    names.Add(TRY(item.text()));
    return {};
  });
}

Read<> read_recipe_field(const Field& field, pb::Recipe& recipe) {
  if (field.key == "instance_types") {
    return read_names(field, R"(["c7i.large"])", *recipe.mutable_instance_types());
  }
  if (field.key == "subnets") {
    return read_names(field, R"(["subnet-0a1b"])", *recipe.mutable_subnets());
  }
  if (field.key == "security_groups") {
    return read_names(field, R"(["sg-0a1b"])", *recipe.mutable_security_groups());
  }
  if (field.key == "tags") {
    return field.for_each_field([&](const Field& tag) -> Read<> {
      recipe.add_tags()->set_name(std::string{tag.key});
      recipe.mutable_tags()->rbegin()->set_value(TRY(tag.text()));
      return {};
    });
  }
  if (field.key == "image") {
    recipe.set_image(TRY(field.text()));
  } else if (field.key == "launch_template") {
    set_launch_template(recipe, TRY(field.text()));
  } else if (field.key == "spot") {
    recipe.set_is_spot(TRY(field.boolean()));
  } else if (field.key == "instance_profile") {
    recipe.set_instance_profile(TRY(field.text()));
  } else if (field.key == "key_name") {
    recipe.set_key_name(TRY(field.text()));
  } else if (field.key == "user_data") {
    recipe.set_user_data(TRY(field.text()));
  } else {
    return field.unknown(
        "nodes, static_nodes, image, launch_template, instance_types, subnets, spot, "
        "security_groups, instance_profile, key_name, tags and user_data");
  }
  return {};
}

class CloudFile {
 public:
  CloudFile() { common_.set_info_timeout(core::kDefaultInfoTimeout.count()); }

  Read<core::SlurmCloudSettings> read(const toml::table& document) && {
    TRY(Field{"", document}.for_each_field([&](const Field& field) { return read_top(field); }));
    for (const auto& [key, example] : {std::pair{"cluster", R"(cluster = "lab")"},
                                       {"region", R"(region = "eu-west-1")"},
                                       {"state_dir", R"(state_dir = "/var/spool/towline")"},
                                       {"group", "a [group.NAME] table"}}) {
      if (document.contains(key)) continue;
      return std::unexpected(TomlFault{0, fmt::format("`{}` is missing; add {}", key, example)});
    }
    const Field groups{"group", *document.get("group")};
    TRY(groups.for_each_field([&](const Field& table) { return read_group(table); }));
    if (settings_.groups.empty()) return groups.fault("it needs a table, like [group.cpu]");
    const Duration least = kLeastPollsPerHeartbeat * settings_.tuning.health_interval();
    if (settings_.heartbeat_timeout < least) {
      return std::unexpected(
          TomlFault{0, fmt::format("`heartbeat_timeout` must be at least {} times `poll_interval`",
                                   kLeastPollsPerHeartbeat)});
    }
    return std::move(settings_);
  }

 private:
  Read<> read_top(const Field& field) {
    core::Tuning& tuning = settings_.tuning;
    if (field.key == "cluster") {
      cluster_ = TRY(field.parsed(parse_label));
    } else if (field.key == "region") {
      common_.set_region(TRY(field.text()));
    } else if (field.key == "aws_profile") {
      common_.set_profile(TRY(field.text()));
    } else if (field.key == "state_dir") {
      settings_.state_dir = TRY(field.parsed(parse_absolute_path));
    } else if (field.key == "scontrol") {
      settings_.scontrol = TRY(field.parsed(parse_absolute_path));
    } else if (field.key == "strategy") {
      settings_.is_all_or_nothing = TRY(field.parsed(parse_strategy));
    } else if (field.key == "poll_interval") {
      tuning.lag = TRY(field.parsed(parse_span));
      tuning.tick = tuning.lag / kTicksPerPoll;
    } else if (field.key == "instance_info_timeout") {
      common_.set_info_timeout(TRY(field.parsed(parse_span)).count());
    } else if (field.key == "boot_timeout") {
      tuning.boot_timeout = TRY(field.parsed(parse_span));
    } else if (field.key == "heartbeat_timeout") {
      settings_.heartbeat_timeout = TRY(field.parsed(parse_span));
    } else if (field.key != "group") {
      return field.unknown(
          "cluster, region, state_dir, aws_profile, scontrol, strategy, poll_interval, "
          "instance_info_timeout, boot_timeout, heartbeat_timeout and [group.NAME]");
    }
    return {};
  }

  Read<> read_group(const Field& table) {
    const std::string name = TRY(table.check(parse_label(table.key)));
    core::NodeGroupSettings& group = settings_.groups[name] = {common_};
    group.recipe.set_owner(fmt::format("slurm/{}/{}", cluster_, name));
    TRY(table.for_each_field([&](const Field& field) -> Read<> {
      const bool is_static = field.key == "static_nodes";
      if (field.key != "nodes" && !is_static) return read_recipe_field(field, group.recipe);
      for (const std::string& node : TRY(field.parsed(core::expand_hostlist))) {
        if (!nodes_.insert(node).second) {
          return field.fault(
              fmt::format("{} is named twice; a node is static or not, and is in one "
                          "group",
                          node));
        }
        group.nodes.push_back(node);
        if (is_static) group.static_nodes.insert(node);
      }
      return {};
    }));
    if (group.nodes.empty()) return table.fault(R"(it needs nodes, like nodes = "c[1-8]")");
    return table.check(core::validate(group.recipe));
  }

  core::SlurmCloudSettings settings_;
  pb::Recipe common_;
  std::string cluster_;
  std::set<std::string> nodes_;
};

}  // namespace

Result<core::SlurmCloudSettings> parse_cloud_file(std::string_view text, const std::string& name) {
  TomlFault fault;
  try {
    auto settings = CloudFile{}.read(toml::parse(text));
    if (settings) return *std::move(settings);
    fault = settings.error();
  } catch (const toml::parse_error& error) {
    fault = {error.source().begin.line,
             fmt::format("this is not valid TOML: {}", error.description())};
  }
  if (fault.line == 0) return fail("{}: {}", name, fault.message);
  return fail("{}, line {}: {}", name, fault.line, fault.message);
}

}  // namespace towline::app
