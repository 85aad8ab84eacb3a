#include "schedules/tile/lower/contraction.h"

#include <fmt/core.h>

#include <algorithm>

#include "schedules/analysis/products.h"
#include "schedules/tile/ir/dim_text.h"
#include "schedules/tile/ir/walk.h"

namespace tw::tile {
namespace {

int warps_along(const Symbols& dims, const Kernel& kernel) {
  int warps = 0;
  for (const Symbol& dim : dims) {
    const int asked = kernel.constraints.at(dim.name()).warps;
    if (asked != 0) warps = std::max(warps, 1) * asked;
  }
  return warps;
}

}  // namespace

std::array<Symbols, 2> classify(const std::string& func, const Factors& factors,
                                const Iteration& iteration, const SourceLocation& where) {
  const auto uses = [&](std::size_t side, const Symbol& dim) {
    return sched::depends_on(factors.sides.at(side), dim.name());
  };
  std::array<Symbols, 2> own;
  for (const Symbol& dim : iteration.dims) {
    if (uses(0, dim) && uses(1, dim)) {
      throw ScheduleError(
          fmt::format("{}.tensorize: both factors use the tile dimension {}, so it is a batch "
                      "axis.\nMake it a block index or a loop.",
                      func, describe({dim})),
          where);
    }
    // An axis of extent 1 vanishes from the indices, and its tile may go to either side.
    const bool first_has_some =
        !own[0].empty() || std::ranges::any_of(iteration.dims, [&](auto& d) { return uses(0, d); });
    own.at(uses(0, dim) || (!uses(1, dim) && !first_has_some) ? 0 : 1).push_back(dim);
  }
  if (own[0].empty() || own[1].empty() || iteration.reduced.empty()) {
    throw ScheduleError(
        fmt::format(
            "{}.tensorize: a matrix product needs a tile dimension for each factor and one "
            "to sum over, but the tile is [{}].\nTile one axis of each factor, or leave out "
            "tensorize.",
            func, describe(joined(iteration.dims, iteration.reduced))),
        where);
  }
  return own;
}

ProductPlan plan_product(const ProductRequest& request, const Kernel& kernel) {
  for (const Symbol& dim : request.reduced) {
    if (kernel.constraints.at(dim.name()).cluster <= 1) continue;
    throw ScheduleError(
        fmt::format("{}.tensorize: {} is spread over a cluster, but an instruction sums in one "
                    "block.\nUse rfactor to split the sum among blocks.",
                    request.func, describe({dim})),
        request.tensorization.where);
  }
  const std::string& wanted = request.tensorization.instruction;
  for (const MatrixInstruction* instruction :
       matrix_instructions(kernel.target.gpu, request.type)) {
    if (!wanted.empty() && wanted != instruction->name) continue;
    std::optional<ProductPlan> best;
    for (const std::size_t side : {request.row_side, 1 - request.row_side}) {
      const Symbols& rows = request.own_dims.at(side);
      const Symbols& columns = request.own_dims.at(1 - side);
      const auto shape = arrange(*instruction, request.type,
                                 {.rows = static_cast<int>(elements_of(rows)),
                                  .columns = static_cast<int>(elements_of(columns)),
                                  .depth = static_cast<int>(elements_of(request.reduced)),
                                  .warps = kernel.team / kWarpSize,
                                  .row_warps = warps_along(rows, kernel),
                                  .column_warps = warps_along(columns, kernel),
                                  .registers = kernel.registers_at_launch()});
      const auto area = [](const MatrixShape& s) { return std::int64_t{s.rows()} * s.columns(); };
      if (shape && (!best || area(*shape) < area(best->shape))) best = {side, *shape};
    }
    if (best) return *best;
  }
  throw ScheduleError(
      fmt::format(
          "{}.tensorize: {} has no {}instruction for {} that spreads {} by {} over {} warps "
          "as asked.\nwgmma needs sm_90a and 4 warps, or a multiple, along one side.",
          request.func, kernel.target.architecture, wanted.empty() ? "" : wanted + " ",
          ir::name_of(request.type), describe(request.own_dims[0]), describe(request.own_dims[1]),
          kernel.team / kWarpSize),
      request.tensorization.where);
}

Layout over_dims(const Layout& flat, const Symbols& first, const Symbols& second,
                 const Symbols& dims, const ProductRequest& request) {
  std::vector<std::vector<int>> groups;
  for (const Symbols& group : {first, second}) {
    groups.emplace_back();
    for (const Symbol& dim : group) groups.back().push_back(position_of(dims, dim.name()));
  }
  if (const std::optional<Layout> layout = unflatten(flat, groups, shape_of(dims))) return *layout;
  throw ScheduleError(
      fmt::format("{}.tensorize: the instruction's fragments do not divide the tile [{}] by [{}].\n"
                  "Fuse the axes of each side before splitting them, or use powers of two.",
                  request.func, describe(first), describe(second)),
      request.tensorization.where);
}

}  // namespace tw::tile
