#include "schedules/apply/nesting.h"

#include <fmt/core.h>

#include <algorithm>

#include "schedules/analysis/leaves.h"
#include "schedules/apply/axis_steps.h"
#include "schedules/apply/order.h"
#include "schedules/apply/scan_steps.h"
#include "schedules/apply/scatter_steps.h"

namespace tw::sched {
namespace {

using Kind = Leaf::Kind;
using Names = std::vector<std::string>;

/// A list of nested loops, outermost first, each written "func, axis". A loop that compute_with
/// shares is named after the Func that owns it.
using Path = std::vector<std::string>;

std::size_t block_count(const FuncSchedule& func) {
  return std::ranges::count(func.leaves, Kind::block, &Leaf::kind);
}

bool starts_with(const Path& path, const Path& start) {
  return start.size() <= path.size() && std::equal(start.begin(), start.end(), path.begin());
}

class Nesting {
 public:
  explicit Nesting(Draft& draft) : draft_(draft), funcs_(draft.scheduled.funcs) {}

  void run() {
    for (auto& [name, func] : funcs_) {
      if (func.with) check_has_loops(*draft_.steps_of<ComputeWith>(name).back(), func.with->func);
    }
    for (auto& [name, func] : funcs_) {
      if (func.with) share_loops(*draft_.steps_of<ComputeWith>(name).back(), func);
    }
    for (auto& [name, func] : funcs_) {
      if (func.placement == Placement::at) check_site(site_step(name), func.site);
    }
    find_consumers();
    for (auto& [name, func] : funcs_) {
      if (func.placement == Placement::at) check_consumers(name);
      if (func.placement != Placement::inlined) check_updates(name);
      for (Staging& staging : func.stagings) resolve_staging(name, func, staging);
    }
  }

  [[nodiscard]] bool lies_inside(const std::string& name, const Site& site) const {
    const FuncSchedule& enclosing = funcs_.at(site.func);
    return starts_with(whole_path(name), path_of(site.func, find_leaf(enclosing, site.axis) -
                                                                enclosing.leaves.data() + 1));
  }

 private:
  /// Returns the compute_at step that placed a Func, either directly or through compute_with.
  const Step& site_step(const std::string& name) const {
    const Step& step = *draft_.placing_step(name);
    const auto* with = std::get_if<ComputeWith>(&step.verb);
    return with != nullptr ? *draft_.placing_step(with->func) : step;
  }

  /// Counts the leaves of site.func from the outermost down to site.axis. Naming any block index
  /// includes all of them.
  std::size_t depth_of(const Step& step, const Site& site) const {
    const FuncSchedule& enclosing = funcs_.at(site.func);
    const std::size_t blocks =
        block_count(enclosing.with ? funcs_.at(enclosing.with->func) : enclosing);
    return std::max(draft_.position(step, site.func, site.axis) + 1, blocks);
  }

  std::size_t shared_depth(const FuncSchedule& func) const {
    if (!func.with) return 0;
    const FuncSchedule& owner = funcs_.at(func.with->func);
    return find_leaf(owner, func.with->axis) - owner.leaves.data() + 1;
  }

  void check_has_loops(const Step& step, const std::string& enclosing) const {
    if (enclosing == step.func)
      refuse(step, "a Func cannot be placed in its own loops. Name another.");
    if (draft_.func(step, enclosing).is_partitioned) {
      refuse_if_scatter(draft_, step, enclosing);
      refuse(step, enclosing + " is partitioned, so it has no loops. Name one of its shards.");
    }
    if (draft_.func(step, enclosing).placement != Placement::inlined) return;
    refuse(step, fmt::format("{0} is inlined, so it has no loops. Name the Func that reads it, or "
                             "add {0}.compute_root().",
                             enclosing));
  }

  void check_is_loop(const Step& step, const Site& site) const {
    const FuncSchedule& enclosing = funcs_.at(site.func);
    const std::size_t position = draft_.position(step, site.func, site.axis);
    const FuncSchedule& owner =
        position < shared_depth(enclosing) ? funcs_.at(enclosing.with->func) : enclosing;
    const Leaf& leaf = owner.leaves[position];
    if (!draft_.on_gpu() && leaf.vector_width == kWholeAxis) {
      refuse(step,
             fmt::format("{} is one vector, not a loop. Name an axis outside it.", site.axis));
    }
    if (leaf.kind != Kind::tile) return;
    refuse(step, fmt::format("{} is a tile dimension of {}, not a loop. Name a block index, or "
                             "the outer part of a split.",
                             site.axis, site.func));
  }

  void check_site(const Step& step, const Site& site) const {
    check_has_loops(step, site.func);
    check_is_loop(step, site);
  }

  void share_loops(const Step& step, FuncSchedule& func) {
    Site& with = *func.with;
    const FuncSchedule& owner = funcs_.at(with.func);
    if (owner.with) {
      refuse(step, fmt::format("{} shares the loops of {} itself. Name the Func that owns them.",
                               with.func, owner.with->func));
    }
    if (has_blocks(func)) {
      refuse(step, fmt::format("{} joins the kernel of {}, so it has no gpu_blocks of its own. "
                               "Remove that step.",
                               step.func, with.func));
    }
    check_is_loop(step, with);
    const std::size_t depth = depth_of(step, with);
    with.axis = owner.leaves[depth - 1].name;
    const auto blocks = draft_.steps_of<GpuBlocks>(with.func);
    if (!blocks.empty() && std::get<GpuBlocks>(blocks[0]->verb).axes.empty()) {
      add_unit_axis(draft_, step);
    }
    take_placement(step, func, owner);
    check_loops_match(step, func, depth);
  }

  void take_placement(const Step& step, FuncSchedule& func, const FuncSchedule& owner) const {
    const bool unplaced = draft_.placing_step(step.func) == &step && !func.stays_at_root &&
                          ir::find_output(draft_.program(), step.func) == nullptr;
    const auto same_place = [&] {
      if (func.placement != owner.placement) return false;
      if (func.placement == Placement::root) return true;
      check_has_loops(step, func.site.func);
      return func.site.func == owner.site.func &&
             depth_of(step, func.site) == depth_of(step, owner.site);
    };
    if (!unplaced && !same_place()) {
      refuse(step, fmt::format("{} and {} are computed in different places. Give both the same "
                               "compute_at, or put both at root.",
                               step.func, func.with->func));
    }
    func.placement = owner.placement;
    func.site = owner.site;
  }

  void check_loops_match(const Step& step, const FuncSchedule& func, std::size_t depth) const {
    const auto describe = [&](const std::string& name, const FuncSchedule& of,
                              std::size_t position) {
      if (position >= of.leaves.size()) return std::string("missing");
      const Leaf& leaf = of.leaves[position];
      const LeafSpace space =
          leaf_space(*ir::find_definition(draft_.program(), name), of.relations);
      // Any axis may share a scan's time loop, whether it is pure or reducing.
      const Leaf& shared = funcs_.at(func.with->func).leaves[position];
      // On a GPU, a reduction may also add up its terms during a pure loop.
      const bool is_free = is_time(draft_.program(), func.with->func, shared.name) ||
                           (draft_.on_gpu() && shared.kind == Kind::loop && !shared.reduces);
      return fmt::format("{} with extent {}",
                         is_free        ? "a loop"
                         : leaf.reduces ? "reducing"
                                        : "pure",
                         ir::to_string(space.symbols.at(leaf.name).extent()));
    };
    const FuncSchedule& owner = funcs_.at(func.with->func);
    for (std::size_t position = 0; position < depth; ++position) {
      const std::string theirs = describe(func.with->func, owner, position);
      const std::string ours = describe(step.func, func, position);
      if (ours == theirs) continue;
      refuse(step, fmt::format("the loop {} of {} is {}, but loop {} of {} is {}. Split and order "
                               "both Funcs alike.",
                               owner.leaves[position].name, func.with->func, theirs, position + 1,
                               step.func, ours));
    }
  }

  /// Returns the loops around a Func, followed by the first `depth` of its own.
  Path path_of(const std::string& name, std::size_t depth, std::size_t hops = 0) const {
    const FuncSchedule& func = funcs_.at(name);
    Path path;
    if (func.placement == Placement::at) {
      const Step& step = site_step(name);
      if (hops > funcs_.size()) {
        refuse(step, "these Funcs are placed inside each other. Put one of them at root.");
      }
      path = path_of(func.site.func, depth_of(step, func.site), hops + 1);
    }
    for (std::size_t position = 0; position < depth; ++position) {
      const std::string& owner = position < shared_depth(func) ? func.with->func : name;
      path.push_back(owner + ", " + funcs_.at(owner).leaves[position].name);
    }
    return path;
  }

  /// Returns all loops in which a Func's elements are computed. A scan's carrier is initialised
  /// just outside its state's time loops, and the reductions of `rolling` run in their leader's
  /// loops.
  Path whole_path(const std::string& name) const {
    const std::string& state = ir::find_definition(draft_.program(), name)->carries;
    if (!state.empty()) {
      const std::vector<Leaf>& leaves = funcs_.at(state).leaves;
      return path_of(state, std::ranges::find(leaves, true, &Leaf::reduces) - leaves.begin());
    }
    const std::optional<Roll>& roll = funcs_.at(name).roll;
    const std::string& owner = roll ? roll->leader : name;
    return path_of(owner, funcs_.at(owner).leaves.size());
  }

  void find_consumers() {
    const auto is_placed = [](const auto& entry) {
      return entry.second.placement == Placement::at;
    };
    if (std::ranges::none_of(funcs_, is_placed)) return;
    for (const auto& [name, func] : funcs_) {
      if (func.placement == Placement::inlined) continue;
      for (const std::string& need : needs_of(draft_, name)) consumers_[need].push_back(name);
    }
  }

  void check_consumers(const std::string& name) const {
    const Path site = path_of(name, 0);
    if (!consumers_.contains(name)) return;
    for (const std::string& consumer : consumers_.at(name)) {
      if (draft_.rolled_by.contains(name)) check_reads_whole_result(name, consumer);
      if (starts_with(whole_path(consumer), site)) continue;
      if (funcs_.at(name).is_stored_too &&
          kernel_of(draft_.scheduled, consumer) != kernel_of(draft_.scheduled, name)) {
        continue;
      }
      refuse(site_step(name), fmt::format("{} reads {} but is computed outside that loop. {}",
                                          consumer, name, way_to_reach(name, consumer)));
    }
  }

  /// Suggests how `consumer` could reach the Func `name`. A Func of a scan's step cannot move out
  /// of the time loop, so for that case the advice is to store its copy NAME_kept.
  [[nodiscard]] std::string way_to_reach(const std::string& name,
                                         const std::string& consumer) const {
    const Site& site = funcs_.at(name).site;
    for (const auto& [kept, func] : funcs_) {
      if (is_time(draft_.program(), site.func, site.axis) && kept.ends_with("_kept") &&
          func.placement == Placement::inlined &&
          std::ranges::count(needs_of(draft_, kept), name) != 0) {
        return fmt::format(
            "Write {0}.compute_with({2}, {3}), or store every step with {1}.compute_with({2}, "
            "{3}).",
            consumer, kept, site.func, site.axis);
      }
    }
    return fmt::format("Place {} inside it too, or move {} further out.", consumer, name);
  }

  /// Refuses a Func that reads an input inside the loops in which an update overwrites that input.
  void check_updates(const std::string& name) const {
    const Path path = whole_path(name);
    for (const ir::Output& output : draft_.program().outputs) {
      if (!output.update || output.func == name || path.empty()) continue;
      const Path writer = whole_path(output.func);
      if (writer.empty() || writer[0] != path[0]) continue;
      if (std::ranges::count(needs_of(draft_, name), output.update->input) == 0) continue;
      const std::string& state = ir::find_definition(draft_.program(), name)->carries;
      const std::string& placed = state.empty() ? name : state;
      const Step* step = draft_.placing_step(placed);
      if (funcs_.at(placed).placement == Placement::root) {
        step = draft_.steps_of<ComputeWith>(funcs_.at(placed).with ? placed : output.func).back();
      }
      refuse(*step, fmt::format("{} reads {} in the loops where {} overwrites it. Compute {} at "
                                "root, in loops of its own.",
                                name, output.update->input, output.func, name));
    }
  }

  /// Returns the Func whose loop `axis` a `stage` step of the Func `name` refers to. On a GPU, a
  /// Func that has no such axis itself may name a loop around it.
  std::string owner_of(const std::string& name, const std::string& axis) const {
    if (!draft_.on_gpu() || find_leaf(funcs_.at(name), axis) != nullptr) return name;
    for (const FuncSchedule* func = &funcs_.at(name); func->placement == Placement::at;) {
      const Site& site = func->site;
      func = &funcs_.at(site.func);
      const Leaf* leaf = find_leaf(*func, axis);
      if (leaf != nullptr && (leaf <= find_leaf(*func, site.axis) || leaf->kind == Kind::block))
        return site.func;
    }
    return name;
  }

  void resolve_staging(const std::string& name, const FuncSchedule& func, Staging& staging) const {
    const Step step{name, Stage{staging.operand, staging.axis, staging.depth}, staging.where};
    check_is_loop(step, {owner_of(name, staging.axis), staging.axis});
    staging.operand = draft_.operand(step, staging.operand);
    Names operands;
    for (const Staging& other : func.stagings) operands.push_back(other.operand);
    check_distinct(step, operands);
  }

  /// The result of a rolling reduction is complete only after its loop, and exists only where that
  /// loop is placed. Refuses a consumer that is inside the loop or outside that place.
  void check_reads_whole_result(const std::string& name, const std::string& consumer) const {
    const Step& step = *draft_.rolled_by.at(name);
    if (!starts_with(whole_path(consumer), path_of(name, 0))) {
      refuse(step,
             fmt::format("{0} needs {1} but is computed outside the place of this loop. Bring "
                         "{0} there with compute_at or compute_with.",
                         consumer, name));
    }
    const std::optional<Roll>& roll = funcs_.at(name).roll;
    if (!roll || draft_.rolled_by.contains(consumer)) return;
    const std::vector<Leaf>& leaves = funcs_.at(roll->leader).leaves;
    const auto loop = std::ranges::find_if(
        leaves, [](const Leaf& leaf) { return leaf.reduces && leaf.kind == Kind::loop; });
    if (!starts_with(whole_path(consumer), path_of(roll->leader, loop - leaves.begin() + 1)))
      return;
    refuse(step, fmt::format("{0} needs {1} inside this loop, where it would see a partial value. "
                             "Place {0} outside the loop.",
                             consumer, name));
  }

  Draft& draft_;
  std::map<std::string, FuncSchedule>& funcs_;
  std::map<std::string, Names> consumers_;
};

}  // namespace

void resolve_nesting(Draft& draft) { Nesting(draft).run(); }

bool lies_inside(Draft& draft, const std::string& func, const Site& site) {
  return Nesting(draft).lies_inside(func, site);
}

}  // namespace tw::sched
