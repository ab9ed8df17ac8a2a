#include "daemon/trace/program.h"

#include "daemon/trace/kernel_support.h"

namespace leakd {

Result<std::unique_ptr<Program>> Program::open(const Target& process, bool read_python, probe_subject subject) {
  const pid_t pid = process.pid();
  auto target = process.reopen();
  if (!target) return std::unexpected(target.error());
  if (const auto safe = check_return_probes_are_safe(*target); !safe && subject == SUBJECT_HEAP) {
    return std::unexpected(safe.error());
  }
  auto program = std::make_unique<Program>(std::move(*target));
  program->subject = subject;
  const Layout layout = program->modules.scan(program->target);
  auto plan = plan_probes(program->target, program->modules, layout, subject);
  if (!program->target.image_alive()) return fail(Failure::kNotFound, "process {} has ended", pid);
  if (!plan) return std::unexpected(plan.error());
  program->plan = std::move(*plan);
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
