// The orders in which `repack` stores the codes of a matrix of `rows` by `depth`, in 32-bit words.
//
// On a GPU, a block of 16 rows is 128 words, four for each lane of a warp. They hold just the codes
// that the lane gives to the tensor cores, so one 16-byte load fetches them. Codes that share a
// register there lie as far apart as they will in the register, so one shift and one mask extract
// them together. With 4-bit codes for 16-bit operands, a block is 64 terms deep. Word s of lane
// 4 * g + t has the rows g and g + 8, and with k = 16 * s + 2 * t, these terms:
//
//   bits   0     4     8      12     16     20     24     28
//   row    g     g+8   g      g+8    g      g+8    g      g+8
//   term   k     k     k+8    k+8    k+1    k+1    k+9    k+9
//
// On the CPU, a word holds consecutive terms of one row, and the words of 64 rows lie side by side.
#pragma once

#include <vector>

#include "dsl/index/index.h"

namespace tw::sched {

struct CodeFormat {
  int bits = 4;
  /// How many operands of the tensor cores share a register, or 0 for the CPU's order.
  int run = 0;

  struct Element {
    ir::Index row;
    ir::Index term;
  };
  struct Place {
    std::vector<ir::Index> word;
    ir::Index shift;
  };

  [[nodiscard]] std::vector<ir::Index> shape(const ir::Index& rows, const ir::Index& depth) const;
  [[nodiscard]] Place place_of(const Element& element) const;
  /// The inverse of place_of. The result lies outside the matrix where a block is padded.
  [[nodiscard]] Element element_at(const std::vector<ir::Index>& word, int shift) const;
};

}  // namespace tw::sched
