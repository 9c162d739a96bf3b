#include "app/cli/input/job_file.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "app/cli/input/file_paths.hpp"
#include "app/cli/input/requests.hpp"
#include "app/cli/input/task_defaults.hpp"
#include "app/cli/input/term_flags.hpp"
#include "app/cli/input/toml_field.hpp"
#include "app/cli/input/toml_pieces.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "core/model/messages.hpp"
#include "core/model/spec.hpp"
#include "io/log.hpp"

namespace towline::app {
namespace {

// Small enough for a piece's tree to stay in the processor's cache.
constexpr std::size_t kPieceBytes = 8 * limits::kKiB;

constexpr std::string_view kTaskKeys =
    "command, env, cwd, stdin, stdout, stderr, inputs, outputs, pin, task_dir, time_limit, "
    "priority, crash_limit, request, gpu, gpus, gpu_mem, class, pinned, grace and window";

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

// Reads the keys that a [[task]] and an [array] share, and hands the others to `read_other`.
template <class ReadOther>
Read<pb::TaskSpec> read_task(const Field& table, const ReadOther& read_other) {
  pb::TaskSpec task;
  core::Variants requests;
  TermFlags terms;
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
    } else if (!TRY(read_term(field, terms))) {
      return read_other(field);
    }
    return {};
  }));
  if (task.args().empty()) return table.fault(R"(it needs a command, like ["sleep", "1"])");
  set_requests(task, std::move(requests));
  terms.apply_to(task);
  TRY(table.check(core::validate(task)));
  return task;
}

Read<> add_to_graph(const Field& table, std::size_t lines_before, Graph& graph) {
  Graph::Links links{.origin = lines_before + table.line()};
  const auto add_dep = [&](const Field& item) -> Read<> {
    links.deps.push_back(TRY(item.integer<std::uint32_t>()));
    return {};
  };
  const pb::TaskSpec task = TRY(read_task(table, [&](const Field& field) -> Read<> {
    if (field.key == "deps") return field.for_each_item("[1, 2]", add_dep);
    if (field.key != "id") return field.unknown(fmt::format("id, deps, {}", kTaskKeys));
    links.id = TRY(field.integer<std::uint32_t>());
    return {};
  }));
  return table.check(graph.add(task, links));
}

// The entries go with the ids in the order in which those are written, but are sent by id.
std::string entries_by_id(std::vector<std::string> entries, std::string_view written,
                          const IdSet& ids) {
  std::vector<std::string> ordered(entries.size());
  auto entry = entries.begin();
  for (const std::string_view part : split(written, ',')) {
    const IdSet range = IdSet::parse(part).value();
    for (std::uint64_t at = 0; at < range.size(); ++at) {
      ordered.at(ids.count_below(range.at(at))) = std::move(*entry++);
    }
  }
  std::string block;
  for (const std::string& each : ordered) block.append(each).append(1, '\0');
  return block;
}

Read<> read_array(const Field& table, pb::JobSpec& spec) {
  std::string written;
  IdSet ids;
  std::vector<std::string> entries;
  const auto add_entry = [&](const Field& item) -> Read<> {
    if (entries.emplace_back(TRY(item.text())).size() <= limits::kEntryBytes) return {};
    return item.fault(
        fmt::format("an entry is over the limit of {} KiB", limits::kEntryBytes / limits::kKiB));
  };
  *spec.mutable_task() = TRY(read_task(table, [&](const Field& field) -> Read<> {
    if (field.key == "entries") return field.for_each_item(R"(["a", "b"])", add_entry);
    if (field.key != "ids") return field.unknown(fmt::format("ids, entries, {}", kTaskKeys));
    written = TRY(field.text());
    ids = TRY(field.parsed(IdSet::parse));
    return {};
  }));

  if (ids.empty() && entries.empty()) return table.fault("it needs ids, entries or both");
  if (ids.empty()) {
    spec.set_shifts_ids(true);
    written = fmt::format("0-{}", entries.size() - 1);
    ids = IdSet::parse(written).value();
  }
  if (!entries.empty() && entries.size() != ids.size()) {
    return table.fault(fmt::format("it has {} for {} entries; they must be as many",
                                   counted(ids.size(), "id"), entries.size()));
  }
  if (!entries.empty()) spec.set_entries(entries_by_id(std::move(entries), written, ids));
  core::write_to(*spec.mutable_ids(), ids);
  TRY(table.check(core::validate(spec)));
  return {};
}

class Reader {
 public:
  explicit Reader(std::string_view name) : name_(name) {}

  Read<> read(const TomlPiece& piece) {
    try {
      const toml::table document = toml::parse(piece.text);
      return Field{"", document}.for_each_field(
          [&](const Field& field) { return read_top(field, piece.lines_before); });
    } catch (const toml::parse_error& error) {
      return std::unexpected(
          TomlFault{error.source().begin.line,
                    fmt::format("this is not valid TOML: {}", error.description())});
    }
  }

  Result<Submission> finish() && {
    if (!job_.spec.has_task() && job_.graph.empty()) {
      return fail("{} has no tasks; it needs [[task]] tables or one [array]", name_);
    }
    if (const auto linked = job_.graph.link(); !linked) {
      return fail("{}, line {}: {}", name_, linked.error().origin, linked.error().message);
    }
    job_.spec.set_is_graph(!job_.graph.empty());
    job_.spec.mutable_task()->set_stream_dir(stream_dir_);
    fill_in_paths(*job_.spec.mutable_task(), pb::Sink::FILE);
    return std::move(job_);
  }

 private:
  Read<> read_top(const Field& field, std::size_t lines_before) {
    if (field.key == "task") {
      TRY(field.for_each_item("[[task]] tables", [&](const Field& table) -> Read<> {
        TRY(add_to_graph(table, lines_before, job_.graph));
        warn_of_task(table, lines_before);
        return {};
      }));
    } else if (field.key == "array") {
      if (job_.spec.has_task()) return field.fault("a file can have only one");
      TRY(read_array(field, job_.spec));
      warn_of_task(field, lines_before);
    } else if (field.key == "name") {
      job_.spec.set_name(TRY(field.text()));
      TRY(field.check(validate_name(job_.spec.name())));
    } else if (field.key == "max_fails") {
      job_.spec.set_max_fails(TRY(field.integer<std::uint32_t>()));
    } else if (field.key == "stream") {
      stream_dir_ = TRY(field.parsed(parse_path));
    } else if (field.key == "data_layer") {
      TRY(field.boolean());
    } else {
      return field.unknown("name, max_fails, stream, task and array");
    }
    if (!job_.spec.has_task() || job_.graph.empty()) return {};
    return field.fault("a file has either [[task]] tables or an [array], not both");
  }

  // For a table that was read without a fault. A generated file repeats its mistakes in every
  // task, so each is told only once.
  void warn_of_task(const Field& table, std::size_t lines_before) {
    const auto warn = [&](const Field& field, std::string_view doubt) {
      if (!told_.insert(doubt).second) return;
      io::log(Level::warn, "{}, line {}: `{}`: {}", name_, lines_before + field.line(), field.key,
              doubt);
    };
    for (const auto& [key, value] : *table.node.as_table()) {
      if ((key.str() == "stdout" || key.str() == "stderr") && value.is_string() &&
          value.as_string()->get().ends_with(":rm-if-finished")) {
        warn({key.str(), value},
             "':rm-if-finished' is part of the file's name here; to remove the file, write "
             R"({ path = "...", on_close = "rm-if-finished" })");
      }
      if (key.str() != "request") continue;
      for (const toml::node& item : *value.as_array()) {
        const toml::table& request = *item.as_table();
        if (request["n_nodes"].value_or(std::int64_t{0}) > 0 && request.contains("resources")) {
          warn({"resources", *request.get("resources")},
               "n_nodes takes whole workers, whatever resources they have");
        }
      }
    }
  }

  static Result<IdSet> validate_name(const std::string& name) {
    pb::JobSpec only_named;
    only_named.set_name(name);
    only_named.set_opens(true);
    return core::validate(only_named);
  }

  std::string_view name_;
  std::set<std::string_view> told_;
  Submission job_;
  std::string stream_dir_;
};

}  // namespace

Result<Submission> parse_job_file(std::string_view text, std::string_view name) {
  const std::vector<TomlPiece> pieces = TRY(cut_at_tasks(text, name, kPieceBytes));
  Reader reader{name};
  for (const TomlPiece& piece : pieces) {
    if (const Read<> read = reader.read(piece); !read) {
      return fail("{}, line {}: {}", name, piece.lines_before + read.error().line,
                  read.error().message);
    }
  }
  return std::move(reader).finish();
}

}  // namespace towline::app
