#include "daemon/stacks/job_files.h"

namespace leakd {

JobFiles::JobFiles(const Target& target, WorkerOptions options)
    : worker_(User::of(target), open_file("root", O_PATH | O_DIRECTORY, target.proc_directory()).value_or(Fd()),
              Worker::Sees::kManyFiles, std::move(options)) {}

std::string JobFiles::source_line(const std::string& path, uint32_t line, std::chrono::nanoseconds built_at) const {
  if (line == 0 || !path.starts_with('/')) return {};
  return worker_.ask({path}, ask::SourceLine{line, built_at.count()}).value_or("");
}

}  // namespace leakd
