// How a command declares its options and arguments. Only parser.cpp knows the parsing library.
#pragma once

#include <functional>
#include <list>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"

namespace towline::app {

struct Parameter {
  std::string name;        // "--cpus", or "JOBS" for a positional argument.
  std::string value_name;  // Empty for a flag. "a|b" lists the choices.
  std::string help;        // Empty hides it.
  std::function<Result<>(std::string_view)> accept;
  bool is_repeatable = false;
  bool is_required = false;
  std::vector<std::string> excluded;
  std::string alias;                // "-t".
  std::function<bool()> is_waived;  // Whether it is not required after all, given the others.

  Parameter& excludes(std::string other) {
    excluded.push_back(std::move(other));
    return *this;
  }
};

// A `parse` function turns text into a Result, whose error becomes a usage error.
struct Syntax {
  Parameter& flag(std::string name, bool& target, std::string help) {
    return option(
        std::move(name), "", target, [](std::string_view) { return Result<bool>{true}; },
        std::move(help));
  }

  template <class Target, class Parse>
  Parameter& option(std::string name, std::string value_name, Target& target, Parse parse,
                    std::string help) {
    return parameters.emplace_back(Parameter{std::move(name), std::move(value_name),
                                             std::move(help),
                                             [&target, parse](std::string_view text) -> Result<> {
                                               target = TRY(parse(text));
                                               return {};
                                             }});
  }

  template <class Item, class Parse>
  void repeated(std::string name, std::string value_name, std::vector<Item>& target, Parse parse,
                std::string help) {
    parameters.push_back({std::move(name), std::move(value_name), std::move(help),
                          [&target, parse](std::string_view text) -> Result<> {
                            target.push_back(TRY(parse(text)));
                            return {};
                          },
                          true});
  }

  template <class Target, class Parse>
  void argument(const std::string& name, Target& target, Parse parse, std::string help) {
    option(name, name, target, parse, std::move(help)).is_required = true;
  }

  std::list<Parameter> parameters;
  // If set, the first word that is no option begins a command, which is taken as it stands.
  std::vector<std::string>* program = nullptr;
  std::vector<std::string>* trailing = nullptr;  // If set, it takes the words after `--`.
  std::string_view program_name = "PROGRAM";     // What the first word of either is called.
  std::string_view program_note = "No shell is involved.";
  // Its first argument stands before its own name, as in `output-log DIR cat`.
  bool follows_its_argument = false;
};

}  // namespace towline::app
