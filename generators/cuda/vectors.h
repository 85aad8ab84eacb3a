// How wide a thread's loads and stores can be.
#pragma once

#include "schedules/tile/program.h"

namespace tw::cuda {

inline constexpr int kWidestAccess = 16;

struct Vector {
  int dim = 0;
  int width = 1;
};

/// The longest aligned run of neighbours in memory along any of `dims`.
[[nodiscard]] Vector contiguous_vector(const tile::Kernel& kernel, const tile::Access& access,
                                       const tile::Symbols& dims);

/// The longest such run that one thread of `domain` holds.
[[nodiscard]] Vector held_vector(const tile::Kernel& kernel, const tile::Access& access,
                                 const tile::Domain& domain);

/// The longest run that is contiguous on both sides of a Copy into a shared tile.
[[nodiscard]] Vector direct_vector(const tile::Kernel& kernel, const tile::Copy& copy);

}  // namespace tw::cuda
