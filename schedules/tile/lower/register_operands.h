// Register operands: factors that reach the tensor cores through the consumers' registers.
//
// TMA can neither compute nor transpose, and tensor cores transpose only 16-bit operands. So for
// int8 weights in a bf16 product, a batch norm before a 1x1 convolution, or a transposed tf32
// factor, the producer stages the data as it lies in memory. The consumers compute on it or
// transpose it as they load it into registers.
#pragma once

#include <vector>

#include "schedules/tile/lower/nest.h"

namespace tw::tile {

/// Whether copying `value` takes arithmetic. TMA rounds to tf32 and fills in padding by itself, but
/// cannot mask a triangle.
[[nodiscard]] bool is_computed(const Expr& value);

/// Makes at most one of the two `factors` a register operand, if one needs computing or
/// transposing. Adds the shared tile that it is loaded from to the nest's staged operands.
void pass_factor_through_registers(const ProductRequest& product,
                                   std::vector<StagedOperand>& factors, Nest& nest, Kernel& kernel);

}  // namespace tw::tile
