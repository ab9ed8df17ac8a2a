#include "daemon/stacks/worker/elf_reader.h"

#include <sys/stat.h>
#include <sys/syscall.h>

#include <absl/strings/escaping.h>

#include <algorithm>
#include <cstring>

namespace leakd {
namespace {

using namespace std::string_view_literals;

constexpr uint16_t kMostSegments = 1 << 12;
constexpr uint64_t kMostSections = 1 << 16;
constexpr uint64_t kMostNameBytes = 1 << 20;
constexpr uint64_t kMostNoteBytes = 1 << 16;

std::string build_id_among(std::string_view notes, uint64_t alignment) {
  const auto padded = [step = alignment == 8 ? 8U : 4U](uint64_t size) { return (size + step - 1) / step * step; };
  while (notes.size() >= sizeof(Elf64_Nhdr)) {
    Elf64_Nhdr note;
    std::memcpy(&note, notes.data(), sizeof note);
    const uint64_t value = padded(sizeof note + note.n_namesz);
    if (value + note.n_descsz > notes.size()) break;
    if (note.n_type == NT_GNU_BUILD_ID && notes.substr(sizeof note, note.n_namesz) == "GNU\0"sv) {
      return 2UZ * note.n_descsz <= ElfSummary::kLongestBuildId ? to_hex(notes.substr(value, note.n_descsz)) : "";
    }
    notes.remove_prefix(std::min(notes.size(), padded(value + note.n_descsz)));
  }
  return {};
}

}  // namespace

std::string to_hex(std::string_view bytes) { return absl::BytesToHexString({bytes.data(), bytes.size()}); }

// Not glibc's fstat. That makes a call which can take a path too, and which a parser is therefore refused.
Result<FileStatus> status_of(const Fd& file) {
  struct stat status{};
  if (syscall(SYS_fstat, file.get(), &status) != 0) return fail_errno("fstat");
  if (!S_ISREG(status.st_mode)) return fail(Failure::kInvalid, "not a regular file");
  return FileStatus{status.st_dev, status.st_ino, static_cast<uint64_t>(status.st_size), nanoseconds_of(status.st_mtim),
                    nanoseconds_of(status.st_ctim)};
}

Result<ElfReader> ElfReader::open(Fd file, const std::optional<ElfVersion>& original) {
  ElfReader elf;
  elf.file_ = std::move(file);
  const auto read = elf.read_headers();
  if (original) {
    elf.summary_.version = *original;
    if (elf.overwritten()) {
      elf.summary_ = {.version = *original};
      elf.sections_.clear();
      return elf;
    }
  }
  return read.transform([&] { return std::move(elf); });
}

Result<> ElfReader::read_headers() {
  const auto status = status_of(file_);
  if (!status) return std::unexpected(status.error());
  summary_.version.status = *status;
  const auto header = read<Elf64_Ehdr>(0);
  if (!header || std::memcmp(header->e_ident, ELFMAG, SELFMAG) != 0) return fail(Failure::kInvalid, "not an ELF file");
  summary_.x86_64 = header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_machine == EM_X86_64;
  if (!summary_.x86_64) return {};

  summary_.entry = header->e_entry;
  summary_.segments = read_array<Elf64_Phdr>(header->e_phoff, std::min(header->e_phnum, kMostSegments));
  if (summary_.segments.size() != header->e_phnum ||
      (header->e_phnum > 0 && header->e_phentsize != sizeof(Elf64_Phdr))) {
    return fail(Failure::kInvalid, "its ELF program headers are damaged");
  }
  // A program runs without its section headers, so their loss is no reason to refuse it.
  summary_.sections_damaged = !read_sections(*header);
  summary_.has_symbol_table = section(".symtab") != nullptr;
  summary_.version.build_id = read_build_id();
  read_exports();
  return {};
}

bool ElfReader::read_sections(const Elf64_Ehdr& header) {
  if (header.e_shoff == 0) return true;
  // Numbers too large for the file's header are kept in the first section's.
  const auto first = read<Elf64_Shdr>(header.e_shoff);
  if (!first || header.e_shentsize != sizeof(Elf64_Shdr)) return false;
  const uint64_t count = header.e_shnum != 0 ? header.e_shnum : first->sh_size;
  const uint64_t names_index = header.e_shstrndx != SHN_XINDEX ? header.e_shstrndx : first->sh_link;
  const auto headers = read_array<Elf64_Shdr>(header.e_shoff, std::min(count, kMostSections));
  if (headers.size() != count || names_index >= count) return false;

  auto names = read_array<char>(headers[names_index].sh_offset, std::min(headers[names_index].sh_size, kMostNameBytes));
  names.push_back('\0');
  bool sound = true;
  for (const auto& entry : headers) {
    constexpr size_t kLongestName = 64;
    Section& added = sections_.emplace_back(std::string(), entry);
    if (entry.sh_type == SHT_NULL || entry.sh_type == SHT_NOBITS) continue;
    if (entry.sh_name < names.size() && summary_.holds(entry.sh_offset, entry.sh_size)) {
      added.name.assign(&names[entry.sh_name], strnlen(&names[entry.sh_name], kLongestName));
    } else {
      sound = false;
    }
  }
  return sound;
}

std::string ElfReader::read_build_id() const {
  const auto search = [&](uint64_t offset, uint64_t size, uint64_t alignment) {
    return build_id_among(std::string_view(read_array<char>(offset, std::min(size, kMostNoteBytes))), alignment);
  };
  if (const auto* notes = section(".note.gnu.build-id")) {
    return search(notes->header.sh_offset, notes->header.sh_size, notes->header.sh_addralign);
  }
  for (const auto& notes : summary_.segments) {
    if (notes.p_type != PT_NOTE) continue;
    if (auto id = search(notes.p_offset, notes.p_filesz, notes.p_align); !id.empty()) return id;
  }
  return {};
}

bool ElfReader::overwritten() const {
  const FileStatus& before = summary_.version.status;
  const auto now = status_of(file_);
  if (!now || now->size != before.size) return true;
  return now->modified != before.modified && (build_id().empty() || read_build_id() != build_id());
}

const ElfReader::Section* ElfReader::section(std::string_view name) const {
  const auto found = std::ranges::find(sections_, name, &Section::name);
  return found == sections_.end() ? nullptr : &*found;
}

const ElfReader::Section* ElfReader::strings_of(const Section& symbols) const {
  const uint32_t index = symbols.header.sh_link;
  return index < sections_.size() && !sections_[index].name.empty() ? &sections_[index] : nullptr;
}

size_t ElfReader::read(uint64_t offset, std::span<std::byte> into) const {
  return std::max<ssize_t>(
      0, TEMP_FAILURE_RETRY(pread(file_.get(), into.data(), into.size(), static_cast<off_t>(offset))));
}

std::string ElfReader::read_string(uint64_t offset, size_t limit) const {
  const auto bytes = read_array<char>(offset, limit);
  const auto end = std::ranges::find(bytes, '\0');
  return end == bytes.end() ? std::string() : std::string(bytes.begin(), end);
}

}  // namespace leakd
