// Prices schedules: lowers their kernels, and asks the cost model about each.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "autoscheduler/analysis/candidate.h"
#include "autoscheduler/cost/usage.h"
#include "schedules/tile/lower/lower.h"

namespace tw::autoscheduler {

/// The usage of the kernel whose gpu_blocks are on `root`, at the typical sizes.
[[nodiscard]] Usage usage_of(const sched::Scheduled& scheduled, const ir::Definition& root);

/// The usage of each kernel that has a Func which one of `steps` schedules, at the typical sizes.
/// The other Funcs need no schedule yet. Kernels that only prepare weights are left out. Throws
/// ScheduleError if a kernel cannot be lowered.
[[nodiscard]] std::vector<Usage> usages_of(const sched::Scheduled& scheduled,
                                           const sched::Steps& steps);

/// `steps`, which follow `before`, with the time of the kernels that they schedule. Throws
/// ScheduleError.
[[nodiscard]] Candidate priced(const ir::Program& program, const sched::Target& target,
                               const sched::Steps& before, const sched::Steps& steps);

/// Calls `run` for each number below `count`, on this thread.
void in_turn(std::size_t count, const std::function<void(std::size_t)>& run);

/// Prices the proposals for one program, each of them only once.
class Pricer {
 public:
  Pricer(const ir::Program& program, const sched::Target& target, const tile::ForEach& for_each)
      : program_(program), target_(target), for_each_(for_each) {}

  /// Prices the `most` proposals that have the shortest rough times, and returns them with the
  /// fastest first. A proposal that cannot be lowered is passed over.
  [[nodiscard]] std::vector<Candidate> shortlist(const sched::Steps& before,
                                                 std::vector<Candidate> proposals,
                                                 std::size_t most);

 private:
  const ir::Program& program_;
  const sched::Target& target_;
  const tile::ForEach& for_each_;
  /// By the text of all the steps. It is empty for a schedule that cannot be lowered.
  std::map<std::string, std::optional<Candidate>> known_;
};

}  // namespace tw::autoscheduler
