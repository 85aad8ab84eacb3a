#include "schedules/tile/lower/nest.h"

#include <fmt/core.h>

#include <algorithm>

#include "dsl/transforms/reads.h"
#include "schedules/analysis/butterflies.h"
#include "schedules/rewrites/multi_launch_scan.h"
#include "schedules/tile/ir/walk.h"
#include "schedules/tile/lower/masks.h"
#include "schedules/tile/lower/region.h"
#include "schedules/tile/lower/scan_state.h"
#include "schedules/tile/lower/shift_inwards.h"
#include "schedules/tile/lower/staging.h"

namespace tw::tile {
namespace {

using sched::Placement;

bool reschedules(const sched::FuncSchedule& schedule, const std::string& axis) {
  return std::ranges::none_of(schedule.leaves, [&](const sched::Leaf& leaf) {
    return leaf.name == axis && leaf.kind == sched::Leaf::Kind::tile;
  });
}

/// Builds consumers before their producers, since a producer's tile is whatever its readers need.
class NestBuilder {
 public:
  NestBuilder(const sched::Scheduled& scheduled, std::vector<const ir::Definition*> members,
              Kernel& kernel)
      : scheduled_(scheduled), kernel_(kernel), members_(std::move(members)) {}

  std::vector<Nest> run() {
    for (const ir::Definition* member : members_) nest_of(member->name);
    std::vector<Nest> nests;
    nests.reserve(members_.size());
    for (const ir::Definition* member : members_) nests.push_back(nests_.at(member->name));
    return nests;
  }

 private:
  Nest& nest_of(const std::string& func) {
    if (const auto found = nests_.find(func); found != nests_.end()) return found->second;
    Nest nest{.definition = ir::find_definition(scheduled_.program, func),
              .schedule = &scheduled_.funcs.at(func)};
    std::optional<Region> region;
    if (nest.schedule->placement == Placement::at) {
      enter_site(nest);
      region = region_of(nest);
    }
    const Summand summand = summand_of(scheduled_, *nest.definition);
    if (ir::cumulative_of(*nest.definition) != nullptr) {
      walk_over(nest, region);
    } else {
      run_over(nest, region,
               summand.factors ? kDepthBytes / ir::bytes_of(summand.factors->type) : 1);
    }
    if (region) make_tiles(nest, *region);
    bind_values(scheduled_, summand, nest, kernel_);
    find_live_conditions(scheduled_, members_, nest);
    if (ir::is_state(*nest.definition)) nest.carried = own_read(scheduled_.program, nest);
    return nests_.emplace(func, std::move(nest)).first->second;
  }

  /// Like run_over, for a cumulative Func. If its readers do not take its axis in order from the
  /// start, `region` grows to hold that whole axis.
  void walk_over(Nest& nest, std::optional<Region>& region) {
    const Nest at_site = nest;
    run_over(nest, region, 1);
    nest.walk = walk_of(nest);
    if (nest.walk || !region) return;
    nest = at_site;
    region = region_of(nest, ir::cumulative_of(*nest.definition)->dimension);
    run_over(nest, region, 1);
    nest.walk = walk_of(nest);
  }

  void enter_site(Nest& nest) {
    const sched::Site& site = nest.schedule->site;
    const Nest& owner = nest_of(site.func);
    // A scan's carrier holds the state across the loop over time, so it lies just outside that
    // loop.
    const int level = level_of(owner, site.axis) - (nest.definition->carries.empty() ? 0 : 1);
    nest.scope = scope_at(owner, level);
    const std::vector<Level>& loops = owner.iteration.loops;
    nest.around = joined(owner.around, {loops.begin(), loops.begin() + level});
  }

  std::vector<Nest*> consumers_of(const std::string& func) {
    std::vector<Nest*> consumers;
    for (const ir::Definition* member : members_) {
      const auto reads_func = [&](const Expr& value) { return !ir::reads_of(value, func).empty(); };
      std::vector<Expr> values = sched::inlined_values(scheduled_, *member);
      const std::optional<sched::Roll>& roll = scheduled_.funcs.at(member->name).roll;
      if (roll && roll->repair) values.push_back(inline_all(scheduled_, roll->repair));
      if (std::ranges::any_of(values, reads_func) ||
          ir::find_definition(scheduled_.program, func)->carries == member->name) {
        consumers.push_back(&nest_of(member->name));
      }
    }
    return consumers;
  }

  /// Calls `see` on each expression of the consumers of `func`, with the expression's dimensions.
  void for_each_reader(const std::string& func,
                       const std::function<void(Expr&, const Symbols&)>& see) {
    for (Nest* consumer : consumers_of(func)) {
      const Symbols dims = joined(consumer->iteration.dims, consumer->iteration.reduced);
      for (Expr& value : consumer->values) see(value, dims);
      for (StagedOperand& operand : consumer->staged) see(operand.value, operand.dims);
      if (consumer->carried) see(consumer->carried, consumer->iteration.dims);
      if (consumer->repair) see(consumer->repair, consumer->iteration.dims);
    }
  }

  Region region_of(const Nest& nest, std::optional<std::size_t> whole = {}) {
    RegionRequest request{.tensor = nest.name(),
                          .shape = ir::shape_of(scheduled_.program, nest.name()),
                          .scope = nest.scope,
                          .where = nest.schedule->where};
    const std::optional<std::string> results = sched::butterfly_axis(*nest.definition);
    for (const Symbol& axis : nest.definition->axes) {
      request.boxed.push_back(axis.name() == results || reschedules(*nest.schedule, axis.name()));
    }
    request.whole = whole;
    request.is_costly = results.has_value();
    const std::string& state = nest.definition->carries;
    if (!state.empty()) {
      for_each_reader(nest.name(), [&](Expr& value, const Symbols& /*dims*/) {
        value = without_time(value, nest.name(), nest_of(state));
      });
    }
    request.uses =
        ir::is_state(*nest.definition) ? uses_of_state(nest.name()) : uses_of(nest.name());
    // If every read was simplified away, compute one element, so that no later code needs a special
    // case.
    if (request.uses.empty()) request.uses.push_back({std::vector<Index>(request.shape.size())});
    Region region = infer_region(request, kernel_);
    if (!state.empty()) check_holds_all(request, region, nest_of(state));
    return region;
  }

  std::vector<Use> uses_of(const std::string& func) {
    std::vector<Use> uses;
    for_each_reader(func, [&](const Expr& value, const Symbols& dims) {
      for (const Expr& read : ir::reads_of(value, func)) {
        uses.push_back({ir::as<ir::Read>(read)->indices, dims});
      }
    });
    return uses;
  }

  /// The reads that decide the tile of `state`. They are collected for all states of its scan at
  /// once, because make_tiles redirects a state's reads to its tile, after which they cannot be
  /// found.
  std::vector<Use> uses_of_state(const std::string& state) {
    const ir::Program& program = scheduled_.program;
    for (const ir::Scan& scan : ir::scans_of(program)) {
      if (!scan.has(state) || uses_of_states_.contains(state)) continue;
      std::map<std::string, std::vector<Use>> all;
      for (const std::string& read : scan.states) {
        for (const Use& use : uses_of(read)) {
          all[read].insert(all[read].begin(), use);
          for (const std::string& other : scan.states) {
            all[other].push_back(use_in_scan(program, scan, use, read, other, kernel_));
          }
        }
      }
      for (const std::string& read : scan.states) {
        if (!all[read].empty()) continue;
        const Use first{std::vector<Index>(ir::shape_of(program, read).size())};
        all[read].push_back(use_in_scan(program, scan, first, read, read, kernel_));
      }
      uses_of_states_.merge(all);
    }
    return uses_of_states_.at(state);
  }

  std::map<std::size_t, Level> shared_levels(const Nest& nest) {
    std::map<std::size_t, Level> shared;
    if (const auto& roll = nest.schedule->roll; roll && roll->leader != nest.name()) {
      const std::vector<sched::Leaf>& leaves = nest.schedule->leaves;
      for (const Level& level : nest_of(roll->leader).iteration.loops) {
        shared.emplace(
            std::ranges::find(leaves, level.leaf->name, &sched::Leaf::name) - leaves.begin(),
            level);
      }
    }
    if (!nest.schedule->with) return shared;
    const Nest& leader = nest_of(nest.schedule->with->func);
    const std::vector<Level>& loops = leader.iteration.loops;
    const int count = level_of(leader, nest.schedule->with->axis);
    for (const Level& level :
         joined(leader.iteration.blocks, {loops.begin(), loops.begin() + count})) {
      shared.emplace(level.leaf - leader.schedule->leaves.data(), level);
    }
    return shared;
  }

  void run_over(Nest& nest, const std::optional<Region>& region, int reduced_multiple) {
    const Symbols& axes = nest.definition->axes;
    IterationRequest request{.shared = shared_levels(nest), .reduced_multiple = reduced_multiple};
    for (std::size_t n = 0; n < axes.size(); ++n) {
      if (!region) {
        request.extents[axes[n].name()] = axes[n].extent();
      } else if (const std::optional<int> extent = region->axes[n].box_extent) {
        request.extents[axes[n].name()] = *extent;
      }
    }
    if (const auto& reduction = nest.definition->reduction) {
      for (const Symbol& axis : reduction->axes) request.extents[axis.name()] = axis.extent();
    }
    const std::optional<sched::Slice> slice = sched::slice_of(scheduled_, *nest.definition);
    if (!region) request.inward_granule = inward_granule(scheduled_, members_, kernel_);
    if (slice) request.extents[axes[slice->dimension].name()] = 1;
    nest.iteration = iterate(nest.name(), *nest.schedule, request, kernel_);
    if (slice) nest.iteration.axes[axes[slice->dimension].name()] = slice->position;
    if (const std::optional<Symbol> time = reversed_time(scheduled_, *nest.definition)) {
      Index& position = nest.iteration.axes[time->name()];
      position = time->extent() - 1 - position;
    }
    for (const Level& block : nest.iteration.blocks) nest.scope.push_back(block.variable);
    if (region) enter_region(nest, *region);
    for (const Symbol& axis : axes) nest.position.push_back(nest.iteration.axes.at(axis.name()));
    nest.wanted = nest.iteration.inside;
    if (region) {
      append(nest.wanted,
             ir::unproved_bounds(nest.position, ir::shape_of(scheduled_.program, nest.name())));
    }
  }

  /// Moves the iteration from the tile's coordinates to the Func's.
  void enter_region(Nest& nest, const Region& region) {
    Iteration& iteration = nest.iteration;
    nest.local = indices_of(region.dims);
    for (std::size_t n = 0; n < region.axes.size(); ++n) {
      const Region::Axis& axis = region.axes[n];
      const std::string& name = nest.definition->axes[n].name();
      if (axis.box_dim) nest.local[*axis.box_dim] = iteration.axes[name];
      iteration.axes[name] = iteration.axes[name] + axis.position;
      if (!axis.box_extent) constrain(nest, name, axis.position, region.dims);
    }
    Symbols aligned;
    for (std::size_t d = 0; d < region.dims.size(); ++d) {
      if (nest.local[d] == region.dims[d]) aligned.push_back(region.dims[d]);
    }
    iteration.dims = joined(aligned, iteration.dims);
  }

  /// A producer's tile dimension inherits the layout constraint of its reader. If the producer's
  /// own schedule constrains the axis, that constraint wins.
  void constrain(const Nest& nest, const std::string& axis, const Index& position,
                 const Symbols& dims) {
    const auto leaf = std::ranges::find(nest.schedule->leaves, axis, &sched::Leaf::name);
    const auto dim = std::ranges::find_if(dims, [&](auto& d) { return uses(position, d.name()); });
    if (dim == dims.end()) return;
    const Constraint own = constraint_of(*leaf, extent_of(*dim));
    if (!own.empty()) kernel_.constraints[dim->name()] = own;
  }

  std::string tile_of(Nest& nest, int component) {
    if (component < std::ssize(nest.tiles)) return nest.tiles[component];
    if (nest.before.empty()) {
      nest.before = kernel_.add_tile(nest.name() + "_before", kernel_.tiles.at(nest.tiles.front()));
    }
    return nest.before;
  }

  void make_tiles(Nest& nest, const Region& region) {
    const bool must_share = region.has_box() || nest.local != indices_of(nest.iteration.dims);
    if (must_share && nest.schedule->memory == sched::Memory::registers) {
      throw ScheduleError(
          fmt::format(
              "{0}.store_in(registers): its readers take elements that other threads hold, "
              "or take them in a loop.\nWrite {0}.store_in(shared), or place it further in.",
              nest.name()),
          nest.schedule->where);
    }
    const bool shared = must_share || nest.schedule->memory == sched::Memory::shared;
    const bool holds_butterfly = shared && sched::is_butterfly(*nest.definition);
    for (const Expr& value : nest.definition->values) {
      nest.tiles.push_back(kernel_.add_tile(nest.name() + "_tile",
                                            {.type = value->type,
                                             .shape = shape_of(region.dims),
                                             .space = shared ? Space::shared : Space::registers,
                                             .holds_butterfly = holds_butterfly}));
    }
    const std::vector<Index> shape = ir::shape_of(scheduled_.program, nest.name());
    for_each_reader(nest.name(), [&](Expr& value, const Symbols& dims) {
      value = ir::redirect_reads(value, nest.name(), [&](const Expr& node, const ir::Read& read) {
        const Expr held = region.read_from(tile_of(nest, read.component), node, dims);
        return read.fill
                   ? ir::make_masked(ir::unproved_bounds(read.indices, shape), held, read.fill)
                   : held;
      });
    });
  }

  const sched::Scheduled& scheduled_;
  Kernel& kernel_;
  std::vector<const ir::Definition*> members_;
  std::map<std::string, Nest> nests_;
  std::map<std::string, std::vector<Use>> uses_of_states_;
};

}  // namespace

Symbols Nest::dims_of_sums() const {
  return product->padding ? joined(iteration.dims, {*product->padding}) : iteration.dims;
}

std::optional<Symbol> Nest::place(int level) const {
  if (level > 0) return iteration.loops[level - 1].variable;
  if (std::ssize(around) + level == 0) return {};
  return around.end()[level - 1].variable;
}

std::vector<Nest> build_nests(const sched::Scheduled& scheduled,
                              const std::vector<const ir::Definition*>& members, Kernel& kernel) {
  return NestBuilder(scheduled, members, kernel).run();
}

}  // namespace tw::tile
