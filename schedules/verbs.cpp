#include "schedules/verbs.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <optional>

#include "dsl/ir/parse_number.h"
#include "dsl/ir/text.h"
#include "schedules/overloaded.h"
#include "schedules/text/spelling.h"
#include "schedules/text/text.h"

namespace tw::sched {
namespace {

using Names = std::vector<std::string>;

constexpr std::array<std::string_view, 5> kMemories{"automatic", "registers", "shared", "stack",
                                                    "heap"};
constexpr std::array<std::string_view, 5> kScatterMethods{"direct", "atomic", "sorted", "pairwise",
                                                          "one_hot"};

/// Hands out a call's arguments, each by position or by its keyword.
class Arguments {
 public:
  Arguments(const Call& call, std::string_view usage, const SourceLocation& where)
      : call_(call), usage_(usage), where_(where), taken_(call.arguments.size()) {}

  std::string name(const char* keyword, const char* otherwise = nullptr) {
    const auto text = take(keyword, otherwise == nullptr);
    if (!text) return otherwise != nullptr ? otherwise : "";
    check_name(*text, keyword);
    return *text;
  }

  std::int64_t count(const char* keyword, std::optional<std::int64_t> otherwise = std::nullopt) {
    const auto text = take(keyword, !otherwise);
    return text ? to_count(*text, keyword) : otherwise.value_or(0);
  }

  bool flag(const char* keyword) {
    const std::string text = take(keyword, false).value_or("false");
    if (text == "true" || text == "True") return true;
    if (text == "false" || text == "False") return false;
    refuse(fmt::format("{} is true or false, not '{}'", keyword, text));
  }

  /// Returns the position of `text` in `choices`, or throws with a spelling hint.
  std::size_t choice(const std::string& text, const Names& choices, const char* plural) const {
    const auto found = std::ranges::find(choices, text);
    if (found != choices.end() || !missing_.empty()) return found - choices.begin();
    throw ScheduleError(
        fmt::format("{}: '{}' is unknown. {}", call_.verb, text, suggest(text, choices, plural)),
        where_);
  }

  /// Takes consecutive positional arguments: numbers if `numbers` is set, and otherwise names.
  Names run(bool numbers) {
    Names texts;
    while (has_positional() &&
           ir::parse_number<std::int64_t>(call_.arguments[next_].text).has_value() == numbers) {
      if (!numbers) check_name(call_.arguments[next_].text, "an axis");
      texts.push_back(call_.arguments[next_].text);
      taken_[next_++] = true;
    }
    return texts;
  }

  std::vector<std::int64_t> counts() {
    std::vector<std::int64_t> numbers;
    for (const std::string& text : run(true)) numbers.push_back(to_count(text, "a factor"));
    return numbers;
  }

  /// Reports unused and missing arguments. Unused ones come first, since a misspelt keyword also
  /// leaves an argument missing.
  void finish() const {
    for (std::size_t i = 0; i < taken_.size(); ++i) {
      const auto& [keyword, text] = call_.arguments[i];
      if (taken_[i]) continue;
      if (keyword.empty()) refuse(fmt::format("the argument '{}' is out of place", text));
      if (std::ranges::count(keywords_, keyword) != 0) refuse(keyword + " is given twice");
      throw ScheduleError(fmt::format("{} has no keyword '{}'. {}", call_.verb, keyword,
                                      suggest(keyword, keywords_, "keywords")),
                          where_);
    }
    if (!missing_.empty()) refuse(missing_ + " is missing");
  }

 private:
  [[noreturn]] void refuse(const std::string& problem) const {
    throw ScheduleError(fmt::format("{}: {}. Write {}.", call_.verb, problem, usage_), where_);
  }

  bool has_positional() const {
    return next_ < taken_.size() && call_.arguments[next_].keyword.empty();
  }

  std::optional<std::string> take(const char* keyword, bool required) {
    keywords_.emplace_back(keyword);
    for (std::size_t i = next_; i < taken_.size(); ++i) {
      if (!has_positional() && call_.arguments[i].keyword != keyword) continue;
      if (has_positional()) ++next_;
      taken_[i] = true;
      return call_.arguments[i].text;
    }
    if (required && missing_.empty()) missing_ = keyword;
    return std::nullopt;
  }

  void check_name(const std::string& text, const char* role) const {
    if (is_plain_name(plain_name(text))) return;
    refuse(fmt::format("{} must be a name, not '{}'", role, text));
  }

  std::int64_t to_count(const std::string& text, const char* role) const {
    const std::int64_t number = ir::parse_number<std::int64_t>(text).value_or(0);
    if (number < 1) refuse(fmt::format("{} must be a positive integer, not '{}'", role, text));
    return number;
  }

  const Call& call_;
  std::string_view usage_;
  const SourceLocation& where_;
  std::vector<bool> taken_;
  std::size_t next_ = 0;
  Names keywords_;
  std::string missing_;
};

Verb read_store_in(Arguments& a) {
  const Names choices(kMemories.begin() + 1, kMemories.end());
  return StoreIn{static_cast<Memory>(1 + a.choice(a.name("memory"), choices, "memories"))};
}

Verb read_reorder_storage(Arguments& a) {
  Names numbers = a.run(true);
  return ReorderStorage{numbers.empty() ? a.run(false) : std::move(numbers)};
}

Verb read_tensorize(Arguments& a) {
  std::string instruction = a.name("instruction", "");
  if (!instruction.empty()) a.choice(instruction, {"wgmma", "mma"}, "instructions");
  return Tensorize{std::move(instruction)};
}

Verb read_scatter_by(Arguments& a) {
  const Names choices(kScatterMethods.begin(), kScatterMethods.end());
  return ScatterBy{static_cast<ScatterMethod>(a.choice(a.name("method"), choices, "methods"))};
}

struct Form {
  std::string_view usage;
  Verb (*read)(Arguments&);

  constexpr std::string_view name() const { return usage.substr(0, usage.find('(')); }
};

// The rows are in the order of Verb's alternatives. The readers rely on braced initialisers being
// evaluated from left to right.
// clang-format off
constexpr std::array<Form, std::variant_size_v<Verb>> kForms{{
    {"split(axis, n)", [](Arguments& a) -> Verb { return Split{a.name("axis"), a.count("n")}; }},
    {"tile(a, b, na, nb)", [](Arguments& a) -> Verb { return Tile{a.run(false), a.counts()}; }},
    {"fuse(axes..., into=name)",
     [](Arguments& a) -> Verb { return Fuse{a.run(false), a.name("into", "")}; }},
    {"reorder(axes...)", [](Arguments& a) -> Verb { return Reorder{a.run(false)}; }},
    {"unroll(axis[, n])",
     [](Arguments& a) -> Verb { return Unroll{a.name("axis"), a.count("n", kWholeAxis)}; }},
    {"vectorize(axis[, n])",
     [](Arguments& a) -> Verb { return Vectorize{a.name("axis"), a.count("n", kWholeAxis)}; }},
    {"parallel(axis)", [](Arguments& a) -> Verb { return Parallel{a.name("axis")}; }},
    {"gpu_blocks(axes...)", [](Arguments& a) -> Verb { return GpuBlocks{a.run(false)}; }},
    {"gpu_threads(axis[, n])",
     [](Arguments& a) -> Verb { return GpuThreads{a.name("axis"), a.count("n", kWholeAxis)}; }},
    {"warps(axis, n)", [](Arguments& a) -> Verb { return Warps{a.name("axis"), a.count("n")}; }},
    {"cluster(axis, n)",
     [](Arguments& a) -> Verb { return Cluster{a.name("axis"), a.count("n")}; }},
    {"compute_inline()", [](Arguments&) -> Verb { return ComputeInline{}; }},
    {"compute_root()", [](Arguments&) -> Verb { return ComputeRoot{}; }},
    {"compute_at(func, axis)",
     [](Arguments& a) -> Verb { return ComputeAt{a.name("func"), a.name("axis")}; }},
    {"compute_with(func, axis)",
     [](Arguments& a) -> Verb { return ComputeWith{a.name("func"), a.name("axis")}; }},
    {"store_in(registers | shared | stack | heap)", read_store_in},
    {"store_root()", [](Arguments&) -> Verb { return StoreRoot{}; }},
    {"save_for_backward()", [](Arguments&) -> Verb { return SaveForBackward{}; }},
    {"recompute()", [](Arguments&) -> Verb { return Recompute{}; }},
    {"reorder_storage(axes...)", read_reorder_storage},
    {"stage(operand, axis | root, depth=1)",
     [](Arguments& a) -> Verb {
       return Stage{a.name("operand"), a.name("axis"), a.count("depth", 1)};
     }},
    {"tensorize([instruction=wgmma | mma])", read_tensorize},
    {"warp_specialize(consumers=1, pingpong=false)",
     [](Arguments& a) -> Verb {
       return WarpSpecialize{a.count("consumers", 1), a.flag("pingpong")};
     }},
    {"persistent(group=1)", [](Arguments& a) -> Verb { return Persistent{a.count("group", 1)}; }},
    {"rfactor(axis[, into=name])",
     [](Arguments& a) -> Verb { return Rfactor{a.name("axis"), a.name("into", "")}; }},
    {"rolling(axis)", [](Arguments& a) -> Verb { return Rolling{a.name("axis")}; }},
    {"look_back(n)", [](Arguments& a) -> Verb { return LookBack{a.count("n")}; }},
    {"partition(axes...[, together=axis])",
     [](Arguments& a) -> Verb { return Partition{a.run(false), a.name("together", "")}; }},
    {"scatter_by(direct | atomic | sorted | pairwise | one_hot)", read_scatter_by},
    {"repack(operand)", [](Arguments& a) -> Verb { return Repack{a.name("operand")}; }},
    {"clone_in(readers...)", [](Arguments& a) -> Verb { return CloneIn{a.run(false)}; }},
    {"slabs(axis, n)", [](Arguments& a) -> Verb { return Slabs{a.name("axis"), a.count("n")}; }},
    {"specialize(condition)", nullptr},
}};
// clang-format on

std::string count_text(std::int64_t count) {
  return count == kWholeAxis ? "" : std::to_string(count);
}
std::string keyword_text(const char* keyword, const std::string& text) {
  return text.empty() ? "" : fmt::format("{}={}", keyword, text);
}
std::string keyword_text(const char* keyword, std::int64_t count) {
  return count == 1 ? "" : fmt::format("{}={}", keyword, count);
}

/// Returns the text of each argument of `verb`, with an empty string for one that is omitted.
Names argument_texts(const Verb& verb) {
  const Overloaded texts{
      [](const Split& v) -> Names { return {v.axis, count_text(v.factor)}; },
      [](const Tile& v) -> Names { return {ir::join(v.axes), ir::join(v.factors, count_text)}; },
      [](const Fuse& v) -> Names { return {ir::join(v.axes), keyword_text("into", v.into)}; },
      [](const Reorder& v) -> Names { return v.axes; },
      [](const Unroll& v) -> Names { return {v.axis, count_text(v.factor)}; },
      [](const Vectorize& v) -> Names { return {v.axis, count_text(v.count)}; },
      [](const Parallel& v) -> Names { return {v.axis}; },
      [](const GpuBlocks& v) -> Names { return v.axes; },
      [](const GpuThreads& v) -> Names { return {v.axis, count_text(v.count)}; },
      [](const Warps& v) -> Names { return {v.axis, count_text(v.count)}; },
      [](const Cluster& v) -> Names { return {v.axis, count_text(v.count)}; },
      [](const ComputeInline&) -> Names { return {}; },
      [](const ComputeRoot&) -> Names { return {}; },
      [](const ComputeAt& v) -> Names { return {v.func, v.axis}; },
      [](const ComputeWith& v) -> Names { return {v.func, v.axis}; },
      [](const StoreIn& v) -> Names { return {std::string(name_of(v.memory))}; },
      [](const StoreRoot&) -> Names { return {}; },
      [](const SaveForBackward&) -> Names { return {}; },
      [](const Recompute&) -> Names { return {}; },
      [](const ReorderStorage& v) -> Names { return v.axes; },
      [](const Stage& v) -> Names { return {v.operand, v.axis, keyword_text("depth", v.depth)}; },
      [](const Tensorize& v) -> Names { return {keyword_text("instruction", v.instruction)}; },
      [](const WarpSpecialize& v) -> Names {
        return {fmt::format("consumers={}", v.consumers), v.pingpong ? "pingpong=true" : ""};
      },
      [](const Persistent& v) -> Names { return {keyword_text("group", v.group)}; },
      [](const Rfactor& v) -> Names { return {v.axis, keyword_text("into", v.into)}; },
      [](const Rolling& v) -> Names { return {v.axis}; },
      [](const LookBack& v) -> Names { return {count_text(v.span)}; },
      [](const Partition& v) -> Names {
        return {ir::join(v.axes), keyword_text("together", v.together)};
      },
      [](const ScatterBy& v) -> Names {
        return {std::string(kScatterMethods.at(static_cast<std::size_t>(v.method)))};
      },
      [](const Repack& v) -> Names { return {v.operand}; },
      [](const CloneIn& v) -> Names { return v.readers; },
      [](const Slabs& v) -> Names { return {v.axis, count_text(v.size)}; },
      [](const Specialize& v) -> Names { return {to_string(v.condition)}; }};
  return std::visit(texts, verb);
}

const Form& form_of(std::string_view verb, const SourceLocation& where) {
  const auto* form = std::ranges::find(kForms, verb, &Form::name);
  if (form != kForms.end()) return *form;
  throw ScheduleError(
      fmt::format("there is no verb '{}'. {}", verb, suggest(verb, verb_names(), "verbs")), where);
}

}  // namespace

Verb to_verb(const Call& call, const SourceLocation& where) {
  const Form& form = form_of(call.verb, where);
  ir::expect(form.read != nullptr, "specialize is read as a condition");
  Arguments arguments(call, form.usage, where);
  Verb verb = form.read(arguments);
  arguments.finish();
  return verb;
}

std::string to_string(const Verb& verb) {
  Names texts = argument_texts(verb);
  std::erase(texts, "");
  return fmt::format("{}({})", kForms.at(verb.index()).name(), ir::join(texts));
}

std::vector<std::string> verb_names() {
  Names names;
  names.reserve(kForms.size());
  for (const Form& form : kForms) names.emplace_back(form.name());
  return names;
}

std::string_view usage_of(std::string_view verb) { return form_of(verb, {}).usage; }

std::string_view name_of(Memory memory) { return kMemories.at(static_cast<std::size_t>(memory)); }

}  // namespace tw::sched
