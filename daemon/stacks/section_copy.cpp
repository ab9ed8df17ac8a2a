#include "daemon/stacks/section_copy.h"

#include <sys/mman.h>
#include <sys/statvfs.h>
#include <zlib.h>

#include <absl/cleanup/cleanup.h>

#include <atomic>
#include <bit>
#include <cstdlib>
#include <mutex>

namespace leakd {
namespace {

constexpr uint64_t kMostInMemory = uint64_t{96} << 20;
constexpr uint64_t kLargestCopy = uint64_t{4} << 30;
constexpr uint64_t kDiskLeftFree = uint64_t{4} << 30;
constexpr uint64_t kChunk = 1 << 18;

std::atomic<uint64_t> bytes_in_memory;

// Where a section's contents are, and where they go.
struct Piece {
  uint64_t offset;
  uint64_t stored_size;
  uint64_t size;
  bool compressed;
  uint64_t destination = 0;
};

Result<Piece> piece_of(const ElfFile& from, const ElfFile::Section& section) {
  const auto compressed = [&](uint64_t skipped, std::optional<uint64_t> size) -> Result<Piece> {
    if (!size || section.header.sh_size < skipped) return fail(Failure::kInvalid, "{} is damaged", section.name);
    return Piece{section.header.sh_offset + skipped, section.header.sh_size - skipped, *size, true};
  };
  if (section.name.starts_with(".zdebug_")) {
    // "ZLIB", then the size, high byte first.
    return compressed(12, from.read<uint64_t>(section.header.sh_offset + 4).transform(std::byteswap<uint64_t>));
  }
  if ((section.header.sh_flags & SHF_COMPRESSED) == 0) {
    return Piece{section.header.sh_offset, section.header.sh_size, section.header.sh_size, false};
  }
  const auto header = from.read<Elf64_Chdr>(section.header.sh_offset);
  if (!header || header->ch_type != ELFCOMPRESS_ZLIB) {
    return fail(Failure::kUnsupported, "{} is not compressed with zlib; build with -gz=zlib", section.name);
  }
  return compressed(sizeof *header, header->ch_size);
}

bool put(const Fd& file, uint64_t offset, std::span<const std::byte> bytes) {
  return pwrite(file.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset)) == std::ssize(bytes);
}

bool each_chunk(const ElfFile& from, const Piece& piece, auto take) {
  std::vector<std::byte> buffer(std::min(kChunk, piece.stored_size));
  for (uint64_t done = 0; done < piece.stored_size; done += kChunk) {
    const auto chunk = std::span(buffer).first(std::min(kChunk, piece.stored_size - done));
    if (from.read(piece.offset + done, chunk) != chunk.size() || !take(done, chunk)) return false;
  }
  return true;
}

bool inflate_piece(const ElfFile& from, const Piece& piece, const Fd& to) {
  z_stream stream{};
  if (inflateInit(&stream) != Z_OK) return false;
  const absl::Cleanup end = [&] { inflateEnd(&stream); };
  std::vector<std::byte> output(kChunk);
  int state = Z_OK;
  const bool written = each_chunk(from, piece, [&](uint64_t, std::span<std::byte> input) {
    stream.next_in = reinterpret_cast<Bytef*>(input.data());
    stream.avail_in = input.size();
    while (state == Z_OK && stream.avail_in > 0) {
      const uint64_t before = stream.total_out;
      stream.next_out = reinterpret_cast<Bytef*>(output.data());
      stream.avail_out = output.size();
      state = inflate(&stream, Z_NO_FLUSH);
      if (stream.total_out > piece.size ||
          !put(to, piece.destination + before, std::span(output).first(stream.total_out - before))) {
        return false;
      }
    }
    return true;
  });
  return written && state == Z_STREAM_END && stream.total_out == piece.size;
}

bool copy_piece(const ElfFile& from, const Piece& piece, const Fd& to) {
  if (piece.compressed) return inflate_piece(from, piece, to);
  return each_chunk(from, piece, [&](uint64_t done, auto chunk) { return put(to, piece.destination + done, chunk); });
}

// A zero always follows a section, so that its last string ends even if the file's does not.
uint64_t after(uint64_t offset, uint64_t size) { return (offset + size + 16) / 16 * 16; }

}  // namespace

void SectionCopy::ReturnMemory::operator()(const uint64_t* bytes) const {
  bytes_in_memory -= *bytes;
  delete bytes;
}

Result<> SectionCopy::reserve(uint64_t bytes) {
  // No one copy may take all of the memory, which many small ones put to better use.
  if (bytes <= kMostInMemory / 3) {
    memory_.reset(new uint64_t(bytes));
    if (bytes_in_memory.fetch_add(bytes) + bytes <= kMostInMemory) {
      file_ = Fd(memfd_create("sections", MFD_CLOEXEC));
      if (!file_) return fail_errno("memfd_create");
      return {};
    }
    memory_.reset();
  }
  const char* chosen = std::getenv("TMPDIR");
  const char* folder = chosen != nullptr ? chosen : "/var/tmp";
  file_ = Fd(open(folder, O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, 0600));
  struct statvfs disk{};
  if (!file_ || fstatvfs(file_.get(), &disk) != 0) return fail_errno(std::format("a temporary file in {}", folder));
  if (disk.f_bavail * disk.f_frsize < bytes + kDiskLeftFree) {
    return fail(Failure::kSystem, "{} is too full for a copy of {} MiB; free some space or set TMPDIR", folder,
                bytes >> 20);
  }
  return {};
}

Result<SectionCopy> SectionCopy::make(const ElfFile& from, std::span<const ElfFile::Section> sections) {
  // The image is the ELF header, the contents, the names, and the section headers.
  std::vector<Piece> pieces;
  std::vector<Elf64_Shdr> headers(1);
  std::string names(1, '\0');
  uint64_t end = sizeof(Elf64_Ehdr);
  const auto add = [&](std::string_view name, uint32_t type, uint64_t address, uint64_t size) {
    headers.push_back({.sh_name = static_cast<uint32_t>(names.size()),
                       .sh_type = type,
                       .sh_addr = address,
                       .sh_offset = end,
                       .sh_size = size,
                       .sh_addralign = 1});
    names.append(name).push_back('\0');
    end = after(end, size);
  };
  for (const auto& section : sections) {
    auto piece = piece_of(from, section);
    if (!piece) return std::unexpected(piece.error());
    if (piece->size > kLargestCopy || end + piece->size > kLargestCopy) {
      return fail(Failure::kUnsupported, "its tables are larger than {} GiB", kLargestCopy >> 30);
    }
    piece->destination = end;
    pieces.push_back(*piece);
    add(section.name.starts_with(".z") ? "." + section.name.substr(2) : section.name, SHT_PROGBITS,
        section.header.sh_addr, piece->size);
  }
  add("", SHT_STRTAB, 0, names.size() + 1);
  const Elf64_Ehdr header{.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                          .e_type = ET_DYN,
                          .e_machine = EM_X86_64,
                          .e_version = EV_CURRENT,
                          .e_shoff = end,
                          .e_ehsize = sizeof(Elf64_Ehdr),
                          .e_shentsize = sizeof(Elf64_Shdr),
                          .e_shnum = static_cast<uint16_t>(headers.size()),
                          .e_shstrndx = static_cast<uint16_t>(headers.size() - 1)};

  SectionCopy copy;
  if (auto reserved = copy.reserve(end); !reserved) return std::unexpected(reserved.error());
  for (size_t index = 0; index < pieces.size(); ++index) {
    if (!copy_piece(from, pieces[index], copy.file_)) {
      return fail(Failure::kInvalid, "{} is damaged or could not be copied", sections[index].name);
    }
  }
  if (!put(copy.file_, 0, std::as_bytes(std::span(&header, 1))) ||
      !put(copy.file_, headers.back().sh_offset, std::as_bytes(std::span(names))) ||
      !put(copy.file_, end, std::as_bytes(std::span(headers)))) {
    return fail_errno("copying its tables");
  }
  if (from.overwritten()) return fail(Failure::kInvalid, "it was overwritten after the job loaded it");

  static std::once_flag version_set;
  std::call_once(version_set, elf_version, EV_CURRENT);
  copy.elf_.reset(elf_begin(copy.file_.get(), ELF_C_READ_MMAP, nullptr));
  if (!copy.elf_) return fail(Failure::kSystem, "libelf: {}", elf_errmsg(-1));
  return copy;
}

Dwarf* SectionCopy::dwarf() {
  if (!dwarf_) dwarf_.reset(dwarf_begin_elf(elf(), DWARF_C_READ, nullptr));
  return dwarf_.get();
}

const ElfFile::Section* debug_section(const ElfFile& elf, std::string_view suffix) {
  const auto* plain = elf.section(std::format(".debug_{}", suffix));
  return plain != nullptr ? plain : elf.section(std::format(".zdebug_{}", suffix));
}

}  // namespace leakd
