#include "schedules/tile/resources/pairs.h"

#include <algorithm>
#include <unordered_map>

#include "dsl/ir/number.h"
#include "schedules/analysis/whole_numbers.h"
#include "schedules/tile/ir/walk.h"

namespace tw::tile {
namespace {

using sched::holds_range;
using sched::whole_range;

/// A whole number of the form (shifted & mask) + varying + constant, where `shifted` has the next
/// element's code 16 bits higher. `varying` is an f32 that the two elements share, or null.
struct CodeField {
  Expr shifted;
  std::uint16_t mask = 0;
  Expr varying;
  std::int64_t constant = 0;
};

Expr whole_f32(std::int64_t number) { return ir::make_integer(Type::f32, number); }

Pair both_are(double number) { return {.value = ir::make_constant(Type::f32, number)}; }

Pair fma_of(const Pair& a, const Pair& b, const Pair& c) {
  return {.kind = Pair::Kind::fma, .operands = {a, b, c}};
}

/// Converts a small integer by adding it to the bits of 1.5 * 2^23, whose last place is worth 1.
Expr to_f32_by_bits(const Expr& integer) {
  const Expr bits =
      ir::make_apply(Type::i32, ir::Op::add,
                     {ir::make_cast(Type::i32, integer), ir::make_integer(Type::i32, 0x4b400000)});
  const Expr biased = ir::make_apply(Type::f32, ir::Op::bit_cast, {bits});
  return apply_f32(ir::Op::sub, {biased, whole_f32(3 << 22)});
}

class PairFinder {
 public:
  PairFinder(const Kernel& kernel, Type type, Symbol along)
      : kernel_(kernel), type_(type), along_(std::move(along)) {}

  /// `value`, rounded to the operand's type.
  Pair rounded(const Expr& value) {
    const ir::Apply* select = ir::as(value, ir::Op::select);
    if (select != nullptr && is_zero(select->args[2])) {
      const Expr bits = ir::make_apply(
          Type::u16, ir::Op::select,
          {select->args[0], ir::make_integer(Type::u16, 0xffff), ir::make_integer(Type::u16, 0)});
      return {Pair::Kind::masked, bits, {rounded(select->args[1])}};
    }
    if (const std::optional<Pair> pair = find(value, true)) return *pair;
    Pair each{.kind = Pair::Kind::each};
    each.value = with_pairs_taken_out(value, each.operands);
    return each;
  }

 private:
  /// Whether the two elements are sure to have the same `value`.
  [[nodiscard]] bool is_steady(const Expr& value) const {
    bool steady = true;
    ir::visit(value, [&](const Expr& node) {
      const std::vector<Index> indices = ir::indices_of(node);
      const auto index =
          std::ranges::find_if(indices, [&](auto& it) { return uses(it, along_.name()); });
      if (index == indices.end()) return;
      const auto* read = ir::as<ir::Read>(node);
      const auto is_lowest = [&](const Digit& digit) {
        return digit.dim == index - indices.begin() && digit.stride == 1 && digit.size % 2 == 0;
      };
      steady = steady && read != nullptr &&
               std::ranges::any_of(kernel_.tiles.at(read->tensor).layout->repeated, is_lowest);
    });
    return steady;
  }

  /// Whether the count of a shift is 16 more for the second element than for the first.
  [[nodiscard]] bool steps_by_16(const Expr& count) const {
    const ir::Apply* cast = ir::as(count, ir::Op::cast);
    const std::optional<Index> index = as_index(cast != nullptr ? cast->args[0] : count);
    if (!index || ir::range_of(*index).min < 0 || ir::range_of(*index).max > 31) return false;
    const Index first = 2 * Index(Symbol::axis("$pair", ceil_div(along_.extent(), 2)));
    const auto at = [&](const Index& k) { return ir::substitute(*index, {{along_.name(), k}}); };
    return at(first + 1) - at(first) == 16;
  }

  [[nodiscard]] std::optional<CodeField> field_in(const Expr& value) const {
    const auto* apply = ir::as<ir::Apply>(value);
    if (apply == nullptr) return {};
    const Expr& left = apply->args.front();
    const Expr& right = apply->args.back();
    if (apply->op == ir::Op::bit_and && value->type == Type::u32) {
      const ir::Apply* shift = ir::as(left, ir::Op::shift_right);
      const auto* mask = ir::as<ir::Constant>(right);
      if (shift == nullptr || mask == nullptr || mask->integer > 255 ||
          !is_steady(shift->args[0]) || !steps_by_16(shift->args[1])) {
        return {};
      }
      return CodeField{left, static_cast<std::uint16_t>(mask->integer)};
    }
    const bool converts = ir::kind_of(apply->op) == ir::OpKind::conversion;
    if (!converts && apply->op != ir::Op::add && apply->op != ir::Op::sub) return {};
    const std::optional<ir::Range> a = whole_range(left);
    std::optional<ir::Range> b = converts ? ir::Range{} : whole_range(right);
    if (b && apply->op == ir::Op::sub) b = {-b->max, -b->min};
    if (!a || !b || !holds_range(value->type, {a->min + b->min, a->max + b->max})) return {};
    std::optional<CodeField> field = field_in(left);
    if (!field || converts) return field;
    if (!is_steady(right) || !holds_range(Type::f32, *b)) return {};
    if (b->min == b->max) {
      field->constant += b->min;
    } else {
      const Expr before = field->varying ? field->varying : whole_f32(0);
      field->varying = apply_f32(apply->op, {before, ir::make_cast(Type::f32, right)});
    }
    return field;
  }

  /// `pair` plus the field's other terms and `more`, if the operand's type holds what is added.
  [[nodiscard]] std::optional<Pair> plus_rest(const Pair& pair, const CodeField& field,
                                              std::int64_t more) const {
    Expr rest = whole_f32(field.constant + more);
    if (field.varying) rest = apply_f32(ir::Op::add, {field.varying, rest});
    if (is_zero(rest)) return pair;
    const std::optional<ir::Range> range = whole_range(rest);
    if (!range || !holds_range(type_, *range)) return {};
    return fma_of(pair, both_are(1), {.value = rest});
  }

  [[nodiscard]] std::optional<Pair> number_in(const CodeField& field) const {
    int excess = 1 << ir::fraction_bits(type_);
    Pair pair{.kind = Pair::Kind::field, .value = field.shifted, .mask = field.mask};
    ir::store_real(type_, &pair.flips, excess);
    if (field.mask >= excess) {
      // A bf16 has room for 7 bits. The eighth picks -128 or -256, by the last bit of an exponent.
      const Pair top{Pair::Kind::field, field.shifted, {}, 0x80, 0xc380};
      pair.mask &= 0x7f;
      pair = fma_of(pair, both_are(1), top);
      excess = -128;
    }
    if (auto sum = plus_rest(pair, field, -excess)) return sum;
    return plus_rest(fma_of(pair, both_are(1), both_are(-excess)), field, 0);
  }

  /// Whether the operand's type has each value that `value` may take.
  [[nodiscard]] bool fits(const Expr& value) const {
    if (const auto* constant = ir::as<ir::Constant>(value); constant && ir::is_float(value->type))
      return ir::round_to(type_, constant->real) == constant->real;
    const std::optional<ir::Range> range = whole_range(value);
    return value->type == type_ || ir::is_float8(value->type) ||
           (range && holds_range(type_, *range));
  }

  /// A Pair that is exactly `value`, or if it `may_round`, is `value` rounded.
  std::optional<Pair> find(const Expr& value, bool may_round) {
    const auto* apply = ir::as<ir::Apply>(value);
    may_round = may_round || fits(value);
    if (may_round && ir::is_float(value->type) && is_steady(value)) return Pair{.value = value};
    if (apply == nullptr) return {};
    if (const auto field = may_round ? field_in(value) : std::nullopt) {
      if (auto pair = number_in(*field)) return pair;
    }
    const Expr& left = apply->args.front();
    const Expr& right = apply->args.back();
    if (ir::kind_of(apply->op) == ir::OpKind::conversion && ir::is_float(left->type)) {
      const bool keeps = value->type == type_ || value->type == Type::f32;
      return keeps && left->type != Type::f64 ? find(left, may_round) : std::nullopt;
    }
    const bool combines =
        apply->op == ir::Op::mul || apply->op == ir::Op::add || apply->op == ir::Op::sub;
    if (!combines || !may_round || value->type != Type::f32) return {};
    const std::optional<Pair> b = find(right, false);
    if (!b) return {};
    if (const std::optional<Pair> a = find(left, false)) {
      if (apply->op == ir::Op::mul) return fma_of(*a, *b, both_are(-0.0));
      return fma_of(*b, both_are(apply->op == ir::Op::add ? 1 : -1), *a);
    }
    const ir::Apply* product = apply->op == ir::Op::add ? ir::as(left, ir::Op::mul) : nullptr;
    const auto x = product != nullptr ? find(product->args[0], false) : std::nullopt;
    const auto y = x ? find(product->args[1], false) : std::nullopt;
    return y ? std::optional(fma_of(*x, *y, *b)) : std::nullopt;
  }

  /// Rewrites `value` to read from `pairs` what can be computed in pairs, and to convert other
  /// small integers by their bits.
  Expr with_pairs_taken_out(const Expr& value, std::vector<Pair>& pairs) {
    const auto* apply = ir::as<ir::Apply>(value);
    if (apply == nullptr || !ir::is_float(value->type) || is_steady(value)) return value;
    if (const auto known = rewritten_.find(value); known != rewritten_.end()) return known->second;
    std::vector<Expr> args = apply->args;
    const std::optional<ir::Range> whole = whole_range(args[0]);
    Expr result;
    if (const std::optional<Pair> pair = find(value, false)) {
      const Expr word = ir::make_variable(Type::u32, operand_name(pairs.size()));
      const Expr count = ir::make_cast(Type::u32, ir::make_index_value(Index(along_) % 2 * 16));
      const Expr half = ir::make_apply(Type::u32, ir::Op::shift_right, {word, count});
      pairs.push_back(*pair);
      result = ir::make_cast(
          value->type, ir::make_apply(type_, ir::Op::bit_cast, {ir::make_cast(Type::u16, half)}));
    } else if (apply->op == ir::Op::cast && !ir::is_float(args[0]->type) && whole &&
               holds_range(Type::i16, *whole) && holds_range(value->type, *whole) &&
               value->type != Type::f64) {
      result = ir::make_apply(value->type, ir::Op::narrow, {to_f32_by_bits(args[0])});
    } else {
      for (Expr& arg : args) arg = with_pairs_taken_out(arg, pairs);
      result = ir::make_apply(value->type, apply->op, std::move(args), value->where);
      if (apply->is_exact) result = ir::make_exact(result);
    }
    return rewritten_[value] = result;
  }

  const Kernel& kernel_;
  Type type_;
  Symbol along_;  ///< The dimension along which the two elements are neighbours.
  std::unordered_map<Expr, Expr, ir::ExprHash, ir::ExprSame> rewritten_;
};

}  // namespace

std::string operand_name(std::size_t n) { return "$halves" + std::to_string(n); }

std::optional<Pair> in_pairs(const Kernel& kernel, const Map& map) {
  const Tile& tile = kernel.tiles.at(map.to);
  if (!tile.packed || !ir::is_float(tile.type) || ir::bytes_of(tile.type) != 2) return {};
  const Digits& registers = map.domain.layout->offset;
  const auto is_code = [&](const Expr& read) {
    return !ir::is_float(read->type) && read->type != Type::boolean &&
           kernel.tiles.at(ir::as<ir::Read>(read)->tensor).shape == tile.shape;
  };
  if (registers.empty() || registers.front().stride != 1 || registers.front().size % 2 != 0 ||
      std::ranges::none_of(register_reads(map), is_code)) {
    return {};
  }
  return PairFinder(kernel, tile.type, map.domain.dims[registers.front().dim]).rounded(map.value);
}

}  // namespace tw::tile
