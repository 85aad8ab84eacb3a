// Draft, the mutable Scheduled that steps are applied to, with the look-ups that the verbs share.
#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "schedules/rewrites/stores/plan.h"
#include "schedules/scheduled.h"
#include "schedules/step.h"

namespace tw::sched {

/// Throws a ScheduleError of the form "file:line: y.split(i, 8): problem".
[[noreturn]] void refuse(const Step& step, const std::string& problem);

/// Remembers a reduction as it was before rfactor, so that `rolling` can cut other reductions into
/// the same parts.
struct Factoring {
  ir::Definition whole;
  std::vector<AxisRelation> relations;  ///< The splits and fuses of its reducing axes.
  ir::Substitution renamed;  ///< Maps its reducing leaves to the axes of the partial Func.
};

class Draft {
 public:
  /// `steps` must outlive the draft.
  Draft(const ir::Program& program, const Target& target, const Steps& steps);

  Scheduled scheduled;
  /// Maps each repacked copy, such as dot_x or w_packed, to the tensor that it replaces.
  std::map<std::string, std::string> stands_for;
  std::map<std::string, Factoring> factorings;  ///< Keyed by the name of the partial Func.
  /// Maps each Func that a `rolling` step has created to that step.
  std::map<std::string, const Step*> rolled_by;

  [[nodiscard]] ir::Program& program() { return scheduled.program; }
  [[nodiscard]] bool on_gpu() const { return scheduled.target.is_gpu(); }

  // Look-ups on behalf of `step`. An unknown name refuses the step, and suggests the nearest match.
  FuncSchedule& func(const Step& step, const std::string& name);
  FuncSchedule& func(const Step& step) { return func(step, step.func); }
  ir::Definition& definition(const Step& step);
  /// The position of `axis` among the leaves of the Func `name`.
  std::size_t position(const Step& step, const std::string& name, const std::string& axis);
  Leaf& leaf(const Step& step, const std::string& axis);

  /// Returns the steps on `func` whose verb is Kind, including those that are not applied yet.
  template <class Kind>
  [[nodiscard]] std::vector<const Step*> steps_of(const std::string& func) const {
    std::vector<const Step*> found;
    for (const Step* step : steps_on(func)) {
      if (std::holds_alternative<Kind>(step->verb)) found.push_back(step);
    }
    return found;
  }
  /// The step that decides where a Func is computed, or null.
  [[nodiscard]] const Step* placing_step(const std::string& func) const;
  /// Whether a Func is inlined once all steps are applied. This looks ahead at later steps, since
  /// rewrites such as rfactor need the answer early.
  [[nodiscard]] bool is_inlined(const std::string& func) const;

  /// Returns the tensors that `func` reads, directly or through inlined Funcs. The list includes
  /// those inlined Funcs.
  [[nodiscard]] std::vector<std::string> operands_of(const std::string& func) const;
  /// Returns `name` if step.func reads that tensor, or else the repacked copy that has replaced it.
  /// Refuses `step` if there is neither.
  [[nodiscard]] std::string operand(const Step& step, const std::string& name) const;

  /// Inserts a Func at root, with no steps, ahead of the Func `before`. This invalidates references
  /// to definitions.
  void add_func(const Step& step, ir::Definition definition, const std::string& before);
  /// Places `func` as if the user's last step were `verb`, which is one of the compute_* verbs.
  void place(const std::string& func, const Verb& verb, const SourceLocation& where);
  /// Returns the schedule of a Func before any step has changed it.
  [[nodiscard]] FuncSchedule fresh_schedule(const ir::Definition& definition) const;

 private:
  /// Finds the Funcs that are at root by default rather than inlined, and adds the helper Funcs of
  /// scatters and in-place updates.
  void keep_funcs_at_root();
  [[nodiscard]] const std::vector<const Step*>& steps_on(const std::string& func) const;

  std::map<std::string, std::vector<const Step*>> steps_;  ///< Keyed by Func.
  std::deque<Step> placements_;                            ///< The steps that `place` has added.
  std::set<std::string> at_root_;  ///< The Funcs that are at root unless a step places them.
  StorePlan stores_;
};

}  // namespace tw::sched
