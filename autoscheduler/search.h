// Finds the fastest of a ranked list of candidates by measuring the first few.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace tw::autoscheduler {

struct Trial {
  std::optional<double> seconds;  ///< Of one call, if the candidate ran and was right.
  std::string failure;            ///< Else why not.
};

/// What the search is handed. It names candidates by their rank.
class Measurer {
 public:
  virtual ~Measurer() = default;
  /// Compiles some candidates from `first` on, at once, and says how many: at least one.
  virtual std::size_t prepare(std::size_t first) = 0;
  /// Checks and times one that is prepared.
  virtual Trial measure(std::size_t rank) = 0;
  /// Times those that passed again, taking turns. Empty if that failed.
  virtual std::vector<double> race(const std::vector<std::size_t>& ranks) = 0;
};

struct SearchLimits {
  double seconds = 60;        ///< Overrun only by a few tries to find one that works.
  std::size_t measured = 48;  ///< Failures do not count.
  std::size_t leaders = 5;
};

struct SearchResult {
  std::vector<Trial> trials;  ///< By rank. The leaders have the times of their race.
  std::optional<std::size_t> winner;
};

/// A card drifts by a tenth as it warms, so times from different moments only pick the leaders. A
/// race between them picks the winner. The first candidate that works is always in that race.
[[nodiscard]] SearchResult search(std::size_t candidates, Measurer& measurer,
                                  const SearchLimits& limits);

}  // namespace tw::autoscheduler
