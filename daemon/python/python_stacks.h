#pragma once

#include <absl/container/flat_hash_map.h>

#include <atomic>
#include <mutex>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "bpf/python.h"
#include "common/frame.h"
#include "daemon/python/eval_loop.h"
#include "daemon/python/frame_reader.h"
#include "daemon/python/interpreter.h"
#include "daemon/python/operation.h"
#include "daemon/python/source_files.h"
#include "daemon/stacks/unwinder.h"

namespace leakd {

// Joins the Python frames of a sample to its native ones. One thread merges, and another may describe meanwhile.
class PythonStacks {
 public:
  struct Merged {
    std::vector<CodeAddress> frames;              // innermost first
    std::optional<CodeAddress> main_thread_line;  // set where the thread itself ran no Python
  };

  // Make it while the job lives. Only merge() uses `target` afterwards.
  PythonStacks(const Target& target, const Interpreter& interpreter, const ModuleTable& modules);

  // Call it soon after the sample: it reads the code objects that it has not met yet.
  Merged merge(const NativeStack& native, const python_stack& python);

  // Whether a block from malloc may pass to another line without being freed, through NumPy's cache of small buffers or
  // a type's free list. The line that allocated it must then not be blamed.
  bool may_be_recycled(const NativeStack& native, uint64_t size) const;

  // For an address in kPythonModule that merge() gave.
  Frame describe(CodeAddress code) const;

  // Lowers the origin of a native frame that belongs to the interpreter, its standard library or an installed package.
  void mark_plumbing(CodeAddress code, Frame& frame) const;

  std::vector<std::string> notes() const;

 private:
  struct Line {
    const PythonFunction* function;
    uint32_t number;
    Origin origin;
  };

  void learn_how_job_began();
  void rank(std::span<const PythonFrame> frames);
  CodeAddress address_of(const PythonFrame& frame, Origin origin);
  std::vector<CodeAddress> interleave(const NativeStack& native, std::span<const PythonFrame> frames);

  const Target& target_;
  const Interpreter interpreter_;
  const ModuleTable& modules_;
  const EvalLoop eval_loop_;
  const SourceFiles sources_;
  FrameReader reader_;

  const PythonFunction* launcher_ = nullptr;  // the stub that started the job, if one did
  std::string own_package_;                   // the installed package that is the job, if one is
  bool began_as_string_ = false;              // with -c
  bool knows_how_job_began_ = false;
  uint64_t merges_ = 0;
  std::vector<Origin> origins_;
  absl::flat_hash_map<std::tuple<uint32_t, uint32_t, Origin>, uint32_t> line_ids_;  // by function, line and origin

  mutable std::mutex mutex_;
  std::vector<Line> lines_;
  std::atomic<uint64_t> unreadable_ = 0;
  std::atomic<uint64_t> truncated_ = 0;
  mutable std::atomic<bool> met_edited_file_ = false;
};

}  // namespace leakd
