// Finds the *scores* of a joint program: each product that is large beside its operands, as
// attention's q * k and a vocabulary's logits are, and the elementwise Funcs of it. A backward pass
// recomputes scores tile by tile, so its time depends on how their expressions are written.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "dsl/gradient/algebra/monomials.h"
#include "dsl/ir/program.h"

namespace tw::ir::algebra {

class Scores {
 public:
  /// `backward` holds the gradients that are given, and the Funcs that depend on them.
  Scores(const Program& program, std::set<std::string> backward);

  [[nodiscard]] bool is_backward(const std::string& tensor) const {
    return backward_.contains(tensor);
  }
  [[nodiscard]] bool is_product(const std::string& func) const { return products_.contains(func); }
  /// Whether `func` is a large product, or an elementwise Func of one.
  [[nodiscard]] bool has(const std::string& func) const { return scores_.contains(func); }
  /// Whether `func` is a plain sum of scores along one axis.
  [[nodiscard]] bool sums_scores(const Definition& func) const;
  /// The product that `func` is, or that `func` only rounds. Null for any other Func.
  [[nodiscard]] const Definition* product_in(const std::string& func) const;

  /// `value` in normal form, with the Funcs inlined that lie between it and the products, and those
  /// between it and a sum of scores. Only sums of gradients are multiplied out.
  [[nodiscard]] Polynomial terms_of(const Expr& value) const;

 private:
  void consider(const Definition& func);

  const Program& program_;
  std::set<std::string> backward_;
  std::set<std::string> products_;
  std::set<std::string> scores_;
  std::set<std::string> totals_;  ///< The sums of scores, and their elementwise Funcs.
  std::set<std::string> opened_;  ///< The Funcs that terms_of inlines.
};

[[nodiscard]] bool is_plain_sum(const Definition& func);
/// Whether `func` is a plain sum of a product of two factors, each of which has an axis to itself.
[[nodiscard]] bool is_matmul(const Definition& func);
/// The pure axes of `func`, and then its reducing axes.
[[nodiscard]] std::vector<Symbol> all_axes_of(const Definition& func);

/// Values for `axes` at which `pattern` makes the reads that `target` makes of the same tensors.
/// It only proposes them: the caller compares the expressions.
[[nodiscard]] std::optional<Substitution> position_like(const Program& program,
                                                        const std::vector<Symbol>& axes,
                                                        const Expr& pattern, const Expr& target);

}  // namespace tw::ir::algebra
