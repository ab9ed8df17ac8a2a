// What the daemon does with a corrupted worker's answers: framing, decoding, choosing probe sites in machine code,
// unwinding by its rules, and naming. An input is a stack, and then the script of each parser that is started.

#include <dwarf.h>

#include <ranges>

#include "daemon/python/eval_loop.h"
#include "daemon/stacks/symbolizer.h"
#include "daemon/stacks/unwinder.h"
#include "daemon/trace/bfc_stats.h"
#include "daemon/trace/control_flow.h"
#include "daemon/trace/probe_site.h"
#include "tests/fuzz/fake_files.h"
#include "tests/unit/stacks/scripted_parser.h"

namespace leakd {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kNextPart = "<next>";
constexpr uint64_t kStack = 0x100;

const Target& job() {
  static FakeFiles files;
  static const Target kJob = [] {
    files.put("mem", "alive");
    files.put("pagemap", "");
    files.put("status", "\nUid: 7\nGid: 7\nCapEff: 0\n");
    files.put("maps", "1000-9000 r-xp 0 0:0 1 /job\n9000-a000 r-xp 0 0:0 0 \n");
    files.put("map_files/1000-9000", "");
    return files.as_process();
  }();
  return kJob;
}

bool choose_sites(const ElfFile& elf) {
  const auto function = elf.find_exported("malloc");
  if (!function) return false;
  const auto code = elf.bytes_at(function->address, function->size);
  const SiteChoice site = choose_site(code, {.role = ROLE_ALLOCATE, .size_argument = 1});
  require(site.offset == 0 || site.offset < code.size());
  const CodeReader read = [&](uint64_t address) { return elf.bytes_at(address, 512); };
  const AddressRange range{function->address, function->address + function->size};
  const ControlFlow flow(read, {&range, 1});
  flow.exits({function->address + site.offset}, code.size() % 2 != 0);
  flow.code();
  only_forwards(read, function->address, {0});
  EvalLoop(elf, 0).contains({0, function->address});
  find_bfc_stats(elf);
  return site.emulated;
}

}  // namespace

bool fuzz(std::string_view input) {
  auto scripts = input | std::views::split(kNextPart) | std::ranges::to<std::deque<std::string>>();
  if (scripts.empty()) return false;
  const std::string stack = scripts.front();
  scripts.pop_front();
  const ScriptedParsers parsers(scripts);
  ModuleTable modules({.deadline = Seconds(0.001), .start = ScriptedParsers::start});
  const Layout layout = modules.scan(job());
  if (modules.size() == 0) return false;
  const bool has_site = choose_sites(modules.at(0).elf);

  const auto frames = Unwinder(modules)
                          .unwind(layout, {.ip = 0x1101, .sp = kStack, .bp = kStack}, std::as_bytes(std::span(stack)))
                          .frames;
  require(frames.size() <= Unwinder::kMostFrames);
  Symbolizer symbolizer(modules, job());
  symbolizer.prepare(std::vector(std::from_range, frames | std::views::transform(&NativeFrame::code)));
  bool has_source = false;
  for (const NativeFrame& frame : frames) has_source |= !symbolizer.describe(frame.code).at(0).source.empty();
  return has_site && frames.size() == 4 && has_source;
}

std::vector<std::string> seeds() {
  using Parser = ScriptedParsers;
  using Kind = FrameRules::Kind;
  const auto bytes = [](std::string_view text) {
    return Parser::answering<ask::Bytes>({std::from_range, std::as_bytes(std::span(text))});
  };
  const std::string summary = Parser::answering<ask::Summary>(
      {.version = {{.size = 0x8000}, "abcd"},
       .x86_64 = true,
       .segments = {{.p_type = PT_LOAD, .p_flags = PF_X, .p_filesz = 0x8000}, {.p_type = PT_GNU_EH_FRAME}},
       .bloom = {UINT64_MAX}});
  const auto symbol = [](uint64_t address) { return Parser::answering<ask::Symbol>(ElfSymbol{address, 32}); };
  // An index of two functions, and at 0x20: endbr64; test; je; push; mov from 0x20(%rdi) to both sides; jmp; pop; ret
  const std::string file = bytes(
      "\x01\x1b\x03\x3b\0\0\0\0\x02\0\0\0\x20\0\0\0\0\0\0\0\0\4\0\0\0\0\0\0\0\0\0\0"
      "\xf3\x0f\x1e\xfa\x48\x85\xff\x74\x13\x53\x48\x8b\x47\x20\x48\x89\x47\x28\x48\x89\x47\x18\x0f\x85\0\1\0\0\x5b\xc3"sv);
  const std::string solitary = summary + symbol(0x20) + file + symbol(0x20) + symbol(0x20) + symbol(0x20);

  const FrameRules plain{.kind = Kind::kOrdinary, .cfa_register = kSp, .cfa_offset = 8, .saved = {{kIp, -8}}};
  const FrameRules computed{.kind = Kind::kSignal,
                            .cfa_expression = {{DW_OP_breg7, 8}, {DW_OP_lit8}, {DW_OP_plus}},
                            .computed = {{kIp, true, {{DW_OP_call_frame_cfa}, {DW_OP_const1u, 16}, {DW_OP_minus}}},
                                         {kBp, false, {{DW_OP_breg7, 8}, {DW_OP_deref}, {DW_OP_stack_value}}}}};
  const auto rules = [](const FrameRules& first) { return Parser::answering<ask::Rules>({{first}, "short"}); };
  const std::string shared = summary + symbol(0x20) + Parser::saying(NeedsRoom{64}) + rules(plain) + rules(computed) +
                             rules({}) + bytes(std::string(0x3ff, 0) + "\xff\xd0") + rules({.kind = Kind::kOutermost});
  const std::array<uint64_t, 5> stack{0x1201, 0x1300, kStack + 24, 0, 0x1401};

  const ask::Calls nameless{{ask::Calls::Call()}};
  const std::string names =
      Parser::saying(NeedsDownload{"abcd"}) +
      Parser::answering<ask::Names>({{{{{"f", "/a.c", 3, true}, {"g"}}}, nameless, nameless, nameless}}) +
      Parser::answering<ask::SourceLine>("keep(block);");
  return {std::format("{1}{0}{2}{0}{3}{0}{4}", kNextPart, wire::encode(stack), shared, solitary, names)};
}

}  // namespace leakd
