// Every shell gets the same table and the same walk over it. A key is a command, or a command and
// an option that awaits its value, and gives the words that may come next. Where none fits, the
// shell offers files.
#include "app/cli/commands/completion.hpp"

#include <fmt/ranges.h>

#include <map>

#include "app/cli/input/values.hpp"
#include "base/text.hpp"

namespace towline::app {
namespace {

struct Shell {
  std::string_view row;  // A format for a key and its words.
  std::string_view script;
};

constexpr Shell kBash{"    '{}') REPLY='{}' ;;\n", R"sh(_towline_words() {
  case $1 in
@ROWS@    *) return 1 ;;
  esac
}

_towline() {
  local at=towline word current=${COMP_WORDS[COMP_CWORD]#=} REPLY
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    if [[ $word == = ]]; then continue
    elif [[ $at == *' -'* ]]; then at=${at% *}
    elif _towline_words "$at $word"; then at+=" $word"
    fi
  done
  _towline_words "$at"
  COMPREPLY=()
  for word in $REPLY; do
    [[ $word != "$current"* || $word == -* && -z $current ]] || COMPREPLY+=("$word")
  done
}

complete -o default -F _towline towline hq
)sh"};

constexpr Shell kZsh{"    '{}' '{}'\n", R"sh(#compdef towline hq

_towline() {
  local -A next=(
@ROWS@  )
  local at=towline word key
  for word in "${(@)words[2,CURRENT-1]}"; do
    key="$at $word"
    if [[ $at == *' -'* ]]; then at=${at% *}
    elif (( ${+next[$key]} )); then at=$key
    fi
  done
  local -a offered=(${=next[$at]})
  [[ $PREFIX == -* ]] || offered=(${offered:#-*})
  compadd -a offered || _files
}

if [[ $funcstack[1] == (_towline|_hq) ]]; then _towline "$@"; else compdef _towline towline hq; fi
)sh"};

constexpr Shell kFish{"        case '{}'; echo '{}'\n", R"sh(function __towline_words
    switch $argv[1]
@ROWS@        case '*'; return 1
    end
end

function __towline
    set -l at towline
    for word in (commandline -opc)[2..]
        if string match -q -- '* -*' $at
            set at (string replace -r ' \S+$' '' -- $at)
        else if __towline_words "$at $word" >/dev/null
            set at "$at $word"
        end
    end
    set -l current (commandline -ct)
    set -l offered (__towline_words $at | string split -n ' ')
    string match -q -- '-*' "$current"; or set offered (string match -v -- '-*' $offered)
    string match -- "$current*" $offered; or __fish_complete_path "$current"
end

complete -c towline -c hq -f -a '(__towline)'
)sh"};

constexpr Shell kElvish{"    &'{}'='{}'\n", R"sh(use str

var towline = {|@words|
  var next = [
@ROWS@  ]
  var at = towline
  for word $words[1..-1] {
    if (str:contains $at ' -') {
      set at = $at[..(str:last-index $at ' ')]
    } elif (has-key $next $at' '$word) {
      set at = $at' '$word
    }
  }
  var current = $words[-1]
  var offered = [(str:split ' ' $next[$at] | each {|word|
    var is-wanted = (eq (str:has-prefix $word -) (str:has-prefix $current -))
    if (and $is-wanted (not-eq $word '') (str:has-prefix $word $current)) { put $word }
  })]
  if (eq $offered []) { edit:complete-filename $current } else { all $offered }
}

set edit:completion:arg-completer[towline] = $towline
set edit:completion:arg-completer[hq] = $towline
)sh"};

constexpr Shell kPowerShell{
    "        '{}' = '{}'\n",
    R"sh(Register-ArgumentCompleter -Native -CommandName towline, hq -ScriptBlock {
    param($current, $command, $cursor)
    $next = @{
@ROWS@    }
    $at = 'towline'
    foreach ($word in $command.CommandElements | Select-Object -Skip 1) {
        if ($word.Extent.EndOffset -ge $cursor) { break }
        if ($at.Contains(' -')) { $at = $at.Substring(0, $at.LastIndexOf(' ')) }
        elseif ($next.ContainsKey("$at $word")) { $at = "$at $word" }
    }
    $next[$at].Split(' ') | Where-Object {
        $_ -and $_.StartsWith($current) -and ($current -or -not $_.StartsWith('-'))
    }
}
)sh"};

Result<const Shell*> parse_shell(std::string_view text) {
  return parse_choice<const Shell*>(text, {{"bash", &kBash},
                                           {"elvish", &kElvish},
                                           {"fish", &kFish},
                                           {"powershell", &kPowerShell},
                                           {"zsh", &kZsh}});
}

using NextWords = std::map<std::string, std::vector<std::string_view>>;

void add_options(NextWords& next, const std::string& command, const Syntax& syntax) {
  for (const Parameter& parameter : syntax.parameters) {
    if (!parameter.name.starts_with('-') || parameter.help.empty()) continue;
    next[command].emplace_back(parameter.name);
    if (parameter.value_name.empty()) continue;
    auto& values = next[fmt::format("{} {}", command, parameter.name)];
    if (parameter.value_name.contains('|')) values = split(parameter.value_name, '|');
  }
}

class GenerateCompletion : public Command {
 public:
  GenerateCompletion(const Syntax& global, const std::vector<CommandSyntax>& commands)
      : global_(global), commands_(commands) {}

  void declare(Syntax& syntax) override {
    syntax.argument("SHELL", shell_, parse_shell, "bash, elvish, fish, powershell or zsh");
  }

  Result<> run(Context& context) override {
    constexpr std::string_view kMark = "@ROWS@";
    std::string rows;
    for (const auto& [key, words] : table()) {
      rows += fmt::format(fmt::runtime(shell_->row), key, fmt::join(words, " "));
    }
    std::string script{shell_->script};
    context.view.stand_aside();
    context.console.write(script.replace(script.find(kMark), kMark.size(), rows));
    return {};
  }

 private:
  [[nodiscard]] NextWords table() const {
    NextWords next{{"towline", {"--help", "--version"}}};
    add_options(next, "towline", global_);
    for (const CommandSyntax& command : commands_) {
      const std::string key = "towline " + command.path;
      next[key.substr(0, key.rfind(' '))].push_back(split(command.path, ' ').back());
      next[key].emplace_back("--help");
      add_options(next, key, command.syntax);
      add_options(next, key, global_);
    }
    return next;
  }

  const Syntax& global_;
  const std::vector<CommandSyntax>& commands_;
  const Shell* shell_ = nullptr;
};

}  // namespace

void add_completion_command(Commands& commands, const Syntax& global,
                            const std::vector<CommandSyntax>& syntaxes) {
  commands.push_back({"generate-completion", "Print a script that teaches a shell to complete",
                      "generate-completion bash >> ~/.bash_completion",
                      std::make_unique<GenerateCompletion>(global, syntaxes)});
}

}  // namespace towline::app
