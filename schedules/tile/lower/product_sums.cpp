#include "schedules/tile/lower/product_sums.h"

#include <algorithm>

#include "schedules/tile/ir/walk.h"

namespace tw::tile {

std::string ProductSums::zeros(const Nest& nest, const std::string& suffix) {
  const Expr& zero = nest.definition->reduction->combiner.identity.front();
  const Symbols dims = nest.dims_of_sums();
  std::string tile =
      kernel_.add_tile(nest.name() + suffix, {.type = zero->type, .shape = shape_of(dims)});
  builder_.add(Map{{dims}, tile, zero});
  return tile;
}

void ProductSums::start(const Nest& nest, const std::string& result) {
  sums_[&nest] = nest.product->padding ? zeros(nest, "_padded") : result;
}

void ProductSums::add_step(const Nest& nest) {
  const std::string& sums = sums_.at(&nest);
  const bool has_steps =
      std::ranges::any_of(nest.iteration.loops, [](auto& loop) { return loop.leaf->reduces; });
  if (nest.values.empty() && !(ir::is_float8(nest.product->type) && has_steps))
    return builder_.add(operands_.multiply(nest, sums));

  // The scale is loaded first, so that the multiplication hides its latency.
  const Symbols dims = nest.dims_of_sums();
  const Expr scale =
      nest.values.empty() ? nullptr : builder_.load(nest.values[0], dims, nest.wanted);
  const std::string step = zeros(nest, "_step");
  builder_.add(operands_.multiply(nest, step));
  kernel_.tiles.at(sums).layout = kernel_.tiles.at(step).layout;
  Expr more = read_tile(kernel_, step, dims);
  if (scale) more = apply_f32(ir::Op::mul, {more, scale});
  builder_.add(Map{{dims}, sums, apply_f32(ir::Op::add, {read_tile(kernel_, sums, dims), more})});
}

void ProductSums::finish(const Nest& nest, const std::string& result) {
  if (!nest.product->padding) return;
  const ir::Combiner& combiner = nest.definition->reduction->combiner;
  const Symbols dims = nest.dims_of_sums();
  builder_.add(Reduce{.domain = {dims},
                      .into = {result},
                      .values = {read_tile(kernel_, sums_.at(&nest), dims)},
                      .combiner = combiner,
                      .mask = {{*nest.product->padding, 1}}});
  builder_.add(Merge{{result}, combiner});
}

}  // namespace tw::tile
