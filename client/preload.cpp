#include "client/preload.h"

#include <elf.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <ranges>

#include "agent/sampler/contract.h"
#include "common/fd.h"

namespace leakd::client {
namespace {

constexpr const char* kInjection = "CUDA_INJECTION64_PATH";

enum class Linking { kDynamic, kStatic, kForeign };

std::filesystem::path own_library(std::string_view name) {
  std::error_code ignored;
  const auto prefix = std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path().parent_path();
  return prefix / std::format("lib/{}.so", name);
}

void prepend_to(const char* variable, const std::string& item) {
  const char* present = std::getenv(variable);
  setenv(variable, (present != nullptr && *present != '\0' ? item + ':' + present : item).c_str(), 1);
}

bool preloads_allocator() {
  const char* libraries = std::getenv("LD_PRELOAD");
  const auto is_named = [&](const char* name) { return std::strstr(libraries, name) != nullptr; };
  return libraries != nullptr && std::ranges::any_of(std::array{"jemalloc", "tcmalloc", "mimalloc"}, is_named);
}

// As execvp() will find it.
std::filesystem::path path_of_program(std::string_view program) {
  const char* folders = std::getenv("PATH");
  if (program.contains('/')) return program;
  for (const auto folder : std::string_view(folders != nullptr ? folders : "/bin:/usr/bin") | std::views::split(':')) {
    auto path = std::filesystem::path(std::string_view(folder)) / program;
    if (access(path.c_str(), X_OK) == 0) return path;
  }
  return {};
}

// A script counts as dynamic, and so does what cannot be read.
Linking linking_of(const std::filesystem::path& program) {
  const auto file = open_file(program, O_RDONLY | O_NONBLOCK);
  Elf64_Ehdr header{};
  if (!file || pread(file->get(), &header, sizeof header, 0) != sizeof header ||
      std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) {
    return Linking::kDynamic;
  }
  if (header.e_ident[EI_CLASS] != ELFCLASS64) return Linking::kForeign;
  for (uint64_t index = 0; index < header.e_phnum; ++index) {
    Elf64_Phdr segment{};
    const auto offset = static_cast<off_t>(header.e_phoff + index * sizeof segment);
    if (pread(file->get(), &segment, sizeof segment, offset) != sizeof segment || segment.p_type == PT_INTERP) {
      return Linking::kDynamic;
    }
  }
  return Linking::kStatic;
}

bool gains_privileges(const std::filesystem::path& program) {
  struct stat status{};
  if (stat(program.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return false;
  return ((status.st_mode & S_ISUID) != 0 && status.st_uid != getuid()) ||
         ((status.st_mode & S_ISGID) != 0 && status.st_gid != getgid()) ||
         (getuid() != 0 && getxattr(program.c_str(), "security.capability", nullptr, 0) > 0);
}

}  // namespace

Result<> inject_cupti() {
  const auto library = own_library("libleakd_cupti");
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

Result<> preload_sampler(const char* program) {
  const auto library = own_library(preloads_allocator() ? SAMPLER_LIBRARY "_cxx" : SAMPLER_LIBRARY);
  if (access(library.c_str(), R_OK) != 0) return fail_errno(library.native());
  if (library.native().find_first_of(" :") != std::string::npos) {
    return fail(Failure::kInvalid, "LD_PRELOAD cannot name {}, as it has a space or a colon", library.native());
  }
  const auto path = path_of_program(program);
  const Linking linking = linking_of(path);
  if (linking == Linking::kForeign) return fail(Failure::kUnsupported, "it is not a 64-bit program");
  if (gains_privileges(path)) return fail(Failure::kDenied, "it is setuid, setgid or has capabilities");

  // First, as it passes calls on to the allocators after it.
  prepend_to("LD_PRELOAD", library);
  // The library asks for this too, but a program's own defaults would replace the library's.
  prepend_to("ASAN_OPTIONS", "verify_asan_link_order=0");
  if (linking == Linking::kStatic) {
    return fail(Failure::kUnsupported, "it is statically linked; programs that it starts are sampled");
  }
  return {};
}

}  // namespace leakd::client
