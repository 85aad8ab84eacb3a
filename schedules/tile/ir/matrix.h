// The tensor-core instructions of each architecture, and the layouts that they require.
// A matrix product has rows (M), columns (N) and a depth (K). Its accumulator is called the sums:
//   sums[row, column] += a[row, depth] * b[column, depth]
#pragma once

#include <string_view>
#include <vector>

#include "dsl/type.h"
#include "schedules/target.h"
#include "schedules/tile/ir/layout.h"

namespace tw::tile {

/// Every instruction consumes 32 bytes of each operand along K: 16 halves, 8 tf32 or 32 bytes.
inline constexpr int kDepthBytes = 32;
/// The instructions for 8-bit floats cut their sums to 14 bits. After this many terms at most, a
/// sum must therefore be added to one in full precision.
inline constexpr int kMostFloat8Terms = 256;
/// A warp holds the accumulator in slabs of 16 rows. Its columns are a multiple of 16 as well.
inline constexpr int kSlab = 16;

/// Registers that a thread needs beside its tiles, for addresses, counters and temporaries.
inline constexpr int kSpareRegisters = 32;

struct MatrixInstruction {
  std::string_view name;      ///< The name in `tensorize(instruction=...)`.
  std::string_view function;  ///< The wrapper in generators/cuda/device/ that issues it.
  int first_capability = 0;
  int last_capability = 0;
  std::vector<Type> types;
  int warps = 1;  ///< How many warps issue one instruction together, stacked along the rows.
  int max_columns = 0;
  /// True for wgmma, which reads shared memory itself and completes after the thread has moved on.
  bool asynchronous = false;
};

/// The instructions that `gpu` has for operands of `type`, the fastest first.
[[nodiscard]] std::vector<const MatrixInstruction*> matrix_instructions(const sched::Gpu& gpu,
                                                                        Type type);

/// How one product is divided among a grid of units. A unit is the set of warps that issue an
/// instruction together: one warp for mma, and a warpgroup for wgmma.
struct MatrixShape {
  const MatrixInstruction* instruction = nullptr;
  Type type = Type::bf16;
  int row_units = 1;
  int column_units = 1;
  int unit_rows = 0;
  int unit_columns = 0;
  int depth = 0;
  int max_columns = 0;  ///< The largest N of a single instruction.

  [[nodiscard]] int rows() const { return row_units * unit_rows; }
  [[nodiscard]] int columns() const { return column_units * unit_columns; }
  [[nodiscard]] int instruction_rows() const { return kSlab * instruction->warps; }
  [[nodiscard]] int instruction_columns() const;
  [[nodiscard]] int instruction_depth() const { return kDepthBytes / ir::bytes_of(type); }
};

struct MatrixRequest {
  int rows = 0;
  int columns = 0;
  int depth = 0;
  int warps = 0;
  int row_warps = 0;  ///< Warps that the schedule asks for along the rows, or 0 for any number.
  int column_warps = 0;
  /// Registers per thread at launch. One instruction's accumulator must fit in them.
  int registers = 0;
};

/// Chooses the grid of units that pads the tile least and, among those, reads the least shared
/// memory. Returns nothing if the instruction cannot meet the request.
[[nodiscard]] std::optional<MatrixShape> arrange(const MatrixInstruction& instruction, Type type,
                                                 const MatrixRequest& request);

/// The register layout of the accumulator, over (row, column).
[[nodiscard]] Layout sums_layout(const MatrixShape& shape);
/// The layout of an A operand in registers, over (row, depth). For 16-bit types and a single column
/// of units, it puts each element in the same thread as sums_layout does. One product's result can
/// then be the next one's operand with no data exchange, as in attention.
[[nodiscard]] Layout register_operand_layout(const MatrixShape& shape);

/// How an operand lies in shared memory. Its contiguous axis is cut into swizzled panels that are
/// `panel_bytes` wide.
struct OperandFormat {
  bool depth_is_contiguous = true;
  int panel_bytes = 0;
  Layout layout;  ///< Over (row or column, depth).
};
/// The format of an operand with `extent` rows (for A) or columns (for B), of which a single
/// instruction reads `span`.
[[nodiscard]] OperandFormat operand_format(const MatrixShape& shape, int extent, int span,
                                           bool depth_is_contiguous);

}  // namespace tw::tile
