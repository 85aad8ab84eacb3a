// A software pipeline is a loop's body as a list of steps, each with a stage. In iteration k of the
// pipelined loop, a step at stage s does the work of iteration k - s. The start and the finish of
// an asynchronous Multiply (wgmma) are separate steps, so that other steps can run between them.
//
//   a matmul      start A B: 0     finish A B: 1
//   attention     start Q K: 0     start P V: 1    finish Q K: 0    softmax: 0    finish P V: 1
//   three slots   copy A, B: -2    start A B: 0    finish A B: 0
#pragma once

#include <ranges>

#include "schedules/tile/ir/walk.h"

namespace tw::tile {

struct Step {
  enum class Kind : std::uint8_t {
    start,   ///< Waits for the ring slots of an asynchronous Multiply, and issues it.
    finish,  ///< Waits for that Multiply, and releases its slots.
    fixed,   ///< An operation that no step may pass, such as a Stage, a barrier or an inner loop.
    plain,   ///< Any other operation.
  };
  Kind kind = Kind::plain;
  Block ops;  ///< The wait of a finish is not among them: ops_of adds it.
  /// The wait for a ring's slot, and its release, count as writes to the ring's tiles.
  Effects effects;
  std::string sums;  ///< For a start or a finish: the Multiply's accumulator.
  int stage = 0;

  [[nodiscard]] bool is_start() const { return kind == Kind::start; }
  [[nodiscard]] bool is_finish() const { return kind == Kind::finish; }
  [[nodiscard]] bool is_fixed() const { return kind == Kind::fixed; }
  [[nodiscard]] bool has(Sync::Kind sync) const;
  /// The Multiply of a start.
  [[nodiscard]] const Multiply& multiply() const { return std::get<Multiply>(ops.back()); }
};
using Steps = std::vector<Step>;

/// Appends the steps for `op`, which is not a loop. A Multiply finishes as soon as it has started.
void add_steps(const Kernel& kernel, const Op& op, Steps& steps);

/// The first and the last run of adjacent starts.
[[nodiscard]] std::ranges::subrange<Steps::iterator> first_starts(Steps& steps);
[[nodiscard]] std::ranges::subrange<Steps::iterator> last_starts(Steps& steps);

/// Whether one of the steps writes what the other reads or writes.
[[nodiscard]] bool conflict(const Step& a, const Step& b);

/// Moves in front of `step` each later step that does not depend on it and that `may_pass`.
void postpone(Steps::iterator step, Steps::iterator end,
              const std::function<bool(const Step&)>& may_pass);

/// The operations of `steps`, in their order. Each finish gets the wait that leaves all later
/// Multiplies running. `in_flight` has the accumulators of those that run already, oldest first.
[[nodiscard]] Block ops_of(const Steps& steps, std::vector<std::string> in_flight = {});

}  // namespace tw::tile
