// Draws the random inputs on which the tuner runs a program.
#pragma once

#include <cstdint>
#include <set>
#include <vector>

#include "dsl/reference/interpreter.h"

namespace tw::tuner {

struct Distribution {
  /// Random integers may break a scatter's promise of distinct positions. `shuffled` repeats none
  /// before it has used all, as a permutation does, and `ascending` is like sorted keys.
  enum class Integers : std::uint8_t { random, shuffled, ascending };

  std::int64_t integer_bound = 1;  ///< Integers are below this bound, and not negative.
  bool positive = false;           ///< Whether floats are never negative.
  Integers integers = Integers::random;
};

/// The shortest dimension that a gather or a scatter indexes, so that every index is in range, or
/// 100 if there is neither.
[[nodiscard]] std::int64_t integer_bound_of(const ir::Program& program);

/// Inputs at the typical sizes, each in its own type and storage order. Floats are normally
/// distributed. Every process draws the same values.
[[nodiscard]] std::vector<ir::HostTensor> random_inputs(const ir::Program& program,
                                                        const Distribution& distribution);

/// Throws Error if a scatter whose positions must be distinct gets one twice, or one out of range.
/// This is quicker than interpreting the scatter, since it takes only one element of each row.
void check_positions(ir::Program program, const std::vector<ir::HostTensor>& inputs,
                     const std::map<std::string, ir::Constant>& scalars);

[[nodiscard]] std::size_t bytes_in(const ir::HostTensor& tensor);
/// The length in bytes of the random pattern that `input` repeats.
[[nodiscard]] std::size_t period_of(const ir::HostTensor& input);

[[nodiscard]] std::vector<std::int64_t> typical_shape(const ir::Program& program,
                                                      const std::string& tensor);
/// The types of all the values that `program` computes with.
[[nodiscard]] std::set<Type> types_in(const ir::Program& program);

}  // namespace tw::tuner
