#include "generators/cuda/prelude.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "dsl/error.h"

namespace tw::cuda {
namespace {

using Names = std::set<std::string, std::less<>>;

constexpr std::array kDeviceFiles = {
#include "device_files.inc"
};
constexpr std::string_view kDeviceOnly = "#ifndef TILEWRIGHT_EMULATOR\n";

// The lines between two blank lines of a device file.
struct Paragraph {
  std::string text;
  Names defines;  // Empty if it only opens or closes a namespace or an #if.
  Names uses;
};
using File = std::vector<Paragraph>;

std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, text.find('\n')));
    text.remove_prefix(std::min(text.size(), lines.back().size() + 1));
  }
  return lines;
}

// The identifiers and numbers before any comment. A qualified name is one word.
std::vector<std::string> words_of(std::string_view line) {
  line = line.substr(0, line.find("//"));
  std::vector<std::string> words(1);
  for (std::size_t i = 0; i < line.size(); ++i) {
    if (std::isalnum(static_cast<unsigned char>(line[i])) != 0 || line[i] == '_') {
      words.back() += line[i];
    } else if (line.substr(i, 2) == "::") {
      words.back() += "::";
      ++i;
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  if (words.back().empty()) words.pop_back();
  return words;
}

// The macro, function, type or constant whose definition starts on this line, or "". A full
// specialization has no name of its own: it comes with the rest of its paragraph.
std::string name_defined_by(std::string_view line) {
  if (line.starts_with(' ') || line.starts_with("template <>")) return "";
  const std::vector<std::string> words = words_of(line);
  for (std::size_t i = 0; i + 1 < words.size(); ++i) {
    if (words[i] == "define" || words[i] == "using") return words[i + 1];
    if (words[i] == "struct") return words.at(words[i + 1] == "alignas" ? i + 3 : i + 1);
    if (words[i] == "constexpr") return words.at(i + 2);
    if (words[i] == "INLINE") return words_of(line.substr(0, line.find('('))).back();
  }
  return "";
}

File parse(std::string_view text) {
  File file(1);
  std::string scope;
  for (const std::string_view line : lines_of(text)) {
    if (line.starts_with("//!")) continue;
    Paragraph& paragraph = file.back();
    if (line.empty()) {
      if (!paragraph.text.empty()) file.emplace_back();
      continue;
    }
    if (line.starts_with("namespace ")) scope = words_of(line).at(1) + "::";
    paragraph.text += fmt::format("{}\n", line);
    if (const std::string name = name_defined_by(line); !name.empty()) {
      paragraph.defines.insert(scope + name);
    }
    for (const std::string& word : words_of(line)) paragraph.uses.insert({word, scope + word});
  }
  return file;
}

const std::vector<File>& device_files() {
  static const std::vector<File> files = [] {
    std::vector<File> parsed(kDeviceFiles.size());
    std::ranges::transform(kDeviceFiles, parsed.begin(), parse);
    return parsed;
  }();
  return files;
}

// The paragraphs of `file` that define a name in `needed`. Adds the names that they use to
// `needed`.
std::string select(const File& file, Names& needed) {
  std::vector<std::string_view> kept;  // In reverse order: a definition uses only earlier ones.
  bool defines_any = false;
  for (std::size_t i = file.size(); i-- > 0;) {
    const Paragraph& paragraph = file[i];
    if (std::ranges::any_of(paragraph.defines, [&](auto& name) { return needed.contains(name); })) {
      needed.insert(paragraph.uses.begin(), paragraph.uses.end());
      kept.push_back(paragraph.text);
      defines_any = true;
    } else if (paragraph.text == kDeviceOnly && kept.back() == "#endif\n") {
      kept.pop_back();
    } else if (paragraph.defines.empty()) {
      kept.push_back(paragraph.text);
    }
  }
  std::string text;
  for (; defines_any && !kept.empty(); kept.pop_back()) text += fmt::format("{}\n", kept.back());
  return text;
}

// A comma-separated list of `pattern` formatted with 0 to count - 1, with `line_break` after every
// `per_row` items.
std::string numbered(std::string_view pattern, int count, int per_row,
                     std::string_view line_break) {
  std::string list;
  for (int i = 0; i < count; ++i) {
    if (i > 0) list += i % per_row == 0 ? fmt::format(",{}", line_break) : ", ";
    list += fmt::format(fmt::runtime(pattern), i);
  }
  return list;
}

// Generates the wrapper for one shape of wgmma. The instruction lists every accumulator register as
// an operand, so no C++ template can cover all widths.
std::string wgmma_start(const std::string& type, int width, bool a_in_registers, bool anew) {
  const bool is_integer = type == "i8";
  const bool is_half = type == "f16" || type == "bf16";
  const bool is_float8 = type.starts_with('e');  // Such as e4m3_e5m2.
  ir::expect(is_integer || is_half || is_float8 || type == "tf32", "wgmma takes the type");
  const std::string shape = is_integer  ? "k32.s32.s8.s8"
                            : is_float8 ? fmt::format("k32.f32.{:.4}.{}", type, type.substr(5))
                                        : fmt::format("k{0}.f32.{1}.{1}", is_half ? 16 : 8, type);
  const int count = width / 2;
  int next = count;
  const auto operand = [&] { return fmt::format("%{}", next++); };

  std::string operands = operand();
  std::string inputs = R"("l"(a))";
  if (a_in_registers) {
    for (int i = 1; i < 4; ++i) operands += ", " + operand();
    operands = "{" + operands + "}";
    inputs = numbered(R"("r"(a[{}]))", 4, 4, "");
  }
  operands += ", " + operand() + (anew ? ", 0" : ", 1");
  if (!is_integer) operands += ", 1, 1";  // The scales of A and B: negate neither.
  inputs += R"(, "l"(b))";
  if (is_half && !a_in_registers) {
    operands += ", " + operand();
    inputs += R"(, "n"(TRANSPOSE_A))";
  }
  if (is_half) {
    operands += ", " + operand();
    inputs += R"(, "n"(TRANSPOSE_B))";
  }
  return fmt::format(
      "  template <int TRANSPOSE_A, int TRANSPOSE_B> static INLINE void start{}({}* d, {} a, u64 "
      "b) "
      "{{\n"
      "    asm volatile(\"wgmma.mma_async.sync.aligned.m64n{}{} {{\"\n"
      "      \"{}}},\"\n"
      "      \"{};\"\n"
      "      : {}\n"
      "      : {});\n"
      "  }}\n",
      anew ? "_anew" : "", is_integer ? "int" : "float", a_in_registers ? "const u32*" : "u64",
      width, shape, numbered("%{}", count, 16, "\"\n      \""), operands,
      numbered(fmt::format(R"("{}{}"(d[{{}}]))", anew ? '=' : '+', is_integer ? 'r' : 'f'), count,
               8, "\n        "),
      inputs);
}

std::string wgmma_definitions(const std::vector<std::string>& words) {
  std::map<std::pair<std::string, int>, std::set<bool>> shapes;
  for (std::size_t i = 0; i + 2 < words.size(); ++i) {
    if (words[i] != "wgmma" && words[i] != "wgmma_anew") continue;
    shapes[{words[i + 1], std::stoi(words[i + 2])}].insert(words[i] == "wgmma_anew");
  }
  std::string text;
  for (const auto& [shape, kinds] : shapes) {
    const auto& [type, width] = shape;
    text += fmt::format("{}template <> struct Wgmma<{}, {}> {{\n", kDeviceOnly, type, width);
    for (const bool anew : kinds) {
      text += wgmma_start(type, width, false, anew) + wgmma_start(type, width, true, anew);
    }
    text += "};\n#endif\n\n";
  }
  return text;
}

}  // namespace

std::string prelude_for(std::string_view kernel_text) {
  std::vector<std::string> words;
  for (const std::string_view line : lines_of(kernel_text)) {
    std::ranges::move(words_of(line), std::back_inserter(words));
  }
  Names needed(words.begin(), words.end());
  std::string prelude = wgmma_definitions(words);
  const std::vector<File>& files = device_files();
  for (std::size_t i = files.size(); i-- > 0;) prelude.insert(0, select(files[i], needed));
  return prelude;
}

std::vector<std::string> device_names() {
  std::vector<std::string> names;
  for (const File& file : device_files()) {
    for (const Paragraph& paragraph : file) {
      names.insert(names.end(), paragraph.defines.begin(), paragraph.defines.end());
    }
  }
  return names;
}

}  // namespace tw::cuda
