#include "autoscheduler/cost/roofline.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "autoscheduler/analysis/graph.h"
#include "schedules/analysis/butterflies.h"
#include "schedules/analysis/leaves.h"
#include "schedules/analysis/segments.h"
#include "schedules/analysis/shards.h"
#include "schedules/tile/lower/factors.h"

namespace tw::autoscheduler {
namespace {

/// The axes of `func`, whose values are `terms`. A segmented one gets a segment's expected length.
std::vector<ir::Symbol> axes_run_by(const ir::Program& program, const ir::Definition& func,
                                    const std::vector<ir::Expr>& terms) {
  std::vector<ir::Symbol> axes = sched::all_axes(func);
  for (const auto& [name, length] : sched::segment_lengths(program, func, terms)) {
    *std::ranges::find(axes, name, &ir::Symbol::name) = ir::Symbol::axis(name, length);
  }
  return axes;
}

std::vector<ir::Index> extents_of(const std::vector<ir::Symbol>& axes) {
  std::vector<ir::Index> extents;
  for (const ir::Symbol& axis : axes) extents.push_back(axis.extent());
  return extents;
}

/// The extents of those of the reader's `axes` that appear in the read's indices. Their product is
/// an upper bound on the number of elements that the read touches.
std::vector<ir::Index> extents_of(const ir::Read& read, const std::vector<ir::Symbol>& axes) {
  std::vector<ir::Index> extents;
  for (const ir::Symbol& axis : axes) {
    const auto moves = [&](const ir::Index& index) { return ir::uses(index, axis.name()); };
    if (std::ranges::any_of(read.indices, moves)) extents.push_back(axis.extent());
  }
  return extents;
}

double typical(const std::vector<Count>& counts, const ir::Program& program) {
  double total = 0;
  for (const auto& [factor, extents] : counts) {
    double product = factor;
    for (const ir::Index& extent : extents) {
      product *= static_cast<double>(ir::evaluate(extent, program.typical_sizes));
    }
    total += product;
  }
  return total;
}

int operations_in(const std::vector<ir::Expr>& values) {
  int operations = 0;
  for (const ir::Expr& value : values) {
    ir::visit(value, [&](const ir::Expr& expr) {
      const auto* apply = ir::as<ir::Apply>(expr);
      if (apply != nullptr && apply->op != ir::Op::cast && apply->op != ir::Op::narrow) {
        ++operations;
      }
    });
  }
  return operations;
}

}  // namespace

Counts counts_of(const KernelWork& kernel) {
  const ir::Program& program = kernel.scheduled.program;
  const auto size_of = [&](const std::vector<ir::Index>& extents) {
    return typical({{1, extents}}, program);
  };
  Counts counts;
  std::map<std::string, std::vector<ir::Index>> widest_access;  // By tensor.
  const auto note_access = [&](const std::string& tensor, const std::vector<ir::Index>& extents) {
    std::vector<ir::Index>& widest = widest_access[tensor];
    if (size_of(extents) > size_of(widest)) widest = extents;
  };
  std::string scattered;  // The buffer that a scatter writes.
  for (const std::string& func : kernel.funcs) {
    const sched::FuncSchedule& schedule = kernel.scheduled.funcs.at(func);
    if (schedule.placement == sched::Placement::inlined) continue;
    const ir::Definition& definition = *ir::find_definition(program, func);
    const std::vector<ir::Expr> values = sched::inlined_values(kernel.scheduled, definition);
    const std::vector<ir::Symbol> axes = axes_run_by(program, definition, values);
    std::vector<ir::Index> points = extents_of(axes);
    // A butterfly computes all its results at once, from as many elements.
    std::vector<ir::Index> results;
    if (const auto axis = sched::butterfly_axis(definition)) {
      const auto own = std::ranges::find(axes, *axis, &ir::Symbol::name);
      results = {std::exchange(points[own - axes.begin()], 1)};
    }
    for (const ir::Read* read : reads_in(values)) {
      std::vector<ir::Index> extents = extents_of(*read, axes);
      extents.insert(extents.end(), results.begin(), results.end());
      note_access(read->tensor, extents);
    }
    const ir::Output* output = ir::find_output(program, func);
    if (output != nullptr && output->update) {
      note_access(output->update->input, ir::shape_of(program, func));
    }
    if (kernel.scheduled.shards.contains(func)) note_access(func, ir::shape_of(program, func));
    if (!schedule.writes_into.empty()) {
      scattered = sched::with_wholes(kernel.scheduled, schedule.writes_into).back();
      note_access(scattered, points);
    }
    if (schedule.tensorization) {
      counts.tensor_flops.push_back({2, points});
      const auto factors =
          tile::matrix_factors(definition, values.front(), kernel.scheduled.target);
      if (factors) counts.tensor_operands = factors->type;
    } else {
      const double operations = operations_in(values) + (definition.reduction ? 1 : 0);
      counts.scalar_flops.push_back({operations, points});
    }
  }
  std::set<std::string> wholes;  // The kernel touches only some shards of these buffers.
  for (const auto& [tensor, extents] : widest_access) {
    if (!kernel.scheduled.shards.contains(tensor)) continue;
    wholes.insert(sched::with_wholes(kernel.scheduled, tensor).back());
    const Type type = ir::find_definition(program, tensor)->values.front()->type;
    const std::vector<ir::Index> shape = ir::shape_of(program, tensor);
    counts.bytes.push_back({static_cast<double>(ir::bytes_of(type)),
                            size_of(shape) > 4 * size_of(extents) ? extents : shape});
  }
  for (const sched::Buffer& buffer : kernel.buffers) {
    const auto uses = std::ranges::count(kernel.reads, buffer.name) +
                      std::ranges::count(kernel.writes, buffer.name);
    if (uses == 0 || wholes.contains(buffer.name)) continue;
    // A gather from a large table, a scatter or an update of a slice touches only part of its
    // buffer.
    const std::vector<ir::Index>& touched = widest_access[buffer.name];
    const bool partly = buffer.name == scattered
                            ? size_of({buffer.elements}) > size_of(touched)
                            : ir::find_input(program, buffer.name) != nullptr &&
                                  size_of({buffer.elements}) > 4 * size_of(touched);
    counts.bytes.push_back({static_cast<double>(uses * ir::bytes_of(buffer.type)),
                            partly ? touched : std::vector{buffer.elements}});
  }
  return counts;
}

Demand demand_of(const KernelWork& kernel) {
  const sched::Scheduled& scheduled = kernel.scheduled;
  const Counts counts = counts_of(kernel);
  return {.bytes = typical(counts.bytes, scheduled.program),
          .tensor_flops = typical(counts.tensor_flops, scheduled.program),
          .scalar_flops = typical(counts.scalar_flops, scheduled.program),
          .tensor_operands = counts.tensor_operands};
}

// Tensor cores consume a fixed number of operand bytes each cycle, so the rate for 16-bit types
// doubles for i8 and halves for tf32.
double tensor_rate(const sched::Gpu& gpu, Type operands) {
  return gpu.tensor_flops * 2 / ir::bytes_of(operands);
}

std::vector<Limit> limits_on(const Demand& demand, const sched::Gpu& gpu) {
  const double rate = tensor_rate(gpu, demand.tensor_operands);
  std::vector<Limit> limits = {{"memory", demand.bytes / gpu.bytes_per_second}};
  if (demand.tensor_flops > 0) limits.push_back({"tensor cores", demand.tensor_flops / rate});
  if (demand.scalar_flops > 0) {
    limits.push_back({"scalar arithmetic", demand.scalar_flops / gpu.scalar_flops});
  }
  std::ranges::stable_sort(limits, std::greater{}, &Limit::seconds);
  return limits;
}

double rough_seconds(const Sketch& sketch, const sched::Gpu& gpu) {
  // What a multiprocessor moves in the time of one thread instruction, of which it runs 128 a
  // cycle.
  constexpr double kL2Bytes = 0.25;
  constexpr double kSharedBytes = 1;
  // Resources never overlap perfectly, so the others count a little beside the busiest.
  constexpr double kExposed = 0.1;
  const double tiles = std::ceil(sketch.tiles / gpu.multiprocessors) * gpu.multiprocessors;
  const double instruction = tiles * 2 / gpu.scalar_flops;
  const std::array times = {sketch.dram_bytes / gpu.bytes_per_second,
                            tiles * sketch.tensor_flops / tensor_rate(gpu, sketch.tensor_operands),
                            instruction * sketch.l2_bytes / kL2Bytes,
                            instruction * sketch.shared_bytes / kSharedBytes,
                            instruction * sketch.instructions};
  return std::lerp(std::ranges::max(times), std::reduce(times.begin(), times.end()), kExposed);
}

}  // namespace tw::autoscheduler
