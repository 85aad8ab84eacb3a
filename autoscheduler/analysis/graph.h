// The dataflow graph of a program: which Funcs read which tensors, regardless of the schedule.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "dsl/ir/program.h"
#include "schedules/analysis/coverage.h"

namespace tw::autoscheduler {

using Names = std::vector<std::string>;
using sched::merged_axes;

class Graph {
 public:
  explicit Graph(const ir::Program& program);

  [[nodiscard]] const ir::Program& program() const { return program_; }
  /// The definition of `tensor`, or null if `tensor` is an input.
  [[nodiscard]] const ir::Definition* func(const std::string& tensor) const;
  [[nodiscard]] std::size_t position(const std::string& func) const;
  [[nodiscard]] const Names& operands(const std::string& tensor) const;
  [[nodiscard]] const Names& readers(const std::string& tensor) const;
  /// The number of elements in `tensor` at the typical sizes, and at least 1.
  [[nodiscard]] double elements(const std::string& tensor) const;

  /// Returns `funcs` and every Func on a path from one of them to another, producers first.
  [[nodiscard]] Names with_those_between(const Names& funcs) const;

  /// Returns `funcs`, producers first, followed by their epilogue: the pointwise Funcs that read
  /// them element by element, such as a bias and an activation. The epilogue ends at the last Func
  /// through which the rest of the program sees all the others, so only that Func needs storing. It
  /// ends in a view only if the view is an output.
  [[nodiscard]] Names with_epilogue(const Names& funcs,
                                    const std::function<bool(const std::string&)>& may_join) const;

 private:
  struct Node {
    std::optional<std::size_t> position;
    Names operands;
    Names readers;
    double elements = 1;
  };

  const ir::Program& program_;
  std::unordered_map<std::string, Node> nodes_;
};

/// A program of `funcs` alone, so that analysing them takes no longer in a large pipeline. What
/// else they read becomes an input. `funcs` must list producers first.
[[nodiscard]] ir::Program program_of(const Graph& graph, const Names& funcs);

/// Whether `reader` takes all of `producer`, each element at one position, perhaps through a
/// reshape.
[[nodiscard]] bool reads_in_place(const ir::Definition& reader, const ir::Definition& producer);

/// Whether a Func only moves values: a reshape, a slice, padding or a concatenation.
[[nodiscard]] bool is_view(const ir::Definition& func);
/// Whether a Func reads at an index that comes from data, as a lookup in a table does.
[[nodiscard]] bool gathers(const ir::Definition& func);

/// The distinct reads in `values`. It does not look inside the Funcs that they read.
[[nodiscard]] std::vector<const ir::Read*> reads_in(const std::vector<ir::Expr>& values);

}  // namespace tw::autoscheduler
