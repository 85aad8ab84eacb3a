// Finds the parts of a quantised matmul factor, however the algorithm spells them. In
//
//   w(j, k) = (((packed(j, k / 2) >> 4 * (k % 2)) & 15) - 8) * scales(j, k / 128)
//
// the *code* is the part in the outer brackets: the whole number of fewest bits through which the
// factor depends on `packed`. The scale is constant over *blocks* of 128 terms of the sum.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dsl/ir/program.h"

namespace tw::sched {

struct Code {
  ir::Expr factor;  ///< An equivalent of the factor, of which `value` is a node.
  ir::Expr value;   ///< An integer, or a read of an 8-bit float, whose bits are then the code.
  ir::Range range;
  int bits = 0;  ///< 2, 4 or 8.
};

/// The code through which `factor`, which has its Funcs inlined, depends on the tensor `operand`.
/// Returns nothing if that takes more than 8 bits.
[[nodiscard]] std::optional<Code> code_of(const ir::Program& program, const ir::Expr& factor,
                                          const std::string& operand);

/// Whether repacked codes would be about as compact as an operand with `stored_bits` for each.
/// Codes of 3 bits may grow to 4, but a byte that holds two codes must not count as one.
[[nodiscard]] inline bool is_compact(const Code& code, double stored_bits) {
  return code.bits < 1.5 * stored_bits;
}

/// The read of integers or 8-bit floats that gives `factor` of the sum `func` its values: it moves
/// along a kept axis, and changes at least every 32 terms. Null if there is none.
[[nodiscard]] ir::Expr quantised_read(const ir::Definition& func, const ir::Expr& factor);

/// Whether `factor` takes fields of bits out of the elements of `tensor`.
[[nodiscard]] bool unpacks(const ir::Expr& factor, const std::string& tensor);

/// Returns the largest power of two n such that `value` is constant over each aligned block of n
/// terms of a sum over `axes`, of which the last varies fastest. Returns 1 if n is below 16.
[[nodiscard]] std::int64_t block_length(const ir::Expr& value, const std::vector<ir::Symbol>& axes);
inline constexpr std::int64_t kLongestBlock = 1 << 16;

/// The number of combinations of `axes`, and the value of each at the combination `position`.
[[nodiscard]] ir::Index combinations_of(const std::vector<ir::Symbol>& axes);
[[nodiscard]] ir::Substitution combination_at(const std::vector<ir::Symbol>& axes,
                                              const ir::Index& position);

}  // namespace tw::sched
