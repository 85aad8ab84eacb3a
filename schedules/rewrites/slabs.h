// The verb `slabs`: a Func and its readers are computed one range of an axis after another.
#pragma once

#include "schedules/step.h"

namespace tw::sched {

inline constexpr std::int64_t kMostSlabs = 64;

/// With j < 8, `p.slabs(j, 4)` rewrites
///   across(j) = sum(i, p(i, j))         along(i) = sum(j, p(i, j))
/// as two slabs, in each of which j < 4:
///   p_slab0(i, j) = ...                 p_slab1(i, j) = ... at j + 4
///   across_slab0, along_slab0           across_slab1, along_slab1
///   across(j) = select(j < 4, across_slab0(j), across_slab1(j - 4))
///   along_upto0(i) = along_slab0(i)     along(i) = along_upto0(i) + along_slab1(i)
void cut_in_slabs(ir::Program& program, const Step& step, const Slabs& verb);

}  // namespace tw::sched
