// Completes the user's schedule from tuning records and the cost model, without measuring anything.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "autoscheduler/partition/parts.h"
#include "autoscheduler/search/records.h"
#include "generators/driver/options.h"
#include "generators/library/build.h"
#include "schedules/variants.h"

namespace tw::driver {

/// The unit of scheduling: one variant (a range of sizes) of a pipeline, on one target.
struct Task {
  sched::Target target;
  sched::Variant variant;
  std::string part;  ///< The title of the part, if the task is one part of a pipeline.
};

/// Returns a Task for each target and variant. A target's variants are in the order in which a call
/// tests their conditions.
[[nodiscard]] std::vector<Task> tasks_of(const Job& job, const std::vector<sched::Target>& targets,
                                         int jobs);

/// Cuts the task's pipeline into parts, where the records or else the cost model find it fastest.
/// Throws ScheduleError if the given steps are illegal.
[[nodiscard]] autoscheduler::Division division_of(const Task& task,
                                                  const std::vector<autoscheduler::Record>& records,
                                                  int jobs);
/// The candidates of a part, which is planned only if `division_of` has not planned it.
[[nodiscard]] std::vector<autoscheduler::Candidate> candidates_of(const autoscheduler::Part& part,
                                                                  const sched::Target& target,
                                                                  int jobs = 0);

/// One of the parts of `whole`, as a task of its own.
[[nodiscard]] Task task_of(const Task& whole, const autoscheduler::Part& part);

/// The task's name in messages, such as "linear for sm_90a where M <= 64".
[[nodiscard]] std::string title_of(const Task& task);
/// A hash of the task's program and given steps. This hash and the target are the key of the task's
/// tuning records.
[[nodiscard]] std::string content_of(const Task& task);
[[nodiscard]] sched::Section section_of(const Task& task, const sched::Steps& steps);

/// Applies `steps` and, for a GPU, generates the kernels. Throws ScheduleError.
[[nodiscard]] library::VariantSource lower(const Task& task, const sched::Steps& steps);

/// The records in `options.records`, if it names a file.
[[nodiscard]] std::vector<autoscheduler::Record> records_of(const Options& options);

/// A completed schedule for one task, with its generated code and where its steps came from.
struct Choice {
  enum class Origin : std::uint8_t { user, record, model };
  struct OfPart {
    std::string title;
    Origin origin = Origin::model;
    sched::Steps steps;  ///< The steps use the part's own tensor names, such as func0.
  };
  /// The time at the typical sizes of one kernel, or of several kernels that were predicted or
  /// measured together.
  struct Timing {
    double seconds = 0;        ///< The total of the kernels' launches in one call.
    bool is_measured = false;  ///< Whether the time is from a record rather than the cost model.
    /// The Funcs that the kernels' steps schedule, under their names in the pipeline.
    std::set<std::string> funcs;
  };
  /// `user` if the given schedule was complete, `record` if every part that needs a record has one,
  /// and otherwise `model`.
  Origin origin = Origin::user;
  std::vector<OfPart> parts;  ///< One for each part of the division.
  std::vector<Timing> timings;
  sched::Steps steps;
  library::VariantSource source;
  std::vector<std::string> warnings;
  /// A message for each part whose record is missing or stale.
  std::vector<std::string> unrecorded;
};
/// Returns "as given", "from the records" or "the cost model's choice".
[[nodiscard]] std::string_view describe(Choice::Origin origin);

/// Completes the user's steps. Each part that they leave open gets the steps of its tuning record,
/// or else its best-ranked candidate that lowers and that compiles with no spill or warning from
/// ptxas. Throws ScheduleError. Thread-safe.
[[nodiscard]] Choice choose(const Task& task, const std::vector<autoscheduler::Record>& records,
                            int jobs = 0);

/// Returns the steps that `choose` would pick for a single part if there were no records. The tuner
/// calls this candidate the baseline.
[[nodiscard]] sched::Steps first_sound_steps(const Task& part);

}  // namespace tw::driver
