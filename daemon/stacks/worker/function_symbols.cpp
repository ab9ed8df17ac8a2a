#include "daemon/stacks/worker/function_symbols.h"

namespace leakd {

FunctionSymbols::FunctionSymbols(const ElfReader& elf) : elf_(elf) {
  constexpr uint64_t kLargestTable = uint64_t{256} << 20;
  constexpr size_t kMostFunctions = 2 << 20;
  // Of two names for one function the exported one is better known, and the one added last wins.
  for (const auto* name : {".symtab", ".dynsym"}) {
    const auto* table = elf.section(name);
    const auto* strings = table != nullptr ? elf.strings_of(*table) : nullptr;
    if (strings == nullptr || table->header.sh_size > kLargestTable) continue;
    elf.each_symbol(*table, [&](const Elf64_Sym& symbol, uint64_t) {
      const int type = ELF64_ST_TYPE(symbol.st_info);
      if ((type == STT_FUNC || type == STT_GNU_IFUNC) && symbol.st_shndx != SHN_UNDEF &&
          symbol.st_name < strings->header.sh_size && name_offsets_.size() < kMostFunctions) {
        name_offsets_.add(symbol.st_value, symbol.st_value + symbol.st_size,
                          strings->header.sh_offset + symbol.st_name);
      }
    });
  }
  name_offsets_.seal();
}

std::string FunctionSymbols::name_at(uint64_t address) const {
  constexpr size_t kLongestName = 16384;
  const uint64_t* offset = name_offsets_.find(address);
  if (offset == nullptr || elf_.overwritten()) return {};
  const std::string name = elf_.read_string(*offset, kLongestName);
  return name.substr(0, name.find('@'));
}

}  // namespace leakd
