// Where the elements of a tile lie: in which thread and register, or at which shared address.
//
// A layout reads a hardware number, such as a thread's, as a mixed-radix number, and gives each of
// its digits to one dimension of the tile. Take a 16 x 8 accumulator in one warp:
//
//   thread:  4 -> column * 2,  8 -> row * 1        offset:  2 -> column * 1,  2 -> row * 8
//
// Lane 13 has the digits (1, 3) and register 2 has (0, 1), so together they hold row 3 + 8 and
// column 2 + 0. Radices need not be powers of two. A layout may cover more than its tile, and what
// lies past the tile's extent is masked.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dsl/index/index.h"

namespace tw::tile {

/// The `dim` of a digit that selects nothing: threads that differ only in this digit hold copies of
/// the same elements.
inline constexpr int kReplicated = -1;
inline constexpr int kWarpSize = 32;
inline constexpr int kWarpgroupSize = 128;

/// A digit with `size` values. Each step of it moves `stride` elements along the dimension `dim`.
struct Digit {
  int size = 1;
  int dim = kReplicated;
  int stride = 1;
  bool operator==(const Digit&) const = default;
};
/// The least significant digit comes first.
using Digits = std::vector<Digit>;

struct Layout {
  Digits offset;  ///< The digits of a register's number, or of a position in shared memory.
  Digits thread;  ///< The digits of a thread's number. Empty for a tile in shared memory.
  Digit block;    ///< The digit that a block's rank in its cluster stands for.
  /// The swizzle, or 0 for none. In shared memory, the 16-byte pieces of rows of this width are
  /// permuted by an XOR with the row's number, so that reading one column of 8 rows has no bank
  /// conflict.
  int swizzle_bytes = 0;
  /// Elements of a thread that differ only in these digits are equal, and share one register.
  Digits repeated;

  bool operator==(const Layout&) const = default;
};

/// How many values a number with these digits can take.
[[nodiscard]] int count(const Digits& digits);
/// How many positions of `dim` the layout has room for.
[[nodiscard]] int coverage(const Layout& layout, int dim);

/// What `number` adds to the coordinate along `dim`.
[[nodiscard]] ir::Index coordinate(const Digits& digits, int dim, const ir::Index& number);
/// The inverse of coordinate(): the register number or shared position that holds `coordinates`.
[[nodiscard]] ir::Index number_of(const Digits& digits, const std::vector<ir::Index>& coordinates);

/// An equivalent list with as few digits as possible.
[[nodiscard]] Digits simplified(const Digits& digits);
/// Whether both layouts put each element in the same threads. The order of the registers may
/// differ, since reordering them costs nothing at run time.
[[nodiscard]] bool same_threads(const Layout& a, const Layout& b);

/// Keeps only the dimensions `dims` of `layout`, in that order, as the result of a reduction does.
/// The register digits of the other dimensions are dropped, and threads that differed only along
/// those dimensions now hold copies.
[[nodiscard]] Layout project(const Layout& layout, const std::vector<int>& dims);

/// Renumbers the registers so that elements which are adjacent along `dim` are in adjacent
/// registers, as a vector load or store needs.
[[nodiscard]] Layout with_neighbours_first(const Layout& layout, int dim);

/// Splits each dimension g of `flat` into the dimensions `groups[g]` of `shape`, of which the last
/// varies fastest. For example, 128 matrix rows may stand for 8 x 16 pixels. Returns nothing if a
/// digit cannot be cut evenly at the border between two dimensions.
[[nodiscard]] std::optional<Layout> unflatten(const Layout& flat,
                                              const std::vector<std::vector<int>>& groups,
                                              const std::vector<int>& shape);

[[nodiscard]] std::string to_string(const Layout& layout);

/// Splits each digit into digits of size 2, and one for the odd factor that is left of its size.
[[nodiscard]] Digits binary_digits(const Digits& digits);

}  // namespace tw::tile
