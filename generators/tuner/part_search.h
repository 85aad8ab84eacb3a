// Tunes one kernel in two phases. Screening checks each candidate and times it briefly. A race then
// times the fastest candidates, the finalists, against each other more carefully.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "autoscheduler/search/search.h"
#include "generators/tuner/distinct_part.h"
#include "generators/tuner/progress.h"
#include "generators/tuner/worker.h"

namespace tw::tuner {

/// Receives each new tuning record, to store it.
using Keep = std::function<void(const autoscheduler::Record&)>;

/// The state of one kernel during a tuning run: its search, the compiled plans of its finalists,
/// and how long its trials take.
class PartSearch {
 public:
  PartSearch(const DistinctPart& kernel, const std::vector<autoscheduler::Record>& records,
             Progress& progress, const Keep& keep);

  [[nodiscard]] const DistinctPart& kernel() const { return kernel_; }
  [[nodiscard]] const Subject& subject() const { return subject_; }
  [[nodiscard]] autoscheduler::Search& search() { return search_; }
  [[nodiscard]] const autoscheduler::Search& search() const { return search_; }
  /// The time of one call: the best measured so far, or else the cost model's best prediction.
  [[nodiscard]] double seconds() const;
  [[nodiscard]] int passed() const { return passed_; }
  [[nodiscard]] int failed() const { return failed_; }
  /// Explains why the kernel has no working candidate. Empty if it has one, or if the budget merely
  /// ran out.
  [[nodiscard]] std::string trouble() const;
  [[nodiscard]] bool has_given_up() const { return !obstacle_.empty(); }

  /// Checks and times one candidate. For `screen` and `race`, `worker` must have turned to
  /// `subject()` and be ready.
  void screen(const Compiled& candidate, MeasuringWorker& worker);
  /// Races as many finalists as fit in `seconds`. If a finalist fails, `race` may be called again.
  void race(double seconds, MeasuringWorker& worker);

  [[nodiscard]] bool needs_race() const { return raced_.empty() && finalists().size() > 1; }
  /// An estimate of how long a race of all the finalists takes, or 0 if no race is needed.
  [[nodiscard]] double seconds_to_race() const;

  void did_not_compile(const Compiled& candidate);
  /// Abandons this kernel, because `reason` prevents any of its candidates from being measured.
  void give_up(const std::string& reason) { obstacle_ = reason; }
  /// `save` writes a record of the trials that are not yet recorded. `settle` writes the run's
  /// final record.
  void save();
  void settle();

 private:
  [[nodiscard]] std::vector<std::string> finalists() const;
  [[nodiscard]] double patience() const;
  [[nodiscard]] std::string name_of(const std::string& steps) const;
  void cross_check(MeasuringWorker& worker);
  void drop(const std::string& steps, const std::string& reason);

  const DistinctPart& kernel_;
  Progress& progress_;
  const Keep& keep_;
  Subject subject_;
  autoscheduler::Search search_;
  /// The finalists' compiled plans, keyed by their steps.
  std::map<std::string, std::string> plans_;
  std::vector<std::string> raced_;
  int passed_ = 0;
  int failed_ = 0;
  int refused_ = 0;  ///< Candidates that do not lower. The planners may propose any number of them.
  int out_of_patience_ = 0;
  double quickest_screening_ = HUGE_VAL;  ///< The wall time of the quickest screening.
  double last_saved_ = 0;
  std::string first_failure_;
  std::string obstacle_;
};

}  // namespace tw::tuner
