// The state of reverse mode. Readers are visited before the tensors that they read. Each sends a
// contribution back through each of its reads, and a tensor's gradient is the sum of those.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "dsl/gradient/builder.h"
#include "dsl/gradient/partials.h"
#include "dsl/gradient/reads/transpose.h"
#include "dsl/ir/scans.h"

namespace tw::ir::adjoint {

/// The tensor that holds a gradient. It has the shape of its primal.
struct Gradient {
  std::string tensor;
  Type type = Type::f32;
  int component = 0;

  /// Reads an element, in the type of its arithmetic.
  [[nodiscard]] Expr at(std::vector<Index> indices) const;
  [[nodiscard]] Expr at(const std::vector<Symbol>& axes) const { return at(as_indices(axes)); }
};
/// One for each component of a Func, except those that no gradient reaches.
using Gradients = std::vector<std::optional<Gradient>>;

class Adjoints {
 public:
  explicit Adjoints(const Program& primal) : builder(primal) {}

  /// Applies the chain rule to `roots`, which are expressions of `reader` over `domain`, and sends
  /// the results to the tensors that they read.
  void send(const Definition& reader, const std::vector<Symbol>& domain,
            const std::vector<NodeGradient>& roots, bool is_product = false);
  /// Adds `gradient`, element by element, to the gradient of `tensor`.
  void send_whole(const std::string& tensor, const Gradient& gradient, const Definition& source);

  /// Sums what has been sent to `func`. A gradient that copies or equals another gets no Func.
  [[nodiscard]] Gradients total_of(const Definition& func);
  /// Defines the gradient of an input or a scalar as a Func of its type, and returns its name.
  std::string define_total_of(const InputTensor& input);
  [[nodiscard]] bool is_reached(const std::string& tensor) const;

  Builder builder;
  Activity activity;
  /// The Funcs of the scan that is being differentiated, if any.
  std::set<std::string> step;

 private:
  using Component = std::pair<std::string, int>;

  /// Defines the Func `total`, which lacks its name and value, from what was sent to `primal`.
  Gradient define_total(const Component& primal, Definition total, Type type, bool may_be_a_copy);

  std::map<Component, std::vector<Contribution>> sent_;
  /// The gradients that are formulas, by their values.
  std::unordered_map<Expr, const Definition*, ExprHash, ExprSame> defined_;
};

/// The axes of `func` and of its reduction, in the order in which a gradient's sums run over them:
/// the contiguous axis is last.
[[nodiscard]] std::vector<Symbol> domain_of(const Definition& func);

/// A Func with the axes, the storage order and the source line of `func`.
[[nodiscard]] Definition shaped_like(const Definition& func, std::string name,
                                     std::vector<Expr> values);

// Each of these sends the gradients of one kind of Func back to what it reads.
void through_formula(Adjoints& adjoints, const Definition& func, const Gradients& gradients);
void through_reduction(Adjoints& adjoints, const Definition& func, const Gradients& gradients);
/// For an associative scan, or a reduction with any combiner.
void through_fold(Adjoints& adjoints, const Definition& func, const Gradients& gradients);
void through_scatter(Adjoints& adjoints, const Definition& func, const Gradient& gradient);

/// The built-in kind that merges component `n` apart from the others, or else `custom`.
[[nodiscard]] Combiner::Kind kind_of_component(const Combiner& combiner, std::size_t n);

}  // namespace tw::ir::adjoint
