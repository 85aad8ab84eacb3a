#include "schedules/apply/single_kernel_scan.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "dsl/ir/scans.h"
#include "schedules/analysis/leaves.h"
#include "schedules/apply/nesting.h"
#include "schedules/apply/order.h"
#include "schedules/apply/scan_steps.h"

namespace tw::sched {
namespace {

using Kind = Leaf::Kind;
using Names = std::vector<std::string>;

/// Adds to `axes` the Func's original axes from which `leaf` was split or fused.
void add_origins(const FuncSchedule& func, const std::string& leaf, std::set<std::string>& axes) {
  for (const AxisRelation& relation : func.relations) {
    const auto* split = std::get_if<AxisSplit>(&relation);
    const auto* fuse = std::get_if<AxisFuse>(&relation);
    if (split != nullptr && (split->outer == leaf || split->inner == leaf)) {
      return add_origins(func, split->parent, axes);
    }
    if (fuse != nullptr && fuse->fused == leaf) {
      for (const std::string& part : fuse->parts) add_origins(func, part, axes);
      return;
    }
  }
  axes.insert(leaf);
}

/// Scans whose states share a time loop. Either all of them are single-kernel, or all multi-launch.
class Run {
 public:
  Run(Draft& draft, std::vector<ir::Scan> scans)
      : draft_(draft),
        program_(draft.program()),
        funcs_(draft.scheduled.funcs),
        scans_(std::move(scans)),
        first_(scans_.front().states.front()),
        owner_(funcs_.at(first_).with ? funcs_.at(first_).with->func : first_) {}

  void settle() {
    const std::string obstacle = why_not_single_kernel();
    for (const ir::Scan& scan : scans_) {
      for (const std::string& state : scan.states) {
        obstacle.empty() ? make_single_kernel(state) : check_can_be_multi_launch(state, obstacle);
      }
    }
    if (!obstacle.empty()) make_multi_launch();
  }

 private:
  [[nodiscard]] const ir::Definition& definition(const std::string& func) const {
    return *ir::find_definition(program_, func);
  }

  [[nodiscard]] Site time_loop(const std::string& state, bool innermost) const {
    const std::vector<Leaf>& leaves = funcs_.at(state).leaves;
    const auto last = std::ranges::find(std::views::reverse(leaves), true, &Leaf::reduces);
    return {state, (innermost ? *last : *std::ranges::find(leaves, true, &Leaf::reduces)).name};
  }

  /// Returns a coupled axis of `state` (one along which the step reads other positions) that is
  /// split over blocks or loops, so that no tile holds all of it. Returns "" if there is none.
  [[nodiscard]] std::string coupled_split(const ir::Scan& scan, const std::string& state) const {
    const FuncSchedule& func = funcs_.at(state);
    const LeafSpace space = leaf_space(definition(state), func.relations);
    std::set<std::string> split;
    for (const Leaf& leaf : func.leaves) {
      if (leaf.reduces || leaf.kind == Kind::tile) continue;
      if (ir::range_of(space.symbols.at(leaf.name).extent()).max > 1) {
        add_origins(func, leaf.name, split);
      }
    }
    for (const ir::Lane& lane : ir::lanes_of(program_, scan)) {
      split.erase(definition(state).axes[lane.at(state)].name());
    }
    return split.empty() ? "" : *split.begin();
  }

  /// Returns the reason why the scans cannot run in one kernel, or an empty string if they can.
  [[nodiscard]] std::string why_not_single_kernel() const {
    if (!draft_.on_gpu()) return "this is the CPU";
    const bool shares_time = funcs_.at(first_).with && ir::is_state(definition(owner_)) &&
                             is_time(program_, owner_, funcs_.at(first_).with->axis);
    const Site loop = time_loop(shares_time ? owner_ : first_, true);
    for (const ir::Scan& scan : scans_) {
      for (const std::string& state : scan.states) {
        if (const std::string axis = coupled_split(scan, state); !axis.empty()) {
          return fmt::format("the step reads {} along {}, which is split", state, axis);
        }
      }
      for (const auto& [name, func] : funcs_) {
        if (func.placement == Placement::inlined || !definition(name).carries.empty()) continue;
        const auto is_carrier = [&](const std::string& read) {
          return scan.has(read) && !definition(read).carries.empty();
        };
        if ((scan.has(name) || std::ranges::any_of(needs_of(draft_, name), is_carrier)) &&
            !lies_inside(draft_, name, loop)) {
          return fmt::format("{} is not computed in the loop {} of {}", name, loop.axis, loop.func);
        }
      }
    }
    return "";
  }

  void make_single_kernel(const std::string& state) {
    const std::string& carrier = ir::carrier_of(program_, state).name;
    funcs_.at(carrier).placement = Placement::at;
    funcs_.at(carrier).site = time_loop(state, false);
  }

  void check_can_be_multi_launch(const std::string& state, const std::string& obstacle) const {
    const std::string& carrier = ir::carrier_of(program_, state).name;
    Names must_be_at_root = needs_of(draft_, carrier);
    must_be_at_root.push_back(state);
    for (const std::string& name : must_be_at_root) {
      if (!funcs_.contains(name) || funcs_.at(name).placement != Placement::at) continue;
      refuse(*draft_.placing_step(name),
             fmt::format("the scan of {} takes a launch for each step, since {}. So {} must be "
                         "computed at root.",
                         state, obstacle, name));
    }
    for (const Step* step : draft_.steps_of<StoreIn>(carrier)) {
      refuse(*step, fmt::format("the scan takes a launch for each step, since {}. So its state is "
                                "in the workspace.",
                                obstacle));
    }
  }

  void make_multi_launch() {
    std::set<std::string> kernels;
    for (const ir::Scan& scan : scans_) {
      for (const std::string& name : scan.funcs) {
        if (funcs_.at(name).placement != Placement::inlined) kernels.insert(kernel_of(name));
      }
    }
    for (auto& [name, func] : funcs_) {
      if (func.placement == Placement::inlined || !kernels.contains(kernel_of(name))) continue;
      check_belongs(name);
      if (func.chaining) {
        throw ScheduleError(
            fmt::format("{}.look_back: its kernel is launched for each step of {}, but its totals "
                        "are cleared only once.\nRemove this step, or use rfactor.",
                        name, first_),
            func.chaining->where);
      }
      func.multi_launch_state = first_;
    }
  }

  [[nodiscard]] std::string kernel_of(const std::string& name) const {
    return sched::kernel_of(draft_.scheduled, name);
  }

  void check_belongs(const std::string& name) const {
    const ir::Definition& func = definition(name);
    const ir::Symbol& time = scans_.front().time;
    const auto is_ours = [&](const ir::Scan& scan) {
      return scan.has(name) && scan.time.name() == time.name() &&
             scan.time.extent() == time.extent();
    };
    const std::optional<std::size_t> d = ir::dimension_of(func, time);
    const ir::Cumulative* cumulative = ir::cumulative_of(func);
    const bool steps = d && func.axes[*d].extent() == time.extent() &&
                       (cumulative == nullptr || cumulative->dimension != *d);
    const ir::Output* output = ir::find_output(program_, name);
    if (std::ranges::any_of(scans_, is_ours) ||
        (!ir::is_state(func) && funcs_.at(name).multi_launch_state.empty() &&
         (output == nullptr || !output->update) &&
         (steps || funcs_.at(name).placement == Placement::at))) {
      return;
    }
    throw ScheduleError(
        fmt::format(
            "{0} shares a kernel with the step of {1}, which is launched once for each {2}, "
            "but {0} cannot be computed one {2} at a time.\nGive it a kernel of its own.",
            name, first_, time.name()),
        funcs_.at(name).where);
  }

  Draft& draft_;
  const ir::Program& program_;
  std::map<std::string, FuncSchedule>& funcs_;
  std::vector<ir::Scan> scans_;
  std::string first_;
  std::string owner_;
};

}  // namespace

void settle_scans(Draft& draft) {
  std::map<std::string, std::vector<ir::Scan>> runs;
  for (const ir::Scan& scan : ir::scans_of(draft.program())) {
    const std::optional<Site>& with = draft.scheduled.funcs.at(scan.states.front()).with;
    const bool shares_time = with && is_time(draft.program(), with->func, with->axis);
    runs[shares_time ? with->func : scan.states.front()].push_back(scan);
  }
  for (auto& [owner, scans] : runs) Run(draft, std::move(scans)).settle();
}

}  // namespace tw::sched
