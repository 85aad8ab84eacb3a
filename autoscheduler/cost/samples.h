// Evaluates indices at many points at once. The cost model samples a kernel's tiles, iterations and
// threads in this way, since the index algebra could only bound what they do.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <valarray>

#include "dsl/index/analysis.h"

namespace tw::autoscheduler {

/// An integer for each point.
using Values = std::valarray<std::int64_t>;

/// The values of symbols at some points. A symbol that has not been set is 0.
class Samples {
 public:
  explicit Samples(std::size_t points) : points_(points) {}
  /// `points` points, at all of which the symbols start as they are at one point of `outer`.
  Samples(std::size_t points, const Samples& outer, std::size_t point)
      : points_(points), outer_(&outer), outer_point_(point) {}

  void set(const std::string& symbol, const Values& values);
  /// An index from data is taken to be large, and to be scattered along the axes that it uses.
  [[nodiscard]] Values of(const ir::Index& index) const;
  /// 1 where all the conditions hold, and 0 elsewhere. A condition on data always holds.
  [[nodiscard]] Values of(const ir::Conditions& conditions) const;

 private:
  [[nodiscard]] Values of(const ir::Atom& atom) const;
  [[nodiscard]] Values of_symbol(const std::string& name) const;

  std::size_t points_;
  const Samples* outer_ = nullptr;
  std::size_t outer_point_ = 0;
  std::map<std::string, Values> values_;
};

}  // namespace tw::autoscheduler
