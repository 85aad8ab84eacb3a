#include "dsl/gradient/algebra/row_terms.h"

#include <algorithm>
#include <ranges>

#include "dsl/gradient/algebra/scores.h"
#include "dsl/transforms/algebra.h"
#include "dsl/transforms/editing.h"

namespace tw::ir::algebra {
namespace {

/// A forward matmul of scores, such as attention's p * v.
struct Mixer {
  const Definition* func = nullptr;
  Expr term;  ///< With the scores inlined.
  /// What the backward reads in its place: its rounded result if it has one, which is saved anyway.
  const Definition* result = nullptr;
};

/// One term of a row's sum after the exchange: factor * sum(columns, term).
struct Exchanged {
  Monomial factor;
  std::vector<Symbol> columns;
  Expr term;
};

/// Whether `mask` fails only where `term` has no finite value, because it subtracts a base of -inf.
/// Attention masks its empty rows so, and its gradient does that only after their sums.
bool only_hides_nan(const Expr& mask, const Monomial& term) {
  return std::ranges::any_of(term.powers, [&](const auto& power) {
    const Apply* exponential = as(power.first, Op::exp);
    const Apply* shift = exponential != nullptr ? as(exponential->args[0], Op::sub) : nullptr;
    return shift != nullptr && power.second > 0 &&
           same(mask, is_above_minus_infinity(shift->args[1]));
  });
}

class Exchanger {
 public:
  Exchanger(const Program& program, const Scores& scores) : program_(program), scores_(scores) {
    for (const Definition& func : program.definitions) {
      if (scores.is_backward(func.name)) continue;
      if (scores.sums_scores(func) && is_matmul(func)) {
        const Expr term = value_of(scores.terms_of(func.values[0]), func.values[0]->type);
        mixers_.push_back({&func, term, &func});
      }
      const Apply* rounding = func.reduction ? nullptr : as(func.values[0], Op::narrow);
      for (Mixer& mixer : mixers_) {
        if (rounding != nullptr && !func.scatter && func.axes.size() == mixer.func->axes.size() &&
            same(rounding->args[0], read_of(*mixer.func, {func.axes.begin(), func.axes.end()})) &&
            shape_of(program, func.name) == shape_of(program, mixer.func->name)) {
          mixer.result = &func;
        }
      }
    }
  }

  /// All terms of `row`, or none if one of them cannot be exchanged.
  [[nodiscard]] std::vector<Exchanged> terms_of(const Definition& row) const {
    std::vector<Exchanged> terms;
    for (const Monomial& term : scores_.terms_of(row.values[0])) {
      std::optional<Exchanged> found = exchanged(row, term);
      if (!found) return {};
      terms.push_back(std::move(*found));
    }
    return terms;
  }

 private:
  [[nodiscard]] std::optional<Exchanged> exchanged(const Definition& row, Monomial term) const {
    const auto gradient = std::ranges::find_if(term.powers, [&](const auto& power) {
      const auto* read = as<Read>(power.first);
      return read != nullptr && !read->fill && power.second == 1 &&
             scores_.is_backward(read->tensor) && scores_.is_product(read->tensor);
    });
    if (gradient == term.powers.end()) return {};
    const Read read = *as<Read>(gradient->first);
    term.powers.erase(gradient);
    const Definition& product = *find_definition(program_, read.tensor);
    Substitution at;
    for (std::size_t d = 0; d < read.indices.size(); ++d)
      at[product.axes[d].name()] = read.indices[d];
    std::vector<Symbol> columns;
    const std::vector<Symbol> taken = all_axes_of(row);
    for (const Symbol& axis : product.reduction->axes) {
      std::string name = axis.name();
      while (std::ranges::count(taken, name, &Symbol::name) != 0) name += "_";
      at[axis.name()] = columns.emplace_back(Symbol::axis(name, axis.extent()));
    }
    std::vector<Expr> factors = as(substitute(product.values[0], at), Op::mul)->args;
    if (uses_any(factors[0], row.reduction->axes)) std::swap(factors[0], factors[1]);
    const Polynomial values = scores_.terms_of(factors[1]);
    if (uses_any(factors[0], row.reduction->axes) || values.size() > 1) return {};
    term.multiply(values[0]);
    for (const Mixer& mixer : mixers_) {
      Exchanged found{term, columns};
      const Expr result = recognised(mixer, row.reduction->axes[0], found);
      if (!result) continue;
      found.term = applied(Op::mul, {factors[0], make_cast(factors[0]->type, result)});
      return found;
    }
    return {};
  }

  /// If the sum of `found.factor` along `link` is a multiple of the mixer's result, returns a read
  /// of that result, and leaves the multiplier in `found.factor`. Otherwise returns null.
  [[nodiscard]] Expr recognised(const Mixer& mixer, const Symbol& link, Exchanged& found) const {
    const Symbol& own_link = mixer.func->reduction->axes[0];
    const auto at = position_like(program_, all_axes_of(*mixer.func), mixer.term,
                                  value_of(found.factor, mixer.term->type));
    if (!at || at->at(own_link.name()) != link || own_link.extent() != link.extent()) return {};
    std::vector<Symbol> summed = found.columns;
    summed.push_back(link);
    const Monomial own = scores_.terms_of(substitute(mixer.term, *at)).front();
    found.factor.divide(own);
    for (const Expr& mask : own.masks) {
      if (!found.factor.has_mask(mask) && !only_hides_nan(mask, own)) return {};
      uses_any(mask, summed) ? void(found.factor.drop_mask(mask)) : found.factor.add_masks(mask);
    }
    std::vector<Index> indices;
    for (const Symbol& axis : mixer.func->axes) indices.push_back(at->at(axis.name()));
    const Expr result = read_of(*mixer.result, indices);
    const bool is_apart =
        !uses_any(value_of(found.factor, mixer.term->type), summed) && !uses_any(result, {link});
    return is_apart ? result : nullptr;
  }

  const Program& program_;
  const Scores& scores_;
  std::vector<Mixer> mixers_;
};

}  // namespace

void exchange_sums(Program& joint, std::set<std::string>& backward) {
  const Scores scores(joint, backward);
  const Exchanger exchanger(joint, scores);
  std::vector<Definition> definitions;
  for (Definition func : joint.definitions) {
    const bool is_row = scores.is_backward(func.name) && scores.sums_scores(func);
    Polynomial total;
    for (Exchanged& each : is_row ? exchanger.terms_of(func) : std::vector<Exchanged>{}) {
      const std::string number = total.empty() ? "" : std::to_string(total.size());
      Definition& row = definitions.emplace_back(define(
          unused_name(joint, func.name + "_row" + number), func.axes, {each.term}, func.where));
      row.reduction = {each.columns, make_combiner(Combiner::Kind::sum, each.term->type)};
      backward.insert(row.name);
      total.emplace_back(each.factor).multiply(read_at(row.name, each.term->type, row.axes), 1);
    }
    if (!total.empty()) {
      func.values = {value_of(total, func.values[0]->type)};
      func.reduction.reset();
    }
    definitions.push_back(std::move(func));
  }
  joint.definitions = std::move(definitions);
}

}  // namespace tw::ir::algebra
