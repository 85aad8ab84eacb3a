// Finds the producers that can be computed inside their consumers' loop, and so are never stored.
//
//   scores(row, link)  = sum(depth, q(row, depth) * k(link, depth))
//   mixed(row, column) = sum(link, f(scores(row, link)) * v(link, column))
//
// If everything that reads a producer reduces it along the same axis, the *links*, then one loop
// over tiles of links can compute a tile of the producer and add it to every reduction. Such a
// group is a *chain*. In attention, rows are queries and links are keys. Other chains are the
// logsumexp of a matmul, the distance to the nearest centre, and two matmuls around an activation.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "autoscheduler/analysis/graph.h"
#include "autoscheduler/analysis/work.h"

namespace tw::autoscheduler {

/// A tile holds the sums of at most this many columns. With more, the producers are computed again
/// for each tile of columns.
inline constexpr std::int64_t kMostColumnsAtOnce = 256;

struct Chain {
  Names producers;
  /// A smaller product, with one short row for each of the chain's rows, in which the loop looks up
  /// values. Attention with relative positions has one. On a GPU, each block computes its own rows.
  struct Table {
    std::string func;
    std::string holder;  ///< The pointwise Func that reads it.
    std::int64_t entries = 0;
  };
  std::vector<Table> tables;
  Names reductions;    ///< The reductions along the links.
  std::string leader;  ///< The largest of the reductions, which owns the loop.
  /// Whether other reductions, or gathers along the links, join the leader's loop by `rolling`.
  /// Matmuls that need nothing of each other, such as dK and dV, join it by `compute_with`.
  bool rolls = false;
  /// The Funcs that the rest of the program reads: reductions, or the ends of their epilogues.
  Names results;
  Names funcs;  ///< All of the above and the Funcs between them, producers first.
  /// The indices, over the leader's axes, at which the loop computes each producer and reduction.
  std::map<std::string, std::vector<ir::Index>> positions;

  // The leader's axes, without those of extent 1. Only one operand of a producer uses the `rows`,
  // no producer uses the `columns`, and all other kept axes are `batch` axes. A row that the leader
  // reduces, as a mean over a whole matrix does, has Axis::reduces set.
  std::vector<Axis> batch;
  std::vector<Axis> rows;
  std::vector<Axis> columns;
  std::vector<Axis> links;

  /// Whether a stored producer would be much larger than the chain's operands and results, and grow
  /// with the square of the arguments' sizes, as the scores of long sequences do.
  bool is_quadratic = false;
  /// Whether the first producer sums a few hundred 16-bit terms at most, as attention's scores do.
  bool has_short_operands = false;
};

/// Finds the chains that may be worth fusing, among the Funcs for which `is_free` holds. The Funcs
/// in `stored` must stay in memory. Where chains overlap, the one that saves the most is kept.
[[nodiscard]] std::vector<Chain> chains_in(
    const sched::Scheduled& scheduled, const std::set<std::string>& stored = {},
    const std::function<bool(const std::string&)>& is_free = nullptr);

/// Maps each of the leader's axes to the axis of `result` that moves with it. Returns nothing
/// unless that pairs the batch axes and rows, and accounts for all of the result's axes.
[[nodiscard]] std::optional<std::map<std::string, std::string>> matching_axes(const Chain& chain,
                                                                              const Work& result);

}  // namespace tw::autoscheduler
