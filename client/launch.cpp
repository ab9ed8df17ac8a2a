#include "client/launch.h"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "client/terminal.h"
#include "common/result.h"

namespace leakd::client {
namespace {

constexpr const char* kInjection = "CUDA_INJECTION64_PATH";

Result<> inject_cupti() {
  std::error_code ignored;
  const auto prefix = std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path().parent_path();
  const auto library = prefix / "lib/libleakd_cupti.so";
  if (access(library.c_str(), R_OK) != 0) {
    return fail(Failure::kNotFound, "--cupti needs {}. Build leakd where the CUDA Toolkit is installed.",
                fail_errno(library.native()).error().message);
  }
  if (const char* taken = std::getenv(kInjection); taken != nullptr && *taken != '\0' && library != taken) {
    return fail(Failure::kBusy, "{} already names {}, and CUDA loads only one library. Unset it, or leave out --cupti.",
                kInjection, taken);
  }
  setenv(kInjection, library.c_str(), 1);
  return {};
}

}  // namespace

ExitCode become_job(const Arguments& arguments) {
  if (const auto injected = arguments.cupti ? inject_cupti() : Result<>{}; !injected) {
    tell(injected.error().message);
    return kCannotPrepare;
  }
  execvp(arguments.job_command[0], arguments.job_command);
  const int code = errno;
  tell(fail_errno(std::format("cannot run {}", arguments.job_command[0]), code).error().message);
  return code == ENOENT ? kNoSuchProgram : kCannotExecute;
}

}  // namespace leakd::client
