#include "schedules/tile/lower/register_operands.h"

#include <algorithm>

#include "dsl/transforms/reads.h"
#include "schedules/tile/ir/walk.h"
#include "schedules/tile/lower/staging.h"

namespace tw::tile {
namespace {

constexpr int kWarpgroupRows = 64;

/// The factor's only read of the staged tensor, if that read moves along each of the factor's
/// dimensions. Null otherwise, or if the factor reads as much of another tensor, which the
/// consumers would have to load from global memory themselves.
Expr whole_read(const StagedOperand& factor, const Kernel& kernel) {
  const std::vector<Expr> reads = reads_of(factor.value, factor.name);
  if (reads.size() != 1 || !kernel.buffers.contains(factor.name)) return nullptr;
  bool is_alone = true;
  ir::visit(factor.value, [&](const Expr& node) {
    const auto* read = ir::as<ir::Read>(node);
    if (read == nullptr || !kernel.buffers.contains(read->tensor)) return;
    const Index offset = offset_of(kernel, {read->tensor, read->indices});
    const bool is_whole = std::ranges::all_of(factor.dims, [&](const Symbol& dim) {
      return distance_along(offset, dim) != 0 &&
             (read->tensor == factor.name || stride_along(offset, dim));
    });
    is_alone = is_alone &&
               (read->tensor == factor.name ? is_whole && !is_data_dependent(offset) : !is_whole);
  });
  return is_alone ? reads.front() : nullptr;
}

/// Stages `stored`, a part of the factor's expression, as it lies in global memory, and returns a
/// read of that tile.
Expr stage_as_stored(const StagedOperand& factor, const Expr& stored, bool is_transposed,
                     Nest& nest, Kernel& kernel) {
  constexpr int kLongestBox = 256;
  // A warp reads 8 adjacent elements from each of 4 rows. Padding each row by 8 elements avoids
  // bank conflicts.
  constexpr int kSkew = 8;
  StagedOperand& source = nest.staged.emplace_back(factor);
  source.value = stored;
  Tile tile{.type = stored->type, .shape = shape_of(factor.dims), .space = Space::shared};
  if (is_transposed && ir::bytes_of(tile.type) == 4 && tile.shape.size() == 2 &&
      tile.shape[0] < kLongestBox)
    tile.layout = {.offset = {{tile.shape[0] + kSkew, 0, 1}, {tile.shape[1], 1, 1}}};
  source.name = kernel.add_tile(factor.name + "_stored", tile);
  return read_tile(kernel, source.name, factor.dims);
}

/// Whether `mask` compares two indices of a read in `value` with each other, as that of tril does.
/// Unlike the bounds of padding, its edge then cuts through vectors and boxes.
bool is_diagonal(const Expr& mask, const Expr& value) {
  bool found = false;
  ir::visit(value, [&](const Expr& node) {
    const auto* read = ir::as<ir::Read>(node);
    if (read == nullptr) return;
    for (const ir::Less& test : ir::implied_by(mask, true)) {
      Symbols axes = ir::symbols_of(test.right - test.left);
      std::erase_if(axes, [](const Symbol& symbol) { return !symbol.is_axis(); });
      const auto axes_in = [&](const Index& index) {
        return std::ranges::count_if(axes,
                                     [&](auto& axis) { return ir::uses(index, axis.name()); });
      };
      int involved = 0;
      bool is_one_index = false;
      for (const Index& index : read->indices) {
        involved += axes_in(index) > 0 ? 1 : 0;
        is_one_index = is_one_index || axes_in(index) == std::ssize(axes);
      }
      found = found || (involved > 1 && !is_one_index);
    }
  });
  return found;
}

}  // namespace

bool is_computed(const Expr& value) {
  const auto* apply = ir::as<ir::Apply>(value);
  if (apply == nullptr) return false;
  if (apply->op == ir::Op::select && is_zero(apply->args[2]) &&
      ir::tensors_read({.values = {apply->args[0]}}).empty())
    return is_computed(apply->args[1]) || is_diagonal(apply->args[0], apply->args[1]);
  const bool rounds = apply->op == ir::Op::narrow && value->type == Type::tf32;
  return !rounds || is_computed(apply->args[0]);
}

void pass_factor_through_registers(const ProductRequest& product,
                                   std::vector<StagedOperand>& factors, Nest& nest,
                                   Kernel& kernel) {
  const std::size_t larger =
      elements_of(product.own_dims[0]) > elements_of(product.own_dims[1]) ? 0 : 1;
  for (const std::size_t n : {larger, 1 - larger}) {
    StagedOperand& factor = factors[n];
    const Symbols& own = product.own_dims.at(n);
    if (!factor.requested || factors[1 - n].is_register_operand ||
        elements_of(own) % kWarpgroupRows != 0 ||
        reads_tile(factors[1 - n].value, kernel, Space::registers) ||
        reads_tile(factor.value, kernel)) {
      continue;
    }
    const bool is_transposed = runs_along_side(factor, own, product.reduced, kernel);
    if (const Expr read = is_computed(factor.value) ? whole_read(factor, kernel) : nullptr) {
      Expr staged = stage_as_stored(factor, read, is_transposed, nest, kernel);
      factor.value = redirect_reads(factor.value, factor.name,
                                    [&](const Expr&, const ir::Read&) { return staged; });
      factor.is_register_operand = true;
    } else if (product.type == Type::tf32 && is_transposed) {
      factor.value = stage_as_stored(factor, factor.value, true, nest, kernel);
      factor.nonzero.clear();
      factor.is_register_operand = true;
    }
  }
}

}  // namespace tw::tile
