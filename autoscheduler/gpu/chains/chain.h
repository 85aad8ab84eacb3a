// Recognises the pattern of flash attention: two sums, of which the second reduces over an axis of
// the first's result.
//   first(row, link)    = sum(depth, ...)
//   second(row, column) = sum(link, f(first(row, link), statistics(row)) * other(link, column))
// In attention, rows are queries, *links* are keys, `first` is the scores, `other` is V, and the
// statistics are the softmax's maximum and total. One kernel can loop over tiles of links with an
// online softmax, and never store `first`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "autoscheduler/gpu/common/common.h"

namespace tw::autoscheduler::gpu {

struct Chain {
  /// The tensor that one factor of a matmul reads from memory.
  struct Operand {
    std::string name;  ///< Empty if the factor reads no tensor.
    int bytes = 4;
    bool follows_links = true;
  };

  std::string first;
  std::string second;
  std::vector<std::string> statistics;
  bool first_on_tensor_cores = false;
  bool second_on_tensor_cores = false;
  std::vector<Operand> first_operands;
  Operand other;

  // `depth` has axes of `first`, and the others are axes of `second`. A row or column axis that
  // does not exist has an empty name.
  Axes batch;
  Axis row;
  /// If not 0, a tile has this many rows, since only they share the same keys and values. In
  /// grouped-query decoding they are the query heads of one group.
  int row_period = 0;
  Axis column;
  Axes links;
  Axes depth;
  std::string first_link;  ///< The name that `first` has for the last link axis.
  std::int64_t most_columns = 1;
  std::int64_t most_depth = 1;

  // The instructions, and the special-function operations such as exp, for each element of `first`.
  double instructions = 0;
  double special_functions = 0;
  /// The fraction of `first` that an index mask keeps: about half for a causal mask.
  double live_share = 1;

  [[nodiscard]] bool reads_one_tensor_twice() const {
    return first_operands[0].name == first_operands[1].name;
  }
};

/// The chain whose second sum is `func`, if there is one.
[[nodiscard]] std::optional<Chain> chain_of(const sched::Scheduled& scheduled,
                                            const std::string& func);

}  // namespace tw::autoscheduler::gpu
