#include "autoscheduler/analysis/work.h"

#include <algorithm>
#include <bit>

#include "dsl/transforms/guards.h"
#include "schedules/analysis/segments.h"
#include "schedules/analysis/stores.h"
#include "schedules/step.h"

namespace tw::autoscheduler {
namespace {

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
                .offset = offset,
                .is_padded = read.fill && !ir::unproved_bounds(read.indices, shape).empty(),
                .is_gathered = ir::is_data_dependent(offset)};
  for (const ir::Symbol& symbol : ir::symbols_of(offset)) {
    if (!symbol.is_axis()) continue;
    const auto stride = ir::stride_along(offset, symbol);
    // An offset with a division or a modulo has no single stride. It counts as stride 1 if each
    // vector of 16 elements is contiguous all the same.
    const std::int64_t otherwise =
        ir::contiguous_run(offset, {}, symbol, 16) == 16 ? 1 : kIrregular;
    access.strides[symbol.name()] = stride ? stride->constant().value_or(kIrregular) : otherwise;
  }
  return access;
}

double product(const std::vector<Axis>& axes, bool reducing) {
  double result = 1;
  for (const Axis& axis : axes) {
    if (axis.reduces == reducing) result *= static_cast<double>(axis.extent);
  }
  return result;
}

Axis axis_of(const ir::Program& program, const ir::Symbol& axis, bool reduces) {
  return {axis.name(), std::max<std::int64_t>(typical(program, axis.extent()), 1),
          axis.extent().constant().has_value(), reduces, ir::range_of(axis.extent()).max};
}

void find_accesses(const ir::Program& program, const ir::Substitution& position, Work& work) {
  work.reads.clear();
  for (const ir::Expr& value : work.values) {
    for (Access& read : accesses_in(program, value)) work.reads.push_back(std::move(read));
  }
  if (work.scatter != nullptr) {
    work.store =
        access_of(program, {work.scatter->name, 0, sched::position_in(*work.scatter, work.values)});
    return;
  }
  ir::Read store{work.definition->name};
  for (const ir::Symbol& axis : work.definition->axes) {
    store.indices.push_back(ir::substitute(axis, position));
  }
  work.store = access_of(program, store);
}

double instructions(const ir::Expr& node) {
  const auto* apply = ir::as<ir::Apply>(node);
  if (apply == nullptr) return 0;
  switch (ir::kind_of(apply->op)) {
    case ir::OpKind::bit_cast:
    case ir::OpKind::conversion: return 0;
    case ir::OpKind::division: return 4;
    case ir::OpKind::elementary: return apply->args.size() == 1 ? 8 : 20;
    case ir::OpKind::whole_division: return 20;
    default: return 1;
  }
}

}  // namespace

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

double elements_in(const ir::Program& program, const std::string& tensor) {
  double count = 1;
  for (const ir::Index& extent : ir::shape_of(program, tensor)) {
    count *= number(std::max<std::int64_t>(typical(program, extent), 1));
  }
  return count;
}

std::int64_t floor_power(std::int64_t at_most) {
  return static_cast<std::int64_t>(
      std::bit_floor(static_cast<std::uint64_t>(std::max<std::int64_t>(at_most, 1))));
}

std::int64_t ceil_power(std::int64_t at_least) {
  return at_least <= 1 ? 1 : 2 * floor_power(at_least - 1);
}

std::vector<Access> accesses_in(const ir::Program& program, const ir::Expr& value) {
  std::vector<Access> reads;
  ir::visit(ir::without_guards(value), [&](const ir::Expr& node) {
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
  std::vector<ir::Symbol> serial;
  if (scheduled.funcs.contains(definition.name)) {
    work.scatter = sched::scatter_of(scheduled, definition.name);
    if (!scheduled.target.is_gpu()) serial = sched::colliding_axes(scheduled, definition);
  }
  for (const int d : definition.storage_order) {
    if (std::ranges::count(serial, definition.axes[d]) != 0) continue;
    work.axes.push_back(axis_of(program, definition.axes[d], false));
  }
  for (const ir::Symbol& axis : serial) work.axes.push_back(axis_of(program, axis, true));
  if (definition.reduction) {
    for (const ir::Symbol& axis : definition.reduction->axes) {
      work.axes.push_back(axis_of(program, axis, true));
    }
  }
  if (const ir::Cumulative* cumulative = ir::cumulative_of(definition))
    work.cumulative = definition.axes[cumulative->dimension].name();
  for (const auto& [name, length] : sched::segment_lengths(program, definition, work.values)) {
    Axis& axis = *std::ranges::find(work.axes, name, &Axis::name);
    axis = {name, length, false, true, axis.most, true};
  }
  find_accesses(program, {}, work);
  return work;
}

Work with_split(const ir::Program& program, Work work, const std::string& axis,
                std::int64_t factor) {
  const auto whole = std::ranges::find(work.axes, axis, &Axis::name);
  const ir::Symbol outer = ir::Symbol::axis(sched::outer_of(axis), whole->extent / factor);
  const ir::Symbol inner = ir::Symbol::axis(sched::inner_of(axis), factor);
  *whole = axis_of(program, inner, false);
  work.axes.insert(whole, axis_of(program, outer, false));
  const ir::Substitution position = {{axis, ir::Index(outer) * factor + inner}};
  for (ir::Expr& value : work.values) value = ir::substitute(value, position);
  find_accesses(program, position, work);
  return work;
}

double arithmetic_in(const std::vector<ir::Expr>& values) {
  double count = 0;
  for (const ir::Expr& value : values) {
    ir::visit(value, [&](const ir::Expr& node) { count += instructions(node); });
  }
  return count;
}

std::vector<const ir::Read*> reads_of(const std::vector<ir::Expr>& values,
                                      const std::string& tensor) {
  std::vector<const ir::Read*> reads;
  for (const ir::Expr& value : values) {
    ir::visit(value, [&](const ir::Expr& node) {
      const auto* read = ir::as<ir::Read>(node);
      if (read != nullptr && read->tensor == tensor) reads.push_back(read);
    });
  }
  return reads;
}

}  // namespace tw::autoscheduler
