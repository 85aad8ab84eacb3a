// The state of the index solver: equations over unknown axes, and the changes of variables that
// have led to them. Each change is one to one, so no point is lost or counted twice.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "dsl/gradient/reads/solver.h"

namespace tw::ir::adjoint {

class System {
 public:
  System(const Builder& builder, const Problem& problem);

  /// Returns a new unknown that is named after `like`. Pass it to `replace`.
  [[nodiscard]] Symbol unknown_like(const Symbol& like, const Index& extent);
  /// Replaces `unknown` by `value`, which may use the new unknowns `added`. The bounds of `unknown`
  /// become conditions on `value`.
  void replace(Symbol unknown, Index value, const std::vector<Symbol>& added = {});
  void require(const Less& condition);
  /// Whether `condition` provably fails wherever the system's conditions hold.
  [[nodiscard]] bool rules_out(const Less& condition) const;

  /// The unknowns that `index` uses, even inside values from data.
  [[nodiscard]] std::vector<Symbol> unknowns_in(const Index& index) const;
  [[nodiscard]] double typical(const Index& size) const;

  /// Eliminates an unknown from a linear equation, or makes the equation's coefficients smaller.
  /// Returns false if no equation is linear.
  bool solve_linear();
  /// Shortens each unknown whose conditions leave it far fewer values than its extent.
  void tighten();
  /// Returns nothing if the conditions can never hold.
  [[nodiscard]] std::optional<Solution> solution() const;

  std::vector<Symbol> unknowns;
  std::vector<Equation> equations;  ///< Those that use no unknown have become conditions.

 private:
  struct Coefficient {
    Symbol unknown;
    Index size;
    std::int64_t sign;
  };
  using Coefficients = std::vector<Coefficient>;

  [[nodiscard]] std::optional<Coefficients> coefficients_of(const Index& sum) const;
  [[nodiscard]] Index common_divisor(const Coefficients& terms) const;
  void solve_linear(std::size_t equation, const Coefficients& terms, const Index& total);
  void fix_remainder(std::size_t equation, Coefficients others, std::size_t n, const Index& total);
  void tighten(const Symbol& unknown);

  const Builder* builder_;
  std::vector<Symbol> known_;
  Substitution at_;
  Conditions conditions_;
  Conditions hints_;
  int made_ = 0;  ///< How many unknowns have been made, which keeps their names apart.
};

/// The number of blocks of `size` that cover `extent`, in its simplest form.
[[nodiscard]] Index blocks_in(const Index& extent, const Index& size);
/// Whether `index` is made of integers and dims.
[[nodiscard]] bool is_size(const Index& index);

}  // namespace tw::ir::adjoint
