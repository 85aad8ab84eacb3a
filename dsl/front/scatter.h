// Scatters in the front end: what an assignment to a Func that is defined already means.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "dsl/front/value.h"

namespace tw::front {

/// What Func::where, over, distinct and merging have asked of the next scatter.
struct ScatterOptions {
  std::optional<Expr> condition;
  std::optional<std::vector<Axis>> domain;
  std::optional<ir::Combiner> combiner;
  bool is_distinct = false;
};

/// Adds the scatter `func(positions) = value` to a Func that is defined. If `value` combines the
/// Func's own element with something else, as in `y(p) + v`, the scatter gets that combiner.
/// Throws AlgorithmError, and then leaves `func` as it was.
void add_scatter(const std::shared_ptr<Declaration>& func, const std::vector<Expr>& positions,
                 const Expr& value, const ScatterOptions& options, const SourceLocation& where);

/// Records that the Funcs which `reader` reads can take no more scatters.
void mark_as_read_by(const Declaration& reader);

}  // namespace tw::front
