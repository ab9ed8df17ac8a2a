#include "daemon/trace/program.h"

#include "daemon/trace/heap_plan.h"
#include "daemon/trace/kernel_support.h"

namespace leakd {

Result<std::unique_ptr<Program>> Program::open(const Target& process, bool read_python, probe_subject subject,
                                               std::span<const OwnAllocator> own) {
  const pid_t pid = process.pid();
  auto target = process.reopen();
  if (!target) return std::unexpected(target.error());
  if (const auto safe = check_return_probes_are_safe(*target); !safe && subject == SUBJECT_HEAP) {
    return std::unexpected(safe.error());
  }
  auto program = std::make_unique<Program>(std::move(*target));
  program->subject = subject;
  const Layout layout = program->modules.scan(program->target);
  program->plan = plan_probes(program->modules, layout, subject);
  auto allocators = subject == SUBJECT_HEAP ? plan_heap(program->plan, program->target, program->modules, layout, own)
                                            : AllocatorCode();
  if (!program->target.image_alive()) return fail(Failure::kNotFound, "process {} has ended", pid);
  if (!allocators) return std::unexpected(allocators.error());
  program->allocators = std::move(*allocators);
  if (!read_python) return program;

  if (auto found = find_interpreter(program->target, program->modules, layout); !found) {
    program->modules.add_problem(found.error().message);
  } else if (*found) {
    program->interpreter = std::move(*found);
    program->python.emplace(program->target, *program->interpreter, program->modules);
    if (!program->interpreter->objects && subject == SUBJECT_HEAP) {
      program->modules.add_problem(
          "Python objects may get no line, as the interpreter is free-threaded, or PYTHONMALLOC or PYTHON_JIT is "
          "set.");
    }
  }
  return program;
}

}  // namespace leakd
