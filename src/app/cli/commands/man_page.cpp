// The page is made of the declarations that `--help` is made of, so the two cannot disagree.
#include "app/cli/commands/man_page.hpp"

#include "app/version.hpp"

namespace towline::app {
namespace {

// Left alone, troff would typeset these so that a copied command no longer works.
std::string for_troff(std::string_view text) {
  std::string escaped = "\\&";  // A line that began with a full stop would be a request.
  for (const char letter : text) {
    switch (letter) {
      case '\\':
        escaped += "\\e";
        break;
      case '-':
        escaped += "\\-";
        break;
      case '\'':
        escaped += "\\(aq";
        break;
      case '`':
        escaped += "\\(ga";
        break;
      case '~':
        escaped += "\\(ti";
        break;
      case '^':
        escaped += "\\(ha";
        break;
      case '\n':
        escaped += "\n\\&";
        break;
      default:
        escaped += letter;
    }
  }
  return escaped;
}

std::string man_usage(const CommandSyntax& command) {
  const Syntax& syntax = command.syntax;
  std::string usage = fmt::format("towline {} [OPTIONS]", command.path);
  for (const Parameter& parameter : syntax.parameters) {
    if (parameter.name.starts_with('-') || parameter.help.empty()) continue;
    const std::string name = parameter.name + (parameter.is_repeatable ? "..." : "");
    usage += parameter.is_required ? " " + name : fmt::format(" [{}]", name);
  }
  if (syntax.program != nullptr) usage += fmt::format(" [--] {} [ARGS...]", syntax.program_name);
  if (syntax.trailing != nullptr) usage += fmt::format(" [-- {}...]", syntax.program_name);
  return usage;
}

std::string man_parameters(const Syntax& syntax) {
  std::string text;
  for (const Parameter& parameter : syntax.parameters) {
    if (parameter.help.empty()) continue;
    const std::string names =
        parameter.alias + (parameter.alias.empty() ? "" : ", ") + parameter.name;
    text += fmt::format(".TP\n\\fB{}\\fR", for_troff(names));
    if (parameter.name.starts_with('-')) {
      if (!parameter.value_name.empty()) {
        text += fmt::format(" \\fI{}\\fR", for_troff(parameter.value_name));
      }
      if (parameter.is_required && !parameter.is_waived) text += " (required)";
    }
    text += fmt::format("\n{}\n", for_troff(parameter.help));
  }
  return text;
}

std::string man_section(const CommandSyntax& command) {
  std::string text =
      fmt::format(".SS {}\n{}\n", for_troff("towline " + command.path), for_troff(command.summary));
  if (command.is_group) return text;
  text += fmt::format(".PP\nUsage: {}\n", for_troff(man_usage(command)));
  text += man_parameters(command.syntax);
  return text + fmt::format(".PP\nExample: {}\n", for_troff("towline " + command.example));
}

class GenerateManPage : public Command {
 public:
  GenerateManPage(const Syntax& global, const std::vector<CommandSyntax>& commands)
      : global_(global), commands_(commands) {}

  Result<> run(Context& context) override {
    std::string page = fmt::format(R"(.TH TOWLINE 1 "" "Towline {}"
.nh
.ad l
.SH NAME
towline, hq \- task scheduler for clusters, clouds and GPU boxes
.SH SYNOPSIS
\fBtowline\fR [\fIOPTIONS\fR] \fICOMMAND\fR ...
.SH DESCRIPTION
{}
It also answers to \fBhq\fR.
.SH OPTIONS
Every command takes these, and \fB\-\-help\fR.
{}.SH COMMANDS
)",
                                   kVersion, kSummary, man_parameters(global_));
    for (const CommandSyntax& command : commands_) page += man_section(command);
    page += ".SH SEE ALSO\n\\fBtowline doc\\fR prints where the manual is.\n";
    context.view.stand_aside();
    context.console.write(page);
    return {};
  }

 private:
  const Syntax& global_;
  const std::vector<CommandSyntax>& commands_;
};

}  // namespace

void add_man_page_command(Commands& commands, const Syntax& global,
                          const std::vector<CommandSyntax>& syntaxes) {
  commands.push_back({"generate-man-page", "Print the help of all commands as a man page",
                      "generate-man-page | man -l -",
                      std::make_unique<GenerateManPage>(global, syntaxes)});
}

}  // namespace towline::app
