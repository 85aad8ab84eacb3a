#include "generators/cpu/symbols.h"

#include <elf.h>

#include <cstring>

#include "dsl/error.h"

namespace tw::cpu {
namespace {

constexpr std::string_view kTheirs = "halide_";
constexpr std::string_view kOurs = "tw_cpu_";
static_assert(kTheirs.size() == kOurs.size(), "names are changed in place");

constexpr unsigned char kHooks[] = {
#include "hooks.inc"
};

template <class Record>
Record read_at(const std::string& object, std::size_t offset) {
  ir::expect(offset + sizeof(Record) <= object.size(), "an object file is whole");
  Record record;
  std::memcpy(&record, object.data() + offset, sizeof record);
  return record;
}

}  // namespace

std::string hide_symbols(std::string object, std::string_view entry) {
  const auto header = read_at<Elf64_Ehdr>(object, 0);
  const auto section = [&](std::size_t index) {
    return read_at<Elf64_Shdr>(object, header.e_shoff + index * header.e_shentsize);
  };
  for (std::size_t index = 0; index < header.e_shnum; ++index) {
    const Elf64_Shdr table = section(index);
    if (table.sh_type != SHT_SYMTAB) continue;
    char* const names = object.data() + section(table.sh_link).sh_offset;
    for (auto at = table.sh_offset; at < table.sh_offset + table.sh_size; at += table.sh_entsize) {
      auto symbol = read_at<Elf64_Sym>(object, at);
      const std::string_view name = names + symbol.st_name;
      if (ELF64_ST_BIND(symbol.st_info) == STB_LOCAL || name == entry) continue;
      if (symbol.st_shndx != SHN_UNDEF) symbol.st_other = STV_HIDDEN;
      if (name.starts_with(kTheirs)) kOurs.copy(names + symbol.st_name, kOurs.size());
      std::memcpy(object.data() + at, &symbol, sizeof symbol);
    }
  }
  return object;
}

std::string hooks_object() { return hide_symbols({std::begin(kHooks), std::end(kHooks)}, ""); }

}  // namespace tw::cpu
