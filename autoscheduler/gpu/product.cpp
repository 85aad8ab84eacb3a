#include "autoscheduler/gpu/product.h"

#include <algorithm>
#include <ranges>

#include "schedules/buffers.h"
#include "schedules/tile/contraction.h"

namespace tw::autoscheduler::gpu {
namespace {

using ir::Expr;
using ir::Index;
using ir::Symbol;

bool uses(const Expr& value, const std::string& axis) {
  return tile::position_of(ir::symbols_of(value), axis) >= 0;
}

std::vector<const ir::Read*> all_reads(const Expr& value) {
  std::vector<const ir::Read*> reads;
  ir::visit(value, [&](const Expr& node) {
    if (const auto* read = ir::as<ir::Read>(node)) reads.push_back(read);
  });
  return reads;
}

/// The multiple of 16 by which `value` divides `axis` wherever it uses it, or 0.
std::int64_t period_along(const Expr& value, const Symbol& axis) {
  const std::int64_t extent = axis.extent().constant().value_or(0);
  for (std::int64_t groups = 2; groups * tile::kSlab <= extent; ++groups) {
    if (extent % (groups * tile::kSlab) != 0) continue;
    const Symbol within = Symbol::axis("$within", extent / groups);
    const Index position = Index(Symbol::axis("$group", groups)) * (extent / groups) + within;
    if (!uses(ir::substitute(value, {{axis.name(), position}}), within.name()))
      return extent / groups;
  }
  return 0;
}

/// How many elements of `read` are neighbours along `axes`, once they are fused.
int run_along(const sched::Buffer& buffer, const ir::Read& read, const std::vector<Symbol>& axes) {
  Index extent = 1;
  for (const Symbol& axis : axes) extent = extent * max(axis.extent(), 1);
  const Symbol fused = Symbol::axis("$fused", extent);
  ir::Substitution values;
  Index rest = fused;
  for (const Symbol& axis : std::views::reverse(axes)) {
    values[axis.name()] = &axis == axes.data() ? rest : rest % max(axis.extent(), 1);
    rest = rest / max(axis.extent(), 1);
  }
  Index offset;
  for (std::size_t d = 0; d < read.indices.size(); ++d)
    offset = offset + read.indices[d] * buffer.strides[d];
  const ir::Conditions mask = ir::unproved_bounds(read.indices, buffer.shape);
  return ir::contiguous_run(substitute(offset, values), ir::substitute(mask, values), fused,
                            16 / ir::bytes_of(buffer.type));
}

void describe(const sched::Scheduled& scheduled, const ir::Definition& definition,
              const Expr& value, Side& side) {
  const std::vector<const ir::Read*> reads = all_reads(value);
  Expr bare = value;
  while (ir::as(bare, ir::Op::narrow) != nullptr && bare->type == Type::tf32) {
    bare = ir::as<ir::Apply>(bare)->args[0];
  }
  side.bytes = ir::bytes_of(value->type);
  side.is_plain = ir::as<ir::Read>(bare) != nullptr;
  if (reads.empty()) return;
  side.operand = reads.front()->tensor;
  const std::vector<sched::Buffer> buffers = sched::buffers_of(scheduled);
  const auto buffer = std::ranges::find(buffers, side.operand, &sched::Buffer::name);
  if (buffer == buffers.end()) return;
  const Symbol& last = definition.axes[tile::position_of(definition.axes, side.axes.back().name)];
  const int by_depth = run_along(*buffer, *reads.front(), definition.reduction->axes);
  const int by_side = run_along(*buffer, *reads.front(), {last});
  side.along_depth = by_depth >= by_side;
  side.run = std::max(by_depth, by_side);
}

}  // namespace

std::optional<Product> product_of(const sched::Scheduled& scheduled, const Work& work) {
  const ir::Definition& definition = *work.definition;
  const ir::Apply* product = ir::as(work.values.front(), ir::Op::mul);
  constexpr double kLeastDepth = 8;
  if (!definition.reduction || definition.reduction->combiner.kind != ir::Combiner::Kind::sum ||
      product == nullptr || work.terms() < kLeastDepth) {
    return {};
  }
  Product result{.depth = positions(reduced_axes(work))};
  std::array<Expr, 2> values = {product->args[0], product->args[1]};
  if (const auto factors =
          tile::matrix_factors(definition, work.values.front(), scheduled.target)) {
    values = factors->sides;
    result.on_tensor_cores = true;
  }
  std::size_t last_side = 1;
  for (const Axis& axis : kept_axes(work)) {
    const Symbol& symbol = definition.axes[tile::position_of(definition.axes, axis.name)];
    std::array used = {uses(values[0], axis.name), uses(values[1], axis.name)};
    for (std::size_t side = 0; side < 2 && used[0] && used[1]; ++side) {
      if (!result.sides.at(side).axes.empty()) continue;
      result.sides.at(side).period = period_along(values.at(1 - side), symbol);
      used.at(1 - side) = result.sides.at(side).period == 0;
    }
    const std::size_t side = used[0] ? 0 : 1;
    if (used[0] == used[1] ||
        (result.sides.at(side).period != 0 && !result.sides.at(side).axes.empty())) {
      result.batch.push_back(axis);
      continue;
    }
    result.sides.at(side).axes.push_back(axis);
    last_side = side;
  }
  for (std::size_t side = 0; side < 2; ++side) {
    if (positions(result.sides.at(side).axes) == 1) return {};
    describe(scheduled, definition, values.at(side), result.sides.at(side));
  }
  if (last_side == 0) std::swap(result.sides[0], result.sides[1]);
  return result;
}

}  // namespace tw::autoscheduler::gpu
