#include "daemon/stacks/elf_file.h"

#include <absl/strings/escaping.h>

#include <algorithm>
#include <cstring>

namespace leakd {
namespace {

using namespace std::string_view_literals;

constexpr uint64_t kMostSections = 1 << 16;
constexpr uint64_t kMostNameBytes = 1 << 20;
constexpr uint64_t kMostNoteBytes = 1 << 16;
constexpr uint64_t kMostKeptBytes = 64 << 20;

std::string build_id_among(std::string_view notes, uint64_t alignment) {
  const auto padded = [step = alignment == 8 ? 8U : 4U](uint64_t size) { return (size + step - 1) / step * step; };
  while (notes.size() >= sizeof(Elf64_Nhdr)) {
    Elf64_Nhdr note;
    std::memcpy(&note, notes.data(), sizeof note);
    const uint64_t value = padded(sizeof note + note.n_namesz);
    if (value + note.n_descsz > notes.size()) break;
    if (note.n_type == NT_GNU_BUILD_ID && notes.substr(sizeof note, note.n_namesz) == "GNU\0"sv) {
      return to_hex(notes.substr(value, note.n_descsz));
    }
    notes.remove_prefix(std::min(notes.size(), padded(value + note.n_descsz)));
  }
  return {};
}

}  // namespace

std::string to_hex(std::string_view bytes) { return absl::BytesToHexString({bytes.data(), bytes.size()}); }

Result<ElfFile> ElfFile::open(Fd file) {
  ElfFile elf;
  elf.file_ = std::move(file);
  if (fstat(elf.fd(), &elf.status_) != 0) return fail_errno("fstat");
  const auto header = elf.read<Elf64_Ehdr>(0);
  if (!header || std::memcmp(header->e_ident, ELFMAG, SELFMAG) != 0) return fail(Failure::kInvalid, "not an ELF file");
  elf.x86_64_ = header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_machine == EM_X86_64;
  if (!elf.x86_64_) return elf;

  elf.entry_ = header->e_entry;
  elf.segments_ = elf.read_array<Elf64_Phdr>(header->e_phoff, header->e_phnum);
  if (elf.segments_.size() != header->e_phnum || (header->e_phnum > 0 && header->e_phentsize != sizeof(Elf64_Phdr))) {
    return fail(Failure::kInvalid, "its ELF program headers are damaged");
  }
  // A program runs without its section headers, so their loss is no reason to refuse it.
  elf.sections_damaged_ = !elf.read_sections(*header);
  elf.build_id_ = elf.read_build_id();
  elf.read_exports();
  return elf;
}

bool ElfFile::read_sections(const Elf64_Ehdr& header) {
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
    if (entry.sh_name < names.size() && holds(entry.sh_offset, entry.sh_size)) {
      added.name.assign(&names[entry.sh_name], strnlen(&names[entry.sh_name], kLongestName));
    } else {
      sound = false;
    }
  }
  return sound;
}

std::string ElfFile::read_build_id() const {
  const auto search = [&](uint64_t offset, uint64_t size, uint64_t alignment) {
    return build_id_among(std::string_view(read_array<char>(offset, std::min(size, kMostNoteBytes))), alignment);
  };
  if (const auto* notes = section(".note.gnu.build-id")) {
    return search(notes->header.sh_offset, notes->header.sh_size, notes->header.sh_addralign);
  }
  for (const auto& notes : segments_) {
    if (notes.p_type != PT_NOTE) continue;
    if (auto id = search(notes.p_offset, notes.p_filesz, notes.p_align); !id.empty()) return id;
  }
  return {};
}

bool ElfFile::overwritten() const {
  struct stat now{};
  if (fstat(fd(), &now) != 0 || now.st_size != status_.st_size) return true;
  return modified_at(now) != modified_at(status_) && (build_id_.empty() || read_build_id() != build_id_);
}

bool ElfFile::holds(uint64_t offset, uint64_t size) const {
  const auto end = static_cast<uint64_t>(status_.st_size);
  return offset <= end && size <= end - offset;
}

const Elf64_Phdr* ElfFile::segment(uint32_t type) const {
  const auto found = std::ranges::find(segments_, type, &Elf64_Phdr::p_type);
  return found == segments_.end() ? nullptr : &*found;
}

const Elf64_Phdr* ElfFile::segment_holding(uint64_t address) const {
  const auto found = std::ranges::find_if(segments_, [&](const Elf64_Phdr& entry) {
    return entry.p_type == PT_LOAD && address >= entry.p_vaddr && address - entry.p_vaddr < entry.p_filesz;
  });
  return found == segments_.end() ? nullptr : &*found;
}

const ElfFile::Section* ElfFile::section(std::string_view name) const {
  const auto found = std::ranges::find(sections_, name, &Section::name);
  return found == sections_.end() ? nullptr : &*found;
}

const ElfFile::Section* ElfFile::strings_of(const Section& symbols) const {
  const uint32_t index = symbols.header.sh_link;
  return index < sections_.size() && !sections_[index].name.empty() ? &sections_[index] : nullptr;
}

std::optional<uint64_t> ElfFile::file_offset(uint64_t address) const {
  const auto* holder = segment_holding(address);
  if (holder == nullptr) return std::nullopt;
  const uint64_t offset = address - holder->p_vaddr + holder->p_offset;
  return holds(offset, 1) ? std::optional(offset) : std::nullopt;
}

std::span<const std::byte> ElfFile::bytes_at(uint64_t address, size_t size) const {
  const auto offset = file_offset(address);
  if (!offset) return {};
  const auto* holder = segment_holding(address);
  size = std::min({size, holder->p_filesz - (address - holder->p_vaddr), kMostKeptBytes});
  const std::scoped_lock lock(kept_->mutex);
  const auto [kept, added] = kept_->by_range.try_emplace({address, size});
  if (added) kept->second = read_array<std::byte>(*offset, size);
  return kept->second;
}

size_t ElfFile::read(uint64_t offset, std::span<std::byte> into) const {
  return std::max<ssize_t>(0, TEMP_FAILURE_RETRY(pread(fd(), into.data(), into.size(), static_cast<off_t>(offset))));
}

std::string ElfFile::read_string(uint64_t offset, size_t limit) const {
  const auto bytes = read_array<char>(offset, limit);
  const auto end = std::ranges::find(bytes, '\0');
  return end == bytes.end() ? std::string() : std::string(bytes.begin(), end);
}

}  // namespace leakd
