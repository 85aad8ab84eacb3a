#include "autoscheduler/roofline.h"

#include <algorithm>

#include "schedules/buffers.h"
#include "schedules/leaves.h"

namespace tw::autoscheduler {
namespace {

double points_in(const ir::Definition& definition, const ir::Program& program) {
  double points = 1;
  for (const ir::Symbol& axis : sched::all_axes(definition)) {
    points *= static_cast<double>(ir::evaluate(axis.extent(), program.typical_sizes));
  }
  return points;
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

// The type that a product's left operand has before it is widened.
Type operand_type(ir::Expr value) {
  if (const ir::Apply* product = ir::as(value, ir::Op::mul)) value = product->args.front();
  while (const ir::Apply* cast = ir::as(value, ir::Op::cast)) {
    if (value->type != ir::arithmetic_type(value->type) || value->type == Type::i8) break;
    value = cast->args.front();
  }
  return value->type;
}

}  // namespace

Demand demand_of(const sched::Scheduled& scheduled, const std::vector<std::string>& funcs,
                 const std::vector<std::string>& reads, const std::vector<std::string>& writes) {
  const ir::Program& program = scheduled.program;
  Demand demand;
  double most_points = 0;
  for (const std::string& func : funcs) {
    const sched::FuncSchedule& schedule = scheduled.funcs.at(func);
    if (schedule.placement == sched::Placement::inlined) continue;
    const ir::Definition& definition = *ir::find_definition(program, func);
    const std::vector<ir::Expr> values = sched::inlined_values(scheduled, definition);
    const double points = points_in(definition, program);
    most_points = std::max(most_points, points);
    if (schedule.tensorization) {
      demand.tensor_flops += 2 * points;
      demand.tensor_operands = operand_type(values.front());
    } else {
      demand.scalar_flops += points * (operations_in(values) + (definition.reduction ? 1 : 0));
    }
  }
  for (const sched::Buffer& buffer : sched::buffers_of(scheduled)) {
    const auto uses =
        std::ranges::count(reads, buffer.name) + std::ranges::count(writes, buffer.name);
    const auto elements = static_cast<double>(ir::evaluate(buffer.elements, program.typical_sizes));
    // A gather from a large table, or an update of a slice, touches only part of its buffer.
    const bool partly =
        ir::find_input(program, buffer.name) != nullptr && elements > 4 * most_points;
    demand.bytes +=
        static_cast<double>(uses) * (partly ? most_points : elements) * ir::bytes_of(buffer.type);
  }
  return demand;
}

std::vector<Limit> limits_on(const Demand& demand, const sched::Gpu& gpu) {
  // Tensor cores take in a fixed number of bytes a cycle, whatever the type.
  const double tensor_rate = gpu.tensor_flops * 2 / ir::bytes_of(demand.tensor_operands);
  std::vector<Limit> limits = {{"memory", demand.bytes / gpu.bytes_per_second}};
  if (demand.tensor_flops > 0)
    limits.push_back({"tensor cores", demand.tensor_flops / tensor_rate});
  if (demand.scalar_flops > 0) {
    limits.push_back({"scalar arithmetic", demand.scalar_flops / gpu.scalar_flops});
  }
  std::ranges::stable_sort(limits, std::greater{}, &Limit::seconds);
  return limits;
}

}  // namespace tw::autoscheduler
