#pragma once

#include <map>
#include <string>
#include <unordered_map>

#include "generators/cpu/halide/floats.h"
#include "generators/cpu/nest.h"

namespace tw::cpu {

/// What the expressions of one kernel refer to.
class Environment {
 public:
  virtual ~Environment() = default;
  /// A parameter that is always 0.
  virtual Expr zero() = 0;
  virtual Expr size(const ir::Symbol& symbol) = 0;
  virtual Expr scalar(const std::string& name, Type type) = 0;
  /// Makes calls fail at sizes where `value` does not fit in 32 bits.
  virtual void require_32_bits(const ir::Index& value) = 0;
  /// In its stored type. `loops` gives the value of each loop around the read.
  virtual Expr element(const ir::Read& read, const std::vector<Expr>& indices,
                       const std::map<std::string, Expr>& loops) = 0;
  virtual const std::vector<ir::Index>& shape_of(const std::string& tensor) = 0;
  /// Whether LLVM has been told that the tensor holds no NaN, as the price of FMA.
  virtual bool is_relaxed(const std::string& tensor) = 0;
};

/// Translates the expressions of one sweep.
class Translator {
 public:
  /// `loops` gives each loop's value. With `vars`, those are all of them; see Floats.
  Translator(Environment& environment, std::map<std::string, Expr> loops,
             std::optional<std::vector<Halide::Var>> vars = std::nullopt);

  /// Strict. Its type is the stored one, unless it is a bool.
  [[nodiscard]] Expr value(const ir::Expr& expr);
  /// The same, for use in relaxed arithmetic.
  [[nodiscard]] Expr operand(const ir::Expr& expr);
  /// An int32.
  [[nodiscard]] Expr index(const ir::Index& index);
  /// Indices that are known to be within `shape`.
  [[nodiscard]] std::vector<Expr> subscripts(const std::vector<ir::Index>& indices,
                                             const std::vector<ir::Index>& shape);
  [[nodiscard]] Expr condition(const ir::Less& less);
  /// Gives a combiner's Variable its value.
  void bind(const std::string& name, const Expr& value) { variables_[name] = value; }

 private:
  struct Translated {
    Expr expr;
    int size = 1;  ///< Roughly, as a tree.
  };

  const Translated& translate(const ir::Expr& expr);
  Translated translate(const ir::Expr& expr, const ir::Apply& apply);
  Expr translate(const ir::Expr& expr, const ir::Read& read);
  Expr index_as(Halide::Type type, const ir::Index& index);
  Expr atom_as(Halide::Type type, const ir::Atom& atom);
  bool can_be_narrow(const ir::Index& index);

  Environment& environment_;
  std::map<std::string, Expr> loops_;
  std::map<std::string, Expr> variables_;
  Floats floats_;
  std::unordered_map<ir::Expr, Translated, ir::ExprHash, ir::ExprSame> done_;
};

}  // namespace tw::cpu
