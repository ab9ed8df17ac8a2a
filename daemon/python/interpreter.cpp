#include "daemon/python/interpreter.h"

#include <algorithm>
#include <ranges>
#include <vector>

#include "common/path.h"
#include "daemon/python/arenas.h"
#include "daemon/python/remote_memory.h"
#include "daemon/python/thread_slot.h"

namespace leakd {
namespace {

// The file that holds an interpreter, and the process that has loaded it.
struct Candidate {
  const Target& target;
  const ModuleTable& modules;
  const Layout& layout;
  Layout::Loaded loaded;

  const ElfFile& elf() const { return modules.at(loaded.module).elf; }

  // 0 if there is none. A program that links libpython may hold the copy that is in use.
  uint64_t variable(std::string_view name) const {
    for (const auto& other : layout.loaded()) {
      const ElfFile& file = modules.at(other.module).elf;
      if (!file.has_interpreter()) continue;
      if (const auto symbol = file.find_exported(name)) return other.bias + symbol->address;
    }
    return elf().find_symbol(name).transform([&](auto symbol) { return loaded.bias + symbol.address; }).value_or(0);
  }
};

bool holds_interpreter(const Module& module) {
  // Only a file that is named like one is worth the slow search, which finds a wholly static interpreter.
  const bool likely = base_name(module.path).starts_with("python");
  return module.elf.find_exported("PyEval_EvalCode") || (likely && module.elf.find_symbol("PyEval_EvalCode"));
}

Result<int> minor_version(const Candidate& python) {
  // Before 3.11 no variable holds the version, but each release added functions.
  const auto has = [&](std::string_view name) { return python.elf().find_symbol(name).has_value(); };
  if (python.elf().find_exported("Py_Version") || has("PyType_GetName")) {
    const uint32_t version = python.target.read<uint32_t>(python.variable("Py_Version")).value_or(0);
    const uint32_t major = version >> 24;
    const int minor = static_cast<uint8_t>(version >> 16);
    if (major != 3 || minor < 11 || minor > kNewestPythonMinor) {
      return fail(Failure::kUnsupported, "it is version {}.{}, and leakd knows 3.{} to 3.{}", major, minor,
                  kOldestPythonMinor, kNewestPythonMinor);
    }
    if ((version & 0xf0) < 0xc0) return fail(Failure::kUnsupported, "it is an alpha or beta release");
    return minor;
  }
  if (has("Py_NewRef")) return 10;
  if (has("PyFrame_GetCode")) return 9;
  if (has("Py_RunMain")) return 8;
  return fail(Failure::kUnsupported, "it is older than 3.{}", kOldestPythonMinor);
}

// Catches builds whose objects have other fields, such as those with Py_TRACE_REFS.
bool objects_look_as_expected(const Target& target, const Interpreter& interpreter) {
  constexpr uint64_t kOldCodeSize = 176;
  const PythonOffsets& offsets = interpreter.offsets;
  const uint64_t name = read_pointer(target, interpreter.code_type + offsets.type_name);
  const uint64_t size = read_pointer(target, interpreter.code_type + offsets.type_basic_size());
  return read_c_string(target, name, 8) == "code" &&
         size == (interpreter.minor >= 11 ? offsets.code_instructions : kOldCodeSize);
}

// Both lists grow at the head, so the main interpreter and its main thread come first here.
std::vector<uint64_t> oldest_first(const Target& target, uint64_t head, uint32_t next) {
  constexpr size_t kLongestList = 8192;
  std::vector<uint64_t> nodes;
  for (uint64_t node = read_pointer(target, head); node != 0 && nodes.size() < kLongestList;
       node = read_pointer(target, node + next)) {
    nodes.push_back(node);
  }
  std::ranges::reverse(nodes);
  return nodes;
}

Result<> find_threads(const Target& target, uint64_t state, Interpreter& interpreter) {
  const PythonOffsets& offsets = interpreter.offsets;
  // A thread that ends meanwhile can break the list, so a failure is worth a second look.
  for (int attempt = 0; attempt < 3; ++attempt) {
    std::vector<PythonThread> threads;
    for (const uint64_t thread : oldest_first(target, state + offsets.interpreter_threads, offsets.state_next)) {
      const uint64_t pointer = read_pointer(target, thread + interpreter.layout.state_thread_id);
      if (pointer != 0 && read_pointer(target, pointer) == pointer) threads.push_back({thread, pointer});
    }
    const auto slot = find_thread_slot(target, threads);
    if (!slot) continue;
    interpreter.layout.main_thread_pointer = threads.front().pointer;
    interpreter.layout.thread_table = slot->table;
    interpreter.layout.thread_slot = slot->slot;
    return {};
  }
  return fail(Failure::kUnsupported, "its threads' states were not found");
}

// The interpreter's state points to many small objects. If none is in a pool, pymalloc is not in use.
void find_pools(const Target& target, uint64_t state, Interpreter& interpreter) {
  constexpr size_t kStateWords = 2048;
  constexpr size_t kMostTries = 64;
  const auto words = read_array<uint64_t>(target, state, kStateWords);
  const auto in_heap = [&](uint64_t word) {
    return word % 16 == 0 && word >> 32 != 0 && word >> 47 == 0 && !interpreter.image.contains(word);
  };
  for (const uint64_t object : words | std::views::filter(in_heap) | std::views::take(kMostTries)) {
    for (const uint32_t pool_size : {16384, 4096}) {
      if (!block_holding(target, pool_size, object).contains(object)) continue;
      interpreter.pool_size = pool_size;
      interpreter.some_pool = object & ~uint64_t{pool_size - 1};
      return;
    }
  }
}

// Code that the JIT has compiled may make an object without first recording its line.
bool may_use_jit(const Target& target, int minor) {
  if (minor < 13) return false;
  const std::string environment = '\0' + read_file("environ", target.proc_directory()).value_or("");
  return environment.contains(std::string_view("\0PYTHON_JIT=1", 13));
}

AddressRange extent_of(const Candidate& python, uint32_t flags) {
  AddressRange range{.start = UINT64_MAX};
  for (const Elf64_Phdr& segment : python.elf().segments()) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & flags) == 0) continue;
    range.start = std::min(range.start, python.loaded.bias + segment.p_vaddr);
    range.end = std::max(range.end, python.loaded.bias + segment.p_vaddr + segment.p_memsz);
  }
  return range;
}

Result<Interpreter> examine(const Candidate& python) {
  const Target& target = python.target;
  const uint64_t runtime = python.variable("_PyRuntime");
  const auto build =
      minor_version(python).and_then([&](int minor) { return describe_python_build(target, runtime, minor); });
  if (!build) return std::unexpected(build.error());

  Interpreter interpreter{*build};
  interpreter.version = std::format("3.{}{}", build->minor, build->free_threaded ? "t" : "");
  interpreter.module = python.loaded.module;
  interpreter.image = extent_of(python, PF_R);
  interpreter.data = extent_of(python, PF_W);
  interpreter.code_type = python.variable("PyCode_Type");
  if (!objects_look_as_expected(target, interpreter)) {
    return fail(Failure::kUnsupported, "its objects are not laid out as in a release build of {}", interpreter.version);
  }

  const auto states =
      oldest_first(target, runtime + build->offsets.runtime_interpreters, build->offsets.interpreter_next);
  if (states.empty()) return fail(Failure::kBusy, "it has not started, or has shut down");
  // Until 3.12 a thread's slot keeps naming the state that it had first, whichever interpreter it runs.
  if (states.size() > 1 && build->minor < 12) return fail(Failure::kUnsupported, "it runs subinterpreters");
  if (const auto found = find_threads(target, states.front(), interpreter); !found) {
    return std::unexpected(found.error());
  }

  if (!build->free_threaded) find_pools(target, states.front(), interpreter);
  interpreter.objects = interpreter.some_pool != 0 && !may_use_jit(target, build->minor);
  return interpreter;
}

}  // namespace

Result<std::optional<Interpreter>> find_interpreter(const Target& target, const ModuleTable& modules,
                                                    const Layout& layout) {
  std::optional<Error> problem;
  for (const auto& loaded : layout.loaded()) {
    const Module& module = modules.at(loaded.module);
    Result<Interpreter> found = fail(Failure::kUnsupported, "it is PyPy, and leakd knows only CPython");
    if (holds_interpreter(module)) {
      found = examine({target, modules, layout, loaded});
    } else if (!module.elf.find_exported("pypy_main_startup")) {
      continue;
    }
    if (found) return std::move(*found);
    if (problem) continue;
    problem =
        Error{found.error().kind, std::format("Stacks have native frames only. The Python in {} cannot be read: {}.",
                                              module.path, found.error().message)};
  }
  if (problem) return std::unexpected(*problem);
  return std::nullopt;
}

}  // namespace leakd
