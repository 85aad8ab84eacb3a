#include "autoscheduler/partition/multi_launch_scan.h"

#include <algorithm>
#include <ranges>

#include "autoscheduler/analysis/work.h"
#include "autoscheduler/cost/model.h"
#include "autoscheduler/gpu/scans/scan_kernel.h"
#include "autoscheduler/partition/candidates.h"
#include "autoscheduler/partition/parts.h"
#include "schedules/analysis/butterflies.h"
#include "schedules/analysis/leaves.h"
#include "schedules/analysis/prepared.h"
#include "schedules/rewrites/multi_launch_scan.h"

namespace tw::autoscheduler {
namespace {

using Names = std::vector<std::string>;
using sched::Placement;
using sched::Steps;

constexpr std::int64_t kPlainTile = 128;
constexpr std::int64_t kPlainTerms = 8;
constexpr std::int64_t kPlainVector = 8;

/// Builds the program of one time step, with the time axis removed. The previous states (the
/// carriers) become its inputs, and the new states its outputs.
class OneStep {
 public:
  OneStep(const sched::Scheduled& scheduled, const ir::Scan& scan)
      : scheduled_(scheduled),
        whole_(scheduled.program),
        prepared_(sched::prepared_funcs(scheduled)),
        scan_(scan) {
    program = {.name = whole_.name,
               .dims = whole_.dims,
               .typical_sizes = whole_.typical_sizes,
               .scalars = whole_.scalars};
    for (const ir::Definition& func : whole_.definitions) {
      if (!scan_.has(func.name)) {
        keep_what_is_read_by(func);
      } else if (scan.has(func.name) && func.carries.empty()) {
        add(func);
      }
    }
    if (scheduled.target.is_gpu()) inline_last_funcs();
  }

  ir::Program program;
  Steps storing;  ///< The compute_root steps for the Funcs that are read after the scan.
  Steps inlining;
  bool is_well_formed = true;  ///< False if a tuple would have to be an input or an output.

  /// The scan, with the Funcs that store its per-step values from the step's own kernels.
  [[nodiscard]] const ir::Scan& scan() const { return scan_; }

 private:
  [[nodiscard]] std::optional<std::size_t> time_of(const std::string& tensor) const {
    if (!scan_.has(tensor)) return std::nullopt;
    return ir::dimension_of(*ir::find_definition(whole_, tensor), scan_.time);
  }

  template <class Item>
  void drop_time(const std::string& tensor, std::vector<Item>& items) const {
    if (const auto d = time_of(tensor)) items.erase(items.begin() + static_cast<int>(*d));
  }

  [[nodiscard]] std::vector<int> order_of(const ir::Definition& func) const {
    std::vector<int> order = func.storage_order;
    const auto time = static_cast<int>(time_of(func.name).value_or(order.size()));
    std::erase(order, time);
    for (int& d : order) d -= d > time ? 1 : 0;
    return order;
  }

  void add_input(const std::string& name) {
    if (ir::find_definition(program, name) != nullptr || ir::find_input(program, name) != nullptr)
      return;
    const ir::Definition* func = ir::find_definition(whole_, name);
    if (func == nullptr) return program.inputs.push_back(*ir::find_input(whole_, name));
    is_well_formed = is_well_formed && func->values.size() == 1;
    program.inputs.push_back({name, func->values[0]->type, ir::shape_of(whole_, name),
                              order_of(*func), prepared_.contains(name)});
    drop_time(name, program.inputs.back().shape);
  }

  void add(ir::Definition func) {
    const auto is_operand = [&](const std::string& name) {
      return !scan_.has(name) && scheduled_.funcs.at(name).placement == Placement::inlined;
    };
    for (ir::Expr& value : func.values) {
      value = ir::substitute(ir::inline_reads(whole_, value, is_operand), {{scan_.time.name(), 0}});
      value = ir::rewrite(value, [&](const ir::Expr& node) {
        if (ir::as<ir::Read>(node) == nullptr) return node;
        ir::Read read = *ir::as<ir::Read>(node);
        add_input(read.tensor);
        drop_time(read.tensor, read.indices);
        return ir::make_read(node->type, std::move(read), node->where);
      });
    }
    if (ir::is_state(func)) {
      func.reduction.reset();
      program.outputs.push_back({func.name});
    }
    if (ir::cumulative_of(func) != nullptr &&
        ir::cumulative_of(func)->dimension > time_of(func.name))
      --func.reduction->cumulative->dimension;
    func.storage_order = order_of(func);
    drop_time(func.name, func.axes);
    program.definitions.push_back(std::move(func));
  }

  /// Keeps inlined the Funcs that no reduction needs, such as an LSTM's gates. The states are then
  /// siblings, which can share a kernel, rather than a chain of kernels.
  void inline_last_funcs() {
    std::set<std::string> reduced;
    for (const ir::Definition& func : std::views::reverse(program.definitions)) {
      if (func.reduction || reduced.contains(func.name)) {
        for (const std::string& read : ir::tensors_read(func)) reduced.insert(read);
      } else if (ir::find_output(program, func.name) == nullptr && !sched::is_butterfly(func)) {
        inlining.push_back({func.name, sched::ComputeInline{}});
      }
    }
  }

  /// On a GPU, makes the stored copy of a per-step value one more sibling of the states.
  bool add_as_sibling(const ir::Definition& kept) {
    const ir::Definition* stored = gpu::stored_copy(scheduled_, kept);
    if (stored == nullptr) return false;
    const ir::Definition& copy = *stored;
    const Names reads = ir::tensors_read(kept);
    const auto is_alike = [&](const std::string& state) {
      const ir::Definition& carrier = ir::carrier_of(whole_, state);
      return carrier.axes == copy.axes &&
             order_of(carrier) == order_of(*ir::find_definition(whole_, reads[0]));
    };
    if (!scheduled_.target.is_gpu() || copy.values.size() > 1 || reads.size() > 1 ||
        ir::find_definition(program, reads[0]) == nullptr ||
        ir::find_output(program, reads[0]) != nullptr ||
        std::ranges::none_of(scan_.states, is_alike)) {
      return false;
    }
    scan_.funcs.push_back(copy.name);
    add(copy);
    program.outputs.push_back({copy.name});
    return true;
  }

  void keep_what_is_read_by(const ir::Definition& outsider) {
    if (add_as_sibling(outsider)) return;
    for (const std::string& name : ir::tensors_read(outsider)) {
      const ir::Definition* func = ir::find_definition(program, name);
      if (func == nullptr || ir::find_output(program, name) != nullptr) continue;
      is_well_formed = is_well_formed && func->values.size() == 1;
      program.outputs.push_back({name});
      storing.push_back({name, sched::ComputeRoot{}});
    }
  }

  const sched::Scheduled& scheduled_;
  const ir::Program& whole_;
  std::set<std::string> prepared_;
  ir::Scan scan_;
};

/// `steps` were planned for Funcs with no time axis. This prefixes reorders that move the time axis
/// last, so that it does not lie between axes that the steps fuse.
Steps with_time_last(const sched::Scheduled& scheduled, const ir::Scan& scan, const Steps& steps) {
  Steps result;
  for (const std::string& name : scan.funcs) {
    const ir::Definition& func = *ir::find_definition(scheduled.program, name);
    const auto reshapes = [&](const sched::Step& step) {
      return step.func == name && !std::holds_alternative<sched::ComputeInline>(step.verb);
    };
    if (ir::is_state(func) || std::ranges::none_of(steps, reshapes)) continue;
    Names order;
    for (const ir::Symbol& axis : sched::all_axes(func)) order.push_back(axis.name());
    std::ranges::stable_partition(order, [&](auto& axis) { return axis != scan.time.name(); });
    result.push_back({name, sched::Reorder{order}});
  }
  return joined(result, steps);
}

void add_plain_kernel(const sched::FuncSchedule& func, const ir::Definition& definition,
                      const ir::Symbol& time, Steps& steps) {
  const std::string& name = definition.name;
  const ir::Cumulative* cumulative = ir::cumulative_of(definition);
  Names kept;
  Names reduced;
  for (const sched::Leaf& leaf : func.leaves) {
    const bool is_free = leaf.kind == sched::Leaf::Kind::tile && !leaf.name.ends_with(".inner") &&
                         leaf.threads + leaf.warps + leaf.cluster == 0 && leaf.vector_width == 0;
    if (leaf.name == time.name() || leaf.name.starts_with(time.name() + ".")) continue;
    const bool is_serial =
        leaf.reduces ||
        (cumulative != nullptr && definition.axes[cumulative->dimension].name() == leaf.name);
    if (is_free) (is_serial ? reduced : kept).push_back(leaf.name);
  }
  const auto one_axis = [&](const Names& axes) {
    if (axes.size() > 1) steps.push_back({name, sched::Fuse{axes}});
    return axes.size() > 1 ? sched::fused_name(axes) : axes.front();
  };
  if (!reduced.empty() && !func.tensorization) {
    const std::string terms = one_axis(reduced);
    steps.push_back({name, sched::Split{terms, kPlainTerms}});
  }
  // If the user has split some axes already, their outer loops become the block indices.
  Names blocks;
  for (const sched::Leaf& leaf : func.leaves) {
    if (leaf.kind == sched::Leaf::Kind::loop && !leaf.reduces && !leaf.unrolled) {
      blocks.push_back(leaf.name);
    }
  }
  if (!blocks.empty()) {
    blocks.insert(blocks.end(), kept.begin(), kept.end());
  } else if (!kept.empty()) {
    const std::string elements = one_axis(kept);
    steps.push_back({name, sched::Split{elements, kPlainTile}});
    blocks = {sched::outer_of(elements)};
  }
  steps.push_back({name, sched::GpuBlocks{blocks}});
}

}  // namespace

std::vector<Candidate> step_plans(const sched::Scheduled& scheduled, const ir::Scan& scan) {
  const OneStep step(scheduled, scan);
  if (!step.is_well_formed) return {};
  const double count = number(typical(scheduled.program, scan.time.extent()));
  std::vector<Candidate> plans;
  for (const Candidate& candidate :
       candidates(step.program, scheduled.target,
                  with_storage_chosen(step.program, scheduled.target, step.inlining))) {
    plans.push_back(
        {.steps = with_time_last(scheduled, step.scan(), joined(step.storing, candidate.steps)),
         .predicted_seconds = count * candidate.predicted_seconds,
         .register_pressure = candidate.register_pressure});
  }
  return plans;
}

std::optional<Candidate> priced_repeat(const sched::Scheduled& scheduled, const std::string& state,
                                       const Steps& steps) {
  const std::string& repeat = scheduled.funcs.at(state).multi_launch_state;
  const sched::Scheduled repeated = sched::with_repeats(scheduled);
  const double count = number(typical(repeated.program, sched::repeat_of(repeated, repeat).count));
  const sched::Gpu gpu = with_fastest_memory(scheduled.target.gpu);
  Candidate candidate{steps};
  try {
    for (const ir::Definition& root : repeated.program.definitions) {
      const sched::FuncSchedule& func = repeated.funcs.at(root.name);
      if (func.multi_launch_state != repeat || func.placement != Placement::root ||
          !sched::has_blocks(func))
        continue;
      const Usage usage = usage_of(repeated, root);
      candidate.predicted_seconds += count * seconds_of(usage, gpu, constants_for(gpu));
      candidate.register_pressure =
          std::max(candidate.register_pressure, usage.register_pressure());
    }
  } catch (const ScheduleError&) {
    return std::nullopt;
  }
  return candidate;
}

Steps plain_steps(const sched::Scheduled& scheduled, const ir::Scan& scan, const Names& open) {
  Steps steps;
  for (const std::string& name : open) {
    const sched::FuncSchedule& func = scheduled.funcs.at(name);
    if (scheduled.target.is_gpu()) {
      add_plain_kernel(func, *ir::find_definition(scheduled.program, name), scan.time, steps);
      continue;
    }
    const auto last = std::ranges::find_if(std::views::reverse(func.leaves), [&](auto& leaf) {
      return !leaf.reduces && leaf.name != scan.time.name();
    });
    steps.push_back(last != func.leaves.rend()
                        ? sched::Step{name, sched::Vectorize{last->name, kPlainVector}}
                        : sched::Step{name, sched::Reorder{{scan.time.name()}}});
  }
  return steps;
}

}  // namespace tw::autoscheduler
