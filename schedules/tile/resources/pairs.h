// Unpacks a quantised operand two elements at a time, with no conversion instruction.
//
// The bf16 with the bits 0x4300 is 128, and its last place is worth 1. So a code q below 128
// becomes the number 128 + q if it is only put in the low bits. Where the codes of a register's two
// elements lie 16 bits apart in one word, narrow(bf16, (q - 8) * scale) takes four instructions for
// both:
//
//   (word >> shift & 0x000f000f) ^ 0x43004300      128 + q
//   fma(that, 1, -136)                             q - 8
//   fma(that, scale, -0)
//
// Each step is exact, or rounds just where the algorithm does. What cannot be done so, such as a
// multiplication by an f32 scale, is left to ordinary arithmetic on each element.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "schedules/tile/ir/program.h"

namespace tw::tile {

/// How to compute a register that holds two neighbouring elements.
struct Pair {
  enum class Kind : std::uint8_t {
    field,   ///< The u32 `value`, with `mask` and then `flips` applied to each half.
    fma,     ///< operands[0] * operands[1] + operands[2].
    both,    ///< `value`, which is the same for the two elements.
    each,    ///< `value`, computed for each element. It reads the operands as Variables.
    masked,  ///< The bits of operands[0] that the u16 `value` has too.
  };
  Kind kind = Kind::both;
  Expr value;
  std::vector<Pair> operands;
  std::uint16_t mask = 0;
  std::uint16_t flips = 0;
};

/// The name of the Variable through which a Pair of the kind `each` reads its operand `n`.
[[nodiscard]] std::string operand_name(std::size_t n);

/// The way to compute `map` in pairs, if it turns integers into a 16-bit operand in registers.
[[nodiscard]] std::optional<Pair> in_pairs(const Kernel& kernel, const Map& map);

}  // namespace tw::tile
