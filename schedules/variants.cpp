#include "schedules/variants.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <optional>

#include "schedules/rewrites/recomputing.h"
#include "schedules/rewrites/scatters/scatters.h"
#include "schedules/text/spelling.h"
#include "schedules/text/text.h"

namespace tw::sched {
namespace {

using Test = SizeTest::Kind;

constexpr std::size_t kMostVariants = 64;

/// The sizes that a dim may still have. Both ends are multiples of `step`.
struct Sizes {
  ir::Range range;
  std::int64_t step = 1;

  [[nodiscard]] bool empty() const { return range.min > range.max; }
  friend bool operator==(const Sizes& a, const Sizes& b) {
    return a.range.min == b.range.min && a.range.max == b.range.max &&
           (a.step == b.step || a.range.min == a.range.max);
  }
};
using Box = std::map<std::string, Sizes>;

Sizes rounded(Sizes sizes) {
  auto& [least, most] = sizes.range;
  if (most < least) return sizes;
  least = (least + sizes.step - 1) / sizes.step * sizes.step;
  if (most < ir::kUnbounded) most = most / sizes.step * sizes.step;
  return sizes;
}

/// The sizes that pass a comparison.
ir::Range range_of(const SizeTest& test) {
  switch (test.kind) {
    case Test::less: return {0, test.value - 1};
    case Test::at_most: return {0, test.value};
    case Test::equal: return {test.value, test.value};
    case Test::at_least: return {test.value, ir::kUnbounded};
    case Test::greater: return {test.value + 1, ir::kUnbounded};
    default: return {0, ir::kUnbounded};
  }
}

/// Narrows `box` to the sizes that satisfy `condition`. Returns nothing if none does.
std::optional<Box> narrowed(Box box, const SizeTests& condition) {
  for (const SizeTest& test : condition) {
    Sizes& sizes = box.at(test.dim);
    const ir::Range passing = range_of(test);
    sizes.range = {std::max(sizes.range.min, passing.min), std::min(sizes.range.max, passing.max)};
    if (test.kind == Test::multiple_of) sizes.step = std::lcm(sizes.step, test.value);
    sizes = rounded(sizes);
    if (sizes.empty()) return std::nullopt;
  }
  return box;
}

/// Removes `part` from `box` if the rest is still a box, which is when `part` is one end of one
/// dim's range. Otherwise returns `box` unchanged.
Box without(Box box, const Box& part) {
  const auto differs = [&](const auto& entry) { return entry.second != part.at(entry.first); };
  if (std::ranges::count_if(box, differs) != 1) return box;
  auto& [dim, sizes] = *std::ranges::find_if(box, differs);
  const Sizes& gone = part.at(dim);
  if (gone != Sizes{gone.range, sizes.step}) return box;
  if (gone.range.min == sizes.range.min) {
    sizes.range.min = gone.range.max + sizes.step;
  } else if (gone.range.max == sizes.range.max) {
    sizes.range.max = gone.range.min - sizes.step;
  }
  return box;
}

class Expansion {
 public:
  explicit Expansion(const ir::Program& program) : program_(program) {
    for (const ir::Symbol& dim : program.dims) {
      whole_[dim.name()] = rounded({dim.range(), dim.multiple_of()});
    }
  }

  std::vector<Variant> run(const std::vector<const Section*>& sections) {
    for (const Section* section : sections) check_dims(section->condition, section->where);
    Box left = whole_;
    for (const Section* section : sections) {
      const auto part = narrowed(left, section->condition);
      if (!part) continue;
      const bool takes_the_rest = *part == left;
      expand(*part, takes_the_rest ? SizeTests() : section->condition, section->steps);
      if (takes_the_rest) return std::move(variants_);
      left = without(left, *part);
    }
    add(left, {}, {});
    return std::move(variants_);
  }

 private:
  void check_dims(const SizeTests& condition, const SourceLocation& where) const {
    for (const SizeTest& test : condition) {
      if (whole_.contains(test.dim)) continue;
      std::vector<std::string> dims;
      for (const auto& entry : whole_) dims.push_back(entry.first);
      throw ScheduleError(
          fmt::format("{}: {} has no dim {} that varies. {}", to_string(SizeTests{test}),
                      program_.name, test.dim, suggest(test.dim, dims, "dims")),
          where);
    }
  }

  /// Refuses a specialize on an unknown Func. A Func that a rewrite creates is not in the program
  /// yet, so any Func that has other steps is accepted, and apply() checks its name later.
  void check_func(const Step& specialize, const Steps& steps) const {
    std::vector<std::string> funcs;
    for (const ir::Definition& definition : program_.definitions) funcs.push_back(definition.name);
    for (const Step& step : steps) {
      const auto* inner = std::get_if<Specialize>(&step.verb);
      if (step.func == specialize.func && (inner == nullptr || !inner->steps.empty())) return;
    }
    if (std::ranges::count(funcs, specialize.func) != 0) return;
    throw ScheduleError(
        fmt::format("{}: {} has no Func {}. {}", to_string(specialize), program_.name,
                    specialize.func, suggest(specialize.func, funcs, "Funcs")),
        specialize.where);
  }

  /// Replaces the Specialize at `chosen` by its steps. The same Func's other specializations are
  /// dropped, since only the first that holds applies.
  static Steps taking(const Steps& steps, std::size_t chosen) {
    Steps taken;
    for (std::size_t i = 0; i < steps.size(); ++i) {
      const auto* specialize = std::get_if<Specialize>(&steps[i].verb);
      if (i == chosen) {
        taken.insert(taken.end(), specialize->steps.begin(), specialize->steps.end());
      } else if (specialize == nullptr || steps[i].func != steps[chosen].func) {
        taken.push_back(steps[i]);
      }
    }
    return taken;
  }

  void expand(const Box& box, const SizeTests& condition, Steps steps) {
    const auto first = std::ranges::find_if(
        steps, [](const Step& step) { return std::holds_alternative<Specialize>(step.verb); });
    if (first == steps.end()) return add(box, condition, std::move(steps));
    const SizeTests& tests = std::get<Specialize>(first->verb).condition;
    check_dims(tests, first->where);
    check_func(*first, steps);
    if (variants_.size() >= kMostVariants) {
      throw ScheduleError(fmt::format("{}: this makes more than {} variants, since the conditions "
                                      "of different Funcs multiply. Use fewer.",
                                      to_string(*first), kMostVariants),
                          first->where);
    }
    const auto part = narrowed(box, tests);
    if (part == box) return expand(box, condition, taking(steps, first - steps.begin()));
    if (part) {
      SizeTests both = condition;
      both.insert(both.end(), tests.begin(), tests.end());
      expand(*part, both, taking(steps, first - steps.begin()));
    }
    steps.erase(first);
    expand(part ? without(box, *part) : box, condition, std::move(steps));
  }

  ir::Conditions guards_of(const SizeTests& condition) const {
    ir::Conditions guards;
    for (const SizeTest& test : condition) {
      const ir::Index dim = *std::ranges::find(program_.dims, test.dim, &ir::Symbol::name);
      const ir::Range passing = range_of(test);
      if (test.kind == Test::multiple_of) guards.push_back({dim % test.value, 1});
      if (passing.min > 0) guards.push_back({passing.min - 1, dim});
      if (passing.max < ir::kUnbounded) guards.push_back({dim, passing.max + 1});
    }
    std::erase_if(guards, [](const ir::Less& guard) { return ir::proves(guard); });
    return guards;
  }

  void add(const Box& box, const SizeTests& condition, Steps steps) {
    ir::Substitution dims;
    for (const auto& [dim, sizes] : box) {
      if (sizes == whole_.at(dim)) continue;
      dims[dim] = sizes.range.min == sizes.range.max
                      ? ir::Index(sizes.range.min)
                      : ir::Symbol::size(dim, sizes.range, sizes.step);
    }
    variants_.push_back({condition, guards_of(condition),
                         dims.empty() ? program_ : ir::with_dims(program_, dims),
                         std::move(steps)});
  }

  const ir::Program& program_;
  Box whole_;
  std::vector<Variant> variants_;
};

bool applies_to(const Section& section, const Target& target) {
  if (section.architectures.empty()) return !section.steps.empty();
  return std::ranges::count(section.architectures, target.architecture) != 0;
}

/// Returns the target's sections in the order in which a call tries them, with the unconditional
/// section last.
std::vector<const Section*> sections_for(const Schedule& schedule, const Target& target) {
  std::vector<const Section*> sections;
  for (const Section& section : schedule.sections()) {
    if (!applies_to(section, target)) continue;
    const auto earlier = std::ranges::find(sections, section.condition, &Section::condition);
    if (earlier == sections.end()) {
      sections.push_back(&section);
    } else if (to_string((*earlier)->steps) != to_string(section.steps)) {
      throw ScheduleError(
          fmt::format("{} has a section for these sizes already, on line {}. Join "
                      "the two, or give one a condition such as [{}: M <= 64].",
                      target.architecture, (*earlier)->where.line, target.architecture),
          section.where);
    }
  }
  std::ranges::stable_partition(sections, [](const Section* s) { return !s->condition.empty(); });
  return sections;
}

}  // namespace

std::vector<Variant> variants(const ir::Program& program, const Schedule& schedule,
                              const Target& target) {
  std::vector<Variant> all = Expansion(program).run(sections_for(schedule, target));
  for (Variant& variant : all) {
    std::erase_if(variant.steps, decides_saving);
    variant.methods = rewrite_scatters(variant.program, target, variant.steps);
    variant.program = with_recomputing(std::move(variant.program), variant.steps);
    std::ranges::copy_if(variant.steps, std::back_inserter(variant.methods), recomputes);
    std::erase_if(variant.steps, chooses_a_scatter_method);
    std::erase_if(variant.steps, recomputes);
  }
  return all;
}

bool has_steps_for(const Schedule& schedule, const Target& target) {
  return std::ranges::any_of(sections_for(schedule, target), [](const Section* section) {
    return !std::ranges::all_of(section->steps, decides_saving);
  });
}

}  // namespace tw::sched
