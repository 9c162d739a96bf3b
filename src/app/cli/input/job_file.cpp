#include "app/cli/input/job_file.hpp"

#include <future>
#include <set>
#include <utility>

#include "app/cli/input/gate_flags.hpp"
#include "app/cli/input/task_defaults.hpp"
#include "app/cli/input/task_keys.hpp"
#include "app/cli/input/toml_pieces.hpp"
#include "app/cli/input/values.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "core/model/messages.hpp"
#include "core/model/spec.hpp"
#include "io/log.hpp"

namespace towline::app {
namespace {

// Small enough for a piece's tree to stay in the processor's cache.
constexpr std::size_t kPieceBytes = 8 * limits::kKiB;

Read<> read_gate(const Field& field, GateFlags& gate) {
  if (field.key == "max_running") {
    gate.max_running = TRY(field.integer<std::uint32_t>());
  } else if (const std::string text = TRY(as_flag_value(field)); !text.empty()) {
    (field.key == "after" ? gate.after : gate.after_any) = TRY(field.check(parse_awaited(text)));
  }
  return {};
}

Read<> add_to_graph(const Field& table, std::size_t lines_before, core::Graph& graph) {
  core::Graph::Links links{.origin = lines_before + table.line()};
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

  Read<> read(const TomlPiece& piece, std::future<toml::table> parsing) {
    try {
      const toml::table document = parsing.get();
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
    gate_.apply_to(job_.spec);
    if (exports_env_) pass_on_environment(*job_.spec.mutable_task(), false);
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
    } else if (field.key == "after" || field.key == "after_any" || field.key == "max_running") {
      TRY(read_gate(field, gate_));
    } else if (field.key == "export_env") {
      exports_env_ = TRY(field.boolean());
    } else if (field.key == "data_layer") {
      TRY(field.boolean());
    } else {
      return field.unknown(
          "name, max_fails, max_running, after, after_any, export_env, stream, task and array");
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
  GateFlags gate_;
  bool exports_env_ = false;
};

}  // namespace

Result<Submission> parse_job_file(std::string_view text, std::string_view name) {
  const std::vector<TomlPiece> pieces = TRY(cut_at_tasks(text, name, kPieceBytes));
  Reader reader{name};
  // Parsing is most of the work, so another thread is a piece ahead.
  const auto parse = [](const TomlPiece* piece) { return toml::parse(piece->text); };
  auto next = std::async(std::launch::deferred, parse, pieces.data());
  for (const TomlPiece& piece : pieces) {
    auto parsing = std::exchange(next, {});
    if (&piece != &pieces.back()) next = std::async(parse, std::next(&piece));
    if (const Read<> read = reader.read(piece, std::move(parsing)); !read) {
      return fail("{}, line {}: {}", name, piece.lines_before + read.error().line,
                  read.error().message);
    }
  }
  return std::move(reader).finish();
}

}  // namespace towline::app
