// A Func that is placed inside a rolling loop, such as attention's scores, exists only one tile at
// a time. So whatever reads that Func must run in the loop too. This file finds those readers.
#pragma once

#include <string>
#include <vector>

#include "schedules/apply/draft.h"
#include "schedules/rewrites/rolling/group.h"

namespace tw::sched::rolling {

/// The Funcs that steps have placed inside the reducing loops of `func`.
[[nodiscard]] std::vector<std::string> placed_in_loop(const Draft& draft, const std::string& func);

/// Returns a read, at the leader's axes, of each other reduction that reads a Func of
/// `freedom.in_loop`. A logsumexp of attention's scores is an example.
[[nodiscard]] std::vector<ir::Read> reductions_beside(const ir::Program& program,
                                                      const ir::Definition& leader,
                                                      const Freedom& freedom);

/// Rewrites each gather along the axis that `step` rolls, from a Func in its loop, as a sum that
/// can join the loop. Cross entropy has such a gather:
///   logits(i, label(i))  =>  sum(j, select(j == label(i), logits(i, j), 0)) + bounds(label(i))
/// `bounds` holds zeros, and is read so that a label out of range still fails the call. A read of
/// the diagonal, as in a contrastive loss, is rewritten too.
void turn_gathers_into_sums(Draft& draft, const Step& step);

}  // namespace tw::sched::rolling
