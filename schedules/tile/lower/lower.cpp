#include "schedules/tile/lower/lower.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "dsl/transforms/reads.h"
#include "schedules/analysis/launch_order.h"
#include "schedules/analysis/leaves.h"
#include "schedules/analysis/prepared.h"
#include "schedules/analysis/shards.h"
#include "schedules/rewrites/updates.h"
#include "schedules/tile/ir/walk.h"
#include "schedules/tile/lower/grid.h"
#include "schedules/tile/lower/loops.h"
#include "schedules/tile/lower/shards.h"

namespace tw::tile {
namespace {

using Members = std::vector<const ir::Definition*>;
using Buffers = std::map<std::string, sched::Buffer>;

/// The Funcs of a kernel, those that they inline, and all that these read or update.
std::set<std::string> tensors_of(const sched::Scheduled& scheduled, Members waiting) {
  std::set<std::string> tensors;
  while (!waiting.empty()) {
    ir::Definition func = *waiting.back();
    waiting.pop_back();
    tensors.insert({func.name, func.carries, scheduled.funcs.at(func.name).writes_into});
    if (const auto& chaining = scheduled.funcs.at(func.name).chaining)
      tensors.insert(chaining->totals);
    const ir::Output* output = ir::find_output(scheduled.program, func.name);
    if (output != nullptr && output->update) tensors.insert(output->update->input);
    append(func.values, ir::offsets_of(scheduled.program, func.name));
    for (const std::string& tensor : ir::tensors_read(func)) {
      const ir::Definition* producer = ir::find_definition(scheduled.program, tensor);
      if (tensors.insert(tensor).second && producer != nullptr &&
          scheduled.funcs.at(tensor).placement == sched::Placement::inlined) {
        waiting.push_back(producer);
      }
    }
  }
  return tensors;
}

Kernel lower_kernel(const sched::Scheduled& scheduled, const ir::Definition& definition,
                    const Members& members, const Buffers& buffers) {
  Kernel kernel{.name = definition.name,
                .where = scheduled.funcs.at(definition.name).where,
                .target = scheduled.target};
  for (const std::string& tensor : tensors_of(scheduled, members)) {
    // Tiles and Funcs are read by name in the same expressions, so their names must differ.
    kernel.names.reserve(tensor);
    kernel.names.reserve(sched::with_wholes(scheduled, tensor).back());
    for (int component = 0; buffers.contains(sched::buffer_name(tensor, component)); ++component) {
      kernel.names.reserve(sched::buffer_name(tensor, component));
      kernel.buffers.insert(*buffers.find(sched::buffer_name(tensor, component)));
    }
  }
  const ir::Program& program = scheduled.program;
  for (const Symbol& dim : program.dims) kernel.names.reserve(dim.name());
  for (const ir::ScalarParameter& scalar : program.scalars) kernel.names.reserve(scalar.name);

  const std::vector<Nest> nests = build_nests(scheduled, members, kernel);
  const Nest& root = *std::ranges::find(nests, &definition, &Nest::definition);
  if (root.iteration.blocks.empty() && !definition.axes.empty()) {
    throw ScheduleError(
        fmt::format("{0} is computed at root, but has no block indices.\nWrite, say, "
                    "{0}.split({1}, 128).gpu_blocks({1}.outer), or place it with compute_at.",
                    definition.name, definition.axes.front().name()),
        kernel.where);
  }
  for (const Nest& nest : nests) {
    if (&nest != &root) kernel.funcs.push_back(nest.name());
  }
  kernel.funcs.push_back(root.name());
  choose_team(nests, root, kernel);
  check_walks(nests, root, kernel);
  spread_over_blocks(nests, root, build_loops(scheduled, nests, kernel), kernel);
  return kernel;
}

/// Makes every failed index check also clear `flag`, which the in-place updates read before they
/// write. See schedules/rewrites/updates.h.
void report_to_updates(const sched::Scheduled& scheduled, const sched::Buffer& flag,
                       std::vector<Kernel>& kernels) {
  const std::set<std::string> prepared = sched::prepared_funcs(scheduled);
  for (Kernel& kernel : kernels) {
    if (kernel.buffers.contains(flag.name) || prepared.contains(kernel.name)) continue;
    for_each_op(kernel.body, [&](Op& op) {
      if (auto* fail = std::get_if<Fail>(&op)) {
        fail->clears = flag.name;
        kernel.buffers.emplace(flag.name, flag);
      }
    });
  }
}

std::vector<Kernel> in_launch_order(const sched::Scheduled& scheduled,
                                    std::vector<Kernel> kernels) {
  std::vector<sched::KernelAccesses> accesses;
  for (const Kernel& kernel : kernels) {
    auto [reads, writes] = effects_of(kernel.body);
    const auto is_tile = [&](const std::string& name) { return kernel.tiles.contains(name); };
    std::erase_if(reads, is_tile);
    std::erase_if(writes, is_tile);
    accesses.push_back({std::move(reads), std::move(writes)});
  }
  const auto [order, stuck] = sched::launch_order(scheduled, accesses);
  if (!stuck.empty()) {
    const Kernel& blamed = kernels[stuck.front()];
    throw ScheduleError(fmt::format("the kernel of {} needs a kernel that needs it.\nRemove a "
                                    "compute_with that joins them.",
                                    blamed.name),
                        blamed.where);
  }
  std::vector<Kernel> ordered;
  ordered.reserve(order.size());
  for (const std::size_t n : order) ordered.push_back(std::move(kernels[n]));
  return ordered;
}

Buffers buffers_by_name(const sched::Scheduled& scheduled) {
  Buffers buffers;
  for (const sched::Buffer& buffer : sched::buffers_of(scheduled))
    buffers.emplace(buffer.name, buffer);
  add_shard_views(scheduled, buffers);
  return buffers;
}

/// The Funcs of each kernel, by the name of the one that has gpu_blocks.
std::map<std::string, Members> members_by_kernel(const sched::Scheduled& scheduled) {
  std::map<std::string, Members> members;
  for (const ir::Definition& func : scheduled.program.definitions) {
    const sched::FuncSchedule& schedule = scheduled.funcs.at(func.name);
    if (schedule.placement == sched::Placement::inlined || schedule.is_partitioned) continue;
    members[sched::kernel_of(scheduled, func.name)].push_back(&func);
  }
  return members;
}

}  // namespace

Kernel lower_one(const sched::Scheduled& scheduled, const ir::Definition& root) {
  return lower_kernel(scheduled, root, members_by_kernel(scheduled).at(root.name),
                      buffers_by_name(scheduled));
}

std::vector<Kernel> lower(const sched::Scheduled& scheduled, const ForEach& for_each) {
  const Buffers buffers = buffers_by_name(scheduled);
  const std::map<std::string, Members> members = members_by_kernel(scheduled);
  Members roots;
  for (const ir::Definition& func : scheduled.program.definitions) {
    if (members.contains(func.name)) roots.push_back(&func);
  }
  std::vector<Kernel> kernels(roots.size());
  for_each(roots.size(), [&](std::size_t n) {
    kernels[n] = lower_kernel(scheduled, *roots[n], members.at(roots[n]->name), buffers);
  });
  if (const auto flag = buffers.find(sched::kIndicesAreValid); flag != buffers.end()) {
    report_to_updates(scheduled, flag->second, kernels);
  }
  kernels = in_launch_order(scheduled, std::move(kernels));
  for (Kernel& kernel : kernels) access_wholes(scheduled, buffers, kernel);
  return kernels;
}

}  // namespace tw::tile
