// Writes the steps of a CPU kernel, in which each parallel task computes one block of the root.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "autoscheduler/cpu/fusion.h"

namespace tw::autoscheduler::cpu {

/// A task's extent along some of the root's shared axes. A task takes the other axes whole.
using Block = std::map<std::string, std::int64_t>;

[[nodiscard]] double task_count(const FusionGroup& kernel, const Block& block);

/// The name of the loop that results from fusing the loops `outer`, or "" if there are none.
[[nodiscard]] std::string task_leaf_of(const std::vector<std::string>& outer);

/// The loops of one Func inside a task.
class TaskLoops {
 public:
  /// For the root, splits the axes into tasks of size `block`. Other members get their block
  /// through compute_at.
  TaskLoops(const FusionGroup& kernel, const Member& member, const Block& block);

  /// The axes that the caller must still order. Each has its name in the Func's definition, and its
  /// extent within one task.
  [[nodiscard]] const std::vector<Axis>& axes() const { return axes_; }
  /// The name of the loop that runs over `axis`, one of axes(), within a task.
  [[nodiscard]] std::string leaf(const std::string& axis) const;
  /// A loop outside all of axes(), for staging operands at. Empty if the Func has no axis to make
  /// such a loop from.
  [[nodiscard]] std::string outermost();

  /// Splits a loop, and returns the names of the outer and the inner loop.
  std::pair<std::string, std::string> split(const std::string& leaf, std::int64_t factor);
  /// Puts the loops inside the task in `order`, which must list them all, and appends the verbs
  /// `then`.
  void finish(const std::vector<std::string>& order, const std::vector<sched::Verb>& then);

  [[nodiscard]] std::string task_leaf() const { return task_leaf_of(outer_); }
  [[nodiscard]] const std::vector<sched::Verb>& verbs() const { return verbs_; }

 private:
  void cut(Axis& axis, std::int64_t size);

  std::vector<Axis> axes_;
  std::vector<std::string> outer_;
  std::vector<std::string> written_order_;
  std::map<std::string, std::string> leaves_;
  std::string cut_axis_;
  bool is_parallel_ = false;
  std::vector<sched::Verb> verbs_;
};

/// The steps of all members. `arrange` is called for each, and must end with TaskLoops::finish.
[[nodiscard]] sched::Steps kernel_steps(
    const FusionGroup& kernel, const Block& block,
    const std::function<void(const Member&, TaskLoops&)>& arrange);

[[nodiscard]] bool is_accepted(const ir::Program& program, const sched::Target& target,
                               const sched::Steps& steps);

/// The direct operands of `func` that lead to one of `tensors`: those tensors themselves, and the
/// inlined Funcs that read them.
[[nodiscard]] std::vector<std::string> operands_reaching(const sched::Scheduled& scheduled,
                                                         const ir::Definition& func,
                                                         const std::vector<Access>& tensors);

}  // namespace tw::autoscheduler::cpu
