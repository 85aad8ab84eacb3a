#include "dsl/gradient/algebra/normalisers.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include "dsl/gradient/algebra/scores.h"
#include "dsl/gradient/joint.h"
#include "dsl/transforms/algebra.h"
#include "dsl/transforms/editing.h"
#include "dsl/transforms/reads.h"

namespace tw::ir::algebra {
namespace {

/// A forward sum of exp(score - base) along one axis. `base` does not depend on that axis.
struct Normaliser {
  const Definition* total = nullptr;
  Expr weight;  ///< The whole exponential.
  Expr score;   ///< Without its masks.
  Expr base;
  Monomial visible;  ///< Has the masks outside which the score is -inf.

  /// Holds for the rows that see any score. Attention gives 0 for the others.
  [[nodiscard]] Expr guard() const { return is_above_minus_infinity(base); }
};

/// Takes off `score` the selects and the additive masks that make it -inf.
Expr unmasked(const Expr& score, Monomial& visible) {
  const Apply* select = as(score, Op::select);
  if (select != nullptr && is_constant(select->args[2], -HUGE_VAL)) {
    visible.add_masks(select->args[0]);
    return unmasked(select->args[1], visible);
  }
  const Apply* sum = as(score, Op::add);
  if (sum == nullptr) return score;
  const Expr left = unmasked(sum->args[0], visible);
  Expr right = unmasked(sum->args[1], visible);
  if (is_constant(left, 0)) return right;
  return is_constant(right, 0) ? left : applied(Op::add, {left, right});
}

std::optional<Normaliser> as_normaliser(const Scores& scores, const Definition& func) {
  if (scores.is_backward(func.name) || !scores.sums_scores(func)) return {};
  const Monomial term = scores.terms_of(func.values[0]).front();
  if (term.scale != 1 || !term.masks.empty() || term.powers.size() != 1) return {};
  const auto& [weight, power] = term.powers.front();
  const Apply* exponential = as(weight, Op::exp);
  if (exponential == nullptr || power != 1) return {};
  Normaliser found{&func, weight, exponential->args[0], make_constant(weight->type, 0)};
  const Apply* shift = as(found.score, Op::sub);
  if (shift != nullptr && !uses_any(shift->args[1], func.reduction->axes)) {
    found.score = shift->args[0];
    found.base = shift->args[1];
  }
  const auto [scale, core] = peeled(found.score);
  found.score = unmasked(core, found.visible);
  if (scale != 1) found.score = applied(Op::mul, {found.score, make_constant(weight->type, scale)});
  return found;
}

class Folder {
 public:
  Folder(const Program& program, const Scores& scores) : program_(program), scores_(scores) {
    for (const Definition& func : program.definitions) {
      if (auto found = as_normaliser(scores, func)) normalisers_.push_back(std::move(*found));
      for (const std::string& read : tensors_read(func)) {
        if (scores.is_backward(func.name) && !is_elementwise(func.name))
          readers_[read].push_back(&func);
      }
    }
  }

  /// The program's definitions after the rewrite, some of which are no longer read.
  std::vector<Definition> run() && {
    for (const Definition& func : program_.definitions) {
      if (!is_elementwise(func.name) || !is_float(func.values[0]->type)) continue;
      const bool is_result =
          scores_.is_backward(func.name) && find_output(program_, func.name) != nullptr;
      if (is_result || readers_.contains(func.name)) fold(func, is_result);
    }
    std::vector<Definition> definitions;
    for (const Definition& func : program_.definitions) {
      const auto changed = changed_.find(func.name);
      definitions.push_back(changed != changed_.end() ? changed->second : func);
      if (const auto scale = scales_.find(func.name); scale != scales_.end())
        scale_last(definitions, scale->second);
      for (Definition& added : after_[func.name]) definitions.push_back(std::move(added));
    }
    return definitions;
  }

 private:
  [[nodiscard]] bool is_elementwise(const std::string& func) const {
    return scores_.has(func) && !scores_.is_product(func);
  }

  /// Rewrites `func` for those of its readers in the backward that are no scores themselves.
  void fold(const Definition& func, bool is_result) {
    const Type type = arithmetic_type(func.values[0]->type);
    Polynomial terms = scores_.terms_of(func.values[0]);
    bool has_share = false;
    for (Monomial& term : terms) {
      for (const Normaliser& normaliser : normalisers_) has_share |= take_share(normaliser, term);
    }
    if (!has_share) return;
    Monomial product = take_common_factor(terms);
    if (terms.size() > 1) product.multiply(value_of(terms, type), 1);
    const std::vector<const Definition*>& readers = readers_[func.name];
    const auto is_linear = [&](const Definition* reader) { return has_as_factor(*reader, func); };
    const double scale =
        !is_result && std::ranges::all_of(readers, is_linear) ? std::exchange(product.scale, 1) : 1;
    Definition folded = func;
    folded.values = {value_of(product, type)};
    if (type != func.values[0]->type)
      folded.values = {make_apply(func.values[0]->type, Op::narrow, folded.values, func.where)};
    if (!is_result) folded.name = unused_name(program_, func.name + "_folded");
    for (const Definition* reader : readers) {
      Definition& own = changed_.try_emplace(reader->name, *reader).first->second;
      rewrite_expressions(own, [&](auto& it) { return with_renamed(it, func.name, folded.name); });
      if (scale != 1) scales_.try_emplace(reader->name, 1).first->second *= scale;
    }
    is_result ? void(changed_[func.name] = folded) : after_[func.name].push_back(folded);
  }

  /// Whether `reader` is a matmul, one of whose factors is a read of `func`.
  static bool has_as_factor(const Definition& reader, const Definition& func) {
    const std::vector<Expr> reads = reads_of(reader, func.name);
    if (!is_matmul(reader) || reads.size() != 1 || as<Read>(reads[0])->fill) return false;
    const Expr factor = make_cast(reader.values[0]->type, reads[0]);
    const std::vector<Expr>& sides = as(reader.values[0], Op::mul)->args;
    return same(sides[0], factor) ? reads_of(sides[1], func.name).empty()
                                  : same(sides[1], factor) && reads_of(sides[0], func.name).empty();
  }

  /// Multiplies the last of `definitions`, a sum, by `scale` once it is complete.
  void scale_last(std::vector<Definition>& definitions, double scale) const {
    Definition scaled = definitions.back();
    const Type type = scaled.values[0]->type;
    const std::string& sum = definitions.back().name =
        unused_name(program_, scaled.name + "_unscaled");
    scaled.values = {
        applied(Op::mul, {read_at(sum, type, scaled.axes), make_constant(type, scale)})};
    scaled.reduction.reset();
    definitions.push_back(std::move(scaled));
  }

  /// Replaces weight / total in `term` by a read of the share. Returns whether `term` had both.
  bool take_share(const Normaliser& normaliser, Monomial& term) {
    const Definition& total = *normaliser.total;
    const std::vector<Symbol> axes = all_axes_of(total);
    for (const auto& [atom, power] : std::vector(term.powers)) {
      if (power != 1 || as(atom, Op::exp) == nullptr) continue;
      const auto at = position_like(program_, axes, normaliser.weight, atom);
      if (!at || !same(substitute(normaliser.weight, *at), atom)) continue;
      const Expr divisor = substitute(read_at(total.name, atom->type, total.axes), *at);
      if (term.power_of(divisor) >= 0) continue;
      term.multiply(atom, -1);
      term.multiply(divisor, 1);
      for (const Expr& mask : normaliser.visible.masks) term.drop_mask(substitute(mask, *at));
      const bool is_guarded = term.drop_mask(substitute(normaliser.guard(), *at));
      term.multiply(substitute(share_of(normaliser, is_guarded), *at), 1);
      return true;
    }
    return false;
  }

  /// Whether the score is a multiple of a product of 16-bit factors, or of a tanh of one.
  [[nodiscard]] bool is_moderate(Expr score) const {
    for (score = peeled(score).core; is_widening(score) || as(score, Op::tanh) != nullptr;)
      score = peeled(as<Apply>(score)->args[0]).core;
    const auto* read = as<Read>(score);
    const Definition* product = read != nullptr ? scores_.product_in(read->tensor) : nullptr;
    return product != nullptr &&
           std::ranges::all_of(as<Apply>(product->values[0])->args, [](const Expr& factor) {
             return is_widening(factor) && bytes_of(as<Apply>(factor)->args[0]->type) == 2;
           });
  }

  /// A read of weight / total at the total's own axes. Under the guard, an empty row gives 0.
  Expr share_of(const Normaliser& normaliser, bool is_guarded) {
    const Definition& total = *normaliser.total;
    Expr& share = shares_[{total.name, is_guarded}];
    if (share) return share;
    const Type type = normaliser.weight->type;
    const auto add = [&](const char* role, const std::vector<Symbol>& axes, const Expr& value) {
      std::string name = unused_name(program_, total.name + role);
      while (std::ranges::count(after_[total.name], name, &Definition::name) != 0) name += '_';
      after_[total.name].push_back(define(name, axes, {value}, total.where));
      return read_at(name, type, axes);
    };
    const auto statistic = [&](const char* role, const Expr& value, double if_empty) {
      return add(role, total.axes,
                 is_guarded ? applied(Op::select,
                                      {normaliser.guard(), value, make_constant(type, if_empty)})
                            : value);
    };
    const Expr sum = read_at(total.name, type, total.axes);
    Monomial value = normaliser.visible;
    if (is_moderate(normaliser.score)) {
      const Expr log = statistic("_log",
                                 applied(Op::add, {scaled(normaliser.base, std::numbers::log2e),
                                                   applied(Op::log2, {sum})}),
                                 HUGE_VAL);
      const Expr score = scaled(normaliser.score, std::numbers::log2e);
      value.multiply(applied(Op::exp2, {applied(Op::sub, {score, log})}), 1);
    } else {
      const Expr base = statistic("_base", normaliser.base, 0);
      value.multiply(applied(Op::exp, {applied(Op::sub, {normaliser.score, base})}), 1);
      value.multiply(statistic("_inverse", applied(Op::div, {make_constant(type, 1), sum}), 0), 1);
    }
    return share = add("_share", all_axes_of(total), value_of(value, type));
  }

  const Program& program_;
  const Scores& scores_;
  std::vector<Normaliser> normalisers_;
  /// For each tensor, its readers in the backward that are not elementwise Funcs of scores.
  std::map<std::string, std::vector<const Definition*>> readers_;
  std::map<std::pair<std::string, bool>, Expr> shares_;
  std::map<std::string, Definition> changed_;
  std::map<std::string, double> scales_;                  ///< The constants that have left a sum.
  std::map<std::string, std::vector<Definition>> after_;  ///< The new Funcs, by their place.
};

/// Gives a Func to each factor of a backward matmul that spells out a normalised exponential, so
/// that the factor is folded like any other Func of the scores.
void name_factors(Program& joint, const Scores& scores) {
  std::vector<Definition> definitions;
  for (Definition func : joint.definitions) {
    const bool may_have = scores.is_backward(func.name) && is_matmul(func);
    for (Expr side : may_have ? as<Apply>(func.values[0])->args : std::vector<Expr>{}) {
      if (is_widening(side)) side = as<Apply>(side)->args[0];
      const auto is_score = [&](const std::string& read) { return scores.has(read); };
      if (as<Apply>(side) == nullptr ||
          std::ranges::none_of(tensors_read({.values = {side}}), is_score))
        continue;
      const Monomial term = scores.terms_of(side).front();
      const auto is_weight = [](auto& power) { return as(power.first, Op::exp) != nullptr; };
      const auto divides = [](auto& power) { return power.second < 0; };
      if (std::ranges::none_of(term.powers, is_weight) ||
          std::ranges::none_of(term.powers, divides))
        continue;
      const Definition& factor =
          definitions.emplace_back(define(unused_name(joint, func.name + "_factor"),
                                          used_by({side}, all_axes_of(func)), {side}, func.where));
      func.values[0] = rewrite(func.values[0], [&](const Expr& node) {
        return same(node, side) ? read_at(factor.name, side->type, factor.axes) : node;
      });
      break;
    }
    definitions.push_back(std::move(func));
  }
  joint.definitions = std::move(definitions);
}

}  // namespace

void fold_normalisers(Program& joint, std::set<std::string>& backward) {
  name_factors(joint, Scores(joint, backward));
  backward = with_dependants(joint, backward);
  const Scores scores(joint, backward);
  joint.definitions = Folder(joint, scores).run();
}

}  // namespace tw::ir::algebra
