// Collects the Funcs that a gradient adds to a program, and gives them names.
#pragma once

#include <deque>
#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "dsl/ir/program.h"

namespace tw::ir::adjoint {

class Builder {
 public:
  explicit Builder(const Program& primal);

  [[nodiscard]] const Program& primal() const { return primal_; }

  /// The name of the gradient of `tensor`: d_x. The prefix is d2_, d3_, ... if a name with d_ would
  /// clash, as in a second derivative.
  [[nodiscard]] std::string stem_for(const std::string& tensor) const { return prefix_ + tensor; }
  /// Takes that name. If it has been taken, as by the given gradient of a result, adds "_total".
  [[nodiscard]] std::string name_for(const std::string& tensor);
  /// Takes the first free name among `stem`, `stem`2, `stem`3, ...
  [[nodiscard]] std::string fresh_name(const std::string& stem);
  /// Returns a name like `stem` for an axis that will be bound together with `others`.
  [[nodiscard]] std::string axis_name(const std::string& stem,
                                      const std::vector<Symbol>& others) const;

  void add(InputTensor input);
  const Definition& add(Definition func);
  /// Adds a Func that the forward pass must not save. See Joint::unsaved.
  const Definition& add_unsaved(Definition func);
  /// Renames the Func that was added last, which nothing may read yet.
  void rename_last(const std::string& name);

  [[nodiscard]] const std::vector<Index>& shape_of(const std::string& tensor) const;
  /// The value of `size` at the dims' typical sizes.
  [[nodiscard]] std::int64_t typical(const Index& size) const;

  /// Returns the primal with all that was added. Reads that cannot be proved to be in bounds are
  /// padded, since a solved index map reads outside its tensors wherever its conditions fail.
  [[nodiscard]] Program finished() const;

  std::deque<Definition> funcs;
  std::vector<CustomGradient> custom_gradients;
  std::set<std::string> unsaved;

 private:
  void note(const Definition& func);

  const Program& primal_;
  std::string prefix_;
  std::vector<InputTensor> inputs_;
  std::unordered_set<std::string> names_;  ///< Of dims, scalars and tensors.
  std::unordered_set<std::string> axis_names_;
  std::unordered_set<std::string> reserved_;  ///< The names of gradients that are not yet taken.
  std::unordered_map<std::string, std::vector<Index>> shapes_;
};

/// Pads each gather in `value` with 0, so that an index that is out of range is no error.
[[nodiscard]] Expr with_padded_gathers(const Expr& value);

}  // namespace tw::ir::adjoint
