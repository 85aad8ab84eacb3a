// Recognises a sum of a product that tensor cores can compute, and finds the factors to give them.
//
// Two things are done to a term that is not simply a product of two values of one short type.
//   - A factor is converted to the other's 16-bit type if that loses nothing, as with an i8. Two
//     8-bit floats become f16 where tensor cores do not take them.
//   - Scales that are constant over blocks of the sum are taken out of the term:
//       sum(k: x(i, k) * s(i, k / 128) * w(j, k))  =>  sum(b: s(i, b) * sum(k in block b: x * w))
#pragma once

#include <array>
#include <optional>

#include "schedules/target.h"
#include "schedules/tile/ir/program.h"

namespace tw::tile {

struct Factors {
  std::array<Expr, 2> sides;
  /// The type of the sides. If they are 8-bit floats, the second may be of the other kind.
  Type type = Type::bf16;
  Expr scale;              ///< An f32 that multiplies the product of the sides, or null.
  std::int64_t block = 0;  ///< The scale is constant over aligned blocks of this many terms.
};

/// Splits `value`, the summand of `definition`, into its factors. Returns nothing unless it is a
/// product for which `target` has a tensor-core instruction.
[[nodiscard]] std::optional<Factors> matrix_factors(const ir::Definition& definition,
                                                    const Expr& value, const sched::Target& target);
/// Like matrix_factors(), but throws a ScheduleError that says why tensor cores cannot be used.
[[nodiscard]] Factors split_product(const ir::Definition& definition, const Expr& value,
                                    const sched::Target& target, const SourceLocation& where);

}  // namespace tw::tile
