#include "daemon/stacks/worker/downloader.h"

#include <dlfcn.h>
#include <sys/stat.h>

#include <cstdlib>
#include <filesystem>
#include <memory>

namespace leakd {
namespace {

// libdebuginfod brings in curl and TLS, so it is loaded only by those who have asked for it.
Result<Fd> download(const std::string& build_id) {
  void* library = dlopen("libdebuginfod.so.1", RTLD_NOW);
  if (library == nullptr) return fail(Failure::kUnsupported, "libdebuginfod is not installed");
  const auto begin = reinterpret_cast<void* (*)()>(dlsym(library, "debuginfod_begin"));
  const auto find =
      reinterpret_cast<int (*)(void*, const char*, int, char**)>(dlsym(library, "debuginfod_find_debuginfo"));
  void* client = begin != nullptr && find != nullptr ? begin() : nullptr;
  // A length of zero says that the id is in hexadecimal.
  char* path = nullptr;
  const Fd file(client != nullptr ? find(client, build_id.c_str(), 0, &path) : -1);
  if (!file) return fail(Failure::kNotFound, "no server has it");
  // That descriptor may be writable, and the cache serves every user.
  return open_file(std::unique_ptr<char, decltype(&free)>(path, free).get());
}

}  // namespace

Result<> prepare_downloader(const std::vector<std::string>& environment) {
  for (const std::string& variable : environment) putenv(strdup(variable.c_str()));
  const char* chosen = std::getenv("DEBUGINFOD_CACHE_PATH");
  const char* home = std::getenv("HOME");
  const std::filesystem::path cache =
      chosen != nullptr ? chosen : std::format("{}/.cache/debuginfod_client", home != nullptr ? home : "");
  std::error_code ignored;
  std::filesystem::create_directories(cache, ignored);
  const mode_t mask = umask(0);
  mkdir((cache / "leakd").c_str(), 0700);
  mkdir((cache / "leakd/downloads").c_str(), 0777);
  umask(mask);
  if (chdir((cache / "leakd/downloads").c_str()) != 0) return fail_errno(cache.native());
  setenv("DEBUGINFOD_CACHE_PATH", "cache", 1);
  return {};
}

void serve_as_downloader(const Channel& daemon) {
  Patience endless;
  std::ignore = daemon.send_file(daemon.receive<std::string>(endless).and_then(download), endless);
}

}  // namespace leakd
