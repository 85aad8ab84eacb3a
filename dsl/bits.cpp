#include "dsl/bits.h"

#include <fmt/core.h>

#include <algorithm>

#include "dsl/front/value.h"
#include "dsl/ir/arithmetic.h"
#include "dsl/maths.h"

namespace tw {
namespace {

// A longer shift of an index packs bits and may overflow, which index arithmetic does not allow.
constexpr std::int64_t kLongestIndexShift = 16;

void require_integer(std::string_view what, const Operand& x) {
  if (!ir::is_float(x.type()) && x.type() != boolean) return;
  throw AlgorithmError(
      fmt::format("{} takes integers, but {} is {}. Convert it with {}.", what, x.to_string(),
                  ir::name_of(x.type()), x.type() == boolean ? "cast" : "cast or bit_cast"),
      x.where);
}

// Applies `op` to integers of `type`. If all operands are literals, so is the result.
Expr on_bits(ir::Op op, Type type, const std::vector<Expr>& args, const Caller& where) {
  std::vector<ir::Expr> nodes;
  nodes.reserve(args.size());
  for (const Expr& arg : args) nodes.push_back(front::converted(arg, type));
  if (!std::ranges::all_of(args, [](const Expr& arg) { return arg.value().weak; })) {
    return front::derive(ir::make_apply(type, op, std::move(nodes), where), args, where);
  }
  return ir::apply_op(op, type, *ir::as<ir::Constant>(nodes.front()),
                      *ir::as<ir::Constant>(nodes.back()))
      .integer;
}

// Returns a count that shifts as `count` does, and still does so once converted to `type`. A count
// of 256 would otherwise become 0 in u8.
Expr count_in(Type type, const Operand& count) {
  const int width = 8 * ir::bytes_of(type);
  if (ir::bytes_of(count.type()) <= ir::bytes_of(type)) return count;
  if (const std::optional<double> fixed = front::number_of(count)) {
    return *fixed < 0 || *fixed > width ? width : static_cast<int>(*fixed);
  }
  return select((count < 0) | (count > width), width, count);
}

Expr shifted(ir::Op op, const Operand& x, const Operand& count) {
  require_integer("a shift", x);
  require_integer("a shift", count);
  const std::optional<ir::Index> places = front::plain_index(count);
  const std::int64_t fixed = places ? places->constant().value_or(-1) : -1;
  if (front::plain_index(x) && fixed >= 0) {
    if (op == ir::Op::shift_right && fixed <= 32) return floor_div(x, std::int64_t{1} << fixed);
    if (fixed <= kLongestIndexShift) return x * (std::int64_t{1} << fixed);
  }
  const Type type = x.value().weak ? count.type() : x.type();
  return on_bits(op, type, {x, count_in(type, count)}, x.where);
}

// The type in which the literal `x` has as many bits as `to`.
Type type_of_literal(const Expr& x, Type to) {
  if (ir::is_float(x.type())) return ir::bytes_of(to) == 8 ? f64 : f32;
  if (!ir::is_float(to)) return to;
  if (ir::is_float8(to)) return u8;
  return ir::bytes_of(to) == 2 ? u16 : ir::bytes_of(to) == 4 ? u32 : i64;
}

}  // namespace

Expr operator<<(const Operand& x, const Operand& count) {
  return shifted(ir::Op::shift_left, x, count);
}

Expr operator>>(const Operand& x, const Operand& count) {
  return shifted(ir::Op::shift_right, x, count);
}

Expr bit_cast(Type type, const Operand& x) {
  const Type from = x.value().weak ? type_of_literal(x, type) : x.type();
  const auto refuse = [&](const std::string& why) {
    throw AlgorithmError(fmt::format("bit_cast cannot turn {}, which is {}, into {}: {}.",
                                     x.to_string(), ir::name_of(from), ir::name_of(type), why),
                         x.where);
  };
  if (from == boolean || type == boolean) refuse("bool has no fixed bits. Use cast");
  if (from == tf32 || type == tf32) refuse("tf32 has no fixed bits. Go through f32");
  if (ir::bytes_of(from) != ir::bytes_of(type)) {
    refuse(fmt::format("their widths are {} and {} bits. Use cast first", 8 * ir::bytes_of(from),
                       8 * ir::bytes_of(type)));
  }
  // A round trip through a float could change the bits of a NaN, so it is skipped.
  ir::Expr given = x.value().node;
  while (const ir::Apply* rule = ir::as(given, ir::Op::differentiate_as))
    given = ir::Expr(rule->args[0]);
  const ir::Apply* earlier = ir::as(given, ir::Op::bit_cast);
  if (earlier != nullptr && !ir::is_float(earlier->args[0]->type)) {
    return bit_cast(type, {front::derive(earlier->args[0], {x}, x.where), x.where});
  }
  const Expr source = front::derive(front::converted(x, from), {x}, x.where);
  // Between integers of one width, a cast already keeps the bits.
  if (from == type || !(ir::is_float(from) || ir::is_float(type))) {
    return cast(type, {source, x.where});
  }
  return front::derive(ir::make_apply(type, ir::Op::bit_cast, {source.value().node}, x.where),
                       {source}, x.where);
}

Expr mul_high(const Operand& a, const Operand& b) {
  require_integer("mul_high", a);
  require_integer("mul_high", b);
  return on_bits(ir::Op::mul_high, front::common_type({a, b}), {a, b}, a.where);
}

Expr popcount(const Operand& x) {
  require_integer("popcount", x);
  return on_bits(ir::Op::popcount, x.type(), {x}, x.where);
}

}  // namespace tw
