#include "autoscheduler/cpu_model.h"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace tw::autoscheduler::cpu {
namespace {

constexpr double kCores = 8;
constexpr double kCyclesPerSecond = 3e9;
constexpr double kCyclesToStartThreads = 3000;

Access access_of(const ir::Program& program, const ir::Read& read) {
  const std::vector<ir::Index> shape = ir::shape_of(program, read.tensor);
  const ir::InputTensor* input = ir::find_input(program, read.tensor);
  const std::vector<int>& order = input != nullptr
                                      ? input->storage_order
                                      : ir::find_definition(program, read.tensor)->storage_order;
  ir::Index offset = 0;
  for (const int d : order) {
    offset = offset * std::max<std::int64_t>(typical(program, shape[d]), 1) + read.indices[d];
  }
  Access access{.tensor = read.tensor,
                .is_padded = read.fill && !ir::unproved_bounds(read.indices, shape).empty()};
  for (const ir::Symbol& symbol : ir::symbols_of(offset)) {
    if (!symbol.is_axis()) continue;
    const auto stride = ir::stride_along(offset, symbol);
    // A division or a modulo may still leave every vector in one piece.
    const std::int64_t otherwise =
        ir::contiguous_run(offset, {}, symbol, 16) == 16 ? 1 : kIrregular;
    access.strides[symbol.name()] = stride ? stride->constant().value_or(kIrregular) : otherwise;
  }
  return access;
}

double instructions(ir::Op op) {
  using ir::Op;
  switch (op) {
    case Op::narrow: return 0;
    case Op::min:
    case Op::max: return 3;
    case Op::div:
    case Op::sqrt: return 8;
    case Op::rsqrt:
    case Op::floor_div:
    case Op::mod:
    case Op::trunc_div: return 16;
    case Op::exp:
    case Op::exp2: return 24;
    case Op::erf:
    case Op::expm1:
    case Op::log:
    case Op::log2:
    case Op::log1p:
    case Op::tanh: return 40;
    case Op::sin:
    case Op::cos:
    case Op::pow:
    case Op::fmod:
    case Op::atan2: return 120;
    default: return 1;
  }
}

double product(const std::vector<Axis>& axes, bool reducing) {
  double result = 1;
  for (const Axis& axis : axes) {
    if (axis.reduces == reducing) result *= static_cast<double>(axis.extent);
  }
  return result;
}

}  // namespace

double seconds_for(double cycles, double tasks) {
  if (tasks <= 1) return cycles / kCyclesPerSecond;
  return (cycles / tasks * std::ceil(tasks / kCores) + kCyclesToStartThreads) / kCyclesPerSecond;
}

std::int64_t Access::stride(const std::string& axis) const {
  const auto found = strides.find(axis);
  return found == strides.end() ? 0 : found->second;
}

const Axis& Work::axis(const std::string& name) const {
  return *std::ranges::find(axes, name, &Axis::name);
}
double Work::elements() const { return product(axes, false); }
double Work::terms() const { return product(axes, true); }

std::int64_t typical(const ir::Program& program, const ir::Index& size) {
  return ir::evaluate(size, program.typical_sizes);
}

std::vector<Access> reads_in(const ir::Program& program, const ir::Expr& value) {
  std::vector<Access> reads;
  ir::visit(value, [&](const ir::Expr& node) {
    if (const auto* read = ir::as<ir::Read>(node)) {
      reads.push_back(access_of(program, *read));
      reads.back().is_short = ir::bytes_of(node->type) < 4;
    }
  });
  return reads;
}

Work work_of(const sched::Scheduled& scheduled, const ir::Definition& definition) {
  const ir::Program& program = scheduled.program;
  Work work{.definition = &definition, .values = sched::inlined_values(scheduled, definition)};
  const auto add_axis = [&](const ir::Symbol& axis, bool reduces) {
    work.axes.push_back({axis.name(), std::max<std::int64_t>(typical(program, axis.extent()), 1),
                         axis.extent().constant().has_value(), reduces});
  };
  for (const int d : definition.storage_order) add_axis(definition.axes[d], false);
  if (definition.reduction) {
    for (const ir::Symbol& axis : definition.reduction->axes) add_axis(axis, true);
  }
  for (const ir::Expr& value : work.values) {
    for (Access& read : reads_in(program, value)) work.reads.push_back(std::move(read));
  }
  work.store =
      access_of(program, {definition.name, 0, {definition.axes.begin(), definition.axes.end()}});
  work.lanes = kVectorBytes / std::max(ir::bytes_of(work.values[0]->type), 4);
  return work;
}

double instructions(const std::vector<ir::Expr>& values) {
  double count = 0;
  for (const ir::Expr& value : values) {
    ir::visit(value, [&](const ir::Expr& node) {
      if (const auto* apply = ir::as<ir::Apply>(node)) count += instructions(apply->op);
    });
  }
  return count;
}

double access_cycles(std::int64_t stride) {
  if (stride == 0) return 0.02;
  if (std::abs(stride) == 1) return 0.12;
  if (stride == 2) return 0.4;
  return stride == kIrregular ? 2.5 : 1.3;
}

std::int64_t balanced(std::int64_t extent, std::int64_t size, std::int64_t unit) {
  return unit * parts(parts(extent, parts(extent, size)), unit);
}

}  // namespace tw::autoscheduler::cpu
