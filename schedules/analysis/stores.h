// Where the kernel of a Func at root stores its values.
//
// Most Funcs are stored in their own buffers. An update goes into a slice of an input. The writes
// of a scatter go to positions in the scatter's buffer. For y(at(r), j) += rows(r, j) they are the
// tuple
//   y_writes(r, j) = (rows(r, j), at(r), j, true)
// of the value, each index of the position, and the condition. So whatever inlines, fuses or
// schedules Funcs needs no rule for scatters. If the buffer is an input, a component for each of
// the update's guards follows, which is positive if the guard holds.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "schedules/scheduled.h"

namespace tw::sched {

/// The operation with which a GPU can merge the scatter's values atomically, if there is one.
[[nodiscard]] std::optional<ir::Op> atomic_op_of(const ir::Scatter& scatter);
/// Whether a back end can store each value straight at its position. A GPU can if the positions are
/// distinct or the merge is atomic. The CPU always can, since it keeps the values in order.
[[nodiscard]] bool is_direct(const ir::Scatter& scatter, bool on_gpu);

/// The scatter whose writes `func` is, or null.
[[nodiscard]] const ir::Definition* scatter_of(const Scheduled& scheduled, const std::string& func);
/// The position among `values`, which are the components of the writes of `scatter`.
[[nodiscard]] std::vector<ir::Index> position_in(const ir::Definition& scatter,
                                                 const std::vector<ir::Expr>& values);
/// The scatter whose writes are `values`. It leaves out the guards.
[[nodiscard]] ir::Scatter scatter_from(const ir::Definition& scatter,
                                       const std::vector<ir::Expr>& values);

/// If `func` is the writes of a scatter, the axes along which two values may have one position, in
/// the scatter's order. In y(at(r), j) += rows(r, j), that is r but not j.
[[nodiscard]] std::vector<ir::Symbol> colliding_axes(const Scheduled& scheduled,
                                                     const ir::Definition& func);

/// Maps each tensor whose buffer a scatter takes over to the writes of that scatter.
[[nodiscard]] std::map<std::string, std::string> overwriters_in(const Scheduled& scheduled);

/// Returns the conditions under which the update's slice lies inside its input, except those that
/// can be proved.
[[nodiscard]] ir::Conditions slice_fits(const ir::Program& program, const ir::Output& output);

struct Destination {
  std::string tensor;
  std::vector<ir::Index> indices;
  ir::Conditions condition;  ///< A value is stored only where these hold.
  /// The bounds on the indices that could not be proved. If one fails where `condition` holds, the
  /// value is not stored and the call fails with the message `outside`.
  ir::Conditions inside;
  std::string outside;
  /// Conditions on no axis. Nothing is stored unless all hold, and one that fails is reported if it
  /// has a reason.
  std::vector<ir::Requirement> guards;
};

/// Where the element of `func` at `position` goes, given its `values` there.
[[nodiscard]] Destination destination_of(const Scheduled& scheduled, const ir::Definition& func,
                                         std::vector<ir::Index> position,
                                         const std::vector<ir::Expr>& values);

/// What the scatter leaves in an element that held `old`, when `value` arrives.
[[nodiscard]] ir::Expr merged_into(const ir::Scatter& scatter, const ir::Expr& old,
                                   const ir::Expr& value);

}  // namespace tw::sched
