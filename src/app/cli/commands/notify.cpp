// towline task notify
#include "app/cli/command.hpp"
#include "app/cli/input/values.hpp"
#include "host/process/notices.hpp"

namespace towline::app {
namespace {

class Notify : public Command {
 public:
  void declare(Syntax& syntax) override {
    syntax.argument("MESSAGE", message_, parse_text, "At most 1024 bytes");
  }

  Result<> run(Context& /*context*/) override {
    const std::optional<std::string> key = TRY(setting("ACCESS_KEY", parse_text));
    if (!key) return fail("`task notify` works only inside a task: HQ_ACCESS_KEY is not set");
    return host::send_notice(*key, message_);
  }

 private:
  std::string message_;
};

}  // namespace

void add_notify_command(Commands& commands) {
  add<Notify>(commands, "task notify", "From inside a task, send a message to `submit --on-notify`",
              "task notify 'half way there'");
}

}  // namespace towline::app
