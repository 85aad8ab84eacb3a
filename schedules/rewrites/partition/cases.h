// Finds the cases of a value along an axis: the sets of positions in each of which the index
// algebra resolves the value's selects and divisions.
//
//   select(k < 48, a(k), b(k - 48))          has the ranges k and k + 48,
//   select(i % 2 == 0, a(i / 2), b(i / 2))   has the phases 2 * i and 2 * i + 1, and
//   a((i + 1) % 4, (i + 1) / 4)              is one case of four phases, 4 * i + phase - 1.
#pragma once

#include <optional>
#include <vector>

#include "dsl/ir/program.h"

namespace tw::sched {

/// The positions `start + stride * i + gap * phase`, for i < count and phase < phases. No two of
/// them are equal, but some may lie outside the axis.
struct Case {
  ir::Index start;
  ir::Index count;
  std::int64_t stride = 1;
  std::int64_t phases = 1;
  std::int64_t gap = 1;

  [[nodiscard]] ir::Index position(const ir::Index& i, const ir::Index& phase) const {
    return start + i * stride + phase * gap;
  }
};

/// Whether `value` compares or divides an index that depends on one of `axes`.
[[nodiscard]] bool has_cases(const ir::Expr& value, const std::vector<ir::Symbol>& axes);

/// The least stride along `axis` that makes every index of `value` affine, or 1 if none is found.
[[nodiscard]] std::int64_t stride_of_phases(const ir::Expr& value, const ir::Symbol& axis);

/// Cases that cover each position of `axis` exactly once. Ranges come in ascending order.
[[nodiscard]] std::vector<Case> cases_along(const ir::Program& program, const ir::Expr& value,
                                            const ir::Symbol& axis);

/// Substitutes `at` into `value`, and resolves the selects whose conditions are then known. If an
/// index is affine in the axis `phase` by its values but not by its form, it gets the affine form.
[[nodiscard]] ir::Expr specialized(const ir::Expr& value, const ir::Substitution& at,
                                   const std::optional<ir::Symbol>& phase = {});

}  // namespace tw::sched
