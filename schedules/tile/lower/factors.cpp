#include "schedules/tile/lower/factors.h"

#include <fmt/core.h>

#include <algorithm>

#include "schedules/analysis/products.h"
#include "schedules/analysis/quantised.h"
#include "schedules/analysis/whole_numbers.h"
#include "schedules/tile/ir/walk.h"

namespace tw::tile {
namespace {

/// `value` as it was before it was widened, if narrowing it again loses nothing.
Expr unwidened(const Expr& value) {
  const auto* apply = ir::as<ir::Apply>(value);
  if (apply == nullptr) return value;
  if (apply->op == ir::Op::cast) {
    const Type from = apply->args[0]->type;
    const bool widens =
        value->type == Type::i32 ? from == Type::i8 : ir::arithmetic_type(from) == value->type;
    return widens ? apply->args[0] : value;
  }
  const bool picks =
      apply->op == ir::Op::select || apply->op == ir::Op::min || apply->op == ir::Op::max;
  if (!picks) return value;
  const Expr& left = apply->args[apply->args.size() - 2];
  const Expr& right = apply->args.back();
  const Expr narrow = unwidened(is_zero(left) ? right : left);
  const auto fits = [&](const Expr& e) { return is_zero(e) || unwidened(e)->type == narrow->type; };
  if (narrow->type == value->type || !fits(left) || !fits(right)) return value;
  if (apply->op == ir::Op::select && is_zero(right)) {
    return ir::make_apply(narrow->type, ir::Op::select,
                          {apply->args[0], narrow, ir::make_constant(narrow->type, 0)});
  }
  return ir::make_cast(narrow->type, value);
}

/// The 8-bit float of which `value` is a wider copy, or null.
Expr float8_in(const Expr& value) {
  Expr narrow = unwidened(value);
  if (ir::is_float8(narrow->type)) return narrow;
  const auto* apply = ir::as<ir::Apply>(narrow);
  const bool converts = apply != nullptr && ir::kind_of(apply->op) == ir::OpKind::conversion;
  // Of a maximum, `narrow` is a conversion of `value` itself.
  const bool goes_on = converts && ir::is_float(narrow->type) && apply->args[0] != value;
  return goes_on ? float8_in(apply->args[0]) : nullptr;
}

/// `factor` of the sum `definition` as a value of the 16-bit `type`, or null if that could round.
Expr without_loss(Type type, const Expr& factor, const ir::Definition& definition) {
  if (Expr narrow = unwidened(factor); narrow->type == type) return narrow;
  if (const Expr byte = float8_in(factor)) return ir::make_cast(type, byte);
  if (!sched::quantised_read(definition, factor)) return nullptr;
  const std::optional<ir::Range> range = sched::whole_range(factor);
  return range && sched::holds_range(type, *range) ? ir::make_cast(type, factor) : nullptr;
}

std::optional<Factors> in_one_type(const ir::Definition& definition, const sched::FactorPair& pair,
                                   const sched::Gpu& gpu) {
  const auto is_taken = [&](Type type) { return !matrix_instructions(gpu, type).empty(); };
  const std::array bytes = {float8_in(pair[0]), float8_in(pair[1])};
  if (bytes[0] && bytes[1] && is_taken(bytes[0]->type)) return Factors{bytes, bytes[0]->type};
  const std::array sides = {unwidened(pair[0]), unwidened(pair[1])};
  const Type first = sides[0]->type;
  if (sides[1]->type == first && is_taken(first)) return Factors{sides, first};
  for (const Type type : {Type::f16, Type::bf16}) {
    const bool is_wanted =
        first == type || sides[1]->type == type || (type == Type::f16 && (bytes[0] || bytes[1]));
    if (!is_wanted || !is_taken(type)) continue;
    const std::array both = {without_loss(type, pair[0], definition),
                             without_loss(type, pair[1], definition)};
    if (both[0] && both[1]) return Factors{both, type};
  }
  return {};
}

/// Appends the operands of a tree of f32 multiplications to `leaves`. With `skips_narrows`, the
/// tree goes on through the roundings that the algorithm lets a back end skip.
void add_multiplicands(const Expr& value, bool skips_narrows, std::vector<Expr>& leaves) {
  constexpr std::size_t kMostLeaves = 8;
  const ir::Apply* narrow = skips_narrows ? ir::as(unwidened(value), ir::Op::narrow) : nullptr;
  const bool skips = narrow != nullptr && !ir::is_float8(unwidened(value)->type);
  const Expr& inner = skips ? narrow->args[0] : value;
  const ir::Apply* product = inner->type == Type::f32 ? ir::as(inner, ir::Op::mul) : nullptr;
  if (product == nullptr || leaves.size() > kMostLeaves) return leaves.push_back(value);
  for (const Expr& arg : product->args) add_multiplicands(arg, skips_narrows, leaves);
}

/// Takes for scales those of `leaves` that are constant over blocks, if that leaves two.
std::optional<Factors> with_scales_apart(const ir::Definition& definition,
                                         const std::vector<Expr>& leaves, const sched::Gpu& gpu) {
  std::vector<Expr> sides;
  Expr scale;
  std::int64_t block = sched::kLongestBlock;
  for (const Expr& leaf : leaves) {
    const std::int64_t length = sched::block_length(leaf, definition.reduction->axes);
    if (length == 1) {
      sides.push_back(leaf);
      continue;
    }
    scale = scale ? apply_f32(ir::Op::mul, {scale, leaf}) : leaf;
    block = std::min(block, length);
  }
  if (sides.size() != 2) return {};
  std::optional<Factors> factors = in_one_type(definition, {sides[0], sides[1]}, gpu);
  if (!factors || block * ir::bytes_of(factors->type) < kDepthBytes) return {};
  factors->scale = scale;
  factors->block = block;
  return factors;
}

}  // namespace

std::optional<Factors> matrix_factors(const ir::Definition& definition, const Expr& value,
                                      const sched::Target& target) {
  const std::optional<sched::FactorPair> product = sched::summed_factors(definition, value);
  if (!product) return {};
  // 8-bit floats stay as they are, even if the algorithm scales them in a type of the tensor cores.
  std::vector<Expr> leaves;
  add_multiplicands(value, true, leaves);
  const auto is_float8 = [](const Expr& leaf) { return float8_in(leaf) != nullptr; };
  if (leaves.size() > 2 && std::ranges::count_if(leaves, is_float8) >= 2) {
    if (auto factors = with_scales_apart(definition, leaves, target.gpu)) return factors;
  }
  if (auto factors = in_one_type(definition, *product, target.gpu)) return factors;
  leaves.clear();
  add_multiplicands(value, false, leaves);
  const auto is_short = [](const Expr& leaf) { return ir::bytes_of(unwidened(leaf)->type) < 4; };
  if (leaves.size() <= 2 || std::ranges::none_of(leaves, is_short)) return {};
  return with_scales_apart(definition, leaves, target.gpu);
}

Factors split_product(const ir::Definition& definition, const Expr& value,
                      const sched::Target& target, const SourceLocation& where) {
  if (const std::optional<Factors> factors = matrix_factors(definition, value, target))
    return *factors;
  const std::optional<sched::FactorPair> product = sched::summed_factors(definition, value);
  if (!product) {
    throw ScheduleError(fmt::format("{0}.tensorize: {0} is not a sum of a product of two "
                                    "expressions.\nMove other terms and factors out of the sum.",
                                    definition.name),
                        where);
  }
  std::string types;
  for (const Type type :
       {Type::f16, Type::bf16, Type::tf32, Type::i8, Type::f8e4m3, Type::f8e5m2}) {
    if (matrix_instructions(target.gpu, type).empty()) continue;
    types += fmt::format("{}{}", types.empty() ? "" : ", ", ir::name_of(type));
  }
  throw ScheduleError(
      fmt::format("{}.tensorize: the factors are {} and {}, but tensor cores on {} take two of one "
                  "type: {}.\nWrap a factor in narrow(type, ...) to allow rounding it.",
                  definition.name, ir::name_of(unwidened(product->front())->type),
                  ir::name_of(unwidened(product->back())->type), target.architecture, types),
      where);
}

}  // namespace tw::tile
