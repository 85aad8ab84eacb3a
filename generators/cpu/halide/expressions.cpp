#include "generators/cpu/halide/expressions.h"

#include <algorithm>

#include "generators/cpu/halide/operations.h"
#include "generators/cpu/indices.h"

namespace tw::cpu {
namespace {

using Halide::cast;

// Defined in hooks.c.
HalideExtern_2(int, halide_report_failure, void*, int);

constexpr int kLargestUnnamed = 64;

bool moves(const ir::Index& index) {
  return uses(index, [](const ir::Symbol&) { return true; });
}

/// Whether Halide can bound `index` by itself.
bool is_simple(const ir::Index& index) {
  return std::ranges::all_of(index.terms(), [](const ir::Term& term) {
    return std::ranges::all_of(term.factors, [](const ir::Atom& atom) {
      if (atom.kind == ir::Atom::Kind::opaque) return false;
      const bool divides = atom.kind == ir::Atom::Kind::div || atom.kind == ir::Atom::Kind::mod;
      if (divides && !(atom.operands[1].constant() && fits_32_bits(atom.operands[0]))) return false;
      return std::ranges::all_of(atom.operands, is_simple);
    });
  });
}

}  // namespace

Translator::Translator(Environment& environment, std::map<std::string, Expr> loops,
                       std::optional<std::vector<Halide::Var>> vars)
    : environment_(environment),
      loops_(std::move(loops)),
      floats_(environment.zero(), std::move(vars)) {}

Expr Translator::value(const ir::Expr& expr) { return Halide::strict_float(translate(expr).expr); }

Expr Translator::operand(const ir::Expr& expr) {
  const bool is_load = ir::as<ir::Read>(expr) != nullptr;
  return is_load ? value(expr) : floats_.hide(value(expr));
}

Expr Translator::index(const ir::Index& index) { return index_as(Halide::Int(32), index); }

std::vector<Expr> Translator::subscripts(const std::vector<ir::Index>& indices,
                                         const std::vector<ir::Index>& shape) {
  std::vector<Expr> result;
  for (std::size_t d = 0; d < indices.size(); ++d) {
    result.push_back(index(indices[d]));
    if (is_simple(indices[d])) continue;
    result.back() = Halide::unsafe_promise_clamped(result.back(), 0, index(shape[d] - 1));
  }
  return result;
}

Expr Translator::condition(const ir::Less& less) {
  const Halide::Type type =
      Halide::Int(can_be_narrow(less.left) && can_be_narrow(less.right) ? 32 : 64);
  return index_as(type, less.left) < index_as(type, less.right);
}

// Whether `index` can be computed in 32 bits. Halide partitions loops and proves vectors dense only
// for 32-bit indices. So a sum of loop variables uses 32 bits even if its sizes have no bound, and
// each call checks that it fits.
bool Translator::can_be_narrow(const ir::Index& index) {
  if (fits_32_bits(index)) return true;
  if (ir::is_data_dependent(index)) return false;
  const bool has_product = std::ranges::any_of(
      index.terms(), [](const ir::Term& term) { return term.factors.size() > 1; });
  const auto bounds = ir::interval_of(index, [](const ir::Symbol&) { return true; });
  if (has_product || !bounds) return false;
  const auto may_fit = [](const ir::Index& end) { return !end.constant() || fits_32_bits(end); };
  if (!may_fit(bounds->min) || !may_fit(bounds->max)) return false;
  environment_.require_32_bits(bounds->max);
  environment_.require_32_bits(-bounds->min);
  return true;
}

Expr Translator::index_as(Halide::Type type, const ir::Index& index) {
  const bool has_wide_constant =
      !fits_32_bits(index.offset()) || std::ranges::any_of(index.terms(), [](const auto& t) {
        return !fits_32_bits(t.coefficient);
      });
  if (type.bits() == 32 && has_wide_constant) return cast(type, index_as(Halide::Int(64), index));
  Expr sum = cast(type, Expr(index.offset()));
  for (const ir::Term& term : index.terms()) {
    Expr product = atom_as(type, term.factors[0]);
    for (std::size_t i = 1; i < term.factors.size(); ++i) product *= atom_as(type, term.factors[i]);
    sum += term.coefficient == 1 ? product : product * cast(type, Expr(term.coefficient));
  }
  return sum;
}

Expr Translator::atom_as(Halide::Type type, const ir::Atom& atom) {
  using Kind = ir::Atom::Kind;
  if (atom.symbol) {
    const ir::Symbol& symbol = *atom.symbol;
    return cast(type, symbol.is_axis() ? loops_.at(symbol.name()) : environment_.size(symbol));
  }
  if (atom.kind == Kind::opaque) {
    const Expr data = value(atom.value);
    // Halide would clamp a u32 in its own type, and then lose the bounds in the cast to an index.
    const bool is_hidden = atom.value->type == Type::u32;
    return cast(type, is_hidden ? floats_.hide(cast<std::int64_t>(data)) : data);
  }
  const ir::Index& left = atom.operands[0];
  const ir::Index& right = atom.operands[1];
  const bool divides = atom.kind == Kind::div || atom.kind == Kind::mod;
  const bool narrow = divides ? fits_32_bits(left) || left.symbol() : can_be_narrow(left);
  const Halide::Type inner = Halide::Int(narrow && can_be_narrow(right) ? 32 : 64);
  Expr a = index_as(inner, left);
  Expr b = index_as(inner, right);
  if (divides) return cast(type, atom.kind == Kind::div ? a / b : a % b);
  // A clamp rarely takes effect, and likely() lets Halide peel off the iterations where it does.
  if (moves(left) && !moves(right)) a = Halide::likely(a);
  if (moves(right) && !moves(left)) b = Halide::likely(b);
  return cast(type, atom.kind == Kind::min ? Halide::min(a, b) : Halide::max(a, b));
}

const Translator::Translated& Translator::translate(const ir::Expr& expr) {
  if (const auto found = done_.find(expr); found != done_.end()) return found->second;
  Translated result;
  if (const auto* constant = ir::as<ir::Constant>(expr)) {
    result.expr = constant_of(floats_, expr->type, *constant);
  } else if (const auto* number = ir::as<ir::IndexValue>(expr)) {
    const Halide::Type type = Halide::Int(fits_32_bits(number->index) ? 32 : 64);
    result.expr = cast<std::int64_t>(index_as(type, number->index));
  } else if (const auto* variable = ir::as<ir::Variable>(expr)) {
    const auto bound = variables_.find(variable->name);
    const Type given = ir::arithmetic_type(expr->type);
    result.expr =
        bound != variables_.end()
            ? bound->second
            : convert(floats_, environment_.scalar(variable->name, given), given, expr->type);
  } else if (const auto* read = ir::as<ir::Read>(expr)) {
    result = {translate(expr, *read), 4};
  } else {
    result = translate(expr, std::get<ir::Apply>(expr->what));
  }
  if (result.size > kLargestUnnamed) result = {floats_.keep(result.expr)};
  return done_[expr] = result;
}

Expr Translator::translate(const ir::Expr& expr, const ir::Read& read) {
  if (read.tensor == kReportFailure) {
    // Each user_context_value() makes a new parameter, and a pipeline may have only one of that
    // name.
    static const Expr context = Halide::user_context_value();
    // A call spills every vector register, so a valid index must not make one.
    using Halide::Internal::Call;
    const Expr failure = index(read.indices[0]);
    return Call::make(failure.type(), Call::if_then_else,
                      {failure == 0, 0, halide_report_failure(context, failure)},
                      Call::PureIntrinsic);
  }
  const std::vector<Expr> indices = subscripts(read.indices, environment_.shape_of(read.tensor));
  const Expr element = environment_.element(read, indices, loops_);
  if (expr->type == Type::boolean) return element != 0;
  return environment_.is_relaxed(read.tensor) ? floats_.hide(element) : element;
}

Translator::Translated Translator::translate(const ir::Expr& expr, const ir::Apply& apply) {
  const ir::Expr& first = apply.args[0];
  if (apply.op == ir::Op::cast || apply.op == ir::Op::narrow) {
    const ir::Apply* narrow = ir::as(first, ir::Op::narrow);
    const bool skip = narrow != nullptr && ir::is_float(expr->type) && ir::is_float(first->type);
    const ir::Expr& source = skip ? narrow->args[0] : first;
    const Translated& from = translate(source);
    const bool unrounded = apply.op == ir::Op::narrow && expr->type == Type::tf32;
    return {convert(floats_, from.expr, source->type, unrounded ? Type::f32 : expr->type),
            from.size + 8};
  }
  if (apply.op == ir::Op::bit_cast) {
    const Translated& from = translate(first);
    return {floats_.hide(Halide::reinterpret(stored_type(expr->type), from.expr)), from.size + 2};
  }
  if (const auto less = index_comparison(expr)) return {Halide::likely(condition(*less)), 4};
  std::vector<Expr> args;
  int size = 1;
  for (const ir::Expr& arg : apply.args) {
    args.push_back(translate(arg).expr);
    size += translate(arg).size;
  }
  // Halide refuses to divide by a constant zero, even a float.
  const bool divides =
      apply.op == ir::Op::div || ir::kind_of(apply.op) == ir::OpKind::whole_division;
  const auto* divisor = ir::as<ir::Constant>(apply.args.back());
  if (divides && ir::is_float(expr->type) && divisor != nullptr && divisor->real == 0)
    args.back() = floats_.hide(args.back());
  // Code such as floor(log(n) / log(2)) depends on a logarithm's last digit, so an exact logarithm
  // is computed in float64, by libm.
  if (apply.is_exact && (apply.op == ir::Op::log || apply.op == ir::Op::log2)) {
    const Expr wide =
        apply_op(floats_, apply.op, {convert(floats_, args[0], expr->type, Type::f64)});
    return {convert(floats_, wide, Type::f64, expr->type), size};
  }
  const bool repeats = apply.op == ir::Op::min || apply.op == ir::Op::max ||
                       apply.op == ir::Op::abs || apply.op == ir::Op::less_equal;
  return {apply_op(floats_, apply.op, args), repeats ? 4 * size : size};
}

}  // namespace tw::cpu
