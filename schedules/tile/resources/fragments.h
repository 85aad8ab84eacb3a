// Cuts a Store of tensor-core fragments into pieces, each held by one warp.
//
// A warp's fragments hold only 8 adjacent columns, or 8 adjacent rows, so storing straight from
// registers would write just 16 or 32 bytes of each cache line at a time. Instead, each warp puts a
// piece into shared memory, and then either has TMA write it or reads it back in the order of
// global memory. A piece is 16 runs of elements that are contiguous there. It stays within its
// warp, so no block-wide barrier is needed.
#pragma once

#include <optional>

#include "schedules/tile/ir/program.h"

namespace tw::tile {

struct Pieces {
  int run = 0;    ///< How many elements of a piece are contiguous in global memory.
  int count = 0;  ///< The number of pieces that each warp holds.
  Layout held;    ///< The Store's layout, with its registers numbered piece by piece.
  Layout shared;  ///< The layout of one piece in shared memory, over the Store's dimensions.
  /// The layout in which threads write the pieces, `width` elements at a time, if TMA does not.
  Layout written;
  int width = 1;

  /// How many elements of one piece a thread holds.
  [[nodiscard]] int registers() const { return kSlab * run / kWarpSize; }
};

/// Cuts `store` into pieces whose runs have at most `longest` elements. Returns nothing unless it
/// writes a global buffer in a kernel with a Multiply, and the runs are longer than those that a
/// warp would write straight from its registers.
[[nodiscard]] std::optional<Pieces> pieces_of(const Kernel& kernel, const Store& store,
                                              int longest);

}  // namespace tw::tile
