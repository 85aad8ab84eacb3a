// Activity analysis: which values vary with the inputs whose gradients are wanted.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "dsl/ir/program.h"

namespace tw::ir::adjoint {

/// How a value depends on those inputs. A later kind includes the earlier ones.
enum class Flow : std::uint8_t {
  none,    ///< Not at all, or only in steps, as a comparison or a cast to an integer does.
  bits,    ///< An integer that holds bits of a varied float. A float made of those is varied.
  varied,  ///< A float that has a derivative.
};

class Activity {
 public:
  using Nodes = std::unordered_map<const ExprNode*, Flow>;

  /// `name` is a tensor or a Variable.
  [[nodiscard]] Flow of(const std::string& name, int component = 0) const;
  /// Raises the flow of a component to at least `flow`, and returns whether that changed it.
  bool raise(const std::string& name, int component, Flow flow);
  /// Raises the components of `func` to what its definition implies, and returns whether any rose.
  bool raise(const Definition& func);

  /// The flow of each node of `value`.
  [[nodiscard]] Nodes in(const Expr& value) const;
  [[nodiscard]] bool is_varied(const Expr& value) const;

  /// The activity of the operands a0, b0, a1, ... of a combiner of `func`.
  [[nodiscard]] Activity of_operands(const Definition& func) const;

 private:
  std::unordered_map<std::string, std::vector<Flow>> flows_;
};

/// The positions of the operands through which `apply` can pass on a flow.
[[nodiscard]] std::vector<std::size_t> flowing_operands(const Apply& apply);

}  // namespace tw::ir::adjoint
