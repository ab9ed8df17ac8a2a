#include "daemon/stacks/worker/debug_files.h"

#include <zlib.h>

#include <climits>
#include <filesystem>

#include "daemon/stacks/questions.h"

namespace leakd {
namespace {

namespace fs = std::filesystem;

std::optional<DebugFile> as_debug_file(const std::string& path, Result<Fd> file) {
  auto elf = std::move(file).and_then([](Fd opened) { return ElfReader::open(std::move(opened)); });
  if (!elf) return std::nullopt;
  return DebugFile{path, std::move(*elf)};
}

std::optional<DebugFile> if_built_as(const std::string& build_id, std::optional<DebugFile> file) {
  return file && file->elf.build_id() == build_id ? std::move(file) : std::nullopt;
}

std::optional<DebugFile> in_job(Supplier& files, const std::string& path) {
  return as_debug_file(path, files.open_in_job(path));
}

std::optional<DebugFile> on_host(Supplier& files, const std::string& path) {
  return as_debug_file(path, files.open_host_debug_file(path));
}

std::string path_for(const std::string& build_id) {
  return std::format("{}/.build-id/{}/{}.debug", kDebugRoot, build_id.substr(0, 2), build_id.substr(2));
}

std::optional<DebugFile> by_build_id_in_job(const std::string& build_id, Supplier& files) {
  return is_build_id(build_id) ? if_built_as(build_id, in_job(files, path_for(build_id))) : std::nullopt;
}

std::optional<DebugFile> by_build_id_elsewhere(const std::string& build_id, Supplier& files) {
  if (!is_build_id(build_id)) return std::nullopt;
  return if_built_as(build_id, on_host(files, path_for(build_id))).or_else([&] {
    return if_built_as(build_id, as_debug_file(path_for(build_id), files.download(build_id)));
  });
}

// A link section holds a path, a zero, and then something to check the file by.
std::optional<std::pair<std::string, std::string>> read_link(const ElfReader& elf, std::string_view name) {
  const auto* section = elf.section(name);
  if (section == nullptr || section->header.sh_size > PATH_MAX) return std::nullopt;
  const std::string bytes(std::from_range, elf.read_array<char>(section->header.sh_offset, section->header.sh_size));
  const size_t end = bytes.find('\0');
  if (end == std::string::npos) return std::nullopt;
  return std::pair(bytes.substr(0, end), bytes.substr(end + 1));
}

std::optional<uint32_t> checksum_of(const ElfReader& elf) {
  constexpr uint64_t kLargest = uint64_t{8} << 30;
  if (elf.summary().version.status.size > kLargest) return std::nullopt;
  std::vector<std::byte> buffer(1 << 18);
  uLong checksum = 0;
  for (uint64_t done = 0; done < elf.summary().version.status.size; done += buffer.size()) {
    checksum = crc32(checksum, reinterpret_cast<const Bytef*>(buffer.data()), elf.read(done, buffer));
  }
  return checksum;
}

std::optional<DebugFile> by_debuglink(const std::string& module_path, const ElfReader& module, Supplier& files) {
  const auto link = read_link(module, ".gnu_debuglink");
  if (!link) return std::nullopt;
  const auto& header = module.section(".gnu_debuglink")->header;
  const auto checksum = module.read<uint32_t>(header.sh_offset + header.sh_size - sizeof(uint32_t));
  const fs::path folder = fs::path(module_path).parent_path();
  for (const auto& place : {folder, folder / ".debug", kDebugRoot / folder.relative_path()}) {
    auto file = in_job(files, place / link->first);
    // The link may give the name of the module itself.
    if (!file || place / link->first == module_path) continue;
    const std::string& build_id = module.build_id();
    if (build_id.empty() ? checksum && checksum_of(file->elf) == checksum : file->elf.build_id() == build_id) {
      return file;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<DebugFile> find_debug_file(const std::string& module_path, const ElfReader& module, Supplier& files) {
  return by_build_id_in_job(module.build_id(), files)
      .or_else([&] { return by_debuglink(module_path, module, files); })
      .or_else([&] { return by_build_id_elsewhere(module.build_id(), files); });
}

std::optional<DebugFile> find_shared_debug_file(const std::string& debug_path, const ElfReader& debug,
                                                Supplier& files) {
  const auto link = read_link(debug, ".gnu_debugaltlink");
  if (!link) return std::nullopt;
  const std::string build_id = to_hex(link->second);
  const std::string path = (fs::path(debug_path).parent_path() / link->first).lexically_normal();
  return if_built_as(build_id, in_job(files, path))
      .or_else([&] { return by_build_id_in_job(build_id, files); })
      .or_else([&] { return if_built_as(build_id, on_host(files, path)); })
      .or_else([&] { return by_build_id_elsewhere(build_id, files); });
}

}  // namespace leakd
