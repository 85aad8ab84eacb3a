// Kernel fusion: groups the Funcs that can run in one kernel, judging by how they index each other.
//
// In softmax(i, j) = exp(x(i, j) - peak(i)) / total(i), the root is `softmax`, and `peak` and
// `total` are members. Both *follow* the root's axis i: a block that takes some rows i of the root
// needs only those rows of them. So i is a *shared* axis, and j is not.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "autoscheduler/analysis/work.h"
#include "schedules/step.h"

namespace tw::autoscheduler {

/// One Func of a fusion group.
struct Member {
  Work work;
  /// Maps each root axis that this member follows to the member's own axis. On a GPU several root
  /// axes may map to one member axis, as when the root reads member(8 * i + j) after a reshape.
  std::map<std::string, std::string> follows;
  /// True for the root of a sibling group (horizontal fusion). Such a member is stored too, has the
  /// root's axes, and runs in the root's blocks.
  bool is_beside = false;
  /// True for an output of the program, which the kernel stores with `store_root`.
  bool is_stored_too = false;
  /// Whether the kernel computes every element of the member.
  bool is_whole = true;
};

/// The Funcs of one kernel: a root, which is stored in memory, and the producers that each GPU
/// block or CPU task computes a tile of before it computes its tile of the root.
struct FusionGroup {
  const sched::Scheduled* scheduled = nullptr;
  std::vector<Member> members;  ///< The root first, then consumers before their producers.
  /// The root's axes that all members follow. Tiling these axes causes no recomputation.
  std::vector<Axis> shared;
  /// On a GPU, a split that has been applied to the root's Work so that a member can follow the
  /// outer axis. Group norm splits the channels into groups in this way, for its statistics.
  std::optional<sched::Split> grouping;
};

[[nodiscard]] bool has_cumulative(const FusionGroup& kernel);

/// The Funcs that `steps` schedule or refer to, whose placement must stay as it is.
[[nodiscard]] std::set<std::string> funcs_fixed_by(const sched::Steps& steps);

/// Whether a reader's kernel may compute `func` and also store it, with `store_root`.
[[nodiscard]] bool may_be_stored_too(const sched::Scheduled& scheduled, const ir::Definition& func);

/// The fusion group whose only member is `root`.
[[nodiscard]] FusionGroup fusion_group_of(const sched::Scheduled& scheduled, const Work& root);
[[nodiscard]] bool has_butterflies(const FusionGroup& kernel);
/// Whether `work` is a butterfly whose results are not next to each other in memory.
[[nodiscard]] bool has_results_apart(const Work& work);
/// Returns `kernel` with the producer `work` as a new member. Axes that `work` does not follow stop
/// being shared.
[[nodiscard]] FusionGroup with_member(FusionGroup kernel, const Work& work);

/// Decides whether to fuse one more producer. `after` is `before` with that producer added last.
using FusionRule = bool (*)(const FusionGroup& before, const FusionGroup& after);

/// Partitions `open`, the Funcs at root that have no schedule yet, into fusion groups, producers
/// first. A Func joins the group that holds all its consumers, if `rule` agrees and it is not
/// `fixed`. An output does so only if that group computes all of it.
[[nodiscard]] std::vector<FusionGroup> fusion_groups_of(const sched::Scheduled& scheduled,
                                                        const std::vector<std::string>& open,
                                                        const std::set<std::string>& fixed,
                                                        FusionRule rule);

}  // namespace tw::autoscheduler
