// ir::Program, the normal form of a checked pipeline, which is all that the rest of the compiler
// sees. Tensors refer to each other by name, and a reduction is always a Func's whole definition.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "dsl/ir/expr.h"

namespace tw::ir {

/// The operator of a reduction: an associative and commutative merge of two tuples. The kind `last`
/// is the exception. It keeps the later value, and marks the Func as the state of a scan.
struct Combiner {
  enum class Kind : std::uint8_t { sum, product, min, max, custom, last };
  Kind kind = Kind::sum;
  std::vector<Expr> identity;  ///< One constant for each component.
  /// The merge of the tuples (a0, a1, ...) and (b0, b1, ...), written over Variables of those
  /// names. It is set for the built-in kinds too.
  std::vector<Expr> merged;
};
[[nodiscard]] std::string_view name_of(Combiner::Kind kind);
[[nodiscard]] Combiner make_combiner(Combiner::Kind kind, Type type);
[[nodiscard]] std::vector<Expr> combine(const Combiner& combiner, const std::vector<Expr>& a,
                                        const std::vector<Expr>& b);

/// Extends `combiner` by a last, boolean component that marks the start of a segment. Merging
/// then discards whatever precedes the latest start.
[[nodiscard]] Combiner segmented(const Combiner& combiner);

/// Makes a Func an associative scan along one of its own axes, as a running sum is:
///   f(i, t) = values(i, 0), values(i, 1), ..., values(i, t), merged in that order.
/// The merges may be grouped in any way but not swapped, so the combiner need not be commutative.
struct Cumulative {
  std::size_t dimension = 0;  ///< The position of t among the Func's axes.
  bool exclusive = false;     ///< The merge ends at t - 1, so f(i, 0) is the identity.
};

struct Reduction {
  std::vector<Symbol> axes;  ///< Empty if the reduction is cumulative.
  Combiner combiner;
  std::optional<Cumulative> cumulative;
};

/// Sends values to positions of a Func, which may come from data. It means the loop
///   for axes, the last one fastest:  if condition:  f(positions) = merge(f(positions), value)
/// A position that is out of range where the condition holds sets the call's error flag. An axis
/// may also be one of the Func's own, as j is in `y(at(r), j) += rows(r, j)`.
struct Scatter {
  std::vector<Symbol> axes;
  std::vector<Index> positions;  ///< One for each dimension of the Func.
  /// It has the Func's type, or with a combiner the type of that type's arithmetic. An element of
  /// f16 or bf16 is then rounded once, after all of its values.
  Expr value;
  Expr condition;  ///< A bool, or null if every value is stored.
  /// With no combiner a value replaces the element, so the last value for a position wins.
  std::optional<Combiner> combiner;
  bool is_distinct = false;  ///< No two values that are stored have the same position.
};

/// One Func: `name(axes) = values`, or with a reduction, `name(axes) = values` merged over the
/// reduction's axes.
///
/// A scan has two Funcs for each state: the state itself and its carrier. A running sum is
///   before(t, i) = 0, which carries total
///   total(i) = last(t, before(t, i) + x(i, t))
/// The carrier `before` has its own value at t = 0, and afterwards the value that `total` took at t
/// - 1. The Funcs between the two form the scan's step, and read each other only at the current t.
struct Definition {
  std::string name;
  std::vector<Symbol> axes;
  /// One value, or several for a tuple. The values of a reduction are never f16, bf16 or tf32.
  std::vector<Expr> values;
  std::optional<Reduction> reduction;
  std::vector<int> storage_order;  ///< Dimensions from outermost to contiguous.
  SourceLocation where;
  std::string carries;  ///< Set on a carrier: the name of the state whose previous value it holds.
  /// If set, `values` is one value that is not a reduction, and the scatter then changes it.
  std::optional<Scatter> scatter;
  /// Set by the verb `slabs`, and never serialised. The Func is at root unless a step places it,
  /// and the autoscheduler does not fuse it with a sibling, which would keep two slabs in memory.
  bool ends_slab = false;
};

struct InputTensor {
  std::string name;
  Type type = Type::f32;
  std::vector<Index> shape;
  std::vector<int> storage_order;  ///< Dimensions from outermost to contiguous.
  bool is_weight = false;          ///< A weight is given once, not with every call.
  SourceLocation where;
};

struct ScalarParameter {
  std::string name;
  Type type = Type::f32;
  SourceLocation where;
};

/// A condition that is checked at each call. Those of a Program are about sizes alone.
struct Requirement {
  Less condition;
  std::string reason;
  SourceLocation where;
};

/// Writes an output into a slice of an input, in place. The offsets may come from data. If the
/// slice then extends outside the input, nothing is written there and the call's error flag is set.
/// Every read of the input in the same pipeline sees the values from before the call.
struct Update {
  std::string input;
  std::vector<Index> offsets;
  /// Nothing is written unless these hold, and one that fails is reported if it has a reason. They
  /// are unset until sched::guard_updates has made sure that a failed call changes no input.
  std::optional<std::vector<Requirement>> guards;
};

struct Output {
  std::string func;  ///< The name of a Func that is not a tuple.
  std::optional<Update> update;
};

/// A user's own gradient. The definitions of the results are not differentiated. Instead, the
/// arguments' gradients are Funcs that read the results' gradients, which are placeholders.
struct CustomGradient {
  struct Link {
    std::string tensor;
    std::string gradient;  ///< A Func of the tensor's shape. Empty for an argument that gets none.
  };
  std::vector<Link> results;
  std::vector<Link> arguments;
  SourceLocation where;
};

struct Program {
  std::string name;
  std::vector<Symbol> dims;
  std::map<std::string, std::int64_t> typical_sizes;  ///< A value for each dim, to tune for.
  std::vector<InputTensor> inputs;
  std::vector<ScalarParameter> scalars;
  std::vector<Definition> definitions;  ///< Producers come before their consumers.
  std::vector<Output> outputs;
  std::vector<Requirement> requirements;
  std::vector<CustomGradient> custom_gradients;  ///< Empty in Pipeline::program.
};

/// Look-ups by name, which return null if there is no match.
[[nodiscard]] const Definition* find_definition(const Program& program, const std::string& name);
[[nodiscard]] const InputTensor* find_input(const Program& program, const std::string& name);
[[nodiscard]] const Output* find_output(const Program& program, const std::string& func);

/// Null unless `func` is an associative scan.
[[nodiscard]] const Cumulative* cumulative_of(const Definition& func);
/// Whether `func` reduces axes away, which a cumulative Func does not.
[[nodiscard]] bool reduces_axes(const Definition& func);

/// The shape of an input or a Func.
[[nodiscard]] std::vector<Index> shape_of(const Program& program, const std::string& tensor);
/// Every expression of a Func: a scatter's positions, condition and value, and then `values`.
[[nodiscard]] std::vector<Expr> expressions_of(const Definition& definition);
/// Replaces each of those expressions by `change(expression)`. A position is an IndexValue.
void rewrite_expressions(Definition& definition, const std::function<Expr(const Expr&)>& change);
/// The inputs and Funcs that `definition` reads directly, each once.
[[nodiscard]] std::vector<std::string> tensors_read(const Definition& definition);

/// Inlines into `expr`, recursively, every Func for which `chosen` is true. A read with a fill
/// becomes a select. The chosen Funcs must not be reductions.
[[nodiscard]] Expr inline_reads(const Program& program, const Expr& expr,
                                const std::function<bool(const std::string&)>& chosen);

/// Replaces dims by constants or by symbols of a narrower range, everywhere.
[[nodiscard]] Program with_dims(const Program& program, const Substitution& dims);

[[nodiscard]] std::string to_string(const Program& program);

}  // namespace tw::ir
