// Follows a sample of a kernel's executions through its loops and branches. Each point of the
// sample is one tile, and one iteration of every enclosing loop.
#pragma once

#include <functional>
#include <map>
#include <valarray>
#include <vector>

#include "autoscheduler/cost/samples.h"
#include "schedules/tile/ir/program.h"

namespace tw::autoscheduler {

class Scope {
 public:
  /// The points are the tiles with the numbers `tiles`.
  Scope(const tile::Kernel& kernel, const std::map<std::string, std::int64_t>& sizes,
        const Values& tiles);

  void define(const ir::Symbol& symbol, const ir::Index& value);
  /// Calls `body` with each point at one of its iterations of `loop`.
  void inside(const tile::Loop& loop, const std::function<void()>& body);
  /// Calls `body` with only the points at which `when` has the truth value `outcome`, if any.
  void where(const ir::Conditions& when, bool outcome, const std::function<void()>& body);

  [[nodiscard]] const Samples& samples() const { return samples_; }
  [[nodiscard]] bool defines(const ir::Symbol& symbol) const {
    return depths_.contains(symbol.name());
  }
  /// How often an average tile gets here.
  [[nodiscard]] double visits() const { return levels_.back().visits(); }
  /// How often it computes `index`, which moves out of the loops that it does not depend on.
  [[nodiscard]] double visits_of(const ir::Index& index) const;
  /// Like `visits`, but all iterations of an unrolled loop count as one, since their loads overlap.
  [[nodiscard]] double serial_visits() const { return visits() / levels_.back().unrolled; }
  /// How many copies of this place the unrolled code has.
  [[nodiscard]] double copies() const { return levels_.back().copies; }
  /// Up to `most` of the points that get here.
  [[nodiscard]] std::vector<std::size_t> some_points(std::size_t most) const;
  /// The samples one iteration earlier in the innermost loop of a tile, if there is such a loop.
  [[nodiscard]] std::optional<Samples> one_iteration_earlier() const;

 private:
  struct Level {
    std::valarray<double> weights;  ///< How often each point gets here.
    const tile::Loop* loop = nullptr;
    double unrolled = 1;
    double copies = 1;

    [[nodiscard]] double visits() const {
      return weights.sum() / static_cast<double>(weights.size());
    }
  };

  [[nodiscard]] std::size_t depth_of(const ir::Index& index) const;

  const tile::Kernel& kernel_;
  Values tiles_;
  Samples samples_;
  std::vector<Level> levels_;
  /// For each symbol, the innermost level at which it changes.
  std::map<std::string, std::size_t> depths_;
};

}  // namespace tw::autoscheduler
