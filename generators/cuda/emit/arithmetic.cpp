// Prints the operations that compute in registers: Map, Reduce, Merge and Fail.
#include <fmt/core.h>

#include <algorithm>

#include "generators/cuda/emit/elements.h"
#include "generators/cuda/emit/operations.h"
#include "generators/cuda/emit/scalars.h"
#include "schedules/tile/ir/walk.h"

namespace tw::cuda {
namespace {

using namespace tile;

std::vector<Expr> read_tiles(const tile::Kernel& kernel, const std::vector<std::string>& tiles,
                             Symbols dims) {
  dims.erase(dims.begin() + std::ssize(kernel.tiles.at(tiles.front()).shape), dims.end());
  std::vector<Expr> reads;
  reads.reserve(tiles.size());
  for (const std::string& tile : tiles) reads.push_back(read_tile(kernel, tile, dims));
  return reads;
}

}  // namespace

void assign(Context& context, const std::vector<Expr>& places, const std::vector<Expr>& values) {
  std::vector<std::string> texts = print(context, values);
  for (std::size_t n = 0; n < texts.size() && texts.size() > 1; ++n) {
    const std::string& next = context.ids.of(fmt::format("$next{}", n));
    context.out.line(fmt::format("const {} {} = {};", value_name(values[n]->type), next, texts[n]));
    texts[n] = next;
  }
  for (std::size_t n = 0; n < texts.size(); ++n) {
    context.out.line(fmt::format("{} = {};", print(context, places[n]), texts[n]));
  }
}

void emit(Context& context, const Map& map) {
  if (const auto pair = in_pairs(context.kernel, map)) return emit_in_pairs(context, map, *pair);
  const Tile& tile = context.kernel.tiles.at(map.to);
  const std::string& id = context.ids.of(map.to);
  if (ir::as<ir::Constant>(map.value) != nullptr && !tile.packed) {
    context.out.line("#pragma unroll");
    context.out.line(fmt::format("for ({}& {} : {}) {} = {};", value_name(tile.type),
                                 context.ids.of("$each"), id, context.ids.of("$each"),
                                 print(context, map.value)));
    return;
  }
  const int width = tile.packed ? 4 / ir::bytes_of(tile.type) : 1;
  for_each_vector(context, map.domain, width, [&](const Index& first) {
    if (!tile.packed) {
      const std::string value = print(context, map.value);
      context.out.line(fmt::format("{}[{}] = {};", id, print(context, first), value));
      return;
    }
    const std::string packed =
        compute_packed(context, map.domain, map.value, tile.type, first, width);
    context.out.line(
        fmt::format("{}.words[{}] = {}.words[0];", id, print(context, first / width), packed));
  });
}

void emit(Context& context, const Reduce& reduce) {
  const std::vector<Expr> partial = read_tiles(context.kernel, reduce.into, reduce.domain.dims);
  // Loop over the reduced dimensions outermost, so that consecutive instructions update different
  // accumulators and do not wait for each other.
  Domain domain = reduce.domain;
  const auto kept = std::ssize(context.kernel.tiles.at(reduce.into.front()).shape);
  std::ranges::stable_partition(domain.layout->offset,
                                [&](const Digit& digit) { return digit.dim < kept; });
  Conditions mask = reduce.mask;
  for (const ir::Less& inside : within_tile(domain)) {
    if (position_of(domain.dims, inside.left.symbol()->name()) >= kept) mask.push_back(inside);
  }
  const std::vector<Expr> merged = ir::combine(reduce.combiner, partial, reduce.values);
  for_each_vector(context, domain, 1, [&](const Index&) {
    if (mask.empty()) {
      assign(context, partial, merged);
    } else {
      context.out.braces(fmt::format("if ({})", print(context, mask)),
                         [&] { assign(context, partial, merged); });
    }
  });
}

void emit(Context& context, const Merge& merge) {
  const Tile& first = context.kernel.tiles.at(merge.tiles.front());
  Domain domain{.layout = first.layout};
  for (const int extent : first.shape) {
    domain.dims.push_back(Symbol::axis(fmt::format("$d{}", domain.dims.size()), extent));
  }
  const std::vector<Expr> mine = read_tiles(context.kernel, merge.tiles, domain.dims);
  std::vector<Expr> theirs;
  theirs.reserve(mine.size());
  for (const Expr& each : mine) {
    theirs.push_back(ir::make_variable(each->type, fmt::format("$other{}", theirs.size())));
  }
  // Print one loop of shuffles for each sequence of masks that doubles, such as 1, 2, 4.
  for (auto run = merge.lane_masks.begin(); run != merge.lane_masks.end();) {
    auto end =
        std::adjacent_find(run, merge.lane_masks.end(), [](int a, int b) { return b != 2 * a; });
    if (end != merge.lane_masks.end()) ++end;
    const std::string& mask = context.ids.of("$mask");
    context.out.line("#pragma unroll");
    context.out.braces(
        fmt::format("for (int {0} = {1}; {0} <= {2}; {0} *= 2)", mask, *run, end[-1]), [&] {
          for_each_vector(context, domain, 1, [&](const Index&) {
            for (std::size_t n = 0; n < mine.size(); ++n) {
              context.out.line(fmt::format("const {} {} = shuffle_xor({}, {});",
                                           value_name(mine[n]->type), print(context, theirs[n]),
                                           print(context, mine[n]), mask));
            }
            assign(context, mine, ir::combine(merge.combiner, mine, theirs));
          });
        });
    run = end;
  }
}

void emit(Context& context, const Fail& fail) {
  const auto [flag, code] = context.parameters.error_flag(fail.message);
  const std::string raise = fmt::format("raise_error({}, {});", flag, code);
  for_each_vector(context, fail.domain, 1, [&](const Index&) {
    const Conditions when = joined(within_tile(fail.domain), fail.when);
    context.out.line(guarded(context, when, raise));
    if (fail.clears.empty()) return;
    const std::string clear =
        fmt::format("raise_error({}, 0);", context.parameters.pointer(fail.clears));
    context.out.line(guarded(context, when, clear));
  });
}

}  // namespace tw::cuda
