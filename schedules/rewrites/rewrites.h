// The steps that rewrite the algorithm into an equivalent one, by adding Funcs.
#pragma once

#include "schedules/apply/draft.h"

namespace tw::sched {

/// Applies rfactor, which is how a schedule writes split-K. With k split by 64,
///   f(i) = sum(k, v(i, k))
/// becomes
///   f_partial(k_outer, i) = sum(k_inner, v(i, 64 * k_outer + k_inner))
///   f(i) = sum(k_outer, f_partial(k_outer, i))
void perform(Draft& draft, const Step& step, const Rfactor& verb);
/// Returns the values of the partial Func. Positions past the end of a reduced axis give the
/// reduction's identity.
[[nodiscard]] std::vector<ir::Expr> partial_values(const Draft& draft, const Factoring& factoring);

/// Applies every `rolling` step, after all other steps. See schedules/rewrites/rolling/group.h.
void roll_reductions(Draft& draft);

/// Lets a Func that shares the loops of a pointwise Func y at root read y. The definition of y
/// moves to y_held, inside those loops, and y only stores that tile. This applies after all other
/// steps.
void hold_results_for_readers(Draft& draft);

/// Applies stage(operand, root), which copies an operand into a new Func, as im2col does. With c
/// and r < 7 fused,
///   f(l, o) = sum(c, r, x(c, l + r) * w(o, c, r))
/// becomes
///   f_x(l, c_r) = x(c_r / 7, l + c_r % 7)
///   f(l, o) = sum(c, r, f_x(l, 7 * c + r) * w(o, c, r))
void stage_at_root(Draft& draft, const Step& step, const Stage& verb);

/// Applies repack, which copies the codes and the scales of a quantised factor into the order in
/// which the target unpacks them. See schedules/rewrites/quantised/formats.h.
void perform(Draft& draft, const Step& step, const Repack& verb);

/// Applies reorder_storage to an input w. Every read of w becomes a read of w_packed, a copy that
/// is stored in the new order.
void repack_weight(Draft& draft, const Step& step, const ReorderStorage& verb);

}  // namespace tw::sched
