// What the tuner works on: the distinct parts of all pipelines, variants and targets.
#pragma once

#include <string>
#include <vector>

#include "autoscheduler/partition/parts.h"
#include "generators/driver/choose.h"

namespace tw::tuner {

/// A part of a pipeline (see autoscheduler/partition/parts.h) that is tuned on its own, once for
/// all its uses. The tuner calls it a kernel, although some of its candidates may take several
/// launches.
struct DistinctPart {
  /// One variant that contains the part, and how many times it does.
  struct Use {
    std::size_t whole = 0;  ///< An index into Workload::wholes.
    std::size_t count = 1;
    bool is_rival = false;  ///< The variant uses the part only if it proves faster than another.
  };
  driver::Task task;
  autoscheduler::Part part;  ///< The part as it was first met, which gives the user's tensor names.
  std::string title;         ///< "linear_dot for sm_90a where M <= 64".
  autoscheduler::Record blank;  ///< A record with only the names and the key filled in.
  std::vector<Use> uses;
  /// The steps of each candidate, the cost model's best first.
  std::vector<std::string> candidates;
  std::vector<double> predicted;  ///< The predicted seconds of each candidate.
};

/// One variant of a job on one target, and its division into parts.
struct Whole {
  std::size_t job = 0;
  driver::Task task;
  autoscheduler::Division division;
};

struct Workload {
  std::vector<Whole> wholes;
  /// The distinct parts of all `wholes` and their rivals, except those that only prepare weights.
  std::vector<DistinctPart> kernels;
};

/// Divides every job into parts, and ranks each part's candidates. Throws ScheduleError if a given
/// schedule is illegal.
[[nodiscard]] Workload workload_of(const std::vector<driver::Job>& jobs,
                                   const std::vector<autoscheduler::Record>& records,
                                   const driver::Options& options);
/// Divides the jobs as a build with `records` would, now that their rivals have been measured.
void divide_again(Workload& workload, const std::vector<autoscheduler::Record>& records, int jobs);

/// Fills in the candidates and their predicted times.
void rank_candidates(DistinctPart& kernel);

/// Returns each kernel's share of the total run time, given the `seconds` of one call of each
/// kernel. Every variant has equal weight, since the tuner cannot know which sizes matter most. The
/// shares add up to 1.
[[nodiscard]] std::vector<double> shares_of(const std::vector<const DistinctPart*>& kernels,
                                            const std::vector<double>& seconds);

}  // namespace tw::tuner
