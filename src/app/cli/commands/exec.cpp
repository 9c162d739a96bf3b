// towline task exec
#include "app/cli/command.hpp"
#include "app/exec/caller.hpp"

namespace towline::app {
namespace {

class Exec : public Command {
 public:
  void declare(Syntax& syntax) override {
    syntax.program = &words_;
    syntax.program_name = "HOST COMMAND";
    syntax.program_note =
        "A `--` may stand between the two.\nA COMMAND without ARGS is a line for /bin/sh.\n"
        "HOST is a name from $TOWLINE_NODE_FILE, or a position in it from 0.";
  }

  Result<> run(Context& context) override {
    context.view.stand_aside();
    context.exit_status = run_on_node(core::parse_exec_call(words_));
    return {};
  }

 private:
  std::vector<std::string> words_;
};

}  // namespace

void add_exec_command(Commands& commands) {
  add<Exec>(commands, "task exec",
            "From inside a multi-node task, run a command on one of its nodes",
            "task exec node2 -- nvidia-smi -L");
}

}  // namespace towline::app
