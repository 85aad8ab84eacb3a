// Finds the widest vector loads and stores that an access allows.
#pragma once

#include "schedules/tile/ir/program.h"

namespace tw::tile {

inline constexpr int kWidestAccess = 16;

struct Vector {
  int dim = 0;
  int width = 1;
};

/// The widest aligned vector that `access` allows along any of `dims`, whatever the layout.
[[nodiscard]] Vector contiguous_vector(const Kernel& kernel, const Access& access,
                                       const Symbols& dims);

/// The widest aligned vector of `access` whose elements all belong to one thread of `domain`.
[[nodiscard]] Vector held_vector(const Kernel& kernel, const Access& access, const Domain& domain);

/// The widest vector that is contiguous in both the source and the shared tile of `copy`.
[[nodiscard]] Vector direct_vector(const Kernel& kernel, const Copy& copy);

/// Whether `access` is to global memory in a kernel without a Multiply. Only such kernels get
/// longer code for wider loads, since the others need their registers and instruction cache for the
/// Multiply.
[[nodiscard]] bool is_global_without_multiply(const Kernel& kernel, const Access& access);

/// A form of an access with fewer masks, which is valid for the tiles in which `when` holds.
struct Interior {
  Access access;
  ir::Conditions when;
};

/// If an axis's length is not a multiple of the vector width, its bounds mask forces narrow
/// accesses, although only the last tile needs that mask. In that case, returns the access without
/// the mask for the interior tiles. Otherwise returns `access` with an empty `when`.
[[nodiscard]] Interior interior_of(const Kernel& kernel, const Access& access, const Symbols& dims);

/// Makes a symbol for each digit of the domain's layout, those of the registers first. Returns the
/// symbols, and `access` with the domain's dimensions replaced by sums of them.
[[nodiscard]] std::pair<Symbols, Access> in_terms_of_digits(Access access, const Domain& domain);

}  // namespace tw::tile
