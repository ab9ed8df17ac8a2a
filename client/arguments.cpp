#include "client/arguments.h"

#include <CLI/CLI.hpp>
#include <charconv>
#include <concepts>
#include <print>

#include "common/paths.h"
#include "common/text.h"
#include "common/units.h"

namespace leakd::client {
namespace {

// CLI11's own conversion reads "010" as 8, and "-1" as a large number.
template <std::integral T>
Result<T> parse_whole_number(std::string_view text, T least, std::string_view expected) {
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || end != text.end() || value < least) {
    return fail(Failure::kInvalid, "expected {}, and found '{}'", expected, text);
  }
  return value;
}

Result<int> parse_pid(std::string_view text) { return parse_whole_number(text, 1, "a process id such as 4121"); }

Result<uint64_t> parse_sequence(std::string_view text) {
  return parse_whole_number<uint64_t>(text, 0, "an alert's sequence number");
}

// On the wire, zero asks for the default, which is not what whoever types it means.
Result<Seconds> parse_capture_duration(std::string_view text) {
  const auto duration = parse_duration(text);
  if (duration && *duration <= Seconds{0}) return fail(Failure::kInvalid, "expected a duration above zero");
  return duration;
}

template <typename Value, typename Parse>
CLI::Option* add_parsed(CLI::App& command, const std::string& name, Value& value, Parse parse,
                        const std::string& help) {
  const auto store = [&value, parse, name](const std::string& text) {
    const auto parsed = parse(text);
    if (!parsed) throw CLI::ValidationError(name, parsed.error().message);
    value = *parsed;
  };
  return command.add_option_function<std::string>(name, store, help);
}

void add_shared_options(CLI::App& app, Arguments& arguments) {
  app.add_option_function<std::string>(
         "--socket", [&arguments](const std::string& path) { arguments.socket = path; },
         std::format("The daemon's socket (default: {})", kDefaultSocket))
      ->type_name("PATH");
  app.add_flag_callback("--json", [&arguments] { arguments.json = true; }, "Print the daemon's reply as JSON");
}

CLI::App& add_command(CLI::App& app, Arguments& arguments, Command command, const char* name, const char* help) {
  CLI::App& added = *app.add_subcommand(name, help);
  added.callback([&arguments, command] { arguments.command = command; });
  add_shared_options(added, arguments);
  return added;
}

void add_report_options(CLI::App& command, Arguments& arguments) {
  add_parsed(command, "PID", arguments.pid, parse_pid, "The process")->type_name("")->required();
  command.add_flag("--all-frames", arguments.all_frames, "Show every stack, with nothing folded or shortened");
}

void add_capture_options(CLI::App& command, Arguments& arguments) {
  add_parsed(command, "--duration", arguments.duration, parse_capture_duration, "How long to probe (default: 10s)")
      ->type_name("TIME");
  add_parsed(command, "--sample-interval", arguments.sample_interval, parse_size,
             "Mean bytes between samples; 1 samples every allocation (default: adapts to the job)")
      ->type_name("SIZE");
  add_parsed(command, "--min-size", arguments.min_size, parse_size, "Sample no smaller allocation")->type_name("SIZE");
  add_parsed(command, "--max-size", arguments.max_size, parse_size, "Sample no larger allocation")->type_name("SIZE");
}

// The command is taken from argv, as CLI11 would split a word such as "[1,2]".
void add_run(CLI::App& app, Arguments& arguments, char* const* argv_end) {
  CLI::App& run = *app.add_subcommand("run", "Run a command; its output, signals and exit status pass through");
  run.add_flag("--cupti", arguments.cupti, "Load leakd's CUPTI library, which sees graph allocations and pool backing");
  run.add_option("COMMAND", "The program and its arguments")
      ->type_name("")
      ->expected(1, -1)
      ->allow_extra_args()
      ->required();
  run.positionals_at_end();
  run.preparse_callback([&arguments, argv_end](size_t words_left) {
    arguments.command = Command::kRun;
    char* const*& word = arguments.job_command = argv_end - words_left;
    while (word != argv_end && **word == '-') {
      if (std::string_view(*word++) == "--") break;
    }
  });
}

}  // namespace

std::expected<Arguments, ExitCode> parse_arguments(int argc, char* const* argv) {
  Arguments arguments;
  CLI::App app("Names the line that leaks memory in a running process.", "leakctl");
  app.set_version_flag("--version", "leakctl " LEAKD_VERSION);
  app.require_subcommand(0, 1);
  add_shared_options(app, arguments);

  add_command(app, arguments, Command::kStatus, "status", "Show what the daemon watches, and what grows");
  auto& capture = add_command(app, arguments, Command::kCapture, "capture", "Probe a process now, and report on it");
  add_report_options(capture, arguments);
  add_capture_options(capture, arguments);
  auto& report = add_command(app, arguments, Command::kReport, "report", "Show what is known about a process");
  add_report_options(report, arguments);
  auto& alerts = add_command(app, arguments, Command::kAlerts, "alerts", "Show the open alerts");
  alerts.add_flag("-f,--follow", arguments.follow, "Wait for new alerts, and reconnect if the daemon goes away");
  add_parsed(alerts, "--after", arguments.after, parse_sequence, "Show every alert after this sequence number")
      ->type_name("N");
  add_run(app, arguments, argv + argc);
  app.footer("To start, with or without a daemon:  sudo leakctl capture PID");

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return std::unexpected(kAnswered);
  } catch (const CLI::ParseError& mistake) {
    const auto chosen = app.get_subcommands();
    std::println(stderr, "leakctl: {}. See 'leakctl {}--help'.", printable(mistake.what()),
                 chosen.empty() ? "" : chosen.front()->get_name() + ' ');
    return std::unexpected(kBadUsage);
  }
  if (app.get_subcommands().empty()) {
    std::print(stderr, "{}", app.help());
    return std::unexpected(kBadUsage);
  }
  return arguments;
}

}  // namespace leakd::client
