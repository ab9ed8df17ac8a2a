// Text from the kernel, from jobs and from people. An input's first line names its parser.

#include <map>
#include <ranges>

#include "common/text.h"
#include "common/units.h"
#include "daemon/config/config.h"
#include "daemon/python/operation.h"
#include "daemon/python/origin.h"
#include "daemon/watch/identity.h"
#include "daemon/watch/oom_log.h"
#include "tests/fuzz/fake_files.h"

namespace leakd {
namespace {

using namespace std::string_literals;

FakeFiles& files() {
  static FakeFiles made;
  return made;
}

Target process_with(const std::string& name, std::string_view text) {
  files().put("mem", "alive");
  files().put("pagemap", "");
  files().put(name, text);
  return files().as_process();
}

void require_safe(const std::string& shown) {
  require(valid_utf8(shown) == shown && std::ranges::none_of(shown, [](uint8_t byte) { return byte < ' '; }));
}

bool read_stat(std::string_view text) {
  files().put("7/stat", text);
  return ProcFs::open(files().root())->stat(7).has_value();
}

bool read_status(std::string_view text) {
  const Target process = process_with("status", text);
  process.status_field("Groups");
  const bool has_memory = process.memory_bytes().has_value();
  files().put("7/status", text);
  return ProcFs::open(files().root())->status(7).has_value() && has_memory;
}

bool read_clocks(std::string_view text) {
  files().put("uptime", text);
  files().put("loadavg", text);
  const ProcFs proc = ProcFs::open(files().root()).value();
  require(proc.age(100) >= Seconds::zero());
  return proc.newest_pid().has_value();
}

bool read_maps(std::string_view text) { return !process_with("maps", text).mappings().value().empty(); }

bool read_command(std::string_view text) {
  files().put("7/cmdline", text);
  files().put("7/environ", text);
  const Claims claims = read_claims(files().root(), 7);
  Identity identity;
  name_process(identity, claims, "job");
  require_safe(identity.name);
  require_safe(identity.command);
  require(claims.node_count >= 1);
  return !claims.arguments.empty();
}

bool read_cgroup_paths(std::string_view text) {
  const CgroupPaths paths = CgroupPaths::parse(text);
  for (const uid_t uid : {0, 1000}) {
    Identity identity{.uid = uid};
    place_process(identity, paths, uid == 0 ? "" : "88", 7, CgroupPaths::parse("0::/system.slice/leakd.service"));
    for (const std::string& shown : {identity.job, identity.cgroup, identity.container, identity.pod}) {
      require_safe(shown);
    }
  }
  return !paths.memory.empty();
}

// Each file gets the next part of the text.
bool read_cgroup_files(std::string_view text) {
  const auto parts = split(text, '|');
  if (parts.empty()) return false;
  size_t next = 0;
  for (const char* name : {"stat", "max", "high", "current", "swap.max", "swap.current", "swappiness", "limit_in_bytes",
                           "usage_in_bytes", "kmem.usage_in_bytes", "memsw.limit_in_bytes", "memsw.usage_in_bytes"}) {
    files().put("v1/memory/job/memory."s + name, parts[next % parts.size()]);
    files().put("v2/job/memory."s + name, parts[next++ % parts.size()]);
  }
  files().put("v2/cgroup.controllers", "memory");
  bool understood = true;
  for (const char* version : {"/v1", "/v2"}) {
    const CgroupFs cgroups(files().root() + version);
    understood &= cgroups.usage("/job").has_value();
    understood &= !cgroups.limits("/job", 1 << 20).empty();
  }
  return understood;
}

bool read_kernel_log(std::string_view text) {
  OomRecords records;
  for (const std::string_view record : split(text, '\n')) records.add(record, std::nullopt);
  const auto kill = records.find(42, Seconds::zero());
  if (kill) require_safe(kill->limit);
  return kill.has_value();
}

bool read_settings(std::string_view text) {
  const auto config = parse_config(text, "leakd.toml");
  if (config) config->covers({.name = "train.py", .command = "python train.py", .user = "alice", .cgroup = "/slurm"});
  return config.has_value();
}

bool read_quantity(std::string_view text) {
  const auto size = parse_size(text);
  const auto duration = parse_duration(text);
  if (size) require(!format_size(static_cast<double>(*size)).empty());
  if (duration) require(*duration >= Seconds::zero() && !format_duration(*duration).empty());
  return size || duration;
}

bool read_name(std::string_view text) {
  require_safe(printable(text));
  const std::string valid = valid_utf8(text);
  const std::string_view start = utf8_prefix(valid, text.size() / 2);
  require(start.size() <= text.size() / 2 && valid_utf8(start) == start);
  require(text.starts_with(package_of(text)));
  origin_of_python(text, text.substr(text.size() / 2));
  const std::vector<Frame> frames{{.function = std::string(text)}};
  return !operation_of(frames).empty() || !package_of(text).empty();
}

}  // namespace

bool fuzz(std::string_view input) {
  static const std::map<std::string_view, bool (*)(std::string_view)> kParsers{
      {"stat", read_stat},           {"status", read_status},   {"clocks", read_clocks},
      {"maps", read_maps},           {"command", read_command}, {"cgroup", read_cgroup_paths},
      {"memory", read_cgroup_files}, {"kmsg", read_kernel_log}, {"toml", read_settings},
      {"quantity", read_quantity},   {"name", read_name}};
  const size_t end = input.find('\n');
  const auto parser = kParsers.find(input.substr(0, end));
  return end != std::string_view::npos && parser != kParsers.end() && parser->second(input.substr(end + 1));
}

std::vector<std::string> seeds() {
  const std::string id(64, 'a');
  return {
      "stat\n7 (a) b) S 1 0 7 0 -1 64 0 0 0 0 0 0 0 0 20 0 1 0 100 4096 25 0 1 2 28672 0 0 0 0 0 0 0 0 0 17 "
      "0 0 0 0 0 0 0 0 0 0 0 9 0\n",
      "status\nName:\tjob\nTgid:\t7\nUid:\t1000\t0\t0\t0\nGroups:\t4 27\nVmSize:\t 5000 kB\nRssAnon:\t 100 kB\n"
      "RssShmem:\t 20 kB\nVmSwap:\t 3 kB\n",
      "clocks\n61.25 0.50 0.10 1/200 4121\n",
      "maps\n55d0-56d0 r-xp 00001000 fe:01 1234   /opt/a b.so (deleted)\n7000-8000 rw-s 00000000 00:00 0 \n",
      "command\n/usr/bin/python3\0-u\0-X\0dev\0-m\0torch.distributed.run\0--nnodes=2\0train.py\0"s,
      "command\npython\0-c\0pass\0SLURM_JOB_ID=88\0SLURM_NNODES=4\0RANK=3\0LEAKD_DISABLE=no\0"s,
      "cgroup\n4:cpu,memory:/slurm/uid_1000/job_88/step_0\n1:name=systemd:/system.slice/slurmd.service\n0::/\n",
      "cgroup\n0::/system.slice/slurmstepd.scope/job_88/step_0/user/task_0",
      "cgroup\n0::/kubepods.slice/kubepods-pod0123abcd_0000_1111_2222_333344445555.slice/cri-containerd-" + id +
          ".scope",
      "cgroup\n0::/user.slice/user-1000.slice/user@1000.service/lxc.payload.box/docker/" + id,
      "memory\nanon 700\nshmem 80\nswapcached 1\nactive_file 5\ntotal_rss 700\ntotal_swap 2\ntotal_inactive_file 5\n"
      "|4096\n|max\n|900\n|100\n|10\n|60\n|4096\n|900\n",
      "kmsg\n6,1,90000000,-;memory: usage 8000kB, limit 8192kB, failcnt 53\n"
      "6,2,90000000,-;oom-kill:constraint=CONSTRAINT_MEMCG,oom_memcg=/a,task_memcg=/a/b,task=a,pid=41,uid=1000\n"
      "6,3,90000000,-;Tasks in /a are going to be killed due to memory.oom.group set\n"
      "3,4,90000000,-;Memory cgroup out of memory: Killed process 42 (a) anon-rss:4096kB, shmem-rss:0kB, UID:1000\n"
      "3,5,90000000,-;Out of memory: Killed process 43 (b) anon-rss:1kB, UID:0\n",
      R"seed(toml
watch_only = false
budget = {burst = "10s", refill = "0.5%", slice = "3s", reserve = "10%"}
trend = {min_rate = "1KiB/s", min_growth = "2MiB", warm_up = "33s"}
alerts = {urgent_within = "30min", resolve_after = "30s", update_interval = "1min"}
access = {group = 0, user_capture = "1min"}
history.max_size = "256MiB"
include = [{cgroup = "/slurm", user = ["ml-*", 1000]}]
[[allocator]]
library = "libpool.so*"
allocate = ["pool_alloc(_, size)", "pool_calloc(_, count, size)"]
resize = "pool_resize(_, block, size)"
free = "pool_free(_, block)"
[[exclude]]
name = "bench[0-9]*.py"
command = "*--timed*"
)seed",
      "quantity\n1.5 GiB",
      "quantity\n1h30m 250ms",
      "name\nvoid at::native::add<torch::autograd::generated::AddmmBackward0>\t\xe2\x80\xae\xf0\x9f\x98\x80\x1b\xff",
      "name\n<frozen /v/lib/python3.12/site-packages/torch/nn/module.py",
  };
}

}  // namespace leakd
