#include "app/cli/parser.hpp"

#include <unistd.h>

#include <fmt/ranges.h>
#include <CLI/CLI.hpp>

#include <algorithm>

#include "app/version.hpp"
#include "base/text.hpp"
#include "io/fd.hpp"

namespace towline::app {
namespace {

struct Binding {
  const Parameter* parameter;
  const CLI::Option* option;
};

// The library never sees the program, so it would leave that out of the usage line.
class FormatterWithProgram : public CLI::Formatter {
 public:
  explicit FormatterWithProgram(const Syntax& syntax)
      : ending_(syntax.trailing != nullptr
                    ? fmt::format("[-- {}...]", syntax.program_name)
                    : fmt::format("[--] {} [ARGS...]", syntax.program_name)) {}

  std::string make_usage(const CLI::App* app, std::string name) const override {
    const std::string usage = CLI::Formatter::make_usage(app, std::move(name));
    const std::size_t end = usage.find_last_not_of('\n') + 1;  // Its versions differ in how many.
    return fmt::format("{} {}{}", usage.substr(0, end), ending_, usage.substr(end));
  }

 private:
  std::string ending_;
};

// Later versions of the library wrap it, and so break an example in two.
void keep_footer_as_written(auto& formatter) {
  if constexpr (requires { formatter.enable_footer_formatting(false); }) {
    formatter.enable_footer_formatting(false);
  }
}

bool takes_value(const Syntax& syntax, const std::string& word) {
  return std::ranges::any_of(syntax.parameters, [&](const Parameter& parameter) {
    return (parameter.name == word || (parameter.alias == word && !word.empty())) &&
           !parameter.value_name.empty();
  });
}

// Turns `GROUP ARGUMENT NAME` into `GROUP NAME ARGUMENT`, for the commands that are written so.
void put_name_first(std::vector<std::string>& words, const Syntax& global,
                    const std::vector<CommandSyntax>& commands) {
  for (const CommandSyntax& command : commands) {
    if (!command.syntax.follows_its_argument) continue;
    std::vector<std::ptrdiff_t> plain;
    for (std::size_t at = 0; at < words.size() && plain.size() < 3; ++at) {
      if (!words[at].starts_with('-')) plain.push_back(static_cast<std::ptrdiff_t>(at));
      if (takes_value(global, words[at]) || takes_value(command.syntax, words[at])) ++at;
    }
    if (plain.size() < 3) continue;
    const auto group = words.begin() + plain[0];
    const auto name = words.begin() + plain[2];
    if (*group + " " + *name != command.path) continue;
    std::rotate(group + 1, name, name + 1);
    return;
  }
}

// Finds the command that the words name, and moves its program out of them. The library would give
// its own meaning to words like `++` and `[a,b]`, which belong to the task.
const CommandSyntax* split_off_program(std::vector<std::string>& words, const Syntax& global,
                                       const std::vector<CommandSyntax>& commands) {
  const CommandSyntax* command = nullptr;
  std::ptrdiff_t after_name = 0;
  for (std::size_t at = 0; at < words.size(); ++at) {
    const std::string word = words[at];
    const auto here = words.begin() + static_cast<std::ptrdiff_t>(at);
    const bool is_option = word.starts_with('-') && word != "--";
    if (is_option && word.find('=') == word.size() - 1) {  // The library takes no empty value here.
      here->pop_back();
      words.insert(here + 1, "");
      ++at;
    } else if (is_option) {
      if (takes_value(global, word) || (command != nullptr && takes_value(command->syntax, word))) {
        ++at;
      }
    } else if (word == "--" && command != nullptr && command->syntax.trailing != nullptr) {
      command->syntax.trailing->assign(here + 1, words.end());
      words.erase(here, words.end());
    } else if (command != nullptr && command->syntax.program != nullptr) {
      command->syntax.program->assign(word == "--" ? here + 1 : here, words.end());
      words.erase(here, words.end());
    } else {
      const auto deeper = std::ranges::find(
          commands, command != nullptr ? command->path + " " + word : word, &CommandSyntax::path);
      if (deeper == commands.end()) continue;
      // The options before it are its own too, as in `dashboard --web replay`.
      if (command != nullptr && !command->is_group) {
        std::rotate(words.begin() + after_name, here, here + 1);
      }
      command = &*deeper;
      after_name = here + 1 - words.begin();
    }
  }
  return command;
}

// Whether they are the same, or one is the other's group.
bool are_in_line(const CommandSyntax& one, const CommandSyntax& other) {
  return (one.path + " ").starts_with(other.path + " ") ||
         (other.path + " ").starts_with(one.path + " ");
}

void bind(CLI::App& app, const Syntax& syntax, std::vector<Binding>& bindings) {
  for (const Parameter& parameter : syntax.parameters) {
    const std::string names =
        parameter.alias + (parameter.alias.empty() ? "" : ",") + parameter.name;
    CLI::Option* option = parameter.value_name.empty()
                              ? app.add_flag(names)->disable_flag_override()
                              : app.add_option(names);
    option->description(parameter.help);
    if (parameter.name.starts_with('-')) {
      option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
      if (!parameter.value_name.empty()) option->type_name(parameter.value_name);
    }
    option->required(parameter.is_required && !parameter.is_waived);
    if (parameter.help.empty()) option->group("");
    for (const std::string& other : parameter.excluded) option->excludes(other);
    bindings.push_back({&parameter, option});
  }
}

std::string ask_for(const Parameter& missing, std::string_view lack = "is required") {
  return fmt::format("{0} {1}\n  {0}: {2}", missing.name, lack, missing.help);
}

Result<> accept_all(const std::vector<Binding>& bindings) {
  for (const auto& [parameter, option] : bindings) {
    if (option->count() > 1 && !parameter->is_repeatable) {
      return fail("{} is given more than once", parameter->name);
    }
    for (const std::string& value : option->results()) {
      if (const Result<> accepted = parameter->accept(value); !accepted) {
        return fail("{}: {}", parameter->name, accepted.error().message);
      }
    }
  }
  for (const auto& [parameter, option] : bindings) {
    if (parameter->is_waived && option->count() == 0 && !parameter->is_waived()) {
      return fail("{}", ask_for(*parameter));
    }
  }
  return {};
}

std::string footer_of(const CommandSyntax& command, const std::string& program) {
  std::string footer;
  if (command.syntax.program != nullptr) {
    footer = fmt::format("The options come before {}. {}\n", command.syntax.program_name,
                         command.syntax.program_note);
  }
  footer += fmt::format("The options of `{} --help` work here too.", program);
  if (!command.example.empty()) {
    footer += fmt::format("\n\nExample:\n  {} {}", program, command.example);
  }
  return footer;
}

std::string describe(const CLI::ParseError& error, const CLI::App& root, const CLI::App& chosen,
                     const CommandSyntax* command) {
  std::string text = error.what();
  if (dynamic_cast<const CLI::ExtrasError*>(&error) != nullptr) {  // It lists them backwards.
    text = fmt::format("not expected here: {}", fmt::join(root.remaining(true), " "));
    if (command != nullptr && command->syntax.trailing != nullptr) {
      text += fmt::format("\n{} come after `--`.", command->syntax.program_name);
    }
  }
  if (command != nullptr) {
    for (const Parameter& parameter : command->syntax.parameters) {
      if (text == CLI::RequiredError{parameter.name}.what()) return ask_for(parameter);
      if (text ==
          CLI::ArgumentMismatch::TypedAtLeast(parameter.name, 1, parameter.value_name).what()) {
        return ask_for(parameter, "needs a value");
      }
    }
  }
  std::string names;
  for (const CLI::App* each : chosen.get_subcommands({})) names += " " + each->get_name();
  return names.empty() ? text : text + "\nThe commands here are:" + names;
}

}  // namespace

std::expected<std::size_t, ParseExit> parse_command_line(
    std::vector<std::string> args, const Syntax& global,
    const std::vector<CommandSyntax>& commands) {
  const std::string program{split(args.at(0), '/').back()};
  args.erase(args.begin());
  put_name_first(args, global, commands);
  const CommandSyntax* chosen = split_off_program(args, global, commands);
  const auto misused = [&](std::string_view what) {
    return std::unexpected(
        ParseExit{kUsageError, fmt::format("Error: {}\nSee `{} {}--help`.\n", printable(what),
                                           program, chosen != nullptr ? chosen->path + " " : "")});
  };

  CLI::App root{kSummary, program};
  if (chosen == nullptr) root.set_version_flag("-V,--version", fmt::format("towline {}", kVersion));
  root.fallthrough()->require_subcommand(0, 1);
  std::vector<Binding> bindings;
  bind(root, global, bindings);
  CLI::App* chosen_app = &root;
  for (const CommandSyntax& command : commands) {
    if (chosen != nullptr && !are_in_line(command, *chosen)) continue;  // Each costs some 10 µs.
    const auto words = split(command.path, ' ');
    CLI::App* parent = words.size() == 1 ? &root : root.get_subcommand(std::string{words.front()});
    CLI::App* app = parent->add_subcommand(std::string{words.back()}, command.summary);
    if (&command != chosen) continue;
    chosen_app = app->footer(footer_of(command, program));
    if (command.syntax.program != nullptr || command.syntax.trailing != nullptr) {
      app->formatter(std::make_shared<FormatterWithProgram>(command.syntax));
    }
    keep_footer_as_written(*app->get_formatter());
    bind(*app, command.syntax, bindings);
  }

  try {
    std::ranges::reverse(args);
    root.parse(args);
  } catch (const CLI::CallForHelp&) {
    return std::unexpected(ParseExit{0, root.help()});
  } catch (const CLI::CallForVersion& version) {
    return std::unexpected(ParseExit{0, fmt::format("{}\n", version.what())});
  } catch (const CLI::ParseError& error) {
    return misused(describe(error, root, *chosen_app, chosen));
  }
  if (chosen == nullptr || chosen->is_group) {
    return std::unexpected(ParseExit{kUsageError, root.help()});
  }
  if (const Result<> accepted = accept_all(bindings); !accepted) {
    return misused(accepted.error().message);
  }
  if (chosen->syntax.program != nullptr &&
      (chosen->syntax.program->empty() || chosen->syntax.program->front().empty())) {
    return misused(fmt::format("{} is missing", chosen->syntax.program_name));
  }
  return static_cast<std::size_t>(chosen - commands.data());
}

int exit_with(const ParseExit& exit) {
  std::ignore = io::write_all(exit.status == 0 ? STDOUT_FILENO : STDERR_FILENO, exit.text);
  return exit.status;
}

}  // namespace towline::app
