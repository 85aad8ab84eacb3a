#include "schedules/apply/apply.h"

#include <fmt/core.h>

#include <algorithm>

#include "schedules/analysis/coverage.h"
#include "schedules/analysis/gathers.h"
#include "schedules/analysis/leaves.h"
#include "schedules/analysis/wide_kernels.h"
#include "schedules/apply/axis_steps.h"
#include "schedules/apply/nesting.h"
#include "schedules/apply/order.h"
#include "schedules/apply/scan_steps.h"
#include "schedules/apply/scatter_steps.h"
#include "schedules/apply/single_kernel_scan.h"
#include "schedules/rewrites/cumulative.h"
#include "schedules/rewrites/partition/partition.h"
#include "schedules/rewrites/rewrites.h"
#include "schedules/text/spelling.h"
#include "schedules/verbs.h"

namespace tw::sched {
namespace {

// Seven consumer warpgroups and the producer fill a block's 1024 threads.
constexpr std::int64_t kMostConsumers = 7;
constexpr std::int64_t kLargestGroup = 1 << 16;

template <class... Kinds>
bool is_one_of(const Verb& verb) {
  return (std::holds_alternative<Kinds>(verb) || ...);
}

bool only_places(const Verb& verb) {
  return is_one_of<ComputeInline, ComputeRoot, ComputeAt>(verb);
}

void check_target_has_verb(const Target& target, const Step& step) {
  const Verb& verb = step.verb;
  if (target.is_gpu() && is_one_of<Parallel>(verb)) {
    refuse(step, "this verb is for the CPU. On a GPU, use gpu_blocks.");
  }
  if (!target.is_gpu() &&
      is_one_of<GpuBlocks, GpuThreads, Warps, Cluster, Tensorize, WarpSpecialize, Persistent>(
          verb)) {
    refuse(step, "this verb is for GPUs. On the CPU, use parallel and vectorize.");
  }
  if (!target.is_gpu() && is_one_of<StoreRoot, Partition, LookBack>(verb)) {
    refuse(step, "this verb is for GPUs. Move it to a section such as [sm_90a].");
  }
  if ((is_one_of<WarpSpecialize>(verb) && !target.gpu.has_warp_specialization) ||
      (is_one_of<Cluster>(verb) && target.gpu.max_cluster == 1)) {
    refuse(step,
           fmt::format("{} lacks this verb. Move it to a section [sm_90a].", target.architecture));
  }
}

void perform(Draft& draft, const Step& step, const ComputeInline& /*verb*/) {
  if (draft.definition(step).reduction) {
    refuse(step, "a reduction cannot be inlined. Use compute_at to fuse it into its consumer.");
  }
  if (ir::find_output(draft.program(), step.func) != nullptr) {
    refuse(step, "an output is always computed at root. Remove this step.");
  }
  if (funcs_that_check_gathers(draft.program()).contains(step.func)) {
    refuse(step, step.func +
                     " is read at an index from data, which only its own shape can check. Remove "
                     "this step.");
  }
}

void perform(Draft& /*draft*/, const Step& /*step*/, const ComputeRoot& /*verb*/) {}

void perform(Draft& draft, const Step& step, const ComputeAt& verb) {
  if (ir::find_output(draft.program(), step.func) != nullptr &&
      draft.steps_of<StoreRoot>(step.func).empty()) {
    refuse(step, "an output is always computed at root. Use compute_with to share its loops.");
  }
  if (draft.placing_step(step.func) != &step) return;
  draft.func(step).placement = Placement::at;
  draft.func(step).site = {verb.func, verb.axis};
}

void perform(Draft& draft, const Step& step, const ComputeWith& verb) {
  if (draft.func(step).follows_checks != draft.func(step, verb.func).follows_checks) {
    refuse(step,
           "all indices are checked before an update is written, so an update can share its kernel "
           "only with other updates. Remove this step.");
  }
  draft.func(step).with = Site{verb.func, verb.axis};
}

void perform(Draft& draft, const Step& step, const StoreIn& verb) {
  const bool for_cpu = verb.memory == Memory::stack || verb.memory == Memory::heap;
  if (draft.on_gpu() ? for_cpu : verb.memory == Memory::shared) {
    refuse(step, fmt::format("{} has no such memory. Use {}.", draft.scheduled.target.architecture,
                             draft.on_gpu() ? "registers or shared" : "registers, stack or heap"));
  }
  draft.func(step).memory = verb.memory;
}

void perform(Draft& draft, const Step& step, const StoreRoot& /*verb*/) {
  draft.func(step).is_stored_too = true;
}

void perform(Draft& /*draft*/, const Step& /*step*/, const SaveForBackward& /*verb*/) {
  throw ir::InternalError("variants() removes the steps that decide what is saved");
}

void perform(Draft& draft, const Step& step, const Recompute& /*verb*/) {
  perform(draft, step, SaveForBackward{});
}

void perform(Draft& draft, const Step& step, const ReorderStorage& verb) {
  if (ir::find_output(draft.program(), step.func) != nullptr) {
    refuse(step, "the caller owns an output's layout. Set it where the Func is defined.");
  }
  check_distinct(step, verb.axes);
  ir::Definition& definition = draft.definition(step);
  std::vector<std::string> names;
  names.reserve(definition.axes.size());
  for (const ir::Symbol& axis : definition.axes) names.push_back(axis.name());
  std::vector<int> listed;
  for (const std::string& axis : verb.axes) {
    const auto found = std::ranges::find(names, axis);
    if (found == names.end()) {
      refuse(step, fmt::format("{} has no dimension {}. {}", step.func, axis,
                               suggest(axis, names, "dimensions")));
    }
    listed.push_back(static_cast<int>(found - names.begin()));
  }
  auto next = listed.begin();
  for (int& dimension : definition.storage_order) {
    if (std::ranges::count(listed, dimension) != 0) dimension = *next++;
  }
  lay_out_shards(draft, step.func);
}

void perform(Draft& draft, const Step& step, const Stage& verb) {
  if (verb.axis == kRoot) return stage_at_root(draft, step, verb);
  const int depth = checked_count(step, verb.depth, kDeepestStage, "the depth");
  if (depth > 1 && !draft.on_gpu()) refuse(step, "the CPU copies nothing ahead. Leave depth out.");
  std::vector<Staging>& stagings = draft.func(step).stagings;
  if (std::ranges::count(stagings, verb.operand, &Staging::operand) != 0) {
    refuse(step, verb.operand + " is staged already. Keep one of the two steps.");
  }
  stagings.push_back({verb.operand, verb.axis, depth, step.where});
}

void perform(Draft& draft, const Step& step, const Tensorize& verb) {
  const std::optional<ir::Reduction>& reduction = draft.definition(step).reduction;
  if (!reduction || reduction->cumulative || reduction->combiner.kind != ir::Combiner::Kind::sum) {
    refuse(step, step.func + " is not a sum. Put this step on the Func that sums a product.");
  }
  if (!verb.instruction.empty() && verb.instruction != "mma" && verb.instruction != "wgmma") {
    refuse(step, "there is no such instruction. Use wgmma or mma.");
  }
  if (verb.instruction == "wgmma" && !draft.scheduled.target.gpu.has_wgmma) {
    refuse(step, fmt::format("{} lacks wgmma. Use mma.", draft.scheduled.target.architecture));
  }
  draft.func(step).tensorization = Tensorization{verb.instruction, step.where};
}

void perform(Draft& draft, const Step& step, const WarpSpecialize& verb) {
  const int consumers = checked_count(step, verb.consumers, kMostConsumers, "consumers");
  if (verb.pingpong && consumers < 2) {
    refuse(step, "in pingpong the consumers take turns, so one is too few. Write consumers=2.");
  }
  draft.func(step).specialization = WarpSpecialization{consumers, verb.pingpong, step.where};
}

void perform(Draft& draft, const Step& step, const Persistent& verb) {
  draft.func(step).persistence =
      Persistence{checked_count(step, verb.group, kLargestGroup, "the group"), step.where};
}

void perform(Draft& draft, const Step& step, const Rolling& /*verb*/) {
  if (ir::reduces_axes(draft.definition(step))) return;
  refuse(step,
         step.func + " is not a reduction. Put this step on the last sum that needs another.");
}

template <class Kind>
  requires std::same_as<Kind, ScatterBy> || std::same_as<Kind, CloneIn> || std::same_as<Kind, Slabs>
void perform(Draft& /*draft*/, const Step& /*step*/, const Kind& /*verb*/) {
  throw ir::InternalError("a draft starts with these steps applied");
}

void perform(Draft& /*draft*/, const Step& /*step*/, const Specialize& /*verb*/) {
  throw ir::InternalError("steps with a specialize go through variants() first");
}

void perform_step(Draft& draft, const Step& step) {
  check_target_has_verb(draft.scheduled.target, step);
  check_respects_time(draft, step);
  check_respects_scatters(draft, step);
  check_respects_shards(draft, step);
  const ir::InputTensor* input = ir::find_input(draft.program(), step.func);
  if (const auto* storage = std::get_if<ReorderStorage>(&step.verb);
      storage != nullptr && input != nullptr) {
    return repack_weight(draft, step, *storage);
  }
  FuncSchedule& func = draft.func(step);
  if (func.placement == Placement::inlined && !only_places(step.verb)) {
    refuse(step, step.func +
                     " is inlined, so it has no loops or storage of its own. Place it with "
                     "compute_root or compute_at.");
  }
  if (draft.placing_step(step.func) == &step) func.where = step.where;
  std::visit([&](const auto& verb) { perform(draft, step, verb); }, step.verb);
}

/// Refuses a store_root on a Func whose tiles, as compute_at places them, might not add up to all
/// of it.
void check_fills_its_buffer(Draft& draft, const Step& step) {
  const ir::Output* output = ir::find_output(draft.program(), step.func);
  if ((output != nullptr && output->update) || !draft.func(step).multi_launch_state.empty()) {
    refuse(step, "updates and the steps of scans are stored only at root. Remove the compute_at.");
  }
  if (!is_computed_whole(draft.scheduled, step.func)) {
    refuse(step, fmt::format("the kernel may compute only a part of {}. Place it outside all "
                             "reducing loops, for a reader that takes all of it, or else at root.",
                             step.func));
  }
}

/// Checks the verbs that need a certain placement. This runs last, since a later step may give it.
void check_placement(Draft& draft, const Step& step) {
  if (!draft.scheduled.funcs.contains(step.func)) return;
  const FuncSchedule& func = draft.func(step);
  const bool at_root = func.placement == Placement::root;
  if (is_one_of<GpuBlocks>(step.verb) && !at_root) {
    refuse(step, fmt::format("gpu_blocks starts a kernel, but {} is computed inside {}. Remove one "
                             "of the two steps.",
                             step.func, func.site.func));
  }
  if (is_one_of<WarpSpecialize, Persistent>(step.verb) && !has_blocks(func)) {
    refuse(step, "this verb is about a whole kernel. Put it on the Func with gpu_blocks.");
  }
  if (is_one_of<StoreIn>(step.verb) && at_root && func.memory != Memory::heap) {
    refuse(step, "a Func at root is stored in the workspace. Place it with compute_at.");
  }
  if (is_one_of<StoreRoot>(step.verb) && !at_root) check_fills_its_buffer(draft, step);
  if (is_one_of<ReorderStorage>(step.verb) && !at_root && !func.is_stored_too && draft.on_gpu()) {
    refuse(step, "the compiler lays out a GPU's tiles. Remove this step, or use compute_root.");
  }
}

}  // namespace

Scheduled apply(const ir::Program& program, const Target& target, const Steps& steps) {
  Draft draft(program, target, steps);
  check_inputs_fit_in_kernels(draft.scheduled);
  // `rolling` is applied after the other steps, so steps on the Funcs that it creates must wait.
  std::vector<const Step*> waiting;
  const bool rolls =
      std::ranges::any_of(steps, [](const Step& step) { return is_one_of<Rolling>(step.verb); });
  for (const Step& step : steps) {
    if (is_one_of<ScatterBy, CloneIn, Slabs>(step.verb)) continue;
    if (rolls && !draft.scheduled.funcs.contains(step.func) &&
        ir::find_input(program, step.func) == nullptr) {
      waiting.push_back(&step);
    } else {
      perform_step(draft, step);
    }
  }
  if (rolls) roll_reductions(draft);
  for (const Step* step : waiting) perform_step(draft, *step);
  hold_results_for_readers(draft);
  align_with_time(draft);
  resolve_nesting(draft);
  settle_scans(draft);
  for (const Step& step : steps) check_placement(draft, step);
  check_shards_are_stored(draft);
  check_writes_keep_their_order(draft.scheduled);
  order_definitions(draft);
  return std::move(draft.scheduled);
}

std::vector<std::string> unscheduled(const Scheduled& scheduled, const Steps& steps) {
  const auto has_steps = [&](const std::string& name) {
    if (scheduled.target.is_gpu()) return has_blocks(scheduled.funcs.at(name));
    return std::ranges::any_of(steps, [&](const Step& step) {
      return step.func == name && !only_places(step.verb) &&
             !is_one_of<Repack, ReorderStorage>(step.verb);
    });
  };
  std::vector<std::string> names;
  for (const ir::Definition& definition : scheduled.program.definitions) {
    const FuncSchedule& func = scheduled.funcs.at(definition.name);
    if (!definition.carries.empty()) continue;  // A scan's carrier is scheduled through its state.
    if (func.placement == Placement::root && !func.with && !func.roll && !func.is_partitioned &&
        !has_steps(definition.name)) {
      names.push_back(definition.name);
    }
  }
  return names;
}

}  // namespace tw::sched
