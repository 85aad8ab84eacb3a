#include "generators/tuner/part_search.h"

#include <fmt/core.h>

#include <algorithm>
#include <sstream>

#include "generators/driver/machine.h"
#include "generators/driver/recorded.h"
#include "generators/driver/units.h"
#include "generators/tuner/serve.h"
#include "schedules/text/text.h"

namespace tw::tuner {
namespace {

constexpr std::size_t kMostFinalists = 10;
// A candidate this many times slower than the best is timed only once.
constexpr double kHopeless = 1.3;
constexpr double kLongestUnsaved = 5;
constexpr int kFailuresThatAreTrouble = 4;

// These estimate the cost of racing one finalist. A race loads and checks each finalist as
// screening did, and then times it for about as long as a few more screenings.
constexpr double kScreeningsForAFinalist = 2;
constexpr double kLeastSecondsForAFinalist = 0.06;

// These set the timeout of a trial. A candidate that exceeds it has hung, or is too slow to matter.
constexpr double kLeastTrialPatience = 2;
constexpr double kTimesTheQuickest = 20;
constexpr double kTimesThePrediction = 500;

autoscheduler::Record on_this_device(const DistinctPart& kernel) {
  autoscheduler::Record blank = kernel.blank;
  blank.device = driver::device_name(kernel.task.target);
  return blank;
}

std::string first_line(const std::string& text) { return text.substr(0, text.find('\n')); }

// Replaces the part's tensor names (func0, input0) in a worker's message with the user's names.
std::string with_users_names(const std::string& text, const autoscheduler::Renaming& names) {
  std::istringstream words(text);
  std::string result;
  for (std::string word; std::getline(words, word, ' ');) {
    result += (result.empty() ? "" : " ") + (names.contains(word) ? names.at(word) : word);
  }
  return result;
}

}  // namespace

PartSearch::PartSearch(const DistinctPart& kernel,
                       const std::vector<autoscheduler::Record>& records, Progress& progress,
                       const Keep& keep)
    : kernel_(kernel),
      progress_(progress),
      keep_(keep),
      subject_(subject_of(kernel.task)),
      search_(on_this_device(kernel), kernel.candidates, records) {
  subject_.stand_in = kernel.candidates.back();  // The plainest.
}

double PartSearch::seconds() const {
  return search_.best_seconds().value_or(kernel_.predicted.front());
}

std::string PartSearch::trouble() const {
  if (search_.best_seconds()) return "";
  if (has_given_up()) return obstacle_;
  const int tried = failed_ + refused_;
  if (tried == 0 || (failed_ < kFailuresThatAreTrouble && search_.left() > 0)) return "";
  return fmt::format("none of {} candidates worked. The first: {}", tried, first_failure_);
}

std::vector<std::string> PartSearch::finalists() const {
  std::vector<std::string> chosen = search_.finalists(kMostFinalists);
  std::erase_if(chosen, [&](const std::string& steps) { return !plans_.contains(steps); });
  return chosen;
}

double PartSearch::patience() const {
  if (passed_ > 0) return kLeastTrialPatience + kTimesTheQuickest * quickest_screening_;
  // No candidate has passed yet, so the timeout rests on the predicted time. It doubles each time
  // that a trial has exceeded it.
  return (2 * kLeastTrialPatience + kTimesThePrediction * seconds()) *
         (1 << std::min(out_of_patience_, 5));
}

std::string PartSearch::name_of(const std::string& steps) const {
  const std::size_t rank =
      std::ranges::find(kernel_.candidates, steps) - kernel_.candidates.begin();
  if (rank == kernel_.candidates.size()) return "the recorded candidate";
  return fmt::format("candidate {} (predicted {})", rank + 1,
                     driver::time_text(kernel_.predicted[rank]));
}

void PartSearch::did_not_compile(const Compiled& candidate) {
  search_.add(candidate.steps, std::nullopt,
              "it does not compile: " + first_line(candidate.failure));
  if (failed_ == 0 && (refused_ == 0 || !candidate.is_refused)) first_failure_ = candidate.failure;
  ++(candidate.is_refused ? refused_ : failed_);
  progress_.trace(fmt::format("{}: {} does not compile: {}", kernel_.title,
                              name_of(candidate.steps), first_line(candidate.failure)));
}

// Discards a candidate that failed when it ran. The compiler accepted the schedule, so the failure
// is a bug in Tilewright, and the user gets a warning.
void PartSearch::drop(const std::string& steps, const std::string& reason) {
  const std::string failure = with_users_names(reason, kernel_.part.uses.front());
  search_.add(steps, std::nullopt, first_line(failure));
  plans_.erase(steps);
  if (failed_++ == 0) first_failure_ = failure;
  save();
  const std::string named = sched::to_string(steps_at(kernel_.part, 0, driver::steps_in(steps)));
  progress_.warn(fmt::format("{}: dropped {}: {}\n{}", kernel_.title, name_of(steps), failure,
                             named.substr(0, named.find_last_not_of('\n') + 1)));
}

// Runs all the leading candidates in one worker process, which compares their outputs with each
// other, and drops any candidate that is shown to be wrong.
void PartSearch::cross_check(MeasuringWorker& worker) {
  while (plans_.size() > 1 && worker.wait_until_ready()) {
    MeasuringWorker::Request request{.hopeless = 0,
                                     .patience = static_cast<double>(plans_.size()) * patience()};
    for (const auto& [steps, plan] : plans_) request.plans.push_back(plan);
    const auto answer = worker.measure(request);
    if (!answer || !answer->culprit) return;
    const std::string culprit = std::next(plans_.begin(), *answer->culprit)->first;
    drop(culprit, answer->failure);
  }
}

void PartSearch::screen(const Compiled& candidate, MeasuringWorker& worker) {
  const autoscheduler::Stopwatch watch;
  const auto answer =
      worker.measure({.plans = {candidate.plan},
                      .hopeless = kHopeless * search_.best_seconds().value_or(HUGE_VAL),
                      .patience = patience()});
  if (!answer) return;
  const bool timed_out = watch.seconds() >= patience();
  if (timed_out) ++out_of_patience_;
  // The plainest candidate may well be thousands of times slower than the best.
  if (answer->seconds.empty() && timed_out && passed_ > 0 && candidate.steps == subject_.stand_in) {
    return search_.add(candidate.steps, std::nullopt, "it is too slow to time");
  }
  if (answer->seconds.empty()) return drop(candidate.steps, answer->failure);
  ++passed_;
  quickest_screening_ = std::min(quickest_screening_, watch.seconds());
  search_.add(candidate.steps, answer->seconds.front());
  plans_[candidate.steps] = candidate.plan;
  if (answer->casts_doubt) cross_check(worker);
  const std::vector<std::string> wanted = finalists();
  std::erase_if(plans_, [&](const auto& it) { return std::ranges::count(wanted, it.first) == 0; });
  if (search_.has_news() || progress_.seconds() > last_saved_ + kLongestUnsaved) save();
  progress_.trace(fmt::format("{}: {} takes {}", kernel_.title, name_of(candidate.steps),
                              driver::time_text(answer->seconds.front())));
}

double PartSearch::seconds_to_race() const {
  if (!needs_race()) return 0;
  return static_cast<double>(finalists().size()) *
         (kLeastSecondsForAFinalist + kScreeningsForAFinalist * quickest_screening_);
}

void PartSearch::race(double seconds, MeasuringWorker& worker) {
  std::vector<std::string> field = finalists();
  const double checking = quickest_screening_;
  const auto affordable = static_cast<std::size_t>(seconds / (kScreeningsForAFinalist * checking));
  field.resize(std::clamp<std::size_t>(affordable, 2, field.size()));
  const auto count = static_cast<double>(field.size());
  MeasuringWorker::Request request{
      .race_seconds = std::max(seconds - count * checking, seconds / 4),
      .patience = seconds + count * patience()};
  for (const std::string& steps : field) request.plans.push_back(plans_.at(steps));
  const auto answer = worker.measure(request);
  if (!answer) return;
  if (answer->culprit) return drop(field[*answer->culprit], answer->failure);
  if (answer->seconds.empty()) {
    progress_.warn(fmt::format("{}: one of its finalists failed when it ran again: {}",
                               kernel_.title, answer->failure));
    // The worker could not say which finalist failed, so each is screened again on its own.
    for (const std::string& steps : field) {
      if (plans_.contains(steps) && worker.wait_until_ready())
        screen({steps, plans_[steps]}, worker);
    }
    return;
  }
  for (std::size_t n = 0; n < field.size(); ++n) {
    search_.add(field[n], answer->seconds[n]);
    progress_.trace(fmt::format("{}: {} takes {} in the race", kernel_.title, name_of(field[n]),
                                driver::time_text(answer->seconds[n])));
  }
  raced_ = field;
}

void PartSearch::save() {
  last_saved_ = progress_.seconds();
  if (const auto record = search_.checkpoint()) keep_(*record);
}

void PartSearch::settle() {
  if (const auto record = search_.settle(raced_)) keep_(*record);
}

}  // namespace tw::tuner
