#include "daemon/python/python_stacks.h"

#include <algorithm>
#include <ranges>

#include "common/path.h"
#include "daemon/python/origin.h"
#include "daemon/python/remote_walk.h"

namespace leakd {
namespace {

constexpr uint64_t kMergesPerLookAtBeginning = 32;

bool is_shown(const PythonFrame& frame) { return frame.function != nullptr; }

bool is_interpreter_file(std::string_view path) {
  const std::string_view name = base_name(path);
  return name == "python" || name.starts_with("python3") || name.starts_with("libpython3");
}

}  // namespace

PythonStacks::PythonStacks(const Target& target, const Interpreter& interpreter, const ModuleTable& modules)
    : target_(target),
      interpreter_(interpreter),
      modules_(modules),
      eval_loop_(modules.at(interpreter.module).elf, interpreter.module),
      sources_(target, modules.worker_options()),
      reader_(target, interpreter_) {
  learn_how_job_began();
}

// The main thread's outermost frames tell, even where the command line has been overwritten.
void PythonStacks::learn_how_job_began() {
  constexpr int kAttempts = 5;  // the thread runs, so a walk may tear
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const python_stack stack = walk_thread(target_, interpreter_.layout, interpreter_.layout.main_thread_pointer, 0);
    const auto read = reader_.read(stack);
    const auto frames = read | std::views::reverse | std::views::filter(is_shown) | std::ranges::to<std::vector>();
    if (stack.flags != 0 || read.size() != stack.count || frames.empty()) continue;
    const PythonFunction& first = *frames[0].function;
    if (first.name != "<module>" && first.name != "_run_module_as_main") continue;
    knows_how_job_began_ = true;
    if (first.file == "<string>") {
      const bool is_spawned = frames.size() > 1 && frames[1].function->file.contains("/multiprocessing/");
      if (is_spawned) launcher_ = &first;
      began_as_string_ = !is_spawned;
      return;
    }
    const bool is_console_script =
        first.file.contains("bin/") && sources_.line(first.file, frames[0].line).text.starts_with("sys.exit(");
    const auto entry =
        std::ranges::find_if(frames | std::views::drop(is_console_script ? 1 : 0),
                             [](const auto& frame) { return frame.function->origin != Origin::kRuntime; });
    if (entry != frames.end()) own_package_ = package_of(entry->function->file);
    if (is_console_script && !own_package_.empty()) launcher_ = &first;
    return;
  }
}

PythonStacks::Merged PythonStacks::merge(const NativeStack& native, const python_stack& python) {
  // A sampled job is met while the interpreter is still starting.
  if (!knows_how_job_began_ && ++merges_ % kMergesPerLookAtBeginning == 0) learn_how_job_began();
  const auto frames = reader_.read(python);
  rank(frames);
  if ((python.flags & PYTHON_STACK_MAIN_THREAD) != 0) {
    Merged merged{.frames = interleave(native, {})};
    const auto best = std::ranges::max_element(origins_) - origins_.begin();
    if (!frames.empty() && is_shown(frames[best])) merged.main_thread_line = address_of(frames[best], origins_[best]);
    return merged;
  }
  // Nothing further out than an unreadable frame is kept, or a caller would seem to be the one that allocates.
  if (frames.size() < python.count) {
    ++unreadable_;
  } else if ((python.flags & PYTHON_STACK_TRUNCATED) != 0) {
    ++truncated_;
  }
  return {.frames = interleave(native, frames)};
}

bool PythonStacks::may_be_recycled(const NativeStack& native, uint64_t size) const {
  constexpr uint64_t kLargestData = 1023;
  constexpr uint64_t kLargestShape = 128;  // these go through PyMem_RawMalloc
  constexpr uint64_t kLargestListedObject = 224;
  if (size > kLargestData || native.frames.empty()) return false;
  const bool objects_use_malloc = interpreter_.some_pool == 0 && !interpreter_.free_threaded;
  const bool by_interpreter = native.frames[0].code.module == interpreter_.module;
  if (objects_use_malloc && by_interpreter && size <= kLargestListedObject) return true;
  for (const NativeFrame& frame : native.frames | std::views::take(size > kLargestShape ? 1 : 4)) {
    const uint32_t module = frame.code.module;
    if (module == interpreter_.module && !eval_loop_.contains(frame.code)) continue;
    return module != kNoModule && modules_.at(module).path.contains("/_multiarray_umath.");
  }
  return false;
}

void PythonStacks::rank(std::span<const PythonFrame> frames) {
  origins_.assign(frames.size(), Origin::kPlumbing);
  Origin caller = Origin::kUser;
  for (auto [frame, origin] : std::views::zip(frames, origins_) | std::views::reverse) {
    if (!is_shown(frame)) continue;
    const PythonFunction& function = *frame.function;
    // Libraries such as MXNet define functions with exec(), which the user then calls.
    const bool generated =
        function.file == "<string>" && !began_as_string_ && (function.name != "<module>" || caller == Origin::kLibrary);
    caller = origin = &function == launcher_ ? Origin::kRuntime : generated ? Origin::kLibrary : function.origin;
  }
  // A package that runs the user's files, such as pytest, must not outrank them.
  if (own_package_.empty() || std::ranges::contains(origins_, Origin::kUser)) return;
  for (auto [frame, origin] : std::views::zip(frames, origins_)) {
    if (is_shown(frame) && frame.function->file.starts_with(own_package_)) origin = Origin::kUser;
  }
}

// Each native frame of the eval loop gives way to the Python frames that it was running.
std::vector<CodeAddress> PythonStacks::interleave(const NativeStack& native, std::span<const PythonFrame> frames) {
  std::vector<CodeAddress> merged;
  merged.reserve(native.frames.size() + frames.size());
  auto rest = native.frames.begin();
  const auto end = native.frames.end();
  const auto copy_native_until = [&](auto stop) {
    for (; rest != stop; ++rest) merged.push_back(rest->code);
  };

  for (size_t first = 0, last = 0; first < frames.size(); first = ++last) {
    while (last + 1 < frames.size() && !frames[last].ends_call) ++last;
    const uint64_t anchor = frames[last].stack_address;
    auto host = anchor == 0 ? end : std::find_if(rest, end, [&](const NativeFrame& frame) {
      return frame.sp <= anchor && anchor < frame.cfa;
    });
    if (host == end) host = std::find_if(rest, end, [&](const auto& frame) { return eval_loop_.contains(frame.code); });
    // With no host, the native stack was cut short, and these frames lie beyond its end.
    copy_native_until(host);
    if (host != end) ++rest;
    for (size_t index = first; index <= last; ++index) {
      if (is_shown(frames[index])) merged.push_back(address_of(frames[index], origins_[index]));
    }
  }
  copy_native_until(end);
  return merged;
}

CodeAddress PythonStacks::address_of(const PythonFrame& frame, Origin origin) {
  const auto [entry, is_new] = line_ids_.try_emplace({frame.function->id, frame.line, origin}, line_ids_.size());
  if (is_new) {
    const std::scoped_lock lock(mutex_);
    lines_.push_back({frame.function, frame.line, origin});
  }
  return {kPythonModule, entry->second};
}

Frame PythonStacks::describe(CodeAddress code) const {
  const Line line = [&] {
    const std::scoped_lock lock(mutex_);
    return lines_.at(code.address);
  }();
  auto source = sources_.line(line.function->file, line.number);
  if (source.edited) met_edited_file_ = true;
  return {.function = line.function->name,
          .file = line.function->file,
          .line = line.number,
          .source = std::move(source.text),
          .language = Language::kPython,
          .origin = line.origin};
}

void PythonStacks::mark_plumbing(CodeAddress code, Frame& frame) const {
  if (code.module == kNoModule || code.module == kPythonModule) return;
  const std::string& path = modules_.at(code.module).path;
  // A program that embeds the interpreter has the user's functions in the same file.
  const bool embedded =
      code.module == interpreter_.module && (frame.function.starts_with("Py") || frame.function.starts_with("_Py") ||
                                             frame.file.contains("Objects/") || frame.file.contains("Python/"));
  if (embedded || is_interpreter_file(path)) {
    frame.origin = Origin::kPlumbing;
  } else {
    const bool is_ffi = base_name(path).starts_with("libffi.");  // ctypes calls through it
    frame.origin = std::min(frame.origin, is_ffi ? Origin::kRuntime : origin_of_python(path, frame.function));
  }
}

std::vector<std::string> PythonStacks::notes() const {
  std::vector<std::string> notes;
  if (const uint64_t count = unreadable_) {
    notes.push_back(std::format(
        "{} samples have native frames in place of some Python ones, whose code was freed or could not be read.",
        count));
  }
  if (const uint64_t count = truncated_) {
    notes.push_back(std::format("{} samples were deeper than {} Python frames; the outer ones are left out.", count,
                                int{PYTHON_MAX_FRAMES}));
  }
  if (met_edited_file_) {
    notes.emplace_back(
        "A Python file has changed since the job began. Its text is left out, and its line numbers are those of the "
        "version that runs.");
  }
  return notes;
}

}  // namespace leakd
