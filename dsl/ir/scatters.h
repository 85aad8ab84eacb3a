// Helpers for scatters, and what can be proved about their positions.
#pragma once

#include <set>
#include <string>

#include "dsl/ir/program.h"

namespace tw::ir {

/// Returns the axes whose value follows from a position, so that two values that differ along one
/// of them never meet. For y(start + t, at(r), 2 * j + k) with k < 2, these are t, j and k.
[[nodiscard]] std::set<std::string> axes_told_apart(const Definition& func);

/// Whether the scatter of `func` is promised or proved to send no two values to one position.
[[nodiscard]] bool has_distinct_positions(const Definition& func);

/// The combiner of `op`, which is bit_and, bit_or or bit_xor.
[[nodiscard]] Combiner bitwise_combiner(Op op, Type type);

/// The row-major offset of `indices` in a tensor of `shape`.
[[nodiscard]] Index flattened(const std::vector<Index>& indices, const std::vector<Index>& shape);
/// The inverse of `flattened`, for an offset inside the tensor.
[[nodiscard]] std::vector<Index> unflattened(Index offset, const std::vector<Index>& shape);
[[nodiscard]] std::vector<Index> extents_of(const std::vector<Symbol>& axes);

}  // namespace tw::ir
