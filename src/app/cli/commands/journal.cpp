// towline journal ...
#include <fcntl.h>

#include "app/cli/command.hpp"
#include "app/cli/input/values.hpp"
#include "app/cli/views/events.hpp"
#include "base/text.hpp"
#include "core/journal/records.hpp"
#include "io/files.hpp"

namespace towline::app {
namespace {

// Prints the events of a journal that comes in pieces.
class Narrator {
 public:
  Narrator(Context& context, std::string name)
      : console_(context.console), name_(std::move(name)), events_(context.console) {
    context.view.stand_aside();
  }

  Result<> add(std::string_view piece) {
    const auto read = reader_.add(piece, [&](pb::Fact fact) {
      has_stopped_ = fact.has_stopping();
      events_.print(std::move(fact));
    });
    if (!read) return fail("cannot read {}: {}", name_, read.error().message);
    return console_.flush();
  }

  void go_live() { events_.go_live(); }

  // Says what the server had no time to.
  void stop() {
    pb::Fact fact;
    fact.set_time(to_unix_ns(io::now().wall));
    fact.set_stopping(true);
    if (!has_stopped_) events_.print(std::move(fact));
  }

  [[nodiscard]] Result<> finish() const {
    if (reader_.damaged_bytes() == 0) return {};
    return fail("{} is damaged: the events in {} are missing", name_,
                counted(reader_.damaged_bytes(), "byte"));
  }

 private:
  Console& console_;
  std::string name_;
  core::journal::Reader reader_;
  EventPrinter events_;
  bool has_stopped_ = false;
};

Result<> flush(Client& client) {
  pb::Request request;
  request.mutable_flush_journal();
  TRY(client.call(request));
  return {};
}

class Export : public Command {
 public:
  void declare(Syntax& syntax) override {
    syntax.argument("FILE", path_, parse_path, "A journal; a server may be writing to it");
  }

  Result<> run(Context& context) override {
    Narrator narrator{context, path_};
    TRY(io::read_in_pieces(TRY(io::open_file(path_, O_RDONLY)), path_,
                           [&](std::string_view piece) { return narrator.add(piece); }));
    return narrator.finish();
  }

 private:
  std::string path_;
};

template <bool GoesOn>
class Replay : public Command {
 public:
  Result<> run(Context& context) override {
    Narrator narrator{context, "the server's journal"};
    pb::Request request;
    pb::Request::ReadJournal& place = *request.mutable_read_journal();
    TRY(context.client().describe_server());
    std::ignore = flush(context.client());  // A full disk is no reason to hide what is on it.
    while (true) {
      const auto reply = context.client().call(request, Client::kPatient);
      if (!reply && place.waits() && !context.client().describe_server()) break;
      if (!reply) return std::unexpected(reply.error());
      TRY(narrator.add(reply->journal().bytes()));
      place.set_file(reply->journal().file());
      place.set_offset(reply->journal().end());
      if (reply->journal().has_more()) continue;
      if (!GoesOn) return narrator.finish();
      narrator.go_live();
      place.set_waits(true);
    }
    narrator.stop();
    return narrator.finish();
  }
};

class Prune : public Command {
 public:
  Result<> run(Context& context) override {
    TRY(flush(context.client()));
    pb::Request request;
    request.mutable_prune_journal();
    TRY(context.client().call(request));
    return {};
  }
};

class Flush : public Command {
 public:
  Result<> run(Context& context) override { return flush(context.client()); }
};

}  // namespace

void add_journal_commands(Commands& commands) {
  commands.push_back({"journal", "Read and trim the server's record of all that happened"});
  add<Export>(commands, "journal export", "Print the events in a journal file, as lines of JSON",
              "journal export ~/.towline/hq-current/journal");
  add<Replay<false>>(commands, "journal replay", "Print the server's events so far",
                     "journal replay | grep task-failed");
  add<Replay<true>>(commands, "journal stream",
                    "Print the server's events so far, and new ones until it is stopped",
                    "journal stream");
  add_report_command(commands);
  add<Prune>(commands, "journal prune",
             "Drop ended jobs and workers from the journal; a restart then forgets them",
             "journal prune");
  add<Flush>(commands, "journal flush", "Return when all that has happened is on disk",
             "journal flush");
}

}  // namespace towline::app
