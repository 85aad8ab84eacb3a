// Binary search, as a few short reductions. Each round cuts the range that is left into equal
// pieces, tests the last position of each, and keeps the first piece whose test holds. The loads of
// a round do not wait for each other, and the rounds fuse into their reader as any reductions do.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "dsl/front/reductions.h"
#include "dsl/front/value.h"
#include "dsl/ir/number.h"
#include "dsl/maths.h"
#include "dsl/reduce.h"

namespace tw {
namespace {

/// A round has more than four pieces only if the search would otherwise take more rounds than this.
constexpr int kMostRounds = 11;

/// Returns `condition` at `position`, which is moved into the extent of `axis` if it lies beyond.
Expr probed(const Operand& condition, const Axis& axis, const Expr& position) {
  const ir::Index extent = *front::plain_index(axis.extent());
  ir::Expr test = condition.value().node;
  if (!ir::proves({0, extent})) {
    // An empty axis has no position to move to, so its reads are padded.
    test = ir::rewrite(test, [&](const ir::Expr& node) {
      const auto* read = ir::as<ir::Read>(node);
      const auto moves = [&](const ir::Index& index) {
        return !ir::is_data_dependent(index) && ir::uses(index, axis.name());
      };
      if (read == nullptr || read->fill || std::ranges::none_of(read->indices, moves)) return node;
      ir::Read padded = *read;
      padded.fill = ir::make_constant(node->type, 0);
      return ir::make_read(node->type, padded, node->where);
    });
  }
  const ir::Index at = ir::min(ir::max(front::to_index(position, condition.where), 0), extent - 1);
  return front::derive(ir::substitute(test, {{axis.name(), at}}), {condition, axis, position},
                       condition.where);
}

}  // namespace

Expr bisect(const Axis& axis, const Operand& condition) {
  const Caller& where = condition.where;
  if (condition.type() != boolean) {
    throw AlgorithmError(
        fmt::format("bisect takes a condition, such as edges[{}] >= x, but {} is "
                    "{}.",
                    axis.name(), condition.to_string(), ir::name_of(condition.type())),
        where);
  }
  const std::int64_t longest = ir::range_of(*front::plain_index(axis.extent())).max;
  if (longest == 0) return cast(i64, Operand(0, where));
  const auto pieces = std::max<std::int64_t>(
      4, std::llround(std::ceil(std::pow(static_cast<double>(longest), 1.0 / kMostRounds))));
  std::int64_t length = 1;  // Of a piece. The answer is one of `longest` + 1 positions.
  while (length <= longest / pieces) length *= pieces;
  const Type type = longest < ir::highest_integer(i32) / 2 ? i32 : i64;
  const ir::Combiner least = ir::make_combiner(ir::Combiner::Kind::min, type);

  Expr first = 0;
  for (std::int64_t tests = std::max<std::int64_t>(longest / length, 1); length > 0;
       length /= pieces, tests = pieces - 1) {
    const Axis piece(axis.name() + "_piece", Operand(tests, where));
    const Expr last = first + (piece + 1) * length - 1;
    const Expr holds = (last >= axis.extent()) | probed(condition, axis, last);
    const Expr start = select(holds, first + piece * length, first + tests * length);
    first = cast(i64, front::hoist({"bisect", piece, {start}, least, {}, where}).front());
  }
  return first;
}

}  // namespace tw
