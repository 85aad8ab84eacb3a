#include "autoscheduler/cpu/fusion.h"

#include <algorithm>
#include <ranges>

#include "autoscheduler/cpu/contraction.h"
#include "schedules/analysis/butterflies.h"
#include "schedules/analysis/prepared.h"
#include "schedules/analysis/products.h"
#include "schedules/analysis/quantised.h"

namespace tw::autoscheduler::cpu {
namespace {

constexpr double kInstructionsWorthStoring = 12;
constexpr double kLoneResults = 64;
constexpr std::int64_t kTermsPerPart = 16384;
// Fusion must leave at least this many parallel tasks, unless there is too little work for threads
// to matter.
constexpr double kFewestBlocks = 4;
constexpr double kLittleWork = 65536;
constexpr double kMostElementsPerBlock = 1 << 18;

double positions(const ir::Program& program, const std::vector<ir::Symbol>& axes) {
  double count = 1;
  for (const ir::Symbol& axis : axes) {
    count *= static_cast<double>(std::max<std::int64_t>(typical(program, axis.extent()), 1));
  }
  return count;
}

bool is_placed_at(const sched::Scheduled& scheduled, const std::string& tensor) {
  const auto found = scheduled.funcs.find(tensor);
  return found != scheduled.funcs.end() && found->second.placement == sched::Placement::at;
}

/// A task holds the running results of whole rows, so a long row is cut in parts. A contiguous part
/// is then scanned by the task that stores it.
sched::Steps cut_long_rows(const Work& work) {
  constexpr std::int64_t kLongRow = 1 << 17;
  constexpr std::int64_t kPart = 2048;
  const std::string& name = work.definition->name;
  const std::string parts = sched::outer_of(work.cumulative);
  if (work.axis(work.cumulative).extent < kLongRow) return {};
  sched::Steps steps;
  sched::add_steps(steps, name, {sched::Split{work.cumulative, kPart}, sched::Rfactor{parts}});
  // With a custom combiner, the parts' totals come from the scanned parts, which must be stored.
  if (work.axes.back().name != work.cumulative ||
      work.definition->axes.back().name() != work.cumulative ||
      work.definition->reduction->combiner.kind == ir::Combiner::Kind::custom) {
    return steps;
  }
  const std::string within = sched::inner_of(work.cumulative);
  const std::int64_t lanes = 2 * std::int64_t{lanes_of(work)};
  sched::add_steps(steps, name,
                   {sched::ComputeRoot{}, sched::Parallel{parts}, sched::Vectorize{within, lanes}});
  sched::add_steps(
      steps, name + "_partial",
      {sched::ComputeAt{name, parts}, sched::Vectorize{sched::plain_name(within), lanes}});
  return steps;
}

}  // namespace

sched::Steps repack_weights(const sched::Scheduled& scheduled, const std::set<std::string>& fixed) {
  const ir::Program& program = scheduled.program;
  const std::set<std::string> prepared = sched::prepared_funcs(scheduled);
  sched::Steps steps;
  for (const ir::Definition& sum : program.definitions) {
    if (!ir::reduces_axes(sum) || sum.reduction->axes.size() != 1 || fixed.contains(sum.name) ||
        prepared.contains(sum.name) || sum.values.front()->type != Type::f32) {
      continue;
    }
    const Work work = work_of(scheduled, sum);
    const auto factors = sched::summed_factors(sum, work.values.front());
    for (std::size_t n = 0; factors && n < 2; ++n) {
      const ir::Expr read = sched::quantised_read(sum, factors->at(n));
      const std::string operand = read ? ir::as<ir::Read>(read)->tensor : "";
      if (!prepared.contains(operand) || !reads_of({factors->at(1 - n)}, operand).empty()) continue;
      double rows = 1;
      for (const Axis& axis : work.axes) {
        const bool is_own = !axis.reduces && sched::owner_of(*factors, axis.name) == n;
        rows *= is_own && sched::depends_on(read, axis.name) ? number(axis.extent) : 1;
      }
      const auto code = sched::code_of(program, factors->at(n), operand);
      const double bits = 8 * ir::bytes_of(read->type) * elements_in(program, operand);
      if (rows == 1 || !code || !sched::is_compact(*code, bits / rows / work.terms())) continue;
      steps.push_back({sum.name, sched::Repack{operand}});
      break;
    }
  }
  return steps;
}

sched::Steps split_lone_reductions(const sched::Scheduled& scheduled,
                                   const std::set<std::string>& fixed) {
  sched::Steps steps;
  for (const ir::Definition& definition : scheduled.program.definitions) {
    if (!definition.reduction || fixed.contains(definition.name)) continue;
    const sched::FuncSchedule& func = scheduled.funcs.at(definition.name);
    if (func.placement != sched::Placement::root || func.roll) continue;
    const Work work = work_of(scheduled, definition);
    if (!work.cumulative.empty()) {
      append(steps, cut_long_rows(work));
      continue;
    }
    const auto outermost = std::ranges::find_if(
        work.axes, [](const Axis& axis) { return axis.reduces && axis.extent > 1; });
    // Results that are contiguous in memory share a vector, and so a thread. More of them are then
    // needed to keep the threads busy.
    const bool side_by_side = std::ranges::any_of(work.reads, [&](const Access& read) {
      return std::ranges::any_of(work.axes, [&](const Axis& a) {
        return !a.reduces && a.extent > 1 && read.stride(a.name) == 1;
      });
    });
    if (work.elements() >= (side_by_side ? kLoneResults : kFewestBlocks) ||
        work.terms() < 8 * kTermsPerPart) {
      continue;
    }
    const auto inside = static_cast<std::int64_t>(work.terms()) / outermost->extent;
    sched::add_steps(steps, definition.name,
                     {sched::Split{outermost->name, ceil_div(kTermsPerPart, inside)},
                      sched::Rfactor{sched::outer_of(outermost->name)}});
  }
  return steps;
}

sched::Steps store_reused_funcs(const sched::Scheduled& scheduled,
                                const std::set<std::string>& fixed) {
  const ir::Program& program = scheduled.program;
  sched::Steps steps;
  std::map<std::string, double> evaluations;
  for (const ir::Definition& definition : std::views::reverse(program.definitions)) {
    const double elements = positions(program, definition.axes);
    double count = evaluations[definition.name];
    if (scheduled.funcs.at(definition.name).placement != sched::Placement::inlined) {
      count =
          elements * (definition.reduction ? positions(program, definition.reduction->axes) : 1);
      if (const auto results = sched::butterfly_axis(definition))
        count /= number(work_of(scheduled, definition).axis(*results).extent);
    } else if (!fixed.contains(definition.name) &&
               (count / elements - 1) * instructions(definition.values) >
                   kInstructionsWorthStoring &&
               std::ranges::none_of(work_of(scheduled, definition).reads, [&](const Access& read) {
                 return is_placed_at(scheduled, read.tensor);
               })) {
      count = elements;
      sched::add_steps(steps, definition.name, {sched::ComputeRoot{}});
    }
    for (const std::string& tensor : ir::tensors_read(definition)) {
      evaluations[tensor] +=
          count * static_cast<double>(reads_of(definition.values, tensor).size());
    }
  }
  return steps;
}

bool is_worth_fusing(const FusionGroup& before, const FusionGroup& after) {
  const auto contracts = [&](const Member& m) { return is_contraction(*after.scheduled, m.work); };
  const Work& root = after.members.front().work;
  const Work& added = after.members.back().work;
  if (after.shared.empty()) return false;
  if (std::ranges::any_of(after.members, contracts)) {
    // A matmul is fused only with an epilogue, which shares all its axes, since register tiling
    // must be free to block every axis.
    const bool whole = after.shared.size() == root.axes.size() &&
                       added.definition->axes.size() == root.axes.size();
    const auto feeds = [&](const Member& m) {
      return contracts(m) && !reads_of(m.work.values, added.definition->name).empty();
    };
    return whole && std::ranges::none_of(before.members, feeds);
  }
  double blocks = 1;
  for (const Axis& axis : after.shared) blocks *= static_cast<double>(axis.extent);
  const double work = std::max(root.elements() * root.terms(), added.elements() * added.terms());
  return (blocks >= kFewestBlocks || work <= kLittleWork) &&
         added.elements() / blocks <= kMostElementsPerBlock;
}

}  // namespace tw::autoscheduler::cpu
