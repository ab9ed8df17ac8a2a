#include "daemon/watch/identity.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <span>

#include "common/path.h"
#include "daemon/watch/clipped.h"

namespace leakd {
namespace {

constexpr size_t kLongestName = 64;

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::contains(words, word);
}

bool made_of(std::string_view text, std::string_view characters) {
  return !text.empty() && text.find_first_not_of(characters) == std::string_view::npos;
}

std::string_view python_script(std::span<const std::string> arguments) {
  for (size_t index = 0; index < arguments.size(); ++index) {
    const std::string_view argument = arguments[index];
    if (!argument.starts_with('-')) return base_name(argument);
    if (argument == "-") break;
    if (argument.starts_with("--")) continue;
    // Flags can be run together, up to the first that takes a value.
    const size_t option = argument.find_first_of("cmWX");
    if (option == std::string_view::npos) continue;
    if (argument[option] == 'c') break;
    std::string_view value = argument.substr(option + 1);
    if (value.empty() && ++index < arguments.size()) value = arguments[index];
    if (argument[option] == 'm') return value;
  }
  return {};
}

// For interpreters whose one-liners follow any of `inline_flags`, as in "sh -ec".
std::string_view first_operand(std::span<const std::string> arguments, std::string_view inline_flags) {
  for (size_t index = 0; index < arguments.size(); ++index) {
    const std::string_view argument = arguments[index];
    if (!argument.starts_with('-')) return base_name(argument);
    if (argument == "--eval" || (!argument.starts_with("--") && inline_flags.contains(argument.back()))) break;
    if (is_one_of(argument, {"-cp", "-classpath", "--class-path", "-I", "-o", "-r", "--require", "-t"})) ++index;
  }
  return {};
}

std::string_view name_of(std::span<const std::string> arguments, std::string_view kernel_name) {
  // A process that rewrites its title leaves a sentence here, not a path.
  if (arguments.empty() || (arguments.size() == 1 && arguments[0].contains(' '))) return kernel_name;
  const std::string_view program = base_name(arguments[0]);
  const std::string_view family = program.substr(0, program.find_first_of("0123456789"));
  std::string_view script;
  if (is_one_of(family, {"python", "pypy"})) script = python_script(arguments.subspan(1));
  if (is_one_of(family, {"sh", "bash", "dash", "zsh"})) script = first_operand(arguments.subspan(1), "c");
  if (is_one_of(family, {"perl", "ruby", "node", "julia", "lua", "luajit", "Rscript"})) {
    script = first_operand(arguments.subspan(1), "eE");
  }
  if (is_one_of(family, {"java", "php"})) script = first_operand(arguments.subspan(1), "");
  if (!script.empty()) return script;
  return program.empty() ? kernel_name : program;
}

// A part of a cgroup path that names something.
struct Unit {
  std::string name;
  std::string cgroup;    // the path down to it
  bool trusted = false;  // only the machine's administrator could have made it
};

struct Units {
  Unit slurm_job;
  Unit pod;
  Unit container;
  Unit service;
};

// "<64 hex>", or "docker-<64 hex>.scope" and likewise for cri-containerd, crio and libpod.
std::string container_in(std::string_view part) {
  if (part.contains("conmon")) return {};  // the container's monitor, which runs outside it
  if (part.ends_with(".scope")) part.remove_suffix(6);
  part.remove_prefix(part.rfind('-') + 1);
  return part.size() == 64 && made_of(part, "0123456789abcdef") ? std::string(part) : "";
}

// "pod<uid>", or "kubepods-burstable-pod<uid, with underscores>.slice".
std::string pod_in(std::string_view part) {
  if (part.ends_with(".slice")) part.remove_suffix(6);
  const size_t mark = part.rfind("pod");
  if (mark == std::string_view::npos) return {};
  std::string uid(part.substr(mark + 3));
  std::ranges::replace(uid, '_', '-');
  return uid.size() >= 32 && made_of(uid, "0123456789abcdef-") ? uid : "";
}

// Slurm's v2 plugin may name a job's cgroup by its SLUID in place of "job_<number>".
std::string slurm_job_in(std::string_view part, std::string_view parent) {
  if (part.starts_with("job_") && made_of(part.substr(4), "0123456789")) return std::string(part.substr(4));
  return parent.ends_with("slurmstepd.scope") && part != "system" ? clipped(part) : "";
}

bool may_be_delegated(std::string_view part) {
  return part.starts_with("user") || part.starts_with("lxc") ||
         (part.ends_with(".scope") && !part.ends_with("slurmstepd.scope"));
}

// The outermost of each kind counts: whoever owns a cgroup can make any names below it.
void find_units(std::string_view path, Units& units) {
  bool trusted = true;
  bool under_slurm = false;
  std::string_view parent;
  for (const std::string_view part : split(path, '/')) {
    bool named = false;
    const auto note = [&](Unit& unit, std::string name) {
      named |= !name.empty();
      if (name.empty() || !unit.name.empty()) return;
      unit = {std::move(name), std::string(path.begin(), part.end()), trusted};
    };
    if (under_slurm) note(units.slurm_job, slurm_job_in(part, parent));
    note(units.pod, pod_in(part));
    note(units.container, container_in(part));
    if (part.ends_with(".service") && !part.starts_with("user@")) note(units.service, clipped(part));
    if (named || may_be_delegated(part)) trusted = false;
    under_slurm |= part.starts_with("slurm") || part.ends_with("slurmstepd.scope");
    parent = part;
  }
}

Units units_of(const CgroupPaths& paths) {
  Units units;
  for (const auto* path : {&paths.memory, &paths.unified, &paths.systemd, &paths.freezer}) find_units(*path, units);
  return units;
}

}  // namespace

void name_process(Identity& identity, const Claims& claims, const std::string& kernel_name) {
  identity.name = clipped(name_of(claims.arguments, kernel_name), kLongestName);
  identity.command = clipped(claims.arguments.empty() ? kernel_name : absl::StrJoin(claims.arguments, " "));
  identity.node_count = claims.node_count;
  identity.rank = claims.rank;
  identity.opted_out = claims.opted_out;
}

std::string place_process(Identity& identity, const CgroupPaths& paths, const std::string& claimed_slurm_job,
                          pid_t session, const CgroupPaths& own) {
  const Units units = units_of(paths);
  identity.cgroup = clipped(paths.memory.size() > 1 || paths.systemd.empty() ? paths.memory : paths.systemd);
  identity.container = units.container.name;
  identity.pod = units.pod.name;
  identity.slurm_job = made_of(units.slurm_job.name, "0123456789") ? units.slurm_job.name : claimed_slurm_job;

  // A name that a user could have chosen joins only that user's processes, in that container.
  const auto as_claimed = [&](const std::string& job) {
    return std::format("{}@{}{}{:.12}", job, identity.uid, identity.container.empty() ? "" : "/", identity.container);
  };
  const auto belong_to = [&](std::string_view kind, const Unit& unit, size_t name_length) {
    const std::string job = std::format("{}:{}", kind, unit.name.substr(0, name_length));
    identity.job = unit.trusted ? job : as_claimed(job);
    return is_within(paths.memory, unit.cgroup) && !is_within(own.memory, unit.cgroup) ? unit.cgroup : "";
  };
  // The container or service that leakd itself runs in is its whole world, not one job.
  const auto is_apart = [&](const Unit& unit) {
    const auto holds = [&](const std::string& path) { return is_within(path, unit.cgroup); };
    return !unit.name.empty() && !holds(own.memory) && !holds(own.unified) && !holds(own.systemd);
  };

  if (!units.slurm_job.name.empty()) return belong_to("slurm", units.slurm_job, std::string::npos);
  if (!claimed_slurm_job.empty()) {
    identity.job = as_claimed("slurm:" + claimed_slurm_job);
    return {};
  }
  if (is_apart(units.pod)) return belong_to("pod", units.pod, std::string::npos);
  if (is_apart(units.container)) return belong_to("container", units.container, 12);
  if (is_apart(units.service)) return belong_to("service", units.service, std::string::npos);
  identity.job = std::format("session:{}", session);
  return {};
}

}  // namespace leakd
