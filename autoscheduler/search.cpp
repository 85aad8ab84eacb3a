#include "autoscheduler/search.h"

#include <algorithm>

#include "autoscheduler/stopwatch.h"

namespace tw::autoscheduler {
namespace {

constexpr double kShareForTrials = 0.9;  // The rest of the time is the race's.
constexpr std::size_t kTriesPastTheBudget = 4;

std::vector<Trial> run_trials(std::size_t candidates, Measurer& measurer,
                              const SearchLimits& limits) {
  const Stopwatch watch;
  std::vector<Trial> trials;
  std::size_t prepared = 0;
  std::size_t passed = 0;
  double seconds_to_prepare = 0;
  while (trials.size() < candidates && passed < limits.measured) {
    const bool must_prepare = trials.size() == prepared;
    const double start = watch.seconds();
    const double ready = start + (must_prepare ? seconds_to_prepare : 0);
    const bool may_overrun = passed == 0 && trials.size() < kTriesPastTheBudget;
    if (!may_overrun && ready > kShareForTrials * limits.seconds) break;
    if (must_prepare) {
      prepared += measurer.prepare(prepared);
      seconds_to_prepare = watch.seconds() - start;
    }
    trials.push_back(measurer.measure(trials.size()));
    if (trials.back().seconds) ++passed;
  }
  return trials;
}

void sort_by_time(std::vector<std::size_t>& ranks, const std::vector<Trial>& trials) {
  std::ranges::stable_sort(ranks, {}, [&](std::size_t rank) { return *trials[rank].seconds; });
}

std::vector<std::size_t> leaders_of(const std::vector<Trial>& trials, std::size_t count) {
  std::vector<std::size_t> ranks;
  for (std::size_t rank = 0; rank < trials.size(); ++rank) {
    if (trials[rank].seconds) ranks.push_back(rank);
  }
  if (ranks.empty()) return ranks;
  const std::size_t first_choice = ranks.front();
  sort_by_time(ranks, trials);
  ranks.resize(std::min(ranks.size(), count));
  if (std::ranges::find(ranks, first_choice) == ranks.end()) ranks.push_back(first_choice);
  return ranks;
}

}  // namespace

SearchResult search(std::size_t candidates, Measurer& measurer, const SearchLimits& limits) {
  SearchResult result{run_trials(candidates, measurer, limits)};
  std::vector<std::size_t> leaders = leaders_of(result.trials, limits.leaders);
  if (leaders.size() > 1) {
    const std::vector<double> seconds = measurer.race(leaders);
    for (std::size_t n = 0; n < leaders.size(); ++n) {
      // A failed race does not say whose fault it was, so each leader must pass again alone.
      result.trials[leaders[n]] =
          seconds.empty() ? measurer.measure(leaders[n]) : Trial{seconds[n]};
    }
    std::erase_if(leaders, [&](std::size_t rank) { return !result.trials[rank].seconds; });
    sort_by_time(leaders, result.trials);
  }
  if (!leaders.empty()) result.winner = leaders.front();
  return result;
}

}  // namespace tw::autoscheduler
