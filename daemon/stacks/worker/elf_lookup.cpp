// The part of ElfReader that finds symbols by name.

#include <algorithm>
#include <cstring>

#include "daemon/stacks/worker/elf_reader.h"

namespace leakd {
namespace {

bool is_definition(const Elf64_Sym& symbol) {
  const int type = ELF64_ST_TYPE(symbol.st_info);
  return symbol.st_shndx != SHN_UNDEF && symbol.st_shndx != SHN_ABS &&
         (type == STT_FUNC || type == STT_OBJECT || type == STT_NOTYPE);
}

// Every place where a string table holds the name, in order. Linkers let a name share the tail of a longer one.
std::vector<uint64_t> places_of(const ElfReader& elf, const Elf64_Shdr& strings, const std::string& name) {
  constexpr uint64_t kStride = 1 << 18;
  std::vector<uint64_t> places;
  std::vector<std::byte> buffer(std::min(kStride, strings.sh_size) + name.size());
  for (uint64_t start = 0; start < strings.sh_size; start += kStride) {
    const auto wanted = std::span(buffer).first(std::min(buffer.size(), strings.sh_size - start));
    const std::byte* end = buffer.data() + elf.read(strings.sh_offset + start, wanted);
    for (const std::byte* at = buffer.data();; ++at) {
      at = static_cast<const std::byte*>(memmem(at, end - at, name.c_str(), name.size() + 1));
      if (at == nullptr) break;
      places.push_back(start + (at - buffer.data()));
    }
  }
  return places;
}

}  // namespace

// By the dynamic segment, as the loader does it, so that this needs no section headers.
void ElfReader::read_exports() {
  constexpr uint64_t kMostEntries = 4096;
  constexpr uint32_t kMostBloomWords = 1 << 17;
  const auto* dynamic = summary_.segment(PT_DYNAMIC);
  if (dynamic == nullptr) return;
  const auto entries =
      read_array<Elf64_Dyn>(dynamic->p_offset, std::min(dynamic->p_filesz / sizeof(Elf64_Dyn), kMostEntries));
  const auto table = [&](int64_t tag) {
    const auto entry = std::ranges::find(entries, tag, &Elf64_Dyn::d_tag);
    return entry == entries.end() ? std::nullopt : summary_.file_offset(entry->d_un.d_ptr);
  };
  exports_.versions = table(DT_VERSYM);
  const auto symbols = table(DT_SYMTAB);
  const auto strings = table(DT_STRTAB);
  const auto hashes = table(DT_GNU_HASH);
  if (!symbols || !strings || !hashes) return;

  struct Header {
    uint32_t bucket_count, first_hashed, bloom_words, bloom_shift;
  };
  const auto header = read<Header>(*hashes);
  if (!header || header->bucket_count == 0 || header->bloom_words > kMostBloomWords || header->bloom_shift > 31) return;
  exports_.symbols = *symbols;
  exports_.strings = *strings;
  exports_.buckets = *hashes + sizeof(Header) + header->bloom_words * sizeof(uint64_t);
  exports_.bucket_count = header->bucket_count;
  exports_.first_hashed = header->first_hashed;
  summary_.bloom_shift = header->bloom_shift;
  summary_.bloom = read_array<uint64_t>(*hashes + sizeof(Header), header->bloom_words);
}

bool ElfReader::is_default_version(uint64_t index) const {
  constexpr Elf64_Versym kHidden = 0x8000;
  return !exports_.versions ||
         (read<Elf64_Versym>(*exports_.versions + index * sizeof(Elf64_Versym)).value_or(kHidden) & kHidden) == 0;
}

std::optional<ElfSymbol> ElfReader::search_hash_table(std::string_view name) const {
  constexpr uint64_t kLongestChain = 1 << 16;
  const uint32_t hash = gnu_hash(name);
  const uint64_t first = read<uint32_t>(exports_.buckets + hash % exports_.bucket_count * sizeof hash).value_or(0);
  if (first == 0 || first < exports_.first_hashed) return std::nullopt;
  const uint64_t chains = exports_.buckets + exports_.bucket_count * sizeof hash;
  for (uint64_t index = first; index < first + kLongestChain; ++index) {
    // A link is its symbol's hash, with the lowest bit set at the end of the chain.
    const auto link = read<uint32_t>(chains + (index - exports_.first_hashed) * sizeof hash);
    if (!link) break;
    if ((*link | 1) == (hash | 1)) {
      const auto symbol = read<Elf64_Sym>(exports_.symbols + index * sizeof(Elf64_Sym));
      if (symbol && is_definition(*symbol) && is_default_version(index) &&
          read_string(exports_.strings + symbol->st_name, name.size() + 1) == name) {
        return ElfSymbol{symbol->st_value, symbol->st_size};
      }
    }
    if ((*link & 1) != 0) break;
  }
  return std::nullopt;
}

std::optional<ElfSymbol> ElfReader::search_table(std::string_view table_name, std::string_view name) const {
  const auto* table = section(table_name);
  const auto* strings = table != nullptr ? strings_of(*table) : nullptr;
  if (strings == nullptr || name.empty()) return std::nullopt;
  const auto places = places_of(*this, strings->header, std::string(name));
  if (places.empty()) return std::nullopt;
  // The last match wins, as a table lists its global symbols after its local ones.
  std::optional<ElfSymbol> found;
  each_symbol(*table, [&](const Elf64_Sym& symbol, uint64_t index) {
    if (is_definition(symbol) && std::ranges::binary_search(places, symbol.st_name) &&
        (table->header.sh_type != SHT_DYNSYM || is_default_version(index))) {
      found = ElfSymbol{symbol.st_value, symbol.st_size};
    }
  });
  return found;
}

std::optional<ElfSymbol> ElfReader::find_exported(std::string_view name) const {
  if (!summary_.may_export(name)) return std::nullopt;
  return summary_.bloom.empty() ? search_table(".dynsym", name) : search_hash_table(name);
}

std::optional<ElfSymbol> ElfReader::find_symbol(std::string_view name) const {
  return find_exported(name).or_else([&] { return search_table(".symtab", name); });
}

}  // namespace leakd
