// The data behind the language's handles (Expr, Func, Input and so on). An expression is built as
// IR at once, and carries the declarations of the names that it uses. A Pipeline can therefore find
// the whole algorithm from its results alone.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "dsl/expr.h"
#include "dsl/ir/program.h"

namespace tw::front {

struct Declaration;
/// The declarations that an expression or a Func uses, by Declaration::key.
using Uses = std::map<std::string, std::shared_ptr<const Declaration>>;

/// An ir::CustomGradient whose links name the keys of `uses`.
struct CustomRule {
  ir::CustomGradient links;
  Uses uses;
};

/// One Axis, Dim, Scalar, Input or Func that the user has declared.
struct Declaration {
  enum class Kind : std::uint8_t { axis, dim, scalar, input, func };
  Kind kind = Kind::func;
  /// The name in the IR. A Func with no name has "#" and a number until a Pipeline names it.
  std::string key;
  SourceLocation where;
  Uses uses;

  std::optional<ir::Symbol> symbol;  ///< Set for an axis or a dim.
  std::int64_t typical = 0;          ///< For a dim, the size to tune for.
  std::vector<Type> types;  ///< One for each tuple component. Empty until a Func is defined.
  std::vector<Expr> shape;  ///< A tensor's shape, or the extent of an axis.
  std::vector<int> storage_order;
  bool is_weight = false;

  ir::Definition definition;
  std::vector<ir::Requirement> requirements;
  std::string reduction;  ///< For a Func made from a nested reduction, its kind: "sum", "argmax".

  int scatters = 0;  ///< How many scatters a Func has been given.
  /// Describes the first Func whose definition reads this Func, which can then change no more.
  mutable std::string first_reader;

  /// Links a scan's state and its carrier (the Func `before`) to each other. The two pointers form
  /// a cycle, so a scan's declarations are never freed.
  std::shared_ptr<const Declaration> partner;
  /// Set on each result of a custom_gradient. The rule points back at it, so neither is freed.
  std::shared_ptr<const CustomRule> custom;
  /// Set on a Func that the user may not define: an error text that says how it gets its value.
  std::string follows_from;
  std::function<void(const std::shared_ptr<Declaration>&)> once_defined;
};

/// The contents of a tw::Expr.
struct Value {
  ir::Expr node;
  /// True for a literal, which is held as an i64 or f64 Constant and adapts to the other operand's
  /// type.
  bool weak = false;
  Uses uses;
  /// Set if the value is a bare Axis, Dim or Scalar.
  std::shared_ptr<const Declaration> declaration;
  std::int64_t nesting = 1;  ///< The approximate depth of `node`, including nested reductions.
};

/// Creates a declaration. Throws AlgorithmError unless `name` is an identifier. Only a Func may
/// have an empty name, and it then gets a unique key.
[[nodiscard]] std::shared_ptr<Declaration> declare(Declaration::Kind kind, const std::string& name,
                                                   const SourceLocation& where);
[[nodiscard]] bool is_named(const Declaration& declaration);
/// Names a declaration for an error message: "the Func y", "the Axis i".
[[nodiscard]] std::string describe(const Declaration& declaration);

/// Adds `used` to `uses`. Throws AlgorithmError if a different declaration there has its name.
void add_use(Uses& uses, const std::shared_ptr<const Declaration>& used,
             const SourceLocation& where);
[[nodiscard]] Uses uses_of(const std::vector<Expr>& exprs, const SourceLocation& where);
/// Wraps `node`, which was built from `sources`, in an Expr that has all of their declarations.
[[nodiscard]] Expr derive(ir::Expr node, const std::vector<Expr>& sources,
                          const SourceLocation& where);

/// Returns the type that PyTorch's promotion rules give to an operation on `exprs`.
[[nodiscard]] Type common_type(const std::vector<Expr>& exprs);
[[nodiscard]] ir::Expr converted(const Expr& expr, Type type);
/// Returns the value of `expr` if it is a literal or a constant.
[[nodiscard]] std::optional<double> number_of(const Expr& expr);

/// Returns `expr` as an Index if it consists of integer literals, Dims, Axes and arithmetic on
/// them.
[[nodiscard]] std::optional<ir::Index> plain_index(const Expr& expr);
/// Converts any integer expression to an Index. A part that comes from data becomes an opaque term.
/// Throws AlgorithmError if `expr` is not an integer.
[[nodiscard]] ir::Index to_index(const Expr& expr, const SourceLocation& where);
/// Converts `expr` to a size, and throws AlgorithmError unless it is made of integers and Dims.
/// `what` names the size in the error: "the extent of i".
[[nodiscard]] ir::Index to_size(const Expr& expr, const std::string& what,
                                const SourceLocation& where);

}  // namespace tw::front
