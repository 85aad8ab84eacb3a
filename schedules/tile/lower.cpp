#include "schedules/tile/lower.h"

#include <fmt/core.h>

#include <algorithm>

#include "schedules/tile/grid.h"
#include "schedules/tile/loops.h"
#include "schedules/tile/walk.h"

namespace tw::tile {
namespace {

Kernel lower_kernel(const sched::Scheduled& scheduled, const ir::Definition& definition) {
  Kernel kernel{.name = definition.name,
                .where = scheduled.funcs.at(definition.name).where,
                .target = scheduled.target};
  for (const sched::Buffer& buffer : sched::buffers_of(scheduled)) {
    kernel.buffers.emplace(buffer.name, buffer);
    kernel.names.reserve(buffer.name);
  }
  const ir::Program& program = scheduled.program;
  for (const Symbol& dim : program.dims) kernel.names.reserve(dim.name());
  for (const ir::ScalarParameter& scalar : program.scalars) kernel.names.reserve(scalar.name);
  // No tile may be named as a Func is, since reads of both stand in the same expressions.
  for (const ir::Definition& func : program.definitions) kernel.names.reserve(func.name);

  const std::vector<Nest> nests = build_nests(scheduled, definition.name, kernel);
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
  spread_over_blocks(root, build_loops(program, nests, kernel), kernel);
  return kernel;
}

/// Whether `later` must wait for `earlier`. An input that is updated is read before it is written.
bool must_follow(const Effects& later, const Effects& earlier, const Kernel& kernel) {
  return std::ranges::any_of(kernel.buffers, [&](const auto& entry) {
    const auto& [name, buffer] = entry;
    return buffer.role == sched::Buffer::Role::input
               ? later.writes.contains(name) && earlier.reads.contains(name)
               : later.reads.contains(name) && earlier.writes.contains(name);
  });
}

/// compute_with can make a kernel need what is defined after its own Func.
std::vector<Kernel> in_launch_order(std::vector<Kernel> waiting) {
  std::map<std::string, Effects> effects;
  for (const Kernel& kernel : waiting) effects[kernel.name] = effects_of(kernel.body);
  std::vector<Kernel> ordered;
  while (!waiting.empty()) {
    const auto ready = std::ranges::find_if(waiting, [&](const Kernel& kernel) {
      return std::ranges::none_of(waiting, [&](const Kernel& other) {
        return &other != &kernel && must_follow(effects[kernel.name], effects[other.name], kernel);
      });
    });
    if (ready == waiting.end()) {
      throw ScheduleError(fmt::format("the kernel of {} needs a kernel that needs it.\nRemove a "
                                      "compute_with that joins them.",
                                      waiting.front().name),
                          waiting.front().where);
    }
    ordered.push_back(std::move(*ready));
    waiting.erase(ready);
  }
  return ordered;
}

}  // namespace

std::vector<Kernel> lower(const sched::Scheduled& scheduled) {
  std::vector<Kernel> kernels;
  for (const ir::Definition& definition : scheduled.program.definitions) {
    const sched::FuncSchedule& schedule = scheduled.funcs.at(definition.name);
    if (schedule.placement == sched::Placement::root && !schedule.with) {
      kernels.push_back(lower_kernel(scheduled, definition));
    }
  }
  return in_launch_order(std::move(kernels));
}

}  // namespace tw::tile
