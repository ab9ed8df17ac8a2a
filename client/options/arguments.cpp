#include "client/options/arguments.h"

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <print>
#include <ranges>

#include "client/base/answer.h"
#include "client/options/manual.h"
#include "client/options/option_values.h"
#include "client/options/orders.h"
#include "common/paths.h"
#include "common/text.h"
#include "common/units.h"

namespace leakd::client {
namespace {

// What the options say before they are settled into Arguments.
struct Draft : Arguments {
  std::vector<std::string> sockets;
  std::vector<std::string> hosts;
  TlsFiles tls;
  std::optional<Format> named_format;
  std::string (*document)(const CLI::App&) = nullptr;
};

// `parse` gives a Result, whose value goes to `store`.
CLI::Option* add_stored(CLI::App& command, const std::string& name, const std::string& type, auto store,
                        const auto& parse, const std::string& help) {
  const auto take = [store, parse = auto(parse), name](const std::string& text) {
    const auto parsed = parse(text);
    if (!parsed) throw CLI::ValidationError(name, parsed.error().message);
    store(*parsed);
  };
  return command.add_option_function<std::string>(name, take, help)->type_name(type);
}

CLI::Option* add_parsed(CLI::App& command, const std::string& name, const std::string& type, auto& value, auto parse,
                        const std::string& help) {
  return add_stored(command, name, type, [&value](const auto& parsed) { value = parsed; }, parse, help);
}

// `choices` has static storage, and each of its elements a name.
CLI::Option* add_choice(CLI::App& command, const std::string& name, const auto& choices, auto store,
                        const std::string& help) {
  std::string names;
  for (const auto& choice : choices) names += std::format("{}{}", names.empty() ? "" : "|", choice.name);
  const auto parse = [&choices, names](std::string_view text) -> Result<decltype(choices.data())> {
    for (const auto& choice : choices) {
      if (choice.name == text) return &choice;
    }
    return fail(Failure::kInvalid, "expected {}, and found '{}'", names, text);
  };
  return add_stored(command, name, names, store, parse, help);
}

void add_shared_options(CLI::App& app, Draft& draft) {
  app.add_flag_callback("--json", [&draft] { draft.json = true; }, "Print the daemon's reply as JSON");
  const auto add_list = [&app](const char* name, const char* type, auto& list, const std::string& help) {
    const auto append = [&list](const std::vector<std::string>& words) { list.append_range(words); };
    CLI::Option* option = app.add_option_function<std::vector<std::string>>(name, append, help);
    return option->allow_extra_args(false)->option_text(type)->type_name(type)->group("Connection");
  };
  add_list("--socket", "PATH", draft.sockets, std::format("The daemon's socket (default: {})", kDefaultSocket));
  add_list("--host", "HOST:PORT", draft.hosts, "A daemon over TCP, with mutual TLS")->delimiter(',');
  const auto add_file = [&app](const char* name, const char* variable, std::string& path, const char* help) {
    CLI::Option* option = app.add_option(name, path, help)->type_name("FILE")->option_text("FILE")->group("Connection");
    if (app.get_parent() == nullptr) option->envname(variable);
  };
  add_file("--tls-ca", "LEAKCTL_TLS_CA", draft.tls.authority, "The authority that signed the daemon's certificate");
  add_file("--tls-cert", "LEAKCTL_TLS_CERT", draft.tls.certificate, "Your certificate");
  add_file("--tls-key", "LEAKCTL_TLS_KEY", draft.tls.key, "Its private key");
}

CLI::App& add_command(CLI::App& app, Draft& draft, Command command, const char* name, const char* help) {
  CLI::App& added = *app.add_subcommand(name, help);
  added.callback([&draft, command] { draft.command = command; });
  add_shared_options(added, draft);
  return added;
}

CLI::Option* add_pid(CLI::App& command, Draft& draft, const char* help) {
  return add_stored(command, "PID", "", [&draft](int pid) { draft.subject.set_pid(pid); }, parse_pid, help);
}

void add_format_options(CLI::App& command, Draft& draft) {
  add_choice(
      command, "--format", kFormats, [&draft](auto choice) { draft.named_format = choice->format; },
      "What to write (default: as the name of --output suggests, else text)");
  command.add_option("-o,--output", draft.output, "Write to this file")->type_name("FILE");
  command.add_flag("--all-frames", draft.all_frames, "Show every stack, with nothing folded or shortened");
  command.add_flag("--live", draft.live, "Show live bytes by stack, from the last capture");
  add_parsed(command, "--at", "TIME", draft.at, parse_duration, "The same, at this moment of the capture");
  add_parsed(command, "--since", "TIME", draft.since, parse_duration, "The same, less what was live at this moment");
  command.add_flag("--fail-on-leak", draft.fail_on_leak, "Exit with 4 if there is a leak");
}

void add_filter_options(CLI::App& command, Draft& draft) {
  add_parsed(command, "-F,--filter", "TEXT", draft.filter, parse_word,
             "Only those with this in their name, command, user, job or pid");
  add_parsed(command, "-u,--user", "USER", draft.user, parse_word, "Only this user's");
}

void add_top(CLI::App& app, Draft& draft) {
  auto& top = add_command(app, draft, Command::kTop, "top", "Show jobs and their processes, worst first");
  add_choice(
      top, "-s,--sort", kOrders, [&draft](auto choice) { draft.order = choice->order; }, "The order of the rows");
  top.add_flag("--reverse", draft.reverse, "Invert the order");
  add_filter_options(top, draft);
  add_parsed(top, "--interval", "TIME", draft.interval, parse_positive_duration, "Between updates (default: 1s)");
  top.footer("F1 lists the keys. It takes several --host and --socket. Into a pipe, it prints one plain table.");
}

void add_report(CLI::App& app, Draft& draft) {
  auto& report = add_command(app, draft, Command::kReport, "report", "Show what is known about a process");
  v1::Selector& subject = draft.subject;
  const std::array ways{
      add_parsed(report, "PROCESS", "", subject, parse_process, "A pid, or the name of a script or program"),
      add_stored(
          report, "--name", "NAME", [&](auto name) { subject.set_name(name); }, parse_word, "A name, even of digits"),
      add_stored(
          report, "--job", "JOB", [&](auto job) { subject.set_job(job); }, parse_word,
          "The worst process of this job, or of this Slurm job number"),
      add_stored(
          report, "--pod", "POD", [&](auto pod) { subject.set_pod(pod); }, parse_word, "The worst process of this pod"),
      add_stored(
          report, "--id", "N", [&](auto id) { subject.set_history_id(id); }, parse_history_id,
          "An entry of 'leakctl history'"),
  };
  report.callback([&draft, ways] {
    draft.command = Command::kReport;
    if (std::ranges::count(ways, false, &CLI::Option::empty) != 1) {
      throw CLI::ValidationError("give one of a pid, a name, --job, --pod and --id");
    }
  });
  add_format_options(report, draft);
  report.footer("For a page with a chart and a flame graph: leakctl report PID -o leak.html");
}

void add_capture(CLI::App& app, Draft& draft) {
  auto& capture = add_command(app, draft, Command::kCapture, "capture", "Probe a process now, and report on it");
  add_pid(capture, draft, "The process")->required();
  add_parsed(capture, "--duration", "TIME", draft.duration, parse_positive_duration,
             "How long to probe (default: 10s)");
  add_parsed(capture, "--sample-interval", "SIZE", draft.sample_interval, parse_size,
             "Mean bytes between samples; 1 samples every allocation (default: adapts to the job)");
  add_parsed(capture, "--min-size", "SIZE", draft.min_size, parse_size, "Sample no smaller allocation");
  add_parsed(capture, "--max-size", "SIZE", draft.max_size, parse_size, "Sample no larger allocation");
  add_format_options(capture, draft);
}

void add_history(CLI::App& app, Draft& draft) {
  auto& history = add_command(app, draft, Command::kHistory, "history", "List ended processes, and how they ended");
  add_filter_options(history, draft);
  add_parsed(history, "--job", "JOB", draft.job, parse_word, "Only this job's");
  history.add_flag("--oom", draft.oom_kills_only, "Only those that were killed for lack of memory");
  add_parsed(history, "-n,--limit", "N", draft.limit, parse_count, "How many of the latest (default: 20)");
}

void add_alerts(CLI::App& app, Draft& draft) {
  auto& alerts = add_command(app, draft, Command::kAlerts, "alerts", "Show the open alerts");
  alerts.add_flag("-f,--follow", draft.follow, "Wait for new alerts, and reconnect if the daemon goes away");
  add_parsed(alerts, "--after", "N", draft.after, parse_sequence, "Show every alert after this sequence number");
}

// The command is taken from argv, as CLI11 would split a word such as "[1,2]".
void add_run(CLI::App& app, Draft& draft, char* const* argv_end) {
  CLI::App& run = *app.add_subcommand("run", "Run a command with the sampler, and sum up its memory at the end");
  const std::array summary_options{
      run.add_option("-o,--output", draft.output, "Also write the report here, as the name suggests: leak.html")
          ->type_name("FILE"),
      run.add_flag("--fail-on-leak", draft.fail_on_leak, "Exit with 4 if the command succeeds, but with a leak"),
      run.add_flag("--all-frames", draft.all_frames, "Show every stack, with nothing folded or shortened"),
  };
  CLI::Option* no_summary = run.add_flag("--no-summary", draft.no_summary, "Become the command, which keeps this pid");
  for (CLI::Option* option : summary_options) no_summary->excludes(option);
  run.footer("Its input, output, signals and exit status pass through. The summary goes to standard error.");
  run.add_flag("--cupti", draft.cupti, "Load leakd's CUPTI library, which sees graph allocations and pool backing");
  run.add_option("COMMAND", "The program and its arguments")
      ->type_name("")
      ->expected(1, -1)
      ->allow_extra_args()
      ->required();
  run.positionals_at_end();
  run.preparse_callback([&draft, argv_end](size_t words_left) {
    draft.command = Command::kRun;
    char* const*& word = draft.job_command = argv_end - words_left;
    while (word != argv_end && **word == '-') {
      const std::string_view option = *word++;
      if (option == "--") break;
      if ((option == "-o" || option == "--output") && word != argv_end) ++word;
    }
  });
}

void add_generate(CLI::App& app, Draft& draft) {
  struct Document {
    std::string_view name;
    decltype(Draft::document) write;
  };
  static constexpr auto kDocuments =
      std::to_array<Document>({{"man", man_page}, {"bash", bash_completion}, {"zsh", zsh_completion}});
  CLI::App& generate = *app.add_subcommand("generate", "Print the man page, or a shell's completion script");
  add_choice(
      generate, "WHAT", kDocuments, [&draft](auto choice) { draft.document = choice->write; }, "What to print")
      ->required();
  generate.footer("In bash: source <(leakctl generate bash)");
}

void settle_endpoints(Draft& draft) {
  for (const auto& socket : draft.sockets) draft.endpoints.emplace_back(socket);
  for (const auto& host : draft.hosts) {
    if (const auto checked = check_host_and_port(host); !checked)
      throw CLI::ValidationError("--host", checked.error().message);
    if (draft.tls.authority.empty() || draft.tls.certificate.empty() || draft.tls.key.empty()) {
      throw CLI::ValidationError("--host needs --tls-ca, --tls-cert and --tls-key");
    }
    draft.endpoints.emplace_back(host, draft.tls);
  }
  if (draft.endpoints.size() > 1 && draft.command != Command::kTop) {
    throw CLI::ValidationError("only top takes more than one --socket or --host");
  }
  draft.names_endpoint = !draft.endpoints.empty();
  if (!draft.names_endpoint) draft.endpoints.emplace_back(std::string(kDefaultSocket));
}

void settle_format(Draft& draft) {
  draft.format = draft.named_format.value_or(draft.json ? Format::kJson : format_suggested_by(draft.output));
  if (draft.json && draft.format != Format::kJson) throw CLI::ValidationError("--json contradicts --format");
  if (draft.format == Format::kPprof && draft.output.empty() && isatty(STDOUT_FILENO) != 0) {
    throw CLI::ValidationError("a pprof profile is not text: name a file with --output");
  }
}

}  // namespace

std::expected<Arguments, ExitCode> parse_arguments(int argc, char* const* argv) {
  Draft draft;
  CLI::App app("Names the line that leaks memory in a running process.", "leakctl");
  app.set_version_flag("--version", "leakctl " LEAKD_VERSION);
  app.require_subcommand(0, 1);
  add_shared_options(app, draft);
  add_command(app, draft, Command::kStatus, "status", "Show what the daemon watches, and what grows");
  add_top(app, draft);
  add_report(app, draft);
  add_capture(app, draft);
  add_history(app, draft);
  add_alerts(app, draft);
  add_pid(add_command(app, draft, Command::kDoctor, "doctor",
                      "Check what this machine allows, and say how to fix the rest"),
          draft, "Check this process too");
  add_run(app, draft, argv + argc);
  add_generate(app, draft);
  app.footer("To start, with or without a daemon:  sudo leakctl capture PID");

  try {
    app.parse(argc, argv);
    settle_endpoints(draft);
    settle_format(draft);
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
  if (draft.document != nullptr) return std::unexpected(answer(draft.document(app)));
  return static_cast<const Arguments&>(draft);
}

}  // namespace leakd::client
