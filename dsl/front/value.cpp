#include "dsl/front/value.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "dsl/front/nesting.h"
#include "dsl/ir/check.h"

namespace tw::front {
namespace {

// Two Axes with the same name and extent count as one, as do two Dims with the same name and sizes.
bool interchangeable(const Declaration& a, const Declaration& b) {
  if (a.kind != b.kind || !a.symbol) return false;
  const ir::Symbol& x = *a.symbol;
  const ir::Symbol& y = *b.symbol;
  if (x.is_axis()) return x.extent() == y.extent();
  return x.range().min == y.range().min && x.range().max == y.range().max &&
         x.multiple_of() == y.multiple_of() && a.typical == b.typical;
}

// PyTorch's promotion category: 0 for bool, 1 for integers and 2 for floats.
int category_of(Type type) { return ir::is_float(type) ? 2 : type == boolean ? 0 : 1; }

Type promote(Type a, Type b) {
  const auto [low, high] = std::minmax(b, a, [](Type x, Type y) { return ir::is_wider(y, x); });
  // Signed with unsigned gives the narrowest type that holds both.
  if (category_of(low) == 1 && !ir::is_float(high) &&
      ir::is_unsigned(low) != ir::is_unsigned(high)) {
    const Type natural = ir::is_unsigned(low) ? low : high;
    return ir::wider_of(high, natural == u8 ? i16 : natural == u16 ? i32 : i64);
  }
  if (low != high && ir::is_float(low)) return ir::wider_of(high, f32);
  return high;
}

// Converts i64 arithmetic to index arithmetic. In `start + i`, only the scalar `start` becomes an
// opaque term, so analyses still see that the index has stride 1 along i.
ir::Index index_from(const ir::Expr& node) {
  if (const auto* value = ir::as<ir::IndexValue>(node)) return value->index;
  if (const auto* constant = ir::as<ir::Constant>(node)) return constant->integer;
  const auto* apply = ir::as<ir::Apply>(node);
  if (apply == nullptr || node->type != i64) return ir::Index::opaque(node);
  const auto arg = [&](int n) { return index_from(apply->args[n]); };
  switch (apply->op) {
    case ir::Op::add: return arg(0) + arg(1);
    case ir::Op::sub: return arg(0) - arg(1);
    case ir::Op::mul: return arg(0) * arg(1);
    case ir::Op::cast:
      return category_of(apply->args[0]->type) == 1 ? arg(0) : ir::Index::opaque(node);
    default: return ir::Index::opaque(node);
  }
}

// The deleter of declarations. Each Func owns the Funcs that it reads, so recursive destruction of
// a deep model would overflow the stack. Nested deletions are queued instead.
void release(Declaration* declaration) {
  thread_local std::vector<std::unique_ptr<Declaration>>* queue = nullptr;
  if (queue != nullptr) {
    queue->emplace_back(declaration);
    return;
  }
  std::vector<std::unique_ptr<Declaration>> pending;
  pending.emplace_back(declaration);
  queue = &pending;
  while (!pending.empty()) {
    const std::unique_ptr<Declaration> next = std::move(pending.back());
    pending.pop_back();
  }
  queue = nullptr;
}

}  // namespace

std::shared_ptr<Declaration> declare(Declaration::Kind kind, const std::string& name,
                                     const SourceLocation& where) {
  static std::atomic<std::uint64_t> unnamed = 0;
  const bool anonymous = kind == Declaration::Kind::func && name.empty();
  if (!anonymous) ir::check_identifier(name, where);
  std::shared_ptr<Declaration> declaration(std::make_unique<Declaration>().release(), release);
  declaration->kind = kind;
  declaration->key = anonymous ? fmt::format("#{}", unnamed++) : name;
  declaration->where = where;
  return declaration;
}

bool is_named(const Declaration& declaration) { return !declaration.key.starts_with('#'); }

std::string describe(const Declaration& declaration) {
  constexpr std::array kKinds = {"Axis", "Dim", "Scalar", "Input", "Func"};
  if (!is_named(declaration)) return fmt::format("the Func of line {}", declaration.where.line);
  const char* kind = kKinds.at(static_cast<std::size_t>(declaration.kind));
  return fmt::format("the {} {}", declaration.is_weight ? "Weight" : kind, declaration.key);
}

void add_use(Uses& uses, const std::shared_ptr<const Declaration>& used,
             const SourceLocation& where) {
  const Declaration& known = *uses.emplace(used->key, used).first->second;
  if (&known == used.get() || interchangeable(known, *used)) return;
  throw AlgorithmError(
      fmt::format("{} of line {} and {} of line {} have the same name. Rename one of them.",
                  describe(known), known.where.line, describe(*used), used->where.line),
      where);
}

Uses uses_of(const std::vector<Expr>& exprs, const SourceLocation& where) {
  Uses uses;
  for (const Expr& expr : exprs) {
    for (const auto& [key, used] : expr.value().uses) add_use(uses, used, where);
  }
  return uses;
}

Expr derive(ir::Expr node, const std::vector<Expr>& sources, const SourceLocation& where) {
  const std::int64_t nesting = nesting_of(node, sources, where);
  return Expr(Value{.node = std::move(node), .uses = uses_of(sources, where), .nesting = nesting});
}

Type common_type(const std::vector<Expr>& exprs) {
  Type strong = boolean;
  Type weak = boolean;
  for (const Expr& expr : exprs) {
    Type& type = expr.value().weak ? weak : strong;
    type = promote(type, expr.type());
  }
  return category_of(weak) > category_of(strong) ? weak : strong;
}

ir::Expr converted(const Expr& expr, Type type) {
  const Value& value = expr.value();
  const std::optional<ir::Index> index = plain_index(expr);
  if (index && index->constant() && type != i64) return ir::make_integer(type, *index->constant());
  if (!value.weak) return ir::make_cast(type, value.node);
  const ir::Constant& literal = *ir::as<ir::Constant>(value.node);
  return ir::is_float(value.node->type) ? ir::make_constant(type, literal.real)
                                        : ir::make_integer(type, literal.integer);
}

std::optional<double> number_of(const Expr& expr) {
  const auto* constant = ir::as<ir::Constant>(expr.value().node);
  if (constant == nullptr) return std::nullopt;
  return ir::is_float(expr.type()) ? constant->real : static_cast<double>(constant->integer);
}

std::optional<ir::Index> plain_index(const Expr& expr) {
  const Value& value = expr.value();
  if (const auto* index = ir::as<ir::IndexValue>(value.node)) return index->index;
  if (!value.weak || expr.type() != i64) return std::nullopt;
  // Index arithmetic throws on overflow rather than wrapping, so a huge literal, such as the
  // multiplier of a hash, stays an ordinary i64.
  constexpr std::int64_t kLargest = std::int64_t{1} << 40;
  const std::int64_t literal = ir::as<ir::Constant>(value.node)->integer;
  return literal < -kLargest || literal > kLargest ? std::nullopt
                                                   : std::optional<ir::Index>(literal);
}

ir::Index to_index(const Expr& expr, const SourceLocation& where) {
  if (category_of(expr.type()) == 1) return index_from(expr.value().node);
  throw AlgorithmError(fmt::format("an index must be an integer, but {} is {}. Divide with "
                                   "floor_div, or convert with cast(i64, ...).",
                                   expr.to_string(), ir::name_of(expr.type())),
                       where);
}

ir::Index to_size(const Expr& expr, const std::string& what, const SourceLocation& where) {
  const std::optional<ir::Index> size = plain_index(expr);
  if (!size || std::ranges::any_of(ir::symbols_of(*size), &ir::Symbol::is_axis)) {
    throw AlgorithmError(fmt::format("{} is {}, but a size must be made of integers and Dims.",
                                     what, expr.to_string()),
                         where);
  }
  if (ir::range_of(*size).max < 0) {
    throw AlgorithmError(
        fmt::format("{} is {}, but a size cannot be negative.", what, expr.to_string()), where);
  }
  return *size;
}

}  // namespace tw::front
