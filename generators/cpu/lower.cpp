#include "generators/cpu/lower.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "dsl/transforms/reads.h"
#include "generators/cpu/branches.h"
#include "generators/cpu/guards.h"
#include "generators/cpu/indices.h"
#include "generators/cpu/loops.h"
#include "generators/cpu/prefetch.h"
#include "generators/cpu/skips.h"
#include "generators/cpu/stores.h"
#include "generators/cpu/sweeps.h"
#include "generators/cpu/unit_loops.h"
#include "schedules/analysis/launch_order.h"
#include "schedules/analysis/leaves.h"
#include "schedules/analysis/masks.h"
#include "schedules/analysis/recurrences.h"
#include "schedules/analysis/shards.h"
#include "schedules/analysis/stores.h"
#include "schedules/rewrites/multi_launch_scan.h"
#include "schedules/rewrites/updates.h"

namespace tw::cpu {
namespace {

// An array "in registers" lives on the stack, and a kernel runs on its caller's, which may be
// small.
constexpr std::int64_t kMostBytesInRegisters = 16384;

void check_memory(const Array& array, const SourceLocation& where) {
  if (array.memory != sched::Memory::registers) return;
  const ir::Index bytes = product(array.shape) * ir::bytes_of(array.types[0]);
  if (bytes.constant() && ir::range_of(bytes).max <= kMostBytesInRegisters) return;
  throw ScheduleError(
      fmt::format("{}.store_in(registers): it takes {} bytes here, and needs a constant size of at "
                  "most {}. Compute it at a loop further in, or store it on the heap.",
                  array.name, ir::to_string(bytes), kMostBytesInRegisters),
      where);
}

class NestBuilder {
 public:
  /// `funcs` are those of the kernel, with the one at root last.
  NestBuilder(const sched::Scheduled& scheduled, const Buffers& buffers,
              std::vector<std::string> funcs)
      : scheduled_(scheduled), program_(scheduled.program), buffers_(buffers) {
    nest_.where = scheduled.funcs.at(funcs.back()).where;
    for (const std::string& func : funcs) members_.push_back(ir::find_definition(program_, func));
    nest_.funcs = std::move(funcs);
  }

  Nest build() {
    for (const std::string& func : nest_.funcs) add(func);
    // Inner loops go first, so that the arrays of their bounds get the masks of the outer loops.
    std::ranges::stable_sort(masked_, std::greater{},
                             [](const MaskedLoop& loop) { return loop.inside.loops.size(); });
    for (const MaskedLoop& loop : masked_) skip_dead_tiles(nest_, scheduled_, loop);
    const auto may_reorder = [&](const ir::Definition* member) {
      return sched::colliding_axes(scheduled_, *member).empty();
    };
    if (std::ranges::all_of(members_, may_reorder)) separate_branches(nest_, program_);
    guard_reads(nest_, program_, buffers_, regions_);
    prefetch_next_rows(nest_);
    prefetch_gathered_rows(nest_);
    drop_unit_loops(nest_);
    return std::move(nest_);
  }

 private:
  bool reads(const std::string& consumer, const std::string& producer) const {
    std::vector<ir::Expr> values = ir::find_definition(program_, consumer)->values;
    for (const ir::Expr& offset : ir::offsets_of(program_, consumer)) values.push_back(offset);
    bool found = false;
    for (const ir::Expr& value : values) {
      visit_reads(inline_funcs(scheduled_, value),
                  [&](const ir::Read& read) { found |= read.tensor == producer; });
    }
    return found;
  }

  /// Adds a Func to the nest. Its consumers are added first, since their reads give its region.
  void add(const std::string& func) {
    if (!started_.insert(func).second) return;
    const ir::Definition& definition = *ir::find_definition(program_, func);
    const sched::FuncSchedule& schedule = scheduled_.funcs.at(func);
    if (schedule.with) add(schedule.with->func);
    Array array{.name = func};
    for (const ir::Expr& value : definition.values) array.types.push_back(value->type);

    Region region = whole_region(definition);
    if (const auto slice = sched::slice_of(scheduled_, definition)) {
      region[slice->dimension] = {slice->position, 1};
    }
    if (schedule.placement == sched::Placement::at) {
      add(schedule.site.func);
      for (const std::string& other : nest_.funcs) {
        if (reads(other, func)) add(other);
      }
      array.scope = sites_.at(schedule.site.func).at(schedule.site.axis);
      region = regions_[func] = region_read(nest_, definition, array.scope, schedule.where);
      const ir::Cumulative* cumulative = ir::cumulative_of(definition);
      if (cumulative != nullptr || sched::is_recurrence(definition)) {
        // Each position needs all earlier ones.
        const std::size_t d = cumulative != nullptr ? cumulative->dimension : 0;
        region[d] = regions_[func][d] = whole_region(definition)[d];
      }
    }
    const std::vector<Loop> shared = loops_to_share(schedule);
    FuncLoops loops = loops_of(definition, schedule, region, shared);
    std::size_t depth = 0;
    for (; depth < std::min(shared.size(), loops.loops.size()); ++depth) {
      if (!(loops.loops[depth].loop.axis == shared[depth].axis)) break;
      array.with = Place{schedule.with->func, shared[depth].axis.name()};
    }

    const bool is_local = schedule.placement == sched::Placement::at;
    const std::vector<ir::Index> indices =
        is_local ? store_locally(array, definition, loops) : position_of(definition, loops);
    const Scope outside = array.scope;
    if (!is_local) give_buffers(array, scheduled_, buffers_);
    sites_[func] = add_sweeps(nest_, scheduled_, definition, loops, std::move(array), indices);
    if (!is_local) aim_last_sweep(nest_, scheduled_, definition);
    leading_[func] = loops.loops;
    note_masked_loops(definition, loops, outside);
    // In Halide, a loop shared by compute_with belongs to the Func that was named in that step.
    for (std::size_t i = 0; i < depth; ++i) {
      sites_[func][loops.loops[i].leaf] =
          enter(outside, schedule.with->func, std::span(shared).first(i + 1));
    }
  }

  /// Records the masks of a reduction, for each of its reducing loops that can skip iterations.
  void note_masked_loops(const ir::Definition& func, const FuncLoops& loops, Scope outside) {
    ir::Conditions live = sched::live_conditions(scheduled_, func, members_);
    if (live.empty()) return;
    const auto inlined = [&](const ir::Expr& data) { return inline_funcs(scheduled_, data); };
    for (ir::Less& it : live) {
      it = ir::substitute(
          ir::Less{ir::map_opaque(it.left, inlined), ir::map_opaque(it.right, inlined)},
          loops.axes);
    }
    for (std::size_t n = 0; n < loops.loops.size(); ++n) {
      const FuncLoop& loop = loops.loops[n];
      const Scope& inside = sites_[func.name].at(loop.loop.axis.name());
      if (loop.reduces && !loop.is_lane && loop.loop.kind == Loop::Kind::serial)
        masked_.push_back({loops, n, outside, inside, live});
      outside = inside;
    }
  }

  /// The loops that compute_with shares: those of the other Func, down to the named loop. Sharing
  /// stops at the first reducing loop, since each Func has its own accumulators, and from there the
  /// Funcs run one after the other.
  std::vector<Loop> loops_to_share(const sched::FuncSchedule& schedule) const {
    std::vector<Loop> shared;
    if (!schedule.with || !leading_.contains(schedule.with->func)) return shared;
    for (const FuncLoop& loop : leading_.at(schedule.with->func)) {
      if (loop.reduces) break;
      shared.push_back(loop.loop);
      if (loop.leaf == schedule.with->axis) break;
    }
    return shared;
  }

  std::vector<ir::Index> store_locally(Array& array, const ir::Definition& definition,
                                       const FuncLoops& loops) const {
    const Region& region = regions_.at(array.name);
    std::vector<ir::Index> indices;
    for (const int d : definition.storage_order) {
      array.shape.push_back(region[d].extent);
      indices.push_back(loops.axes.at(definition.axes[d].name()) - region[d].start);
    }
    array.memory = scheduled_.funcs.at(array.name).memory;
    check_memory(array, scheduled_.funcs.at(array.name).where);
    return indices;
  }

  static std::vector<ir::Index> position_of(const ir::Definition& definition,
                                            const FuncLoops& loops) {
    std::vector<ir::Index> indices;
    indices.reserve(definition.axes.size());
    for (const ir::Symbol& axis : definition.axes) indices.push_back(loops.axes.at(axis.name()));
    return indices;
  }

  const sched::Scheduled& scheduled_;
  const ir::Program& program_;
  const Buffers& buffers_;
  std::vector<const ir::Definition*> members_;
  Nest nest_;
  std::set<std::string> started_;
  std::map<std::string, Region> regions_;
  std::map<std::string, std::map<std::string, Scope>> sites_;
  std::map<std::string, std::vector<FuncLoop>> leading_;
  std::vector<MaskedLoop> masked_;
};

sched::KernelAccesses accesses_of(const sched::Scheduled& scheduled, const Nest& nest) {
  sched::KernelAccesses accesses;
  for (const auto& [name, buffer] : nest.inputs) accesses.reads.insert(name);
  for (const auto& [name, array] : nest.arrays) {
    if (array.buffers.empty()) continue;
    const std::string tensor = tensor_written_by(scheduled, name);
    for (int component = 0; component < std::ssize(array.buffers); ++component) {
      accesses.writes.insert(sched::buffer_name(tensor, component));
    }
  }
  // The runtime keeps the flag that a GPU would keep in a buffer.
  if (scheduled.funcs.at(nest.funcs.back()).follows_checks) {
    accesses.reads.insert(sched::kIndicesAreValid);
  } else if (!nest.failures.empty()) {
    accesses.writes.insert(sched::kIndicesAreValid);
  }
  return accesses;
}

std::vector<Nest> in_launch_order(const sched::Scheduled& scheduled, std::vector<Nest> nests) {
  std::vector<sched::KernelAccesses> accesses;
  accesses.reserve(nests.size());
  for (const Nest& nest : nests) accesses.push_back(accesses_of(scheduled, nest));
  const auto [order, stuck] = sched::launch_order(scheduled, accesses);
  if (!stuck.empty()) {
    const Nest& blamed = nests[stuck.front()];
    throw ScheduleError(fmt::format("the kernel of {} and another each need the other to run "
                                    "first. Remove a compute_with or a compute_at.",
                                    blamed.funcs.back()),
                        blamed.where);
  }
  std::vector<Nest> ordered;
  ordered.reserve(order.size());
  for (const std::size_t n : order) ordered.push_back(std::move(nests[n]));
  return ordered;
}

}  // namespace

std::vector<Nest> lower(const sched::Scheduled& scheduled) {
  Buffers buffers;
  for (const sched::Buffer& buffer : sched::buffers_of(scheduled))
    buffers.emplace(buffer.name, buffer);
  // The CPU's only shards are those of scatters, which fill their wholes.
  for (const auto& [name, shard] : scheduled.shards) {
    buffers.emplace(name, buffers.at(sched::with_wholes(scheduled, name).back()));
  }
  std::vector<std::string> roots;
  std::map<std::string, std::vector<std::string>> members;
  for (const ir::Definition& func : scheduled.program.definitions) {
    const sched::FuncSchedule& schedule = scheduled.funcs.at(func.name);
    if (schedule.placement == sched::Placement::inlined || schedule.is_partitioned) continue;
    const std::string root = sched::kernel_of(scheduled, func.name);
    (root == func.name ? roots : members[root]).push_back(func.name);
  }
  std::vector<Nest> nests;
  nests.reserve(roots.size());
  for (const std::string& root : roots) {
    members[root].push_back(root);
    nests.push_back(NestBuilder(scheduled, buffers, std::move(members[root])).build());
  }
  return in_launch_order(scheduled, std::move(nests));
}

}  // namespace tw::cpu
