// towline output-log DIR ...
#include <algorithm>

#include "app/cli/command.hpp"
#include "app/cli/input/values.hpp"
#include "app/cli/views/json.hpp"
#include "base/containers.hpp"
#include "base/text.hpp"
#include "host/stream/reader.hpp"

namespace towline::app {
namespace {

using core::stream::Catalog;
using core::stream::Chunk;
using core::stream::Kind;
using core::stream::Record;
using core::stream::TaskStream;

Result<Kind> parse_channel(std::string_view text) {
  return parse_choice<Kind>(text, {{"stdout", Kind::out}, {"stderr", Kind::err}});
}

// The tasks of one job that the user asks for.
class Selection {
 public:
  using Tasks = std::vector<std::pair<TaskId, const TaskStream*>>;

  void declare(Syntax& syntax) {
    syntax.argument("JOB", job_, parse_count, "The job's id");
    syntax.option("--task", "IDS", listed_, parse_listed, "Only these tasks, in this order");
  }

  [[nodiscard]] Catalog::Wants wants(Kind channel) const {
    return [this, channel](const Record& record) {
      return raw(record.attempt.job) == job_ && record.kind == channel &&
             (!listed_ || listed_->ids.contains(raw(record.attempt.task)));
    };
  }

  [[nodiscard]] Result<Tasks> find(const Catalog& catalog) const {
    Tasks tasks;
    for (const auto& [key, task] : catalog.tasks()) {
      if (raw(key.job) == job_) tasks.emplace_back(key.task, &task);
    }
    if (tasks.empty()) {
      return fail("job {} is not found in the streams; `jobs` lists those that are", job_);
    }
    if (!listed_) return tasks;
    tasks.clear();
    for (const IdSet& range : listed_->ranges) {
      for (std::uint64_t at = 0; at < range.size(); ++at) {
        const TaskId id{range.at(at)};
        const TaskStream* task = find_in(catalog.tasks(), TaskKey{JobId{job_}, id});
        if (task == nullptr) {
          return fail("task {} of job {} is not found in the streams", raw(id), job_);
        }
        tasks.emplace_back(id, task);
      }
    }
    return tasks;
  }

 private:
  struct Listed {
    IdSet ids;
    std::vector<IdSet> ranges;  // As they were written.
  };

  static Result<Listed> parse_listed(std::string_view text) {
    Listed listed{TRY(IdSet::parse(text))};
    for (const std::string_view range : split(text, ',')) {
      listed.ranges.push_back(TRY(IdSet::parse(range)));
    }
    return listed;
  }

  std::uint32_t job_ = 0;
  std::optional<Listed> listed_;
};

// It takes the directory, and the options that stand before the command.
class LogCommand : public Command {
 public:
  void declare(Syntax& syntax) override {
    syntax.follows_its_argument = true;
    syntax.argument("DIR", directory, parse_path, "What was given to `submit --stream`");
    syntax.option("--server-uid", "UID", server_uid_, parse_text,
                  "Whose files to read, if several servers have used the directory");
  }

  Result<> run(Context& context) final {
    host::StreamReader reader = TRY(host::StreamReader::open(directory, server_uid_));
    return print(context, reader, TRY(reader.catalog(wants())));
  }

 protected:
  [[nodiscard]] virtual Catalog::Wants wants() const {
    return [](const Record& /*record*/) { return false; };
  }
  virtual Result<> print(Context& context, host::StreamReader& reader, const Catalog& catalog) = 0;

  std::string directory;

 private:
  std::optional<std::string> server_uid_;
};

class LogSummary : public LogCommand {
  Result<> print(Context& context, host::StreamReader& reader, const Catalog& catalog) override {
    context.view.stream_summary(directory, catalog.summary(reader.file_count()));
    return {};
  }
};

class Jobs : public LogCommand {
  Result<> print(Context& context, host::StreamReader& /*reader*/,
                 const Catalog& catalog) override {
    context.view.stand_aside();
    for (const JobId job : catalog.jobs()) context.console.line(std::to_string(raw(job)));
    return {};
  }
};

class Show : public LogCommand {
  void declare(Syntax& syntax) override {
    LogCommand::declare(syntax);
    syntax.option("--job", "ID", job_, parse_count, "Only this job");
    syntax.option("--channel", "stdout|stderr", channel_, parse_channel, "Only this channel");
  }

  [[nodiscard]] bool shows(JobId job) const { return !job_ || raw(job) == *job_; }

  [[nodiscard]] Catalog::Wants wants() const override {
    return [this](const Record& record) {
      return shows(record.attempt.job) && (!channel_ || record.kind == *channel_);
    };
  }

  Result<> print(Context& context, host::StreamReader& reader, const Catalog& catalog) override {
    context.view.stand_aside();
    TaskKey highest;
    for (const auto& [key, task] : catalog.tasks()) {
      if (shows(key.job)) highest = {key.job, std::max(highest.task, key.task)};
    }
    const std::size_t job_digits = std::to_string(raw(highest.job)).size();
    const std::size_t task_digits = std::to_string(raw(highest.task)).size();
    for (const Chunk* chunk : catalog.chunks_by_time()) {
      const std::string_view data = TRY(reader.data_of(*chunk));
      const Record& record = chunk->record;
      const Text label{fmt::format("{:0{}}.{:0{}}:{}>", raw(record.attempt.job), job_digits,
                                   raw(record.attempt.task), task_digits, raw(record.kind)),
                       record.kind == Kind::out ? Color::yellow : Color::red};
      context.console.write_colored(label.colored() + " ");
      context.console.write(data);
      if (!data.ends_with('\n')) context.console.write("\n");
    }
    return {};
  }

  std::optional<std::uint32_t> job_;
  std::optional<Kind> channel_;
};

class LogCat : public LogCommand {
  void declare(Syntax& syntax) override {
    LogCommand::declare(syntax);
    selection_.declare(syntax);
    syntax.argument("CHANNEL", channel_, parse_channel, "stdout or stderr");
    syntax.flag("--allow-unfinished", allows_unfinished_, "Also of tasks that have not ended");
  }

  [[nodiscard]] Catalog::Wants wants() const override { return selection_.wants(channel_); }

  Result<> print(Context& context, host::StreamReader& reader, const Catalog& catalog) override {
    context.view.stand_aside();
    const Selection::Tasks tasks = TRY(selection_.find(catalog));
    for (const auto& [id, task] : tasks) {
      if (task->has_ended || allows_unfinished_) continue;
      return fail("the stream of task {} is not finished; --allow-unfinished prints what there is",
                  raw(id));
    }
    for (const auto& [id, task] : tasks) {
      for (const Chunk& chunk : task->chunks) context.console.write(TRY(reader.data_of(chunk)));
    }
    return {};
  }

  Selection selection_;
  Kind channel_{};
  bool allows_unfinished_ = false;
};

class LogExport : public LogCommand {
  void declare(Syntax& syntax) override {
    LogCommand::declare(syntax);
    selection_.declare(syntax);
  }

  [[nodiscard]] Catalog::Wants wants() const override { return selection_.wants(Kind::out); }

  Result<> print(Context& context, host::StreamReader& reader, const Catalog& catalog) override {
    context.view.stand_aside();
    const Selection::Tasks tasks = TRY(selection_.find(catalog));
    for (const char* before = "["; const auto& [id, task] : tasks) {
      context.console.write(
          fmt::format("{}\n  {{\n    \"finished\": {},\n    \"id\": {},\n    \"stdout\": \"",
                      std::exchange(before, ","), task->has_ended, raw(id)));
      std::string text;
      for (const Chunk& chunk : task->chunks) {
        text += TRY(reader.data_of(chunk));
        const std::size_t whole = text.size() - last_character_of(text).size();
        context.console.write(escaped(text.substr(0, whole)));
        text.erase(0, whole);
      }
      context.console.write(escaped(text) + "\"\n  }");
    }
    context.console.write("\n]\n");
    return {};
  }

  // It may go on in the next chunk.
  static std::string_view last_character_of(std::string_view text) {
    const std::string_view end = tail(text, 4);
    return end.empty() ? end : end.substr(head(end, end.size() - 1).size());
  }

  static std::string escaped(const std::string& text) {
    const std::string quoted = Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
    return quoted.substr(1, quoted.size() - 2);
  }

  Selection selection_;
};

}  // namespace

void add_output_log_commands(Commands& commands) {
  commands.push_back({"output-log", "Read what tasks wrote to a `submit --stream` directory",
                      "output-log logs cat 1 stdout"});
  add<LogSummary>(commands, "output-log summary", "Count the files, jobs, tasks and bytes",
                  "output-log logs summary");
  add<Jobs>(commands, "output-log jobs", "List the ids of the jobs", "output-log logs jobs");
  add<Show>(commands, "output-log show", "Print all output in order of time, labelled by task",
            "output-log logs show --channel stderr");
  add<LogCat>(commands, "output-log cat", "Print the output of a job, task after task",
              "output-log logs cat 1 stdout --task 3-5");
  add<LogExport>(commands, "output-log export", "Print the stdout of a job's tasks as JSON",
                 "output-log logs export 1");
}

}  // namespace towline::app
