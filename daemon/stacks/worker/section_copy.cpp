#include "daemon/stacks/worker/section_copy.h"

#include <sys/mman.h>
#include <zlib.h>

#include <absl/cleanup/cleanup.h>

#include <bit>

#include "daemon/sandbox/confinement.h"

namespace leakd {
namespace {

constexpr uint64_t kChunk = 1 << 18;

// Where a section's contents are, and where they go.
struct Piece {
  uint64_t offset;
  uint64_t stored_size;
  uint64_t size;
  bool compressed;
  uint64_t destination = 0;
};

Result<Piece> piece_of(const ElfReader& from, const ElfReader::Section& section) {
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

bool each_chunk(const ElfReader& from, const Piece& piece, auto take) {
  std::vector<std::byte> buffer(std::min(kChunk, piece.stored_size));
  for (uint64_t done = 0; done < piece.stored_size; done += kChunk) {
    const auto chunk = std::span(buffer).first(std::min(kChunk, piece.stored_size - done));
    if (from.read(piece.offset + done, chunk) != chunk.size() || !take(done, chunk)) return false;
  }
  return true;
}

bool inflate_piece(const ElfReader& from, const Piece& piece, const Fd& to) {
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

bool copy_piece(const ElfReader& from, const Piece& piece, const Fd& to) {
  if (piece.compressed) return inflate_piece(from, piece, to);
  return each_chunk(from, piece, [&](uint64_t done, auto chunk) { return put(to, piece.destination + done, chunk); });
}

// A zero always follows a section, so that its last string ends even if the file's does not.
uint64_t after(uint64_t offset, uint64_t size) { return (offset + size + 16) / 16 * 16; }

}  // namespace

void SectionCopy::Unmap::operator()(char* image) const { munmap(image, size); }

Result<SectionCopy> SectionCopy::make(const ElfReader& from, std::span<const ElfReader::Section> sections,
                                      Supplier& supplier) {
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
    if (piece->size > kLargestWorkerFile || end + piece->size > kLargestWorkerFile) {
      return fail(Failure::kUnsupported, "its tables are larger than {} GiB", kLargestWorkerFile >> 30);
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

  const uint64_t size = end + std::span(headers).size_bytes();
  const auto file = supplier.scratch_file(size);
  if (!file) return std::unexpected(file.error());
  for (size_t index = 0; index < pieces.size(); ++index) {
    if (!copy_piece(from, pieces[index], *file)) {
      return fail(Failure::kInvalid, "{} is damaged or could not be copied", sections[index].name);
    }
  }
  if (!put(*file, 0, std::as_bytes(std::span(&header, 1))) ||
      !put(*file, headers.back().sh_offset, std::as_bytes(std::span(names))) ||
      !put(*file, end, std::as_bytes(std::span(headers)))) {
    return fail_errno("copying its tables");
  }
  if (from.overwritten()) return fail(Failure::kInvalid, "it was overwritten after the job loaded it");

  void* image = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file->get(), 0);
  if (image == MAP_FAILED) return fail_errno("mapping its tables");
  SectionCopy copy;
  copy.image_ = {static_cast<char*>(image), {size}};
  elf_version(EV_CURRENT);
  copy.elf_.reset(elf_memory(copy.image_.get(), size));
  if (!copy.elf_) return fail(Failure::kSystem, "libelf: {}", elf_errmsg(-1));
  return copy;
}

Dwarf* SectionCopy::dwarf() {
  if (!dwarf_) dwarf_.reset(dwarf_begin_elf(elf(), DWARF_C_READ, nullptr));
  return dwarf_.get();
}

const ElfReader::Section* debug_section(const ElfReader& elf, std::string_view suffix) {
  const auto* plain = elf.section(std::format(".debug_{}", suffix));
  return plain != nullptr ? plain : elf.section(std::format(".zdebug_{}", suffix));
}

}  // namespace leakd
