// Maps a matrix multiplication onto tensor cores.
#pragma once

#include <array>
#include <string>

#include "schedules/tile/lower/factors.h"
#include "schedules/tile/lower/iteration.h"

namespace tw::tile {

/// Sorts the unreduced tile dimensions by the factor that uses them, which gives M and N. Throws
/// ScheduleError if both factors use one dimension, or if a factor has none.
[[nodiscard]] std::array<Symbols, 2> classify(const std::string& func, const Factors& factors,
                                              const Iteration& iteration,
                                              const SourceLocation& where);

struct ProductRequest {
  std::string func;
  sched::Tensorization tensorization;
  Type type = Type::bf16;
  std::array<Symbols, 2> own_dims;
  Symbols reduced;
  std::size_t row_side = 0;  ///< The factor that should give the rows, if both choices pad alike.
  /// If one factor is a vector, a dimension that pads it to a matrix, with zeros from position 1.
  std::optional<Symbol> padding;
};

struct ProductPlan {
  std::size_t row_side = 0;
  MatrixShape shape;
};

/// Picks the instruction, the factor that gives the rows (operand A), and the grid of warps.
[[nodiscard]] ProductPlan plan_product(const ProductRequest& request, const Kernel& kernel);

/// Converts the matrix layout `flat` into a layout over the tile's `dims`. The matrix's first axis
/// is the dimensions `first` flattened, and its second axis is `second` flattened. Throws
/// ScheduleError if the instruction's fragments do not divide those extents.
[[nodiscard]] Layout over_dims(const Layout& flat, const Symbols& first, const Symbols& second,
                               const Symbols& dims, const ProductRequest& request);

}  // namespace tw::tile
