#include "autoscheduler/gpu/scans/step_inputs.h"

#include <algorithm>

#include "autoscheduler/analysis/work.h"
#include "schedules/analysis/leaves.h"

namespace tw::autoscheduler::gpu {
namespace {

using Reads = std::vector<const ir::Read*>;

/// The inlined Func through which `member` reads `tensor`, or "" if there is none.
std::string view_of(const sched::Scheduled& scheduled, const std::string& tensor,
                    const ScanMember& member) {
  for (const std::string& operand : ir::tensors_read(*member.func)) {
    const ir::Definition* func = ir::find_definition(scheduled.program, operand);
    if (func != nullptr && scheduled.funcs.at(operand).placement == sched::Placement::inlined &&
        ir::tensors_read(*func) == std::vector{tensor}) {
      return operand;
    }
  }
  return "";
}

/// Whether one index of `reads` walks through time, and one box holds them all for a block's lanes,
/// as it holds the gates of an LSTM.
bool reads_a_slice(const Reads& reads, const ir::Symbol& time, const ScanMember& member) {
  const std::vector<ir::Index>& at = reads.front()->indices;
  const auto moves = [&](const ir::Index& index) { return ir::uses(index, time.name()); };
  for (std::size_t d = 0; d < at.size(); ++d) {
    const auto stride = ir::stride_along(at[d], time);
    if (ir::is_data_dependent(at[d]) || !(stride == 0 || stride == 1 || stride == -1)) return false;
    const auto is_used = [&](const std::string& lane) { return ir::uses(at[d], lane); };
    const bool may_shift = !moves(at[d]) && std::ranges::none_of(member.lanes, is_used);
    const auto agrees = [&](const ir::Read* read) {
      const ir::Index shift = read->indices[d] - at[d];
      return shift == 0 || (may_shift && shift.constant());
    };
    if (!std::ranges::all_of(reads, agrees)) return false;
  }
  return std::ranges::count_if(at, moves) == 1;
}

StepInput input_for(const ir::Program& program, const Reads& reads, const ir::Symbol& time,
                    const ScanMember& member) {
  const ir::Read& read = *reads.front();
  const ir::Definition* func = ir::find_definition(program, read.tensor);
  const ir::InputTensor* input = ir::find_input(program, read.tensor);
  const Type type = func != nullptr ? func->values[read.component]->type : input->type;
  const int last = (func != nullptr ? func->storage_order : input->storage_order).back();
  const std::int64_t elements = points_of(axes_used_by(read, *member.func), time, member.lanes);
  return {member.func->name, read.tensor, elements * std::ssize(reads) * ir::bytes_of(type),
          ir::uses(read.indices[last], time.name())};
}

std::optional<StepInput> step_input(const sched::Scheduled& scheduled, const std::string& tensor,
                                    const ir::Symbol& time, const ScanMember& member) {
  const Reads reads = reads_of(member.values, tensor);
  const std::string view = view_of(scheduled, tensor, member);
  if (!reads_a_slice(reads, time, member)) {
    // A view may be a slice although the tensor is not, as when some lanes run backward in time.
    const Reads viewed = view.empty() ? Reads{} : reads_of(member.func->values, view);
    const auto is_gathered = [](const ir::Read* read) {
      return std::ranges::any_of(read->indices, ir::is_data_dependent);
    };
    if (viewed.size() != reads.size() || std::ranges::any_of(reads, is_gathered) ||
        !reads_a_slice(viewed, time, member)) {
      return std::nullopt;
    }
    return input_for(scheduled.program, viewed, time, member);
  }
  StepInput input = input_for(scheduled.program, reads, time, member);
  // If one index combines a lane with time, the bounding box of a chunk would span all time steps.
  // So the view that separates the two is staged, rather than the tensor.
  const auto is_mixed = [&](const ir::Index& index) {
    return ir::uses(index, time.name()) && ir::symbols_of(index).size() > 1;
  };
  if (!view.empty() && std::ranges::any_of(reads.front()->indices, is_mixed)) input.tensor = view;
  return input;
}

}  // namespace

std::vector<StepInput> step_inputs_of(const sched::Scheduled& scheduled, const ScanKernel& kernel) {
  std::vector<StepInput> inputs;
  for (const ScanMember& member : kernel.members) {
    for (const std::string& tensor : ir::tensors_read({.values = member.values})) {
      if (!member.is_in_loop() || kernel.holds(tensor)) continue;
      if (auto input = step_input(scheduled, tensor, kernel.time, member)) inputs.push_back(*input);
    }
  }
  return inputs;
}

}  // namespace tw::autoscheduler::gpu
