#include "autoscheduler/partition/variants.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "autoscheduler/analysis/work.h"
#include "autoscheduler/partition/candidates.h"
#include "autoscheduler/partition/parts.h"
#include "schedules/text/text.h"

namespace tw::autoscheduler {
namespace {

using Test = sched::SizeTest::Kind;

constexpr std::int64_t kRung = 8;  // The ratio between successive sizes that are tried.
// A range gets its own variant if its neighbour's schedule is this many times slower there.
constexpr double kWorthAVariant = 1.2;

/// The size tests under which every input with a dynamic row length has 16-byte aligned rows.
sched::SizeTests rows_are_aligned(const ir::Program& program) {
  std::map<std::string, std::int64_t> multiples;
  for (const ir::InputTensor& input : program.inputs) {
    if (input.shape.empty()) continue;
    const std::optional<ir::Symbol> dim = input.shape[input.storage_order.back()].symbol();
    const std::int64_t vector = 16 / ir::bytes_of(input.type);
    // Lists, such as a gather's indices, are too small a part of the traffic to matter.
    const bool is_list =
        input.shape.size() == 1 && !ir::is_float(input.type) && program.inputs.size() > 1;
    if (!dim || is_list || dim->multiple_of() % vector == 0) continue;
    const std::int64_t both = std::lcm(vector, dim->multiple_of());
    if (dim->range().max / both * both < std::max(dim->range().min, both)) continue;
    multiples[dim->name()] = std::max(multiples[dim->name()], vector);
  }
  sched::SizeTests tests;
  for (const auto& [dim, multiple] : multiples)
    tests.push_back({dim, sched::SizeTest::Kind::multiple_of, multiple});
  return tests;
}

/// Tries sizes of one dim in a geometric series, to find where the cost model's choice changes.
class Ladder {
 public:
  Ladder(const Division& division, const sched::Target& target, ir::Symbol dim)
      : division_(division), target_(target), dim_(std::move(dim)) {}

  /// The sizes at which to cut the dim's range, and the largest predicted speedup of any cut.
  struct Cuts {
    std::vector<std::int64_t> bounds;
    double gain = 1;
  };

  Cuts climb(std::int64_t typical, std::size_t most) {
    const Plans usual = plans_for(dim_.range(), typical);
    Cuts cuts;
    if (typical <= dim_.range().max / (kRung * kRung / 2) && dim_.range().max < ir::kUnbounded) {
      const std::int64_t bound = ceil_power(typical * kRung / 2);
      const Plans large = plans_for({bound + 1, dim_.range().max}, size_above(dim_, bound));
      add_if_worth(bound, usual, large, cuts);
    }
    Plans above = usual;
    for (std::int64_t size = typical / kRung; size > 0 && cuts.bounds.size() < most;
         size /= kRung) {
      const std::int64_t bound = ceil_power(size);
      if (bound < std::max(dim_.range().min, dim_.multiple_of())) break;
      Plans small = plans_for({dim_.range().min, bound}, bound);
      if (add_if_worth(bound, above, small, cuts)) above = std::move(small);
    }
    std::ranges::sort(cuts.bounds);
    return cuts;
  }

  /// The typical size to plan for in the variant that serves all sizes above `bound`.
  static std::int64_t size_above(const ir::Symbol& dim, std::int64_t bound) {
    return std::min(dim.range().max, bound * kRung * kRung) / dim.multiple_of() * dim.multiple_of();
  }

 private:
  using Plans = std::vector<std::vector<Candidate>>;  // The candidates of each part.

  [[nodiscard]] Plans plans_for(ir::Range range, std::int64_t typical) const {
    Plans plans;
    for (const Part& part : division_.parts) {
      ir::Program program = part.program;
      if (!program.typical_sizes.contains(dim_.name())) {
        plans.emplace_back();
        continue;
      }
      program.typical_sizes[dim_.name()] = typical;
      const ir::Index narrowed = ir::Symbol::size(dim_.name(), range, dim_.multiple_of());
      plans.push_back(
          candidates(ir::with_dims(program, {{dim_.name(), narrowed}}), target_, part.given));
    }
    return plans;
  }

  /// The predicted time of `chosen` at the size that `among` was planned for. If `among` lacks that
  /// schedule, the time at the 75th percentile of `among` stands in.
  static double seconds_of(const Candidate& chosen, const std::vector<Candidate>& among) {
    const std::string text = sched::to_string(chosen.steps);
    const auto same = std::ranges::find(
        among, text, [](const Candidate& other) { return sched::to_string(other.steps); });
    return (same != among.end() ? *same : among[(among.size() - 1) * 3 / 4]).predicted_seconds;
  }

  bool add_if_worth(std::int64_t bound, const Plans& neighbour, const Plans& own,
                    Cuts& cuts) const {
    double borrowed = 0;
    double best = 0;
    for (std::size_t n = 0; n < own.size(); ++n) {
      if (own[n].empty()) continue;
      const auto uses = static_cast<double>(division_.parts[n].uses.size());
      borrowed += uses * seconds_of(neighbour[n].front(), own[n]);
      best += uses * own[n].front().predicted_seconds;
    }
    if (borrowed <= kWorthAVariant * best) return false;
    cuts.bounds.push_back(bound);
    cuts.gain = std::max(cuts.gain, borrowed / best);
    return true;
  }

  const Division& division_;
  const sched::Target& target_;
  ir::Symbol dim_;
};

/// The dims with a wide range. Each costs several plans of the pipeline to try, so of many such
/// dims only those that size the most elements are returned.
std::vector<ir::Symbol> dims_to_try(const ir::Program& program) {
  constexpr std::size_t kMostDims = 3;
  std::vector<ir::Symbol> dims = program.dims;
  std::erase_if(dims, [](const ir::Symbol& dim) {
    return dim.range().max / kRung < std::max<std::int64_t>(dim.range().min, 1);
  });
  if (dims.size() <= kMostDims) return dims;
  std::map<std::string, double> elements;
  for (const ir::InputTensor& input : program.inputs) {
    for (const ir::Index& extent : input.shape) {
      for (const ir::Symbol& dim : ir::symbols_of(extent)) {
        elements[dim.name()] += elements_in(program, input.name);
      }
    }
  }
  std::ranges::stable_sort(dims, std::greater{}, [&](auto& dim) { return elements[dim.name()]; });
  return {dims.begin(), dims.begin() + kMostDims};
}

/// Picks the dim that gains most from variants, and returns an upper-bound test for each cut.
sched::SizeTests ranges_of(const ir::Program& program, const sched::Target& target) {
  const std::vector<ir::Symbol> dims = dims_to_try(program);
  if (dims.empty()) return {};
  const Division division = divide(program, target, {});
  // Every variant compiles all kernels again, so a model with many parts gets at most one cut.
  const std::size_t most = division.parts.size() > 4 ? 1 : 2;
  sched::SizeTests tests;
  double gain = 1;
  for (const ir::Symbol& dim : dims) {
    const Ladder::Cuts cuts =
        Ladder(division, target, dim).climb(program.typical_sizes.at(dim.name()), most);
    if (cuts.gain <= gain) continue;
    gain = cuts.gain;
    tests.clear();
    for (const std::int64_t bound : cuts.bounds)
      tests.push_back({dim.name(), Test::at_most, bound});
  }
  return tests;
}

std::vector<sched::Variant> expanded(const ir::Program& program, const sched::Target& target,
                                     const std::vector<sched::SizeTests>& conditions) {
  std::vector<sched::Section> sections;
  for (const sched::SizeTests& condition : conditions) {
    if (!condition.empty()) sections.push_back({{target.architecture}, condition});
  }
  return sched::variants(program, Schedule(sections), target);
}

}  // namespace

std::vector<sched::Variant> variants(const ir::Program& program, const Schedule& schedule,
                                     const sched::Target& target) {
  std::vector<sched::Variant> given = sched::variants(program, schedule, target);
  if (!target.is_gpu() || given.size() > 1 || !given.front().steps.empty()) return given;
  const sched::SizeTests aligned = rows_are_aligned(program);
  const sched::SizeTests ranges =
      ranges_of(expanded(program, target, {aligned}).front().program, target);
  std::vector<sched::SizeTests> conditions(ranges.size() + 1, aligned);
  for (std::size_t n = 0; n < ranges.size(); ++n) conditions[n].push_back(ranges[n]);
  std::vector<sched::Variant> found = expanded(program, target, conditions);
  if (!ranges.empty() && found.size() > ranges.size()) {
    // The variant for the largest sizes is planned for a large size, even if the pipeline's typical
    // size is small.
    ir::Program& largest = found[ranges.size()].program;
    const auto dim = std::ranges::find(largest.dims, ranges.back().dim, &ir::Symbol::name);
    if (dim != largest.dims.end() && program.typical_sizes.at(dim->name()) <= ranges.back().value) {
      largest.typical_sizes[dim->name()] = Ladder::size_above(*dim, ranges.back().value);
    }
  }
  return found;
}

}  // namespace tw::autoscheduler
