// The steps that change or mark one Func's leaves.
#pragma once

#include "schedules/apply/draft.h"

namespace tw::sched {

void perform(Draft& draft, const Step& step, const Split& verb);
void perform(Draft& draft, const Step& step, const Tile& verb);
void perform(Draft& draft, const Step& step, const Fuse& verb);
void perform(Draft& draft, const Step& step, const Reorder& verb);
void perform(Draft& draft, const Step& step, const Unroll& verb);
void perform(Draft& draft, const Step& step, const Vectorize& verb);
void perform(Draft& draft, const Step& step, const Parallel& verb);
void perform(Draft& draft, const Step& step, const GpuBlocks& verb);
void perform(Draft& draft, const Step& step, const GpuThreads& verb);
void perform(Draft& draft, const Step& step, const Warps& verb);
void perform(Draft& draft, const Step& step, const Cluster& verb);

/// Gives a Func an outermost axis of extent 1, named `block`.
void add_unit_axis(Draft& draft, const Step& step);

/// Refuses `step` unless 1 <= count <= most.
int checked_count(const Step& step, std::int64_t count, std::int64_t most, const char* what);
/// Refuses `step` if a name comes twice.
void check_distinct(const Step& step, const std::vector<std::string>& names);

}  // namespace tw::sched
