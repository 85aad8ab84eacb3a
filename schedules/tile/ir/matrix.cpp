#include "schedules/tile/ir/matrix.h"

#include <algorithm>

namespace tw::tile {
namespace {

constexpr int kRow = 0;
constexpr int kColumn = 1;
constexpr int kDepth = 1;

const std::vector<MatrixInstruction>& table() {
  using enum Type;
  static const std::vector<MatrixInstruction> rows = {
      {"wgmma", "wgmma", 90, 90, {f16, bf16, tf32, i8, f8e4m3, f8e5m2}, 4, 256, true},
      {"mma", "mma_float8", 89, 120, {f8e4m3, f8e5m2}, 1, 8, false},
      {"mma", "mma", 80, 120, {f16, bf16, tf32, i8}, 1, 8, false},
      {"mma", "mma_turing", 75, 75, {f16, i8}, 1, 8, false},
  };
  return rows;
}

int share(int extent, int units, int multiple) {
  return (extent + units * multiple - 1) / (units * multiple) * multiple;
}

/// The layout of tensor-core fragments: four lanes share a row, and each of them holds `run`
/// adjacent elements of it.
Layout fragments(const MatrixShape& shape, int columns, int run, Digit across_column_units) {
  return {.offset = {{run, kColumn, 1},
                     {2, kRow, 8},
                     {columns / (4 * run), kColumn, 4 * run},
                     {shape.unit_rows / shape.instruction_rows(), kRow, shape.instruction_rows()}},
          .thread = {{4, kColumn, run},
                     {8, kRow, 1},
                     {shape.instruction->warps, kRow, kSlab},
                     across_column_units,
                     {shape.row_units, kRow, shape.unit_rows}}};
}

}  // namespace

std::vector<const MatrixInstruction*> matrix_instructions(const sched::Gpu& gpu, Type type) {
  std::vector<const MatrixInstruction*> found;
  for (const MatrixInstruction& row : table()) {
    if (row.first_capability <= gpu.capability && gpu.capability <= row.last_capability &&
        std::ranges::count(row.types, type) != 0) {
      found.push_back(&row);
    }
  }
  return found;
}

int MatrixShape::instruction_columns() const {
  if (max_columns < kSlab) return max_columns;
  int columns = std::min(unit_columns, max_columns);
  while (unit_columns % columns != 0) columns -= kSlab;
  return columns;
}

std::optional<MatrixShape> arrange(const MatrixInstruction& instruction, Type type,
                                   const MatrixRequest& request) {
  if (request.warps % instruction.warps != 0) return {};
  const int units = request.warps / instruction.warps;
  std::optional<MatrixShape> best;
  const auto cost = [](const MatrixShape& shape) {
    // wgmma rereads B from shared memory for each 64 rows, so only a wide instruction saves
    // traffic. mma loads both operands into registers once, so a square unit reads least.
    const int reads = shape.instruction->asynchronous ? -shape.instruction_columns()
                                                      : shape.unit_rows + shape.unit_columns;
    return std::pair(shape.unit_rows * shape.unit_columns, reads);
  };
  for (int row_units = units; row_units >= 1; --row_units) {
    const int column_units = units / row_units;
    if (units % row_units != 0 ||
        (request.row_warps != 0 && request.row_warps != row_units * instruction.warps) ||
        (request.column_warps != 0 && request.column_warps != column_units)) {
      continue;
    }
    const MatrixShape shape{&instruction,
                            type,
                            row_units,
                            column_units,
                            share(request.rows, row_units, kSlab * instruction.warps),
                            share(request.columns, column_units, kSlab),
                            request.depth,
                            std::min(instruction.max_columns,
                                     2 * (request.registers - kSpareRegisters) / kSlab * kSlab)};
    if (!best || cost(shape) < cost(*best)) best = shape;
  }
  return best;
}

Layout sums_layout(const MatrixShape& shape) {
  return fragments(shape, shape.unit_columns, 2, {shape.column_units, kColumn, shape.unit_columns});
}

Layout register_operand_layout(const MatrixShape& shape) {
  return fragments(shape, shape.depth, 4 / ir::bytes_of(shape.type), {.size = shape.column_units});
}

OperandFormat operand_format(const MatrixShape& shape, int extent, int span,
                             bool depth_is_contiguous) {
  const int bytes = ir::bytes_of(shape.type);
  int panel_bytes = 128;
  while ((depth_is_contiguous ? shape.depth : span) * bytes % panel_bytes != 0) panel_bytes /= 2;
  const int panel = panel_bytes / bytes;
  Digits digits = {{panel, kDepth, 1}, {extent, kRow, 1}, {shape.depth / panel, kDepth, panel}};
  if (!depth_is_contiguous) {
    digits = {{panel, kRow, 1}, {shape.depth, kDepth, 1}, {extent / panel, kRow, panel}};
  }
  return {depth_is_contiguous, panel_bytes, {.offset = digits, .swizzle_bytes = panel_bytes}};
}

}  // namespace tw::tile
