// Finds the members of a rolling loop: the reductions that run over the same axes as the leader,
// which has the `rolling` step. They are matched by structure, never by name.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "dsl/ir/program.h"

namespace tw::sched::rolling {

using FuncTest = std::function<bool(const std::string&)>;

/// The decisions of the schedule that limit which Funcs may join the loop.
struct Freedom {
  FuncTest is_inlined;
  /// False for a Func that is placed elsewhere, and so is finished before the loop starts.
  FuncTest may_join;
  /// Reductions of the leader's shape that share its loop through compute_with, although the leader
  /// does not read them.
  std::vector<std::string> companions;
  /// The Funcs that are computed inside the loop, one tile at a time. See readers.h.
  std::vector<std::string> in_loop;
  /// Whether a scale may cross a `narrow` that has to round (see dsl/transforms/exactness.h). The
  /// terms are then rounded at another scale than the algorithm's.
  bool may_move_roundings = true;
};

/// Whether a Func is elementwise: neither a reduction nor the carrier of a scan.
[[nodiscard]] bool is_map(const ir::Definition& func);

/// If `func` is an output that only maps a reduction over the leader's axes, as a saved mean does
/// its sum, returns that reduction. The loop may then look through `func`, although it is stored.
[[nodiscard]] const ir::Definition* sum_behind_output(const ir::Program& program,
                                                      const std::string& func,
                                                      const ir::Definition& leader);

/// Returns `funcs` and every Func that depends on any of them.
[[nodiscard]] std::set<std::string> with_dependents(const ir::Program& program,
                                                    std::set<std::string> funcs);

/// Returns the terms of the reduction `func` at the indices of `read`, with its reduced axes at the
/// positions `over`.
[[nodiscard]] std::vector<ir::Expr> terms_at(const ir::Definition& func, const ir::Read& read,
                                             const std::vector<ir::Index>& over);

/// Each member, with the number of its terms that come before the loop's first. A member may have a
/// few more terms than the leader, all at one end, as a softmax with an attention sink has.
using Members = std::map<std::string, std::int64_t>;

/// How many more terms `func` has than a loop over the axes `over`. Returns nothing if `func` has
/// fewer, or too many more to be a member.
[[nodiscard]] std::optional<std::int64_t> extra_terms(const ir::Definition& func,
                                                      const std::vector<ir::Symbol>& over);

/// Returns the companions, and each reduction that `beside` reads or that any of these or `leader`
/// depend on, directly or not, if:
///   - its result is invariant along the leader's reducing axes, and
///   - it reduces along the same dimension of the same tensor as its reader does.
[[nodiscard]] Members members_of(const ir::Program& program, const ir::Definition& leader,
                                 const Freedom& freedom, const std::vector<ir::Read>& beside = {});

}  // namespace tw::sched::rolling
