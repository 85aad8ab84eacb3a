// Decides whether a mask on indices, such as a causal mask, keeps or rules out a whole tile, and
// from that which iterations of a loop are needed.
//
// With j <= i, for i = 128 * a + (0..127) and j = 128 * t + (0..127), the margin i - j runs from
// 128 * (a - t) - 127 to 128 * (a - t) + 127. So the tiles with t > a are ruled out, and those with
// t < a are kept whole.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "dsl/ir/expr.h"

namespace tw::sched {

using SymbolTest = std::function<bool(const ir::Symbol&)>;

/// The least and greatest margin of `condition`, as the symbols that `varies` selects run over
/// their extents. The margin of a < b is b - a - 1, which is negative exactly where the condition
/// fails. Returns nothing if the margin depends on loaded data that varies too.
[[nodiscard]] std::optional<ir::Interval> margin_of(const ir::Less& condition,
                                                    const SymbolTest& varies);

/// Whether `symbol` occurs inside the data of `index`, as b does in k - starts(b).
[[nodiscard]] bool data_uses(const ir::Index& index, const ir::Symbol& symbol);

/// The iterations of a loop from `first` up to `end`, which may be less than `first`.
struct LiveSpan {
  ir::Index first;
  ir::Index end;
  /// Where the data in a mask differs between the results of one tile, as the starts of packed
  /// sequences do: the symbols that tell those results apart. `first` and `end` use them, and the
  /// loop must run from the least `first` to the greatest `end`.
  std::vector<ir::Symbol> over;
};

struct SpanRequest {
  ir::Symbol loop;
  SymbolTest is_inside;             ///< Whether a symbol varies within one iteration.
  std::vector<ir::Symbol> results;  ///< Those of them that may become LiveSpan::over.
  ir::Conditions wanted;            ///< False for the results in the tail of a tile.
  /// Whether a condition that does not depend on the loop may rule out all of its iterations.
  bool may_be_ruled_out = true;
};

/// Returns the iterations outside of which one of the conditions `live` fails on the whole tile.
[[nodiscard]] LiveSpan live_span(const ir::Conditions& live, const SpanRequest& request);

}  // namespace tw::sched
