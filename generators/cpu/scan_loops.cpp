#include "generators/cpu/scan_loops.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "generators/cpu/indices.h"

namespace tw::cpu {
namespace {

/// Whether `node` would mean something else on float64 operands, rather than just be more accurate.
bool depends_on_width(const ir::Expr& node) {
  const auto* apply = ir::as<ir::Apply>(node);
  return apply != nullptr && (ir::kind_of(apply->op) == ir::OpKind::conversion ||
                              ir::kind_of(apply->op) == ir::OpKind::bit_cast);
}

ir::Expr in_float64(const ir::Expr& value) {
  return ir::rewrite(value, [](const ir::Expr& node) {
    if (node->type != Type::f32) return node;
    if (const auto* constant = ir::as<ir::Constant>(node))
      return ir::make_constant(Type::f64, static_cast<float>(constant->real));
    if (const auto* operand = ir::as<ir::Variable>(node))
      return ir::make_variable(Type::f64, operand->name);
    const ir::Apply& apply = *ir::as<ir::Apply>(node);
    return ir::make_apply(Type::f64, apply.op, apply.args, node->where);
  });
}

ir::Combiner widened(ir::Combiner combiner) {
  bool rounds = false;
  bool may_widen = true;
  for (const ir::Expr& merged : combiner.merged) {
    ir::visit(merged, [&](const ir::Expr& node) {
      rounds =
          rounds || ir::as(node, ir::Op::add) != nullptr || ir::as(node, ir::Op::mul) != nullptr;
      may_widen = may_widen && !depends_on_width(node);
    });
  }
  combiner.kind = ir::Combiner::Kind::custom;  // A sum of products would pass for a contraction.
  if (!rounds || !may_widen) return combiner;
  for (ir::Expr& identity : combiner.identity) identity = in_float64(identity);
  for (ir::Expr& merged : combiner.merged) merged = in_float64(merged);
  return combiner;
}

}  // namespace

ScanLoops::ScanLoops(const ir::Definition& func, const FuncLoops& loops,
                     const SourceLocation& where)
    : func_(func),
      loops_(loops),
      axis_(func.axes[ir::cumulative_of(func)->dimension]),
      position_(loops.axes.at(axis_.name())) {
  const auto refuse = [&](const std::string& advice) {
    throw ScheduleError(
        fmt::format("{} is cumulative along {}, so the CPU must visit that axis in order. {}",
                    func.name, axis_.name(), advice),
        where);
  };
  ir::Index counted;
  for (const FuncLoop& loop : loops.loops) {
    if (!is_along(loop.loop)) continue;
    if (loop.loop.kind == Loop::Kind::parallel)
      refuse("To share a row among threads, use rfactor.");
    counted = counted * loop.loop.axis.extent() + loop.loop.axis;
  }
  if (counted != position_) {
    refuse(
        "Do not fuse the axis or reorder its parts, and split it by factors that divide each "
        "other.");
  }
  const std::span<const FuncLoop> all = loops.loops;
  const auto first = std::ranges::find_if(
      all, [&](const FuncLoop& loop) { return is_along(loop.loop) || loop.is_lane; });
  outer = {all.begin(), first};
  inner = {first, all.end()};
}

bool ScanLoops::is_along(const Loop& loop) const { return ir::uses(position_, loop.axis.name()); }

std::vector<Loop> ScanLoops::across() const {
  std::vector<Loop> loops = plain(inner);
  std::erase_if(loops, [&](const Loop& loop) { return is_along(loop); });
  return loops;
}

bool ScanLoops::has_vectors_along() const {
  return std::ranges::any_of(
      inner, [&](const FuncLoop& loop) { return loop.is_lane && is_along(loop.loop); });
}

std::vector<ir::Index> ScanLoops::indices_at(int offset) const {
  std::vector<ir::Index> indices = indices_of(across());
  indices.insert(has_vectors_along() ? indices.end() : indices.begin(), position_ + offset);
  return indices;
}

Array ScanLoops::running_results(const std::string& name, const Scope& scope) const {
  const ir::Combiner combiner = widened(func_.reduction->combiner);
  Array running{.name = name, .scope = scope, .shape = extents_of(across())};
  for (const ir::Expr& identity : combiner.identity) running.types.push_back(identity->type);
  const auto dimension = has_vectors_along() ? std::ssize(running.shape) : 0;
  running.shape.insert(running.shape.begin() + dimension, axis_.extent() + 1);

  Sweep start{.loops = across(), .indices = indices_at(0), .values = combiner.identity};
  start.indices[dimension] = 0;
  Sweep steps{.loops = plain(inner),
              .mask = loops_.mask,
              .indices = indices_at(1),
              .combiner = combiner,
              .previous = indices_at(0)};
  for (Loop& loop : steps.loops) {
    if (is_along(loop) && has_vectors_along()) loop.kind = Loop::Kind::serial;
  }
  running.sweeps = {start, steps};
  return running;
}

}  // namespace tw::cpu
