#include "daemon/stacks/debug_files.h"

#include <dlfcn.h>
#include <zlib.h>

#include <cstdlib>
#include <filesystem>

namespace leakd {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kDebugRoot = "/usr/lib/debug";

std::optional<DebugFile> as_debug_file(const std::string& path, Result<Fd> file) {
  auto elf = std::move(file).and_then(ElfFile::open);
  if (!elf) return std::nullopt;
  return DebugFile{path, std::move(*elf)};
}

std::optional<DebugFile> if_built_as(const std::string& build_id, std::optional<DebugFile> file) {
  return file && file->elf.build_id() == build_id ? std::move(file) : std::nullopt;
}

std::optional<DebugFile> in_job(const JobFiles& files, const std::string& path) {
  return as_debug_file(path, files.open(path));
}

std::optional<DebugFile> on_host(const std::string& path) { return as_debug_file(path, open_file(path)); }

std::string path_for(const std::string& build_id) {
  return std::format("{}/.build-id/{}/{}.debug", kDebugRoot, build_id.substr(0, 2), build_id.substr(2));
}

bool is_usable(const std::string& build_id) { return build_id.size() >= 4 && build_id.size() <= 128; }

// libdebuginfod brings in curl and TLS, so it is loaded only by those who have asked for it.
std::optional<DebugFile> download(const std::string& build_id) {
  const char* servers = std::getenv("DEBUGINFOD_URLS");
  if (servers == nullptr || *servers == '\0') return std::nullopt;
  static void* const library = dlopen("libdebuginfod.so.1", RTLD_NOW);
  if (library == nullptr) return std::nullopt;
  const auto begin = reinterpret_cast<void* (*)()>(dlsym(library, "debuginfod_begin"));
  const auto end = reinterpret_cast<void (*)(void*)>(dlsym(library, "debuginfod_end"));
  const auto find =
      reinterpret_cast<int (*)(void*, const char*, int, char**)>(dlsym(library, "debuginfod_find_debuginfo"));
  if (begin == nullptr || end == nullptr || find == nullptr) return std::nullopt;
  const std::unique_ptr<void, decltype(end)> client(begin(), end);
  if (!client) return std::nullopt;
  // A length of zero says that the id is in hexadecimal.
  Fd file(find(client.get(), build_id.c_str(), 0, nullptr));
  if (!file) return std::nullopt;
  return as_debug_file(path_for(build_id), std::move(file));
}

std::optional<DebugFile> by_build_id_in_job(const std::string& build_id, const JobFiles& files) {
  return is_usable(build_id) ? if_built_as(build_id, in_job(files, path_for(build_id))) : std::nullopt;
}

std::optional<DebugFile> by_build_id_elsewhere(const std::string& build_id) {
  if (!is_usable(build_id)) return std::nullopt;
  return if_built_as(build_id, on_host(path_for(build_id))).or_else([&] {
    return if_built_as(build_id, download(build_id));
  });
}

// A link section holds a path, a zero, and then something to check the file by.
std::optional<std::pair<std::string, std::string>> read_link(const ElfFile& elf, std::string_view name) {
  const auto* section = elf.section(name);
  if (section == nullptr || section->header.sh_size > PATH_MAX) return std::nullopt;
  const std::string bytes(std::from_range, elf.read_array<char>(section->header.sh_offset, section->header.sh_size));
  const size_t end = bytes.find('\0');
  if (end == std::string::npos) return std::nullopt;
  return std::pair(bytes.substr(0, end), bytes.substr(end + 1));
}

std::optional<uint32_t> checksum_of(const ElfFile& elf) {
  constexpr off_t kLargest = off_t{8} << 30;
  if (elf.status().st_size > kLargest) return std::nullopt;
  std::vector<std::byte> buffer(1 << 18);
  uLong checksum = 0;
  for (uint64_t done = 0; std::cmp_less(done, elf.status().st_size); done += buffer.size()) {
    checksum = crc32(checksum, reinterpret_cast<const Bytef*>(buffer.data()), elf.read(done, buffer));
  }
  return checksum;
}

std::optional<DebugFile> by_debuglink(const Module& module, const JobFiles& files) {
  const auto link = read_link(module.elf, ".gnu_debuglink");
  if (!link) return std::nullopt;
  const auto& header = module.elf.section(".gnu_debuglink")->header;
  const auto checksum = module.elf.read<uint32_t>(header.sh_offset + header.sh_size - sizeof(uint32_t));
  const fs::path folder = fs::path(module.path).parent_path();
  for (const auto& place : {folder, folder / ".debug", kDebugRoot / folder.relative_path()}) {
    auto file = in_job(files, place / link->first);
    // The link may give the name of the module itself.
    if (!file || place / link->first == module.path) continue;
    const std::string& build_id = module.elf.build_id();
    if (build_id.empty() ? checksum && checksum_of(file->elf) == checksum : file->elf.build_id() == build_id) {
      return file;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<DebugFile> find_debug_file(const Module& module, const JobFiles& files) {
  return by_build_id_in_job(module.elf.build_id(), files)
      .or_else([&] { return by_debuglink(module, files); })
      .or_else([&] { return by_build_id_elsewhere(module.elf.build_id()); });
}

std::optional<DebugFile> find_shared_debug_file(const std::string& debug_path, const ElfFile& debug,
                                                const JobFiles& files) {
  const auto link = read_link(debug, ".gnu_debugaltlink");
  if (!link) return std::nullopt;
  const std::string build_id = to_hex(link->second);
  const std::string path = (fs::path(debug_path).parent_path() / link->first).lexically_normal();
  return if_built_as(build_id, in_job(files, path))
      .or_else([&] { return by_build_id_in_job(build_id, files); })
      .or_else([&] {
        // The job chose this path, so the host's rights reach no further than the host's debug files.
        const bool installed = path.starts_with(std::format("{}/", kDebugRoot));
        return installed ? if_built_as(build_id, on_host(path)) : std::nullopt;
      })
      .or_else([&] { return by_build_id_elsewhere(build_id); });
}

}  // namespace leakd
