#include "generators/cpu/indices.h"

#include <algorithm>
#include <limits>

namespace tw::cpu {

bool contains(std::span<const ir::Symbol> symbols, const ir::Symbol& symbol) {
  return std::ranges::any_of(symbols, [&](const auto& s) { return s.name() == symbol.name(); });
}

bool uses(const ir::Index& index, const AxisTest& chosen) {
  return std::ranges::any_of(ir::symbols_of(index),
                             [&](const ir::Symbol& s) { return s.is_axis() && chosen(s); });
}

bool uses(const ir::Less& condition, const AxisTest& chosen) {
  return uses(condition.left, chosen) || uses(condition.right, chosen);
}

bool fits_32_bits(const ir::Index& index) {
  const ir::Range range = ir::range_of(index);
  return range.min >= std::numeric_limits<std::int32_t>::min() &&
         range.max <= std::numeric_limits<std::int32_t>::max();
}

std::vector<ir::Symbol> axes_of(std::span<const Loop> loops) {
  std::vector<ir::Symbol> axes;
  for (const Loop& loop : loops) axes.push_back(loop.axis);
  return axes;
}

std::vector<ir::Index> indices_of(std::span<const Loop> loops) {
  std::vector<ir::Index> indices;
  for (const Loop& loop : loops) indices.emplace_back(loop.axis);
  return indices;
}

std::vector<ir::Index> extents_of(std::span<const Loop> loops) {
  std::vector<ir::Index> extents;
  for (const Loop& loop : loops) extents.push_back(loop.axis.extent());
  return extents;
}

ir::Index product(std::span<const ir::Index> factors) {
  ir::Index result = 1;
  for (const ir::Index& factor : factors) result = result * factor;
  return result;
}

ir::Index used_stride(const sched::Buffer& buffer, int d) {
  return ir::range_of(buffer.shape[d]).max > 1 ? buffer.strides[d] : 0;
}

Scope enter(const Scope& scope, const std::string& array, std::span<const Loop> loops) {
  Scope inner = scope;
  for (const Loop& loop : loops) {
    inner.place = Place{array, loop.axis.name()};
    inner.loops.push_back(loop.axis);
  }
  return inner;
}

void require(ir::Conditions& mask, const ir::Less& condition) {
  if (!ir::proves(condition, mask)) mask.push_back(condition);
}

ir::Conditions relaxed(const ir::Conditions& mask, const AxisTest& varies) {
  ir::Conditions result;
  for (const ir::Less& condition : mask) {
    const auto left = ir::interval_of(condition.left, varies);
    const auto right = ir::interval_of(condition.right, varies);
    if (left && right) require(result, {left->min, right->max});
  }
  return result;
}

std::optional<ir::Less> index_comparison(const ir::Expr& test) {
  const auto* apply = ir::as<ir::Apply>(test);
  if (apply == nullptr || (apply->op != ir::Op::less && apply->op != ir::Op::less_equal))
    return std::nullopt;
  std::vector<ir::Index> sides;
  for (const ir::Expr& side : apply->args) {
    const auto* constant = ir::as<ir::Constant>(side);
    if (const auto* number = ir::as<ir::IndexValue>(side)) {
      sides.push_back(number->index);
    } else if (constant != nullptr && side->type == Type::i64 && fits_32_bits(constant->integer)) {
      sides.emplace_back(constant->integer);
    } else {
      return std::nullopt;
    }
  }
  return ir::Less{sides[0], apply->op == ir::Op::less ? sides[1] : sides[1] + 1};
}

bool is_tensor(const ir::Program& program, const std::string& name) {
  return ir::find_input(program, name) != nullptr || ir::find_definition(program, name) != nullptr;
}

ir::Expr inline_funcs(const sched::Scheduled& scheduled, const ir::Expr& expr,
                      std::span<const sched::Staging> keep) {
  return ir::inline_reads(scheduled.program, expr, [&](const std::string& func) {
    const auto found = scheduled.funcs.find(func);
    return found != scheduled.funcs.end() && found->second.placement == sched::Placement::inlined &&
           std::ranges::find(keep, func, &sched::Staging::operand) == keep.end();
  });
}

void visit_reads(const ir::Expr& expr, const std::function<void(const ir::Read&)>& see) {
  ir::visit(expr, [&](const ir::Expr& node) {
    if (const auto* read = ir::as<ir::Read>(node)) see(*read);
  });
}

bool gathers(const ir::Expr& expr) {
  bool found = false;
  visit_reads(expr, [&](const ir::Read& read) {
    found |= !read.fill && std::ranges::any_of(read.indices, ir::is_data_dependent);
  });
  return found;
}

}  // namespace tw::cpu
