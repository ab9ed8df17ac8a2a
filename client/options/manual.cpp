#include "client/options/manual.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <format>

#include "client/base/exit_code.h"

namespace leakd::client {
namespace {

using CLI::detail::find_and_replace;
using CLI::detail::join;

std::vector<const CLI::App*> commands_of(const CLI::App& app) {
  return app.get_subcommands([](const CLI::App*) { return true; });
}

std::vector<std::string> spellings(const CLI::Option& option) {
  std::vector<std::string> names;
  for (const auto& name : option.get_snames()) names.push_back("-" + name);
  for (const auto& name : option.get_lnames()) names.push_back("--" + name);
  return names;
}

// An option's type name says what completes it: "FILE", "PID", or choices such as "text|json".
std::string value_name(const CLI::Option& option) {
  if (option.get_items_expected_max() == 0) return "";
  return option.get_type_name().empty() ? option.get_name() : option.get_type_name();
}

struct Completer {
  std::string bash;  // arguments of compgen
  std::string zsh;   // an action of _arguments
};

Completer completer_of(const CLI::Option& option) {
  const std::string value = value_name(option);
  if (value == "FILE" || value == "PATH") return {"-f", "_files"};
  if (value == "PID" || value == "PROCESS") return {R"sh(-W "$(cd /proc && echo [0-9]*)")sh", "_pids"};
  if (value == "USER") return {"-u", "_users"};
  if (value == "COMMAND") return {"-c", "_normal"};
  if (value == "HOST:PORT") return {"-A hostname", "_hosts"};
  const std::string choices = find_and_replace(value, "|", " ");
  return value.contains('|') ? Completer{std::format("-W '{}'", choices), std::format("({})", choices)}
                             : Completer{"-W ''", " "};
}

std::string roff(const std::string& text) {
  return "\\&" + find_and_replace(find_and_replace(text, "\\", "\\e"), "-", "\\-");
}

std::string roff_options(const CLI::App& command, const CLI::App* parent) {
  std::string text;
  for (const CLI::Option* option : command.get_options()) {
    if (parent != nullptr && parent->get_option_no_throw(option->get_name()) != nullptr) continue;
    const std::string names = join(spellings(*option), ", ");
    text += std::format(".TP\n\\fB{}\\fR{}\\fI{}\\fR\n{}.\n", roff(names), names.empty() ? "" : " ",
                        roff(value_name(*option)), roff(option->get_description()));
  }
  return text;
}

std::string bash_case(const CLI::App& command, bool is_root) {
  const std::string name = is_root ? "" : command.get_name();
  std::string text;
  std::string words =
      is_root ? std::format("-W '{}'", join(commands_of(command), std::mem_fn(&CLI::App::get_name), " ")) : "-W ''";
  std::vector<std::string> flags;
  for (const CLI::Option* option : command.get_options()) {
    flags.append_range(spellings(*option));
    if (option->get_positional()) {
      words = completer_of(*option).bash;
    } else if (!value_name(*option).empty()) {
      for (const auto& flag : spellings(*option)) {
        text += std::format("    {},{},*) from=({}) ;;\n", name, flag, completer_of(*option).bash);
      }
    }
  }
  return text +
         std::format("    {0},*,-*) from=(-W '{1}') ;;\n    {0},*) from=({2}) ;;\n", name, join(flags, " "), words);
}

std::string zsh_quoted(const std::string& text) { return '\'' + find_and_replace(text, "'", "'\\''") + '\''; }

std::string zsh_specifications(const CLI::App& command) {
  std::string text;
  for (const CLI::Option* option : command.get_options()) {
    const std::string value = find_and_replace(value_name(*option), ":", "\\:");
    const std::string action = value.empty() ? "" : std::format(":{}:{}", value, completer_of(*option).zsh);
    if (option->get_positional()) text += " \\\n      " + zsh_quoted((value == "COMMAND" ? "*:" : "1") + action);
    for (const auto& flag : spellings(*option)) {
      text += " \\\n      " + zsh_quoted(std::format("*{}[{}]{}", flag, option->get_description(), action));
    }
  }
  return text;
}

}  // namespace

std::string man_page(const CLI::App& app) {
  std::string text = std::format(R"(.TH LEAKCTL 1 "" "leakd {}" "User Commands"
.SH NAME
leakctl \- name the line that leaks memory in a running process
.SH SYNOPSIS
\fBleakctl\fR [\fIOPTION\fR...] \fICOMMAND\fR [\fIARGUMENT\fR...]
.SH DESCRIPTION
Asks
.BR leakd (8)
what grows, how long it has, and which line is at fault.
Answers go to standard output, and progress and errors to standard error.
Sizes and times are written as in 4096, 512KiB, 2g, 90s and 1m30s.
.SH OPTIONS
{}.SH COMMANDS
)",
                                 LEAKD_VERSION, roff_options(app, nullptr));
  for (const CLI::App* command : commands_of(app)) {
    text += std::format(".SS {}\n{}.\n", command->get_name(), roff(command->get_description()));
    if (!command->get_footer().empty()) text += roff(command->get_footer()) + '\n';
    text += roff_options(*command, &app);
  }
  text += ".SH EXIT STATUS\n";
  for (const auto& [code, meaning] : kExitCodeMeanings) {
    text += std::format(".TP\n.B {}\n{}\n", std::to_underlying(code), roff(std::string(meaning)));
  }
  text += ".SH ENVIRONMENT\n.TP\n.B NO_COLOR\nIf it is set and not empty, nothing is coloured.\n";
  for (const CLI::Option* option : app.get_options([](auto* o) { return !o->get_envname().empty(); })) {
    text += std::format(".TP\n.B {}\nThe default for {}.\n", option->get_envname(), roff(option->get_name()));
  }
  return text + ".SH SEE ALSO\n.BR leakd (8)\n";
}

std::string bash_completion(const CLI::App& app) {
  std::string cases;
  for (const CLI::App* command : commands_of(app)) cases += bash_case(*command, false);
  return std::format(R"sh(_leakctl() {{
  local word command= from=()
  for word in "${{COMP_WORDS[@]:1:COMP_CWORD-1}}"; do
    case $word in {}) command=$word; break ;; esac
  done
  case $command,$3,$2 in
{}{}  esac
  [[ $from != -f ]] || compopt -o filenames 2>/dev/null
  mapfile -t COMPREPLY < <(compgen "${{from[@]}}" -- "$2")
}}
complete -F _leakctl leakctl
)sh",
                     join(commands_of(app), std::mem_fn(&CLI::App::get_name), "|"), cases, bash_case(app, true));
}

std::string zsh_completion(const CLI::App& app) {
  std::string names;
  std::string cases;
  for (const CLI::App* command : commands_of(app)) {
    names += "\n  " + zsh_quoted(command->get_name() + ':' + command->get_description());
    cases += std::format("  words,{})\n    _arguments -S{} ;;\n", command->get_name(), zsh_specifications(*command));
  }
  return std::format(R"sh(#compdef leakctl
local curcontext=$curcontext state state_descr line
local -A opt_args
local -a subcommands=({}
)
_arguments -C{} \
      '1:command:->command' '*::argument:->words' && return
case $state,$line[1] in
  command,*) _describe command subcommands ;;
{}esac
)sh",
                     names, zsh_specifications(app), cases);
}

}  // namespace leakd::client
