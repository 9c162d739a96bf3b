#include "app/cli/input/task_keys.hpp"

#include <cmath>

#include "app/cli/input/file_paths.hpp"
#include "app/cli/input/policy_flags.hpp"
#include "app/cli/input/requests.hpp"
#include "app/cli/input/task_defaults.hpp"
#include "app/cli/input/term_flags.hpp"
#include "app/cli/input/values.hpp"
#include "core/model/spec.hpp"

namespace towline::app {
namespace {

// As in hq, a float is rounded up from single precision.
Read<pb::Need> read_need(const Field& field) {
  if (field.node.is_string()) return field.check(parse_need(field.key, TRY(field.text())));
  if (!field.node.is_floating_point()) {
    return field.check(parse_need(field.key, std::to_string(TRY(field.integer<std::uint32_t>()))));
  }
  const double number = TRY(field.number());
  if (std::isnan(number) || number < 0 || number >= UINT32_MAX) {
    return field.fault("it must be from 0 to 2^32");
  }
  float whole = 0;
  const float fraction = std::ceil(std::modf(static_cast<float>(number), &whole) * float{kUnit});
  const Amount amount = (static_cast<Amount>(whole) * kUnit) + static_cast<Amount>(fraction);
  return field.check(parse_need(field.key, format_amount(amount)));
}

Read<pb::Variant> read_request(const Field& table) {
  pb::Variant request = core::make_variant({});
  const auto add_need = [&](const Field& field) -> Read<> {
    pb::Need need = TRY(read_need(field));
    if (!asks_for_nothing(need)) *request.add_needs() = std::move(need);
    return {};
  };
  TRY(table.for_each_field([&](const Field& field) -> Read<> {
    if (field.key == "resources") return field.for_each_field(add_need);
    if (field.key == "n_nodes") {
      request.set_nodes(TRY(field.integer<std::uint32_t>()));
    } else if (field.key == "time_request") {
      request.set_min_time(TRY(field.parsed(parse_with_units)).count());
    } else if (field.key == "weight") {
      request.set_weight(TRY(field.check(weight_from(TRY(field.number())))));
    } else {
      return field.unknown("resources, n_nodes, time_request and weight");
    }
    return {};
  }));
  if (request.needs().empty() && request.nodes() == 0) {
    return table.fault("it asks for nothing; add resources = { cpus = 1 }, or n_nodes");
  }
  return request;
}

Read<pb::Sink> read_sink(const Field& value) {
  if (!value.node.is_table()) {
    std::string path = TRY(value.parsed(parse_path));
    return path == "none" ? pb::Sink{} : file_sink(std::move(path));
  }
  pb::Sink sink = file_sink("");
  TRY(value.for_each_field([&](const Field& field) -> Read<> {
    if (field.key == "path") {
      sink.set_path(TRY(field.parsed(parse_path)));
    } else if (field.key == "on_close") {
      sink.set_remove_if_finished(TRY(field.check(
          parse_choice<bool>(TRY(field.text()), {{"rm-if-finished", true}, {"none", false}}))));
    } else {
      return field.unknown("path and on_close");
    }
    return {};
  }));
  if (value.node.as_table()->size() < 2) return value.fault("it needs both path and on_close");
  return sink;
}

Read<CrashLimit> read_crash_limit(const Field& field) {
  if (!field.node.is_integer()) return field.parsed(parse_crash_limit);
  return field.check(parse_crash_limit(std::to_string(field.node.as_integer()->get())));
}

Read<> add_variable(const Field& field, pb::TaskSpec& task) {
  if (field.key.empty() || field.key.contains('=') || field.key.contains('\0')) {
    return field.fault("a variable's name cannot be empty, or contain '=' or NUL");
  }
  pb::Variable& variable = *task.add_env();
  variable.set_name(std::string{field.key});
  variable.set_value(TRY(field.text()));
  return {};
}

Read<> read_paths(const Field& list, pb::TaskSpec& task) {
  const bool are_inputs = list.key == "inputs";
  return list.for_each_item(R"(["data", "seed-%{TASK_ID}.txt"])", [&](const Field& item) -> Read<> {
    std::string path = TRY(item.parsed(are_inputs ? parse_input_path : parse_output_path));
    (are_inputs ? task.mutable_inputs() : task.mutable_outputs())->Add(std::move(path));
    return {};
  });
}

// False for another key.
Read<bool> read_term(const Field& field, TermFlags& terms) {
  if (field.key == "gpu") {
    terms.names = TRY(field.parsed(parse_card_names));
  } else if (field.key == "gpus") {
    terms.count = TRY(field.integer<std::uint32_t>());
  } else if (field.key == "gpu_mem") {
    terms.memory = TRY(field.parsed(parse_size));
  } else if (field.key == "class") {
    terms.rank = TRY(field.parsed(parse_class));
  } else if (field.key == "pinned") {
    terms.is_pinned = TRY(field.boolean());
  } else if (field.key == "grace") {
    terms.grace = TRY(field.parsed(parse_with_units));
  } else if (field.key == "window") {
    terms.window = TRY(field.parsed(parse_zoned_window));
  } else {
    return false;
  }
  if (terms.names && terms.count) return field.fault("gpu and gpus exclude each other");
  return true;
}

Read<> read_policy(const Field& field, PolicyFlags& policy) {
  if (field.node.is_array() && field.node.as_array()->empty()) return {};
  const std::string text = TRY(as_flag_value(field));
  if (field.key == "retry_delay") TRY(field.check(parse_with_units(text)));
  return field.check(policy.set_key(field.key, text));
}

}  // namespace

Read<std::string> as_flag_value(const Field& field) {
  if (field.node.is_number()) return fmt::format("{}", TRY(field.number()));
  if (!field.node.is_array()) return field.text();
  std::string list;
  TRY(field.for_each_item("[1, 2]", [&](const Field& item) -> Read<> {
    list += fmt::format("{}{}", list.empty() ? "" : ",", TRY(item.integer<std::uint32_t>()));
    return {};
  }));
  return list;
}

Read<pb::TaskSpec> read_task(const Field& table, const ReadOther& read_other) {
  pb::TaskSpec task;
  core::Variants requests;
  TermFlags terms;
  PolicyFlags policy;
  set_crash_limit(task, {});
  const auto add_arg = [&](const Field& item) -> Read<> {
    task.add_args(TRY(item.text()));
    return {};
  };
  const auto add_request = [&](const Field& item) -> Read<> {
    requests.push_back(TRY(read_request(item)));
    return {};
  };
  TRY(table.for_each_field([&](const Field& field) -> Read<> {
    const std::string_view key = field.key;
    if (key == "command") return field.for_each_item(R"(["sleep", "1"])", add_arg);
    if (key == "request") return field.for_each_item("[{ resources = { cpus = 2 } }]", add_request);
    if (key == "inputs" || key == "outputs") return read_paths(field, task);
    if (key == "env") {
      return field.for_each_field([&](const Field& each) { return add_variable(each, task); });
    }
    if (key == "cwd") {
      task.set_cwd(TRY(field.text()));
    } else if (key == "stdin") {
      task.set_input(TRY(field.bytes()));
    } else if (key == "stdout" || key == "stderr") {
      *(key == "stdout" ? task.mutable_out() : task.mutable_err()) = TRY(read_sink(field));
    } else if (key == "pin") {
      task.set_pin(TRY(field.parsed(parse_pin)));
    } else if (key == "task_dir") {
      task.set_task_dir(TRY(field.boolean()));
    } else if (key == "time_limit") {
      task.set_time_limit(TRY(field.parsed(parse_with_units)).count());
      if (task.time_limit() == 0) return field.fault("it must be longer than zero");
    } else if (key == "priority") {
      task.set_priority(TRY(field.integer<std::int32_t>()));
    } else if (key == "crash_limit") {
      set_crash_limit(task, TRY(read_crash_limit(field)));
    } else if (key == "expand_args") {
      task.set_expand_args(TRY(field.boolean()));
    } else if (PolicyFlags::has_key(key)) {
      return read_policy(field, policy);
    } else if (!TRY(read_term(field, terms))) {
      return read_other(field);
    }
    return {};
  }));
  if (task.args().empty()) return table.fault(R"(it needs a command, like ["sleep", "1"])");
  set_requests(task, std::move(requests));
  terms.apply_to(task);
  policy.apply_to(task);
  TRY(table.check(core::validate(task)));
  return task;
}

}  // namespace towline::app
