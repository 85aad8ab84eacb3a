#include "dsl/transforms/exactness.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "dsl/transforms/signs.h"

namespace tw::ir {
namespace {

/// The guarantees that a value's readers need from it, as a bit set.
using Demand = unsigned;
constexpr Demand kExact = 1;  ///< The value must be computed as written.
/// The value must be infinite or NaN wherever it is in eager PyTorch.
constexpr Demand kOverflows = 2;
constexpr Demand kRounded = 4;    ///< The value must be rounded, but may be computed in any way.
constexpr Demand kSubnormal = 8;  ///< A subnormal value must not be flushed to zero.
constexpr Demand kCopied = 16;    ///< Some reader rounds the value without changing it first.
constexpr Demand kShared = 32;    ///< The value has several readers.
/// Both kCopied and kShared hold, so the value must be rounded for all readers.
constexpr Demand kOneValue = 64;
constexpr Demand kUnfused = 128;  ///< If the value is a product, no FMA may hide its overflow.
constexpr Demand kDecides = kExact | kOverflows;

bool is_reduced_float(Type type) { return type != arithmetic_type(type); }

bool is_infinite(const Expr& value) {
  const auto* constant = as<Constant>(value);
  return constant != nullptr && std::isinf(constant->real);
}

/// Returns the demand that an operation itself makes on its operands, regardless of its readers.
Demand own_demand(const Expr& node, const Apply& apply) {
  const Expr& first = apply.args.front();
  const Expr& last = apply.args.back();
  if (!is_float(last->type)) return 0;
  switch (kind_of(apply.op)) {
    case OpKind::comparison:
      return is_infinite(first) || is_infinite(last) || same(first, last) ? kOverflows : kExact;
    case OpKind::bit_cast:
    case OpKind::rounding:
    case OpKind::whole_division: return kExact;
    case OpKind::conversion:
      if (!is_float(node->type)) return kExact;
      // The steps of an 8-bit float are so coarse that a cast to one is like a cast to an integer.
      if (is_float8(node->type) && apply.op == Op::cast && !apply.is_exact) return kExact | kCopied;
      return is_reduced_float(node->type) ? kCopied : 0;
    default: return apply.op == Op::log || apply.op == Op::log2 ? kSubnormal : 0;
  }
}

/// Returns the part of the `demand` on an operation's result that propagates to its operands.
Demand passed_on(const Expr& node, const Apply& apply, Demand demand) {
  switch (apply.op) {
    case Op::cast:
    case Op::narrow:
      return is_reduced_float(node->type) ? demand & (kDecides | kSubnormal | kShared) : demand;
    case Op::neg:
    case Op::abs:
    case Op::min:
    case Op::max:
    case Op::select: return demand;
    case Op::add:
    case Op::sub: return (demand & kDecides) | ((demand & kOverflows) != 0 ? kUnfused : 0);
    case Op::mul:
    case Op::div: return demand & (kDecides | kSubnormal);
    default: return demand & kDecides;
  }
}

bool must_round(Demand demand) { return (demand & (kDecides | kRounded | kOneValue)) != 0; }

bool must_be_exact(Op op, Demand demand) {
  const OpKind kind = kind_of(op);
  const bool may_differ = op == Op::add || op == Op::sub || op == Op::mul ||
                          kind == OpKind::division || kind == OpKind::elementary;
  if ((demand & kExact) != 0) return may_differ;
  if (op == Op::exp || op == Op::exp2) return (demand & kSubnormal) != 0;
  // A shared product must not fuse into an FMA for only some readers, or x * y - max(x * y) could
  // be above 0.
  return op == Op::mul && (demand & (kShared | kUnfused)) != 0;
}

bool has_discontinuity(const Combiner& combiner) {
  bool found = false;
  for (const Expr& merged : combiner.merged) {
    ir::visit(merged, [&](const Expr& node) {
      const auto* apply = as<Apply>(node);
      found = found || (apply != nullptr && (own_demand(node, *apply) & kDecides) != 0);
    });
  }
  return found;
}

/// Given the `demand` on a Func's result, returns the demand on the values that it reduces.
Demand demand_on_terms(const Definition& func, Demand demand) {
  if (!func.reduction) return demand;
  const Combiner& combiner = func.reduction->combiner;
  using enum Combiner::Kind;
  if (combiner.kind == last) return demand;
  if (combiner.kind == min || combiner.kind == max) return demand & ~(kShared | kOneValue);
  if (combiner.kind == custom && has_discontinuity(combiner)) return kExact | kCopied;
  return demand & kDecides;
}

bool is_sum_of_products(const Definition& func) {
  return reduces_axes(func) && func.reduction->combiner.kind == Combiner::Kind::sum &&
         as(func.values.front(), Op::mul) != nullptr;
}

/// Whether a factor of a sum of products is widened from f16, bf16 or tf32. Tensor cores always
/// take such a factor rounded.
bool is_rounded(const Expr& factor) {
  const Apply* widening = as(factor, Op::cast);
  return widening != nullptr && is_reduced_float(widening->args.front()->type);
}

/// Counts the distinct reads of each tensor, plus one if it is an output. All reads as a rounded
/// matmul factor see the same value, so together they count as one.
std::unordered_map<std::string, int> count_readers(const Program& program) {
  std::unordered_map<std::string, int> readers;
  std::unordered_set<std::string> factors;
  for (const Output& output : program.outputs) ++readers[output.func];
  for (const Definition& func : program.definitions) {
    std::unordered_set<Expr, ExprHash, ExprSame> seen;
    const bool multiplies = is_sum_of_products(func);
    for (const Expr& value :
         multiplies ? as<Apply>(func.values.front())->args : expressions_of(func)) {
      const bool is_factor =
          multiplies && is_rounded(value) && as<Read>(as<Apply>(value)->args.front()) != nullptr;
      ir::visit(value, [&](const Expr& node) {
        const auto* read = as<Read>(node);
        if (read == nullptr || !seen.insert(node).second) return;
        if (!is_factor || factors.insert(read->tensor).second) ++readers[read->tensor];
      });
    }
  }
  return readers;
}

class Exactness {
 public:
  Exactness(Program& program, const std::function<ValueHome(const std::string&)>& home_of)
      : program_(program), home_of_(home_of), readers_(count_readers(program)) {}

  void run() {
    for (Output& output : program_.outputs) {
      if (!output.update) continue;
      const auto settle_index = [&](Index& index) {
        index = map_opaque(index, [&](const Expr& value) { return settled({value}, 0).front(); });
      };
      std::ranges::for_each(output.update->offsets, settle_index);
      if (!output.update->guards) continue;
      for (Requirement& guard : *output.update->guards) {
        settle_index(guard.condition.left);
        settle_index(guard.condition.right);
      }
    }
    // Visiting readers before producers takes one sweep, except that a scan's carrier passes its
    // demand to the state, which comes later. So the sweep repeats until nothing changes.
    for (bool again = true; std::exchange(again, false);) {
      for (Definition& func : std::views::reverse(program_.definitions)) {
        settle(func);
        if (func.carries.empty()) continue;
        const Demand wanted = demands_[func.name] & ~(kShared | kOneValue);
        again |=
            (wanted & ~std::exchange(demands_[func.carries], demands_[func.carries] | wanted)) != 0;
      }
      if (again) signs_ = Signs(program_);  // The sweep has replaced some expressions.
    }
  }

 private:
  Demand demand_on(const Definition& func) {
    Demand demand = demands_[func.name];
    const ValueHome home = home_of_(func.name);
    if (home != ValueHome::recomputed && is_reduced_float(func.values.front()->type)) {
      demand |= kCopied;
    }
    if (home == ValueHome::in_memory && !func.reduction) return demand & ~(kShared | kOneValue);
    if (readers_[func.name] < 2 || func.reduction) return demand;
    return demand | kShared | ((demand & kCopied) != 0 ? kOneValue : 0);
  }

  void settle(Definition& func) {
    const Demand demand = demand_on_terms(func, demand_on(func));
    if (func.reduction && func.reduction->combiner.kind == Combiner::Kind::custom) {
      Combiner& combiner = func.reduction->combiner;
      if ((demand & kExact) != 0) combiner.merged = settled(combiner.merged, kExact);
    }
    if (func.scatter) {
      rewrite_expressions(func, [&](const Expr& part) { return settled({part}, demand).front(); });
      return;
    }
    if (!is_sum_of_products(func)) {
      func.values = settled(func.values, demand);
      return;
    }
    // A matmul's multiply is never marked exact, since it fuses with the sum. The walk ends at a
    // 16-bit operand, which is rounded whether or not tensor cores take it.
    Expr& product = func.values.front();
    std::vector<Expr> factors = as<Apply>(product)->args;
    for (Expr& factor : factors) {
      const bool rounds = (demand & kDecides) != 0 && is_rounded(factor) &&
                          as<Apply>(factor)->args.front()->type != Type::tf32;
      const Demand of_operand = rounds ? kCopied | kRounded : kCopied;
      factor = settled({factor}, is_rounded(factor) ? of_operand : demand).front();
    }
    if (factors != as<Apply>(product)->args) {
      product = make_apply(product->type, Op::mul, std::move(factors), product->where);
    }
  }

  /// Returns `values` rewritten to meet `demand`, and records in demands_ what they need from the
  /// tensors that they read.
  std::vector<Expr> settled(std::vector<Expr> values, Demand demand) {
    std::vector<Expr> nodes;
    std::unordered_map<Expr, Demand, ExprHash, ExprSame> asked;
    for (const Expr& value : values) {
      ir::visit(value, [&](const Expr& node) {
        if (asked.emplace(node, 0).second) nodes.push_back(node);
      });
      asked[value] = demand;
    }
    for (const Expr& node : std::views::reverse(nodes)) {
      const Demand here = is_float(node->type) ? asked[node] : 0;
      if (const auto* read = as<Read>(node)) demands_[read->tensor] |= here;
      const auto* apply = as<Apply>(node);
      if (apply == nullptr) continue;
      const Demand below = own_demand(node, *apply) | passed_on(node, *apply, here) |
                           (signs_.may_leave_domain(node) ? kExact : 0);
      for (const Expr& arg : apply->args) asked[arg] |= below;
    }
    for (Expr& value : values) value = marked(value, asked);
    return values;
  }

  static Expr marked(const Expr& value,
                     const std::unordered_map<Expr, Demand, ExprHash, ExprSame>& asked) {
    // `rewrite` passes changed nodes, which are not keys of `asked`. But it visits them in the same
    // order as `visit`, so the demands are matched by position.
    std::vector<Demand> demands;
    ir::visit(value, [&](const Expr& node) { demands.push_back(asked.at(node)); });
    auto next = demands.begin();
    return rewrite(value, [&](const Expr& node) {
      const Demand demand = *next++;
      const auto* apply = as<Apply>(node);
      if (apply == nullptr || !is_float(node->type)) return node;
      if (apply->op == Op::narrow && must_round(demand)) {
        return make_exact(make_apply(node->type, Op::cast, apply->args, node->where));
      }
      return !apply->is_exact && must_be_exact(apply->op, demand) ? make_exact(node) : node;
    });
  }

  Program& program_;
  const std::function<ValueHome(const std::string&)>& home_of_;
  std::unordered_map<std::string, int> readers_;
  Signs signs_{program_};
  std::unordered_map<std::string, Demand> demands_;  ///< The demand on each tensor so far.
};

}  // namespace

bool is_forced_rounding(const Expr& value) {
  const Apply* cast = as(value, Op::cast);
  return cast != nullptr && cast->is_exact;
}

void require_exactness(Program& program,
                       const std::function<ValueHome(const std::string&)>& home_of) {
  Exactness(program, home_of).run();
}

}  // namespace tw::ir
