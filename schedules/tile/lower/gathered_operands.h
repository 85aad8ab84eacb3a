// Lets TMA and cp.async copy an operand whose indices or mask come from data:
//
//   stage w_tile: copy w[expert(t), n, k]   =>   let e = expert(t);  stage w_tile: copy w[e, n, k]
//
// An index that is the same over the whole tile becomes a Let, outside the loops that it does not
// depend on, and the copy is then an ordinary box. One that differs from row to row, as with pages
// that are shorter than the tile, is loaded into registers, and cp.async copies the rows.
#pragma once

#include "schedules/tile/lower/builder.h"
#include "schedules/tile/lower/nest.h"

namespace tw::tile {

/// Whether `value` is a read, or zeros where selects mask it, whose indices or masks come from
/// data.
[[nodiscard]] bool is_copied_by_data(const Expr& value);

/// If the operand `given`, which `nest` stages, is such a read of a global buffer, adds its Lets
/// and the checks of its indices to `builder`, and returns it as a padded read. Returns any other
/// operand as it is.
[[nodiscard]] StagedOperand as_plain_copy(const Nest& nest, const StagedOperand& given,
                                          const Conditions& wanted, Kernel& kernel,
                                          Builder& builder);

/// The value from which the sums of a tensorized `nest` start. If a factor gathers whole rows, as
/// x(ids(i), k) does, this checks their indices instead, and starts the sums of a bad row at NaN.
[[nodiscard]] Expr first_sums(const Nest& nest, const Kernel& kernel, Builder& builder);

}  // namespace tw::tile
