// The steps that let several blocks or threads share one row of a cumulative Func.
#pragma once

#include "schedules/apply/draft.h"

namespace tw::sched {

/// Applies rfactor to a cumulative Func. With t split by 64,
///   f(i, t) = sum(up to t: v(i, t))
/// becomes
///   f_partial(t_outer, i, t_inner) = sum(up to t_inner: v(i, 64 * t_outer + t_inner))
///   f_totals(t_outer, i) = sum(t_inner: v(i, 64 * t_outer + t_inner))
///   f_carried(t_outer, i) = sum(before t_outer: f_totals(t_outer, i))
///   f(i, t) = f_carried(t / 64, i) + f_partial(t / 64, i, t % 64)
/// A reduction may reorder its terms, which a custom combiner need not allow. In that case f_totals
/// instead reads the end of each part of f_partial.
void factor_scan(Draft& draft, const Step& step, const Rfactor& verb);

/// Adds the Func FUNC_totals with a kernel that clears it. Its buffer holds the counter that
/// numbers the blocks, followed by the words of a total for each tile of each row.
void perform(Draft& draft, const Step& step, const LookBack& verb);

}  // namespace tw::sched
