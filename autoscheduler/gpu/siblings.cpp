#include "autoscheduler/gpu/siblings.h"

#include <algorithm>
#include <ranges>

#include "autoscheduler/gpu/products/contractions.h"

namespace tw::autoscheduler::gpu {
namespace {

constexpr std::size_t kMostSiblings = 3;

/// The tensors that the kernel reads along two or more axes, or along the only axis of a member. A
/// bias, for example, is left out.
std::set<std::string> large_reads(const FusionGroup& kernel) {
  std::set<std::string> tensors;
  for (const Member& member : kernel.members) {
    for (const Access& read : member.work.reads) {
      if (read.strides.size() >= std::min<std::size_t>(2, member.work.axes.size()))
        tensors.insert(read.tensor);
    }
  }
  return tensors;
}

/// Each Func's depth: the length of the longest chain of kernels that must run before it.
std::map<std::string, int> depths_of(const std::vector<FusionGroup>& kernels) {
  const sched::Scheduled& scheduled = *kernels.front().scheduled;
  std::set<std::string> inside;
  for (const FusionGroup& kernel : kernels) {
    for (const Member& member : kernel.members | std::views::drop(1)) {
      inside.insert(member.work.definition->name);
    }
  }
  std::map<std::string, int> depths;
  for (const ir::Definition& func : scheduled.program.definitions) {
    int depth = 0;
    for (const std::string& operand : ir::tensors_read(func)) {
      if (!depths.contains(operand)) continue;
      const bool is_stored = scheduled.funcs.at(operand).placement == sched::Placement::root &&
                             !inside.contains(operand);
      depth = std::max(depth, depths.at(operand) + (is_stored ? 1 : 0));
    }
    depths[func.name] = depth;
  }
  return depths;
}

/// Whether the kernel is one pointwise Func, which can adopt the tiling of any sibling.
bool only_maps(const FusionGroup& kernel) {
  return kernel.members.size() == 1 && !kernel.members.front().work.definition->reduction;
}

bool are_alike(const FusionGroup& a, const FusionGroup& b) {
  const Work& first = a.members.front().work;
  const Work& second = b.members.front().work;
  const auto is_same = [](const ir::Symbol& x, const ir::Symbol& y) {
    return x.name() == y.name() && x.extent() == y.extent();
  };
  const std::set<std::string> reads = large_reads(a);
  // Sharing a launch is reason enough for kernels that are done in about that time.
  const auto is_brief = [](const FusionGroup& kernel) {
    return !has_contraction(kernel) &&
           bytes_moved(kernel) < kLaunchSeconds * kernel.scheduled->target.gpu.bytes_per_second;
  };
  return std::ranges::equal(first.definition->axes, second.definition->axes, is_same) &&
         first.definition->storage_order == second.definition->storage_order &&
         (names_of(a.shared) == names_of(b.shared) || only_maps(a) || only_maps(b)) &&
         !has_cumulative(a) && !has_cumulative(b) && !a.grouping && !b.grouping &&
         !has_butterflies(a) && !has_butterflies(b) && has_contraction(a) == has_contraction(b) &&
         ((is_brief(a) && is_brief(b)) || std::ranges::any_of(large_reads(b), [&](auto& tensor) {
            return reads.contains(tensor);
          }));
}

}  // namespace

bool is_small_update(const Graph& graph, const ir::Definition& func) {
  constexpr double kMostElements = 16384;
  const ir::Program& program = graph.program();
  if (func.reduction || func.scatter || !graph.readers(func.name).empty() ||
      graph.elements(func.name) > kMostElements) {
    return false;
  }
  const ir::Output* output = ir::find_output(program, func.name);
  return output != nullptr && output->update &&
         std::ranges::all_of(output->update->offsets, [](auto& offset) { return offset == 0; }) &&
         ir::shape_of(program, func.name) == ir::shape_of(program, output->update->input);
}

std::vector<std::vector<FusionGroup>> siblings_among(const std::vector<FusionGroup>& kernels) {
  if (kernels.empty()) return {};
  const sched::Scheduled& scheduled = *kernels.front().scheduled;
  // The depths leave out that a write in place must follow the readers of the old values.
  const bool has_updates = std::ranges::any_of(scheduled.program.outputs,
                                               [](auto& it) { return it.update.has_value(); }) ||
                           std::ranges::any_of(scheduled.program.definitions,
                                               [](auto& it) { return it.scatter.has_value(); });
  // Kernels at the same depth cannot depend on each other.
  const std::map<std::string, int> depths = depths_of(kernels);
  const Graph graph(scheduled.program);
  std::map<int, std::vector<std::size_t>> groups_at;
  std::vector<std::vector<FusionGroup>> groups;
  for (const FusionGroup& kernel : kernels) {
    const ir::Definition& root = *kernel.members.front().work.definition;
    const bool is_update = only_maps(kernel) && is_small_update(graph, root);
    std::vector<std::size_t>& peers = groups_at[is_update ? -1 : depths.at(root.name)];
    const std::size_t most = is_update ? kMostSmallUpdates : has_updates ? 1 : kMostSiblings;
    const auto group = std::ranges::find_if(peers, [&](std::size_t n) {
      return groups[n].size() < most &&
             std::ranges::all_of(
                 groups[n], [&](const FusionGroup& other) { return are_alike(other, kernel); });
    });
    if (group != peers.end()) {
      groups[*group].push_back(kernel);
      continue;
    }
    peers.push_back(groups.size());
    groups.push_back({kernel});
  }
  return groups;
}

FusionGroup as_one(const std::vector<FusionGroup>& siblings) {
  FusionGroup one = siblings.front();
  for (const FusionGroup& sibling : siblings | std::views::drop(1)) {
    const auto root =
        one.members.insert(one.members.end(), sibling.members.begin(), sibling.members.end());
    root->is_beside = true;
    if (sibling.shared.size() < one.shared.size()) one.shared = sibling.shared;
  }
  return one;
}

}  // namespace tw::autoscheduler::gpu
