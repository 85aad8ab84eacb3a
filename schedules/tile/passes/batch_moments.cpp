// The pass batch_moments: merges a thread's terms of a one-pass variance as one batch.
//
// Merging two tuples of (count, mean, squares) takes a division. A thread that holds the tuples
// (n_i, m_i, q_i) in registers can afford two passes over them, and then needs one merge:
//   n = sum(n_i)      m = sum(n_i * m_i) / n      q = sum(q_i + n_i * (m_i - m)^2)
#include "schedules/rewrites/rolling/algebra.h"
#include "schedules/rewrites/rolling/moments.h"
#include "schedules/tile/ir/walk.h"
#include "schedules/tile/passes/passes.h"

namespace tw::tile {
namespace {

/// Appends operations that compute the moments of each thread's terms, and then merge them.
void reduce_as_batch(Kernel& kernel, const Reduce& reduce, Block& block) {
  using enum ir::Op;
  using sched::rolling::applied;
  const Tile running = kernel.tiles.at(reduce.into.front());
  const Symbols& dims = reduce.domain.dims;
  const Domain kept{{dims.begin(), dims.begin() + std::ssize(running.shape)}, running.layout};
  const auto new_tile = [&](const std::string& role, const Expr& value) {
    const std::string tile =
        kernel.add_tile(reduce.into.front() + role,
                        {.type = value->type, .shape = running.shape, .layout = running.layout});
    block.emplace_back(Map{kept, tile, value});
    return tile;
  };
  const auto summed = [&](const std::string& role, const Expr& term) {
    const ir::Combiner sum = ir::make_combiner(ir::Combiner::Kind::sum, term->type);
    const std::string tile = new_tile(role, sum.identity.front());
    block.emplace_back(Reduce{reduce.domain, {tile}, {term}, sum, reduce.mask});
    return read_tile(kernel, tile, kept.dims);
  };
  const Expr& term = reduce.values[1];
  const Expr weight = ir::make_cast(term->type, reduce.values[0]);
  const Expr count = summed("_count", reduce.values[0]);
  const Expr total = summed("_total", applied(mul, {weight, term}));
  const Expr divisor = applied(max, {count, ir::make_integer(count->type, 1)});
  const Expr mean = read_tile(
      kernel, new_tile("_mean", applied(div, {total, ir::make_cast(term->type, divisor)})),
      kept.dims);
  const Expr gap = applied(sub, {term, mean});
  // Multiplying in this order gives 0 for an empty tuple, even if gap * gap would overflow.
  Expr squares = applied(mul, {applied(mul, {weight, gap}), gap});
  if (!is_zero(reduce.values[2])) squares = applied(add, {reduce.values[2], squares});
  squares = summed("_squares", squares);
  block.emplace_back(Reduce{kept, reduce.into, {count, mean, squares}, reduce.combiner});
}

}  // namespace

void batch_moments(Kernel& kernel) {
  for_each_block(kernel.body, [&](Block& block) {
    Block batched;
    for (Op& op : block) {
      const auto* reduce = std::get_if<Reduce>(&op);
      if (reduce != nullptr && sched::rolling::is_of_moments(reduce->combiner) &&
          count(reduce->domain.layout->offset) >
              2 * count(kernel.tiles.at(reduce->into.front()).layout->offset)) {
        reduce_as_batch(kernel, *reduce, batched);
      } else {
        batched.push_back(std::move(op));
      }
    }
    block = std::move(batched);
  });
}

}  // namespace tw::tile
