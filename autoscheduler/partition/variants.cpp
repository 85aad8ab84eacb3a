#include "autoscheduler/partition/variants.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>

#include "autoscheduler/analysis/work.h"
#include "autoscheduler/cost/model.h"
#include "autoscheduler/cost/pricing.h"
#include "autoscheduler/partition/candidates.h"
#include "autoscheduler/partition/parts.h"
#include "autoscheduler/storage/recomputing.h"
#include "schedules/analysis/butterflies.h"
#include "schedules/analysis/leaves.h"
#include "schedules/analysis/prepared.h"
#include "schedules/apply/apply.h"
#include "schedules/rewrites/multi_launch_scan.h"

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

/// The typical size to plan for in the variant that serves all sizes above `bound`.
std::int64_t size_above(const ir::Symbol& dim, std::int64_t bound) {
  return std::min(dim.range().max, bound * kRung * kRung) / dim.multiple_of() * dim.multiple_of();
}

/// Tries sizes of one dim in a geometric series, to find where the cost model's choice changes.
class Ladder {
 public:
  /// Plans the parts that depend on `dim`, at the size `typical` and at each rung.
  Ladder(const Division& division, const sched::Target& target, const ir::Symbol& dim,
         std::int64_t typical, const tile::ForEach& for_each)
      : target_(target), for_each_(for_each) {
    for (const Part& part : division.parts) {
      // A chain of butterflies is slow to plan, and its few tilings hardly depend on sizes.
      if (std::ranges::any_of(part.program.definitions, sched::is_butterfly)) continue;
      if (!part.is_prepared && part.program.typical_sizes.contains(dim.name()))
        parts_.push_back(&part);
    }
    const ir::Range range = dim.range();
    rungs_.push_back({0, range, typical});
    if (typical <= range.max / (kRung * kRung / 2) && range.max < ir::kUnbounded) {
      const std::int64_t bound = ceil_power(typical * kRung / 2);
      rungs_.push_back({bound, {bound + 1, range.max}, size_above(dim, bound)});
    }
    for (std::int64_t size = typical / kRung; size > 0; size /= kRung) {
      const std::int64_t bound = ceil_power(size);
      if (bound < std::max(range.min, dim.multiple_of())) break;
      rungs_.push_back({bound, {range.min, bound}, bound});
    }
    for (Rung& rung : rungs_) rung.plans.resize(parts_.size());
    for_each(rungs_.size() * parts_.size(), [&](std::size_t n) {
      Rung& rung = rungs_[n / parts_.size()];
      const Part& part = *parts_[n % parts_.size()];
      Plan& plan = rung.plans[n % parts_.size()];
      plan.program = part.program;
      plan.program.typical_sizes[dim.name()] = rung.typical;
      const ir::Index narrowed = ir::Symbol::size(dim.name(), rung.range, dim.multiple_of());
      plan.program = ir::with_dims(plan.program, {{dim.name(), narrowed}});
      plan.steps = candidates(plan.program, target, part.given, for_each).front().steps;
    });
  }

  /// The sizes at which to cut the dim's range, and the largest predicted speedup of any cut.
  struct Cuts {
    std::vector<std::int64_t> bounds;
    double gain = 1;
  };

  [[nodiscard]] Cuts climb(std::size_t most) const {
    Cuts cuts;
    const Rung* neighbour = &rungs_.front();
    for (const Rung& rung : rungs_ | std::views::drop(1)) {
      if (cuts.bounds.size() == most) break;
      const double gain = gain_of(rung, *neighbour);
      if (gain <= kWorthAVariant) continue;
      cuts.bounds.push_back(rung.bound);
      cuts.gain = std::max(cuts.gain, gain);
      if (rung.typical < neighbour->typical) neighbour = &rung;
    }
    std::ranges::sort(cuts.bounds);
    return cuts;
  }

 private:
  struct Plan {
    ir::Program program;
    sched::Steps steps;
  };
  struct Rung {
    std::int64_t bound = 0;  ///< Where the dim's range is cut to give this rung a variant.
    ir::Range range;
    std::int64_t typical = 0;
    std::vector<Plan> plans;  ///< One for each of `parts_`.
  };

  /// How many times slower the schedules of `neighbour` are than those of `rung`, at its size.
  [[nodiscard]] double gain_of(const Rung& rung, const Rung& neighbour) const {
    std::vector<std::pair<double, double>> times(parts_.size());
    for_each_(parts_.size(), [&](std::size_t n) {
      const Plan& own = rung.plans[n];
      try {
        times[n] = {seconds_in(*parts_[n], own.program, neighbour.plans[n].steps),
                    seconds_in(*parts_[n], own.program, own.steps)};
      } catch (const ScheduleError&) {
        // A schedule may suit only the range that it was planned for. The part then does not count.
        times[n] = {};
      }
    });
    double borrowed = 0;
    double best = 0;
    for (const auto& [theirs, ours] : times) {
      borrowed += theirs;
      best += ours;
    }
    return best > 0 ? borrowed / best : 1;
  }

  /// The time of all the uses of `part`, without its borrowed copies.
  [[nodiscard]] double seconds_in(const Part& part, const ir::Program& program,
                                  const sched::Steps& steps) const {
    const sched::Scheduled scheduled = sched::with_repeats(sched::apply(program, target_, steps));
    const std::set<std::string> prepared = sched::prepared_funcs(scheduled);
    const sched::Gpu gpu = with_fastest_memory(target_.gpu);
    double seconds = 0;
    for (const ir::Definition& root : scheduled.program.definitions) {
      const sched::FuncSchedule& func = scheduled.funcs.at(root.name);
      const bool is_kernel =
          func.placement == sched::Placement::root && sched::has_blocks(func) && !func.with;
      if (!is_kernel || prepared.contains(root.name) ||
          std::ranges::count(part.borrowed, root.name) != 0) {
        continue;
      }
      const ir::Index launches = func.multi_launch_state.empty()
                                     ? 1
                                     : sched::repeat_of(scheduled, func.multi_launch_state).count;
      seconds += number(typical(program, launches)) *
                 seconds_of(usage_of(scheduled, root), gpu, constants_for(gpu));
    }
    return seconds * static_cast<double>(part.uses.size());
  }

  const sched::Target& target_;
  const tile::ForEach& for_each_;
  std::vector<const Part*> parts_;
  /// The typical size, then a larger one if any, then ever smaller ones.
  std::vector<Rung> rungs_;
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
sched::SizeTests ranges_of(const ir::Program& program, const sched::Target& target,
                           const tile::ForEach& for_each) {
  const std::vector<ir::Symbol> dims = dims_to_try(program);
  if (dims.empty()) return {};
  const Division division = divide(program, target, {});
  // Every variant compiles all kernels again, so a model with many parts gets at most one cut.
  const std::size_t most = division.parts.size() > 4 ? 1 : 2;
  std::vector<Ladder::Cuts> cuts(dims.size());
  for_each(dims.size(), [&](std::size_t n) {
    cuts[n] = Ladder(division, target, dims[n], program.typical_sizes.at(dims[n].name()), for_each)
                  .climb(most);
  });
  const auto best = std::ranges::max_element(cuts, {}, &Ladder::Cuts::gain);
  sched::SizeTests tests;
  for (const std::int64_t bound : best->bounds) {
    tests.push_back({dims[best - cuts.begin()].name(), Test::at_most, bound});
  }
  return tests;
}

/// The schedule's own variants, each with its large products kept out of memory.
std::vector<sched::Variant> variants_for(const ir::Program& program, const Schedule& schedule,
                                         const sched::Target& target) {
  std::vector<sched::Variant> all = sched::variants(program, schedule, target);
  for (sched::Variant& variant : all) choose_recomputing(variant, target);
  return all;
}

std::vector<sched::Variant> expanded(const ir::Program& program, const sched::Target& target,
                                     const std::vector<sched::SizeTests>& conditions) {
  std::vector<sched::Section> sections;
  for (const sched::SizeTests& condition : conditions) {
    if (!condition.empty()) sections.push_back({{target.architecture}, condition});
  }
  return variants_for(program, Schedule(sections), target);
}

}  // namespace

std::vector<sched::Variant> variants(const ir::Program& program, const Schedule& schedule,
                                     const sched::Target& target, const tile::ForEach& for_each) {
  std::vector<sched::Variant> given = variants_for(program, schedule, target);
  if (!target.is_gpu() || given.size() > 1 || sched::has_steps_for(schedule, target)) return given;
  const sched::SizeTests aligned = rows_are_aligned(program);
  const sched::SizeTests ranges =
      ranges_of(expanded(program, target, {aligned}).front().program, target, for_each);
  std::vector<sched::SizeTests> conditions(ranges.size() + 1, aligned);
  for (std::size_t n = 0; n < ranges.size(); ++n) conditions[n].push_back(ranges[n]);
  std::vector<sched::Variant> found = expanded(program, target, conditions);
  if (!ranges.empty() && found.size() > ranges.size()) {
    // The variant for the largest sizes is planned for a large size, even if the pipeline's typical
    // size is small.
    ir::Program& largest = found[ranges.size()].program;
    const auto dim = std::ranges::find(largest.dims, ranges.back().dim, &ir::Symbol::name);
    if (dim != largest.dims.end() && program.typical_sizes.at(dim->name()) <= ranges.back().value) {
      largest.typical_sizes[dim->name()] = size_above(*dim, ranges.back().value);
    }
  }
  return found;
}

}  // namespace tw::autoscheduler
