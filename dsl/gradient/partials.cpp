#include "dsl/gradient/partials.h"

#include <fmt/core.h>

#include <algorithm>
#include <numbers>
#include <ranges>
#include <unordered_map>

#include "dsl/transforms/editing.h"

namespace tw::ir::adjoint {
namespace {

bool has_condition(const Masked& masked, const Expr& condition) {
  return std::ranges::any_of(masked.conditions,
                             [&](const Expr& known) { return same(known, condition); });
}

/// Adds the gradients that reach one node. The conditions that they share stay conditions.
Masked joined(const std::vector<Masked>& paths, bool has_operands) {
  if (paths.size() == 1) return paths.front();
  Masked all{.conditions = paths.front().conditions};
  std::erase_if(all.conditions, [&](const Expr& condition) {
    return !std::ranges::all_of(paths, [&](auto& path) { return has_condition(path, condition); });
  });
  std::vector<Expr> terms;
  std::vector<Expr> masks;
  for (Masked path : paths) {
    std::erase_if(path.conditions, [&](const Expr& it) { return has_condition(all, it); });
    terms.push_back(selected(path));
    if (!path.conditions.empty()) masks.push_back(all_of(path.conditions));
  }
  const bool are_all_masked = masks.size() == paths.size();
  if (are_all_masked && masks.size() == 2 && same(negation_of(masks[0]), masks[1])) {
    all.value = choose(masks[0], paths[0].value, paths[1].value);
    return all;
  }
  all.value = sum_of(terms, terms.front()->type);
  if (are_all_masked && has_operands) {
    Expr any = masks.front();
    for (const Expr& mask : masks | std::views::drop(1)) any = call(Op::bit_or, {any, mask});
    all.conditions.push_back(any);
  }
  return all;
}

/// Returns z if `divisor` is 1 + exp(z), as in a sigmoid. Otherwise null.
Expr logistic_exponent(const Expr& divisor) {
  const Apply* sum = as(divisor, Op::add);
  for (std::size_t n = 0; sum != nullptr && n < 2; ++n) {
    const Apply* power = as(sum->args[n], Op::exp);
    if (power != nullptr && is_number(sum->args[1 - n], 1)) return power->args[0];
  }
  return nullptr;
}

class ChainRule {
 public:
  ChainRule(const Activity& activity, const Definition& owner)
      : activity_(activity), owner_(owner) {
    if (owner.reduction || owner.scatter || !owner.carries.empty()) return;
    for (int n = 0; n < std::ssize(owner.values); ++n) note_result(n);
  }

  std::vector<NodeGradient> run(const std::vector<NodeGradient>& roots) {
    std::vector<Expr> order;
    for (const auto& [root, gradient] : roots) {
      const Activity::Nodes flows = activity_.in(root);
      ir::visit(root, [&](const Expr& node) {
        if (flows.at(node.get()) == Flow::varied && paths_.try_emplace(node).second)
          order.push_back(node);
      });
      path_ = gradient;
      pass(root, gradient.value);
    }
    std::vector<NodeGradient> leaves;
    for (const Expr& node : std::views::reverse(order)) {
      const std::vector<Masked>& paths = paths_.at(node);
      if (paths.empty()) continue;
      const auto* apply = as<Apply>(node);
      path_ = joined(paths, apply != nullptr);
      if (apply == nullptr) {
        leaves.push_back({node, path_});
      } else if (apply->args.size() == 1) {
        through_unary(node, apply->op, apply->args[0]);
      } else {
        through_others(node, apply->op, apply->args);
      }
    }
    std::ranges::reverse(leaves);
    return leaves;
  }

 private:
  void note_result(int component) {
    const Expr stored = read_of(owner_, as_indices(owner_.axes), component);
    Expr node = owner_.values[component];
    while (as(node, Op::narrow) != nullptr || as(node, Op::differentiate_as) != nullptr)
      node = as<Apply>(node)->args[0];
    if (as<Apply>(node) != nullptr && node->type == arithmetic_type(stored->type))
      results_[node] = widened(stored);
  }

  /// The value of `node`, read from the owner if it is the owner's.
  [[nodiscard]] Expr result(const Expr& node) const {
    const auto found = results_.find(node);
    return found != results_.end() ? found->second : node;
  }

  [[nodiscard]] Expr with_results(const Expr& condition) const {
    if (results_.empty()) return condition;
    return rewrite(condition, [&](const Expr& node) { return result(node); });
  }

  /// Sends `gradient` to `operand`, under the conditions of the current path and `condition`.
  void pass(const Expr& operand, const Expr& gradient, const Expr& condition = nullptr) {
    const auto found = paths_.find(operand);
    if (found == paths_.end() || is_number(gradient, 0)) return;
    Masked path{converted(arithmetic_type(operand->type), gradient), path_.conditions};
    if (condition && !has_condition(path, condition)) path.conditions.push_back(condition);
    found->second.push_back(std::move(path));
  }

  void through_unary(const Expr& node, Op op, const Expr& x) {
    const Expr g = path_.value;
    const Expr y = result(node);
    const auto n = [&](double value) { return number(g, value); };
    switch (op) {
      case Op::cast:
      case Op::narrow: return pass(x, g);
      case Op::neg: return pass(x, -g);
      case Op::abs:
        return pass(
            x, choose(call(Op::less, {n(0), x}), g, choose(call(Op::less, {x, n(0)}), -g, n(0))));
      case Op::sqrt: return pass(x, g / (n(2) * y));
      case Op::rsqrt: return pass(x, g * (n(-0.5) * y * y * y));
      case Op::exp: return pass(x, g * y);
      case Op::exp2: return pass(x, g * y * n(std::numbers::ln2));
      case Op::expm1: return pass(x, g * (y + n(1)));
      case Op::log: return pass(x, g / x);
      case Op::log2: return pass(x, g / (x * n(std::numbers::ln2)));
      case Op::log1p: return pass(x, g / (x + n(1)));
      case Op::sin: return pass(x, g * call(Op::cos, {x}));
      case Op::cos: return pass(x, -(g * call(Op::sin, {x})));
      case Op::tanh: return pass(x, g * (n(1) - y * y));
      case Op::erf:
        return pass(x, g * (n(2 * std::numbers::inv_sqrtpi) * call(Op::exp, {-(x * x)})));
      default: refuse(node, op);
    }
  }

  void through_others(const Expr& node, Op op, const std::vector<Expr>& args) {
    const Expr g = path_.value;
    const Expr& a = args[args.size() - 2];
    const Expr& b = args.back();
    const auto both = [&](const Expr& to_a, const Expr& to_b) {
      pass(a, to_a);
      pass(b, to_b);
    };
    switch (op) {
      case Op::differentiate_as: return pass(b, g);
      case Op::select:
        pass(a, g, with_results(args[0]));
        return pass(b, g, negation_of(with_results(args[0])));
      case Op::add: return both(g, g);
      case Op::sub: return both(g, -g);
      case Op::mul: return same(a, b) ? pass(a, g * number(g, 2) * a) : both(g * b, a * g);
      case Op::div: return through_quotient(node, a, b);
      case Op::mod: return both(g, -(g * call(Op::floor_div, {a, b})));
      case Op::fmod: return both(g, -(g * call(Op::trunc_div, {a, b})));
      case Op::pow: return through_power(node, a, b);
      case Op::atan2: return both(g * b / (a * a + b * b), -(g * a / (a * a + b * b)));
      case Op::min: return through_maximum(a, b, call(Op::less, {b, a}), call(Op::less, {a, b}));
      case Op::max: return through_maximum(a, b, call(Op::less, {a, b}), call(Op::less, {b, a}));
      default: refuse(node, op);
    }
  }

  void through_quotient(const Expr& node, const Expr& a, const Expr& b) {
    const Expr g = path_.value;
    const Expr z = logistic_exponent(b);
    if (!z) {
      pass(a, g / b);
      return pass(b, -(g * result(node) / b));
    }
    // Step by step, the derivative of a sigmoid would be 0 * inf wherever exp(z) overflows.
    const Expr one = number(g, 1);
    const Expr sigmoid = is_number(a, 1) ? result(node) : call(Op::div, {one, b});
    pass(a, g * sigmoid);
    pass(z, -(g * (a * sigmoid * (one - sigmoid))));
  }

  void through_power(const Expr& node, const Expr& base, const Expr& exponent) {
    const Expr g = path_.value;
    const Expr zero = number(g, 0);
    if (const auto* fixed = as<Constant>(exponent)) {
      const Expr lower =
          fixed->real == 2 ? base : call(Op::pow, {base, number(g, fixed->real - 1)});
      return pass(base, fixed->real == 1 ? g : g * (exponent * lower));
    }
    pass(base, g * (exponent * call(Op::pow, {base, exponent - number(g, 1)})),
         call(Op::not_equal, {exponent, zero}));
    const Expr is_flat =
        all_of({call(Op::equal, {base, zero}), call(Op::less_equal, {zero, exponent})});
    pass(exponent, g * (result(node) * call(Op::log, {base})), negation_of(is_flat));
  }

  void through_maximum(const Expr& a, const Expr& b, const Expr& a_loses, const Expr& b_loses) {
    const Expr g = path_.value;
    const Expr share = choose(call(Op::equal, {a, b}), g * number(g, 0.5), g);
    pass(a, share, negation_of(a_loses));
    pass(b, share, negation_of(b_loses));
  }

  [[noreturn]] void refuse(const Expr& node, Op op) const {
    throw AlgorithmError(
        fmt::format("{} has no gradient: it uses {} to make a float from the bits of a value that "
                    "is differentiated. Give the derivative with differentiate_as, or drop it with "
                    "stop_gradient.",
                    owner_.name, name_of(op)),
        node->where.file.empty() ? owner_.where : node->where);
  }

  const Activity& activity_;
  const Definition& owner_;
  std::unordered_map<Expr, Expr, ExprHash, ExprSame> results_;
  /// For each varied node, the gradients that have reached it.
  std::unordered_map<Expr, std::vector<Masked>, ExprHash, ExprSame> paths_;
  Masked path_;  ///< The gradient of the node that is being differentiated.
};

}  // namespace

std::vector<NodeGradient> partials(const std::vector<NodeGradient>& roots, const Activity& activity,
                                   const Definition& owner) {
  return ChainRule(activity, owner).run(roots);
}

}  // namespace tw::ir::adjoint
