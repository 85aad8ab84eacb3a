#include "dsl/gradient/algebra/monomials.h"

#include <algorithm>
#include <cmath>

#include "dsl/transforms/algebra.h"

namespace tw::ir::algebra {
namespace {

/// A larger expression stays an atom, so that shared operands cannot make the form exponential.
constexpr std::size_t kMostMonomials = 8;
constexpr int kMostExpansions = 512;

class Expander {
 public:
  explicit Expander(const std::function<bool(const Expr&)>& opens) : opens_(opens) {}

  Polynomial run(const Expr& value) {
    const auto* constant = as<Constant>(value);
    if (constant != nullptr && std::isfinite(constant->real) && constant->real != 0)
      return {{.scale = constant->real}};
    const auto* call = as<Apply>(value);
    Polynomial sum;
    if (call != nullptr && ++expansions_ <= kMostExpansions) sum = of_call(value, *call);
    if (sum.empty() || sum.size() > kMostMonomials) return {{.powers = {{value, 1}}}};
    return sum;
  }

 private:
  /// Empty if `value` is an atom.
  Polynomial of_call(const Expr& value, const Apply& call) {
    const std::vector<Expr>& args = call.args;
    switch (call.op) {
      case Op::cast:
      case Op::narrow:
        return is_float(args[0]->type) && bytes_of(value->type) > 1 ? run(args[0]) : Polynomial{};
      case Op::neg: return product(run(args[0]), {{.scale = -1}});
      case Op::mul: return product(run(args[0]), run(args[1]));
      case Op::div: return product(run(args[0]), {reciprocal(args[1])});
      case Op::select: {
        if (!is_constant(args[2], 0)) return {};
        Monomial mask;
        mask.add_masks(args[0]);
        return product(run(args[1]), {mask});
      }
      case Op::add:
      case Op::sub: {
        if (!opens_(value)) return {};
        Polynomial sum = run(args[0]);
        for (Monomial& term : product(run(args[1]), {{.scale = call.op == Op::add ? 1. : -1.}}))
          sum.push_back(std::move(term));
        return sum;
      }
      default: return {};
    }
  }

  Monomial reciprocal(const Expr& divisor) {
    const Polynomial sum = run(divisor);
    if (sum.size() > 1 || !sum[0].masks.empty()) return {.powers = {{divisor, -1}}};
    Monomial inverse;
    inverse.divide(sum[0]);
    return inverse;
  }

  static Polynomial product(const Polynomial& a, const Polynomial& b) {
    Polynomial sum;
    for (const Monomial& left : a) {
      for (const Monomial& right : b) sum.emplace_back(left).multiply(right);
    }
    return sum;
  }

  const std::function<bool(const Expr&)>& opens_;
  int expansions_ = 0;
};

/// A scale times its reciprocal is only nearly 1, since both have been rounded.
bool is_unit(double scale) { return std::abs(scale - 1) < 1e-14; }

}  // namespace

int Monomial::power_of(const Expr& atom) const {
  const auto found = std::ranges::find_if(powers, [&](auto& it) { return same(it.first, atom); });
  return found != powers.end() ? found->second : 0;
}

bool Monomial::has_mask(const Expr& mask) const {
  return std::ranges::any_of(masks, [&](const Expr& own) { return same(own, mask); });
}

void Monomial::multiply(const Expr& atom, int power) {
  auto found = std::ranges::find_if(powers, [&](auto& it) { return same(it.first, atom); });
  if (found == powers.end()) found = powers.insert(found, {atom, 0});
  found->second += power;
  if (found->second == 0) powers.erase(found);
}

void Monomial::multiply(const Monomial& other) {
  scale *= other.scale;
  for (const Expr& mask : other.masks) add_masks(mask);
  for (const auto& [atom, power] : other.powers) multiply(atom, power);
}

void Monomial::divide(const Monomial& other) {
  scale /= other.scale;
  for (const auto& [atom, power] : other.powers) multiply(atom, -power);
}

void Monomial::add_masks(const Expr& condition) {
  if (const Apply* both = as(condition, Op::bit_and)) {
    for (const Expr& part : both->args) add_masks(part);
  } else if (const Apply* differs = as(condition, Op::not_equal)) {
    add_masks(applied(Op::bit_not, {applied(Op::equal, differs->args)}));
  } else if (!has_mask(condition) && !is_constant(condition, 1)) {
    masks.push_back(condition);
  }
}

bool Monomial::drop_mask(const Expr& mask) {
  return std::erase_if(masks, [&](const Expr& own) { return same(own, mask); }) != 0;
}

Polynomial expanded(const Expr& value, const std::function<bool(const Expr&)>& opens) {
  return Expander(opens).run(value);
}

Monomial take_common_factor(Polynomial& sum) {
  std::ranges::stable_partition(sum, [](const Monomial& term) { return term.scale > 0; });
  Monomial common = sum.front();
  for (const Monomial& term : sum) {
    std::erase_if(common.masks, [&](const Expr& mask) { return !term.has_mask(mask); });
    std::erase_if(common.powers, [&](auto& it) { return term.power_of(it.first) != it.second; });
  }
  for (Monomial& term : sum) {
    term.divide(common);
    for (const Expr& mask : common.masks) term.drop_mask(mask);
  }
  return common;
}

Expr is_above_minus_infinity(const Expr& value) {
  return applied(Op::bit_not, {applied(Op::equal, {value, minus_infinity(value->type)})});
}

Expr value_of(const Monomial& product, Type type) {
  Expr value;
  const auto apply = [&](Op op, const Expr& factor) {
    if (!value && op == Op::div) value = make_constant(type, 1);
    value = value ? applied(op, {value, factor}) : factor;
  };
  for (const int sign : {1, -1}) {
    for (const auto& [atom, power] : product.powers) {
      for (int n = 0; n < sign * power; ++n)
        apply(sign > 0 ? Op::mul : Op::div, make_cast(type, atom));
    }
  }
  if (!value || !is_unit(product.scale)) apply(Op::mul, make_constant(type, product.scale));
  Expr condition;
  for (const Expr& mask : product.masks)
    condition = condition ? applied(Op::bit_and, {condition, mask}) : mask;
  return condition ? applied(Op::select, {condition, value, make_constant(type, 0)}) : value;
}

Expr value_of(const Polynomial& sum, Type type) {
  Expr value;
  for (Monomial term : sum) {
    const bool subtracts = value && term.scale < 0;
    if (subtracts) term.scale = -term.scale;
    const Expr own = value_of(term, type);
    value = value ? applied(subtracts ? Op::sub : Op::add, {value, own}) : own;
  }
  return value;
}

}  // namespace tw::ir::algebra
