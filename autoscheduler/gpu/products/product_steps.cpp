#include "autoscheduler/gpu/products/product_steps.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "autoscheduler/analysis/graph.h"
#include "autoscheduler/gpu/common/outline.h"
#include "schedules/analysis/leaves.h"

namespace tw::autoscheduler::gpu {
namespace {

using sched::inner_of;
using sched::outer_of;

const sched::FuncSchedule& schedule_of(const FusionGroup& kernel, const Member& member) {
  return kernel.scheduled->funcs.at(member.work.definition->name);
}

sched::WarpSpecialize roles_of(const Tiling& tiling) {
  return {tiling.teams * tiling.warps / 4, tiling.teams > 1};
}

/// Writes the steps that divide the tile among warps or threads. `dims` names its M and N axes,
/// where the root has them.
void share_tile(Script& root, const sched::Gpu& gpu, const Product& product, const Tiling& tiling,
                const std::array<std::string, 2>& dims) {
  const auto* packed = std::ranges::find_if(product.sides, &Side::code_bits);
  const bool unpacks = packed != product.sides.end() || product.has_vector();
  // Each warp unpacks rows of its own.
  const auto give_rows_to_warps = [&] {
    const std::string& rows = dims.at(packed == product.sides.begin() ? 0 : 1);
    if (!rows.empty()) root << sched::Warps{rows, tiling.warps};
  };
  if (tiling.specialized) {
    if (unpacks && !gpu.has_wgmma) give_rows_to_warps();
    if (tiling.persistent)
      root << sched::Persistent{tiling.cluster_side == 0 ? 8 / tiling.cluster : 8};
    root << roles_of(tiling);
  } else if (unpacks) {
    give_rows_to_warps();
  } else if (!product.on_tensor_cores) {
    for (std::size_t n = 0; n < 2; ++n) {
      const int width = product.sides.at(n).along_depth ? 1 : std::min(4, tiling.tile.at(n) / 16);
      root << sched::GpuThreads{dims.at(n), 16} << sched::Vectorize{dims.at(n), width};
    }
  } else if (!dims[0].empty() &&
             (tiling.warps != (tiling.tile[0] * tiling.tile[1] <= 64 * 128 ? 4 : 8) ||
              tiling.box_slots != 0)) {
    const bool tall = gpu.has_wgmma || dims[1].empty() || tiling.box_slots != 0 ||
                      tiling.tile[0] > 2 * tiling.tile[1];
    int down = tall ? tiling.warps : tiling.tile[0] >= 32 ? 2 : 1;
    // If the tile has too few rows to give each warpgroup 64, the warpgroups also divide the
    // columns.
    if (gpu.has_wgmma && tiling.tile[0] % 64 == 0)
      down = 4 * std::gcd(down / 4, tiling.tile[0] / 64);
    root << sched::Warps{dims[0], down};
    if (!dims[1].empty()) root << sched::Warps{dims[1], tiling.warps / down};
  }
}

/// Adds to `tile` the last of `axes`, which are those of the side `n`, and returns the others.
Axes add_side(Script& script, Axes axes, const Tiling& tiling, std::size_t n, sched::Tile& tile) {
  if (axes.empty()) return axes;
  const bool is_patch = n == 0 && tiling.patch != 0;
  const Axes tiled = last_axes(axes, is_patch ? 2 : tiling.fused.at(n));
  if (is_patch) {
    tile = {names_of(tiled), {tiling.tile[0] / tiling.patch, tiling.patch}};
  } else {
    tile.axes.push_back(script.fuse(tiled));
    tile.factors.push_back(tiling.tile.at(n));
  }
  axes.resize(axes.size() - tiled.size());
  return axes;
}

sched::Verb verb_for(const sched::Tile& tile) {
  return tile.axes.size() == 1 ? sched::Verb(sched::Split{tile.axes[0], tile.factors[0]}) : tile;
}

/// Makes the loops of a pool, and returns the one in which its convolution is computed.
std::string loop_over_window(Script& script, const Contraction& first, const Tiling& tiling) {
  const Axes window = reduced_axes(first.pool->work);
  if (first.pooled_axes == 0) return script.split(script.fuse(window), 1);
  sched::Tile tile;
  for (const Axis& axis : add_side(script, window, tiling, 0, tile)) script.split(axis.name, 1);
  script << verb_for(tile);
  return outer_of(tile.axes.back());
}

sched::ComputeAt tile_root(const FusionGroup& kernel, const Contraction& first,
                           const Tiling& tiling, sched::Steps& steps) {
  const Product& product = first.product;
  const Work& work = kernel.members.front().work;
  Script root(steps, kernel, work);
  sched::Tile tile;
  Axes rows = product.sides[0].axes;
  rows.resize(rows.size() - first.pooled_axes);
  if (first.pooled_axes == 0) rows = add_side(root, rows, tiling, 0, tile);
  // Whole columns are not split: a fused row reduction and the root must see the same whole row.
  const Axes columns =
      first.has_whole_columns ? Axes{} : add_side(root, product.sides[1].axes, tiling, 1, tile);
  std::vector<std::string> blocks;
  for (const Axes& axes : {product.batch, rows, columns}) {
    for (const Axis& axis : axes) blocks.push_back(axis.name);
  }
  std::array dims = {inner_of(tile.axes.front()), inner_of(tile.axes.back())};
  if (first.has_whole_columns) {
    const std::string& whole = product.sides[1].axes.front().name;
    dims[1] = has_axis(kept_axes(work), whole) ? whole : "";
  }
  root << verb_for(tile);
  for (const std::string& axis : tile.axes) blocks.push_back(outer_of(axis));
  sched::ComputeAt site = root.make_blocks(blocks);
  if (tiling.cluster > 1)
    root << sched::Cluster{outer_of(tile.axes.at(tiling.cluster_side)), tiling.cluster};
  if (first.pooled_axes != 0) dims = {};
  share_tile(root, kernel.scheduled->target.gpu, product, tiling, dims);
  return site;
}

/// Completes a root that the user has partly scheduled, by tiling M or N where the user has not.
sched::ComputeAt finish_root(const FusionGroup& kernel, const Contraction& first,
                             const Tiling& tiling, sched::Steps& steps) {
  const Product& product = first.product;
  Outline outline(kernel, steps);
  for (const Axis& axis : product.batch) outline.cut({axis}, 1);
  for (std::size_t n = 0; n < (first.has_whole_columns ? 1 : 2); ++n) {
    if (n == 1 || !product.has_vector()) outline.cut(product.sides.at(n).axes, tiling.tile.at(n));
  }
  sched::ComputeAt site = outline.finish();
  const sched::FuncSchedule& given = schedule_of(kernel, kernel.members.front());
  Script root(steps, kernel, kernel.members.front().work);
  if (tiling.specialized && !given.persistence) root << sched::Persistent{8};
  if (tiling.specialized && !given.specialization) root << roles_of(tiling);
  return site;
}

/// Makes the K loop, unless the user has made one, and returns its name.
std::string step_through(Script& script, const sched::FuncSchedule& given, const Product& product,
                         int depth) {
  const auto loop = std::ranges::find_if(std::views::reverse(given.leaves), [](auto& leaf) {
    return leaf.reduces && leaf.kind == sched::Leaf::Kind::loop;
  });
  if (loop != given.leaves.rend()) return loop->name;
  std::string steps = script.split(script.fuse_reduced(product.run), depth);
  if (product.passes.empty() || sched::find_leaf(given, product.passes.front().name) == nullptr)
    return steps;
  Axes loops = product.passes;
  loops.push_back({steps});
  return script.fuse(loops);
}

void stage_factors(Script& script, const sched::FuncSchedule& given, const Product& product,
                   const std::string& loop, const Tiling& tiling) {
  if (product.on_tensor_cores && !given.tensorization) script << sched::Tensorize{};
  std::set<std::string> staged = {""};
  for (const sched::Staging& staging : given.stagings) staged.insert(staging.operand);
  for (const Side& side : product.sides) {
    const bool stays = tiling.second_stays && &side == &product.sides[1];
    const auto slots = stays ? static_cast<int>(product.steps(tiling.depth)) : tiling.slots;
    if (staged.insert(side.operand).second) script << sched::Stage{side.operand, loop, slots};
  }
}

/// Makes loops of `taps`, and returns the name of the innermost. As many as keep the code short are
/// unrolled, since only unrolled steps load their fragments while the previous step multiplies.
std::string loop_over(Script& script, const Axes& taps) {
  constexpr std::int64_t kMostUnrolled = 16;
  std::string loop;
  for (auto tap = taps.begin(); tap != taps.end(); ++tap) {
    const bool is_short = positions({tap, taps.end()}) <= kMostUnrolled;
    loop = is_short ? tap->name : script.split(tap->name, 1);
    if (is_short) script << sched::Unroll{loop};
  }
  return loop;
}

/// Writes the K loops of a convolution that gathers its windows from a box. See product_boxes.h.
void gather_from_box(Script& script, const Contraction& convolution, const std::string& site,
                     const Tiling& tiling) {
  const Product& product = convolution.product;
  std::string box_loop = site;
  std::string step;
  const int depth = tiling.depth_for(product);
  if (tiling.chunk == 0 || product.channels.empty()) {
    if (!product.passes.empty()) script.split(script.fuse(product.passes), 1);
    step = script.split(script.fuse_reduced(product.run), depth);
    // A phase with a single tap has no windows, and is staged step by step.
    if (!product.sides[0].is_window) box_loop = step;
    // Unrolling makes each term's offset in the box a constant, unless K is a single axis anyway.
    if (positions(product.run) != product.run.back().extent) script << sched::Unroll{step};
  } else {
    Axes taps(product.run.begin(), product.run.end() - 1);
    std::vector<std::string> order = names_of(product.run);
    if (tiling.chunk != product.run.back().extent) {
      box_loop = script.split(order.back(), tiling.chunk);
      order.back() = inner_of(order.back());
      order.insert(order.begin(), box_loop);
    }
    script << sched::Reorder{order};
    if (depth > tiling.chunk) taps.pop_back();
    step = loop_over(script, taps);
  }
  script << sched::Tensorize{} << sched::Stage{product.sides[0].operand, box_loop, tiling.box_slots}
         << sched::Stage{product.sides[1].operand, step, tiling.slots};
}

/// The element size of `tensor` if the kernel reads it from global memory, and otherwise 0.
int stored_bytes(const FusionGroup& kernel, const std::string& tensor) {
  const ir::Program& program = kernel.scheduled->program;
  if (const ir::InputTensor* input = ir::find_input(program, tensor))
    return ir::bytes_of(input->type);
  const ir::Definition& func = *ir::find_definition(program, tensor);
  const auto is_it = [&](const Member& member) { return member.work.definition->name == tensor; };
  const bool is_stored = func.values.size() == 1 && std::ranges::none_of(kernel.members, is_it) &&
                         kernel.scheduled->funcs.at(tensor).placement == sched::Placement::root;
  return is_stored ? ir::bytes_of(func.values.front()->type) : 0;
}

/// Adds to `epilogue` the tensors that `reader` reads contiguously along N, in rows that are a
/// multiple of 16 bytes.
void add_operands(const FusionGroup& kernel, const Work& reader, Epilogue& epilogue) {
  const Axis columns = kept_axes(reader).back();
  for (const Access& read : reader.reads) {
    const auto is_taken = [&](const auto& pair) { return pair.second == read.tensor; };
    const int bytes = stored_bytes(kernel, read.tensor);
    if (bytes == 0 || read.stride(columns.name) != 1 || read.is_gathered || read.is_padded ||
        !columns.is_constant || columns.extent * bytes % 16 != 0 ||
        std::ranges::count(reader.reads, read.tensor, &Access::tensor) > 1 ||
        std::ranges::any_of(epilogue.operands, is_taken)) {
      continue;
    }
    epilogue.operands.emplace_back(reader.definition->name, read.tensor);
    if (read.strides.size() > 1) epilogue.bytes += bytes;
  }
}

}  // namespace

Epilogue epilogue_of(const FusionGroup& kernel, const Contraction& first) {
  const sched::Scheduled& scheduled = *kernel.scheduled;
  const Work& root = kernel.members.front().work;
  Epilogue epilogue;
  if (root.definition->reduction || first.pool != nullptr || !phase_axes(kernel).empty() ||
      is_begun(schedule_of(kernel, kernel.members.front())) ||
      std::ranges::any_of(kernel.members, &Member::is_beside)) {
    return epilogue;
  }
  const auto is_stored_map = [&](const Member& member) {
    return member.is_stored_too && !member.work.definition->reduction &&
           member.work.elements() == first.member->work.elements();
  };
  for (const Member& member : std::views::reverse(kernel.members)) {
    if (is_stored_map(member)) add_operands(kernel, member.work, epilogue);
  }
  if (first.has_whole_columns && std::ranges::none_of(kernel.members, is_stored_map)) {
    if (unshared_axes(kernel).empty()) return epilogue;
    const Graph graph(scheduled.program);
    const Names funcs = graph.with_epilogue({first.member->work.definition->name}, [&](auto& func) {
      return scheduled.funcs.at(func).placement == sched::Placement::inlined;
    });
    if (funcs.size() == 1) return epilogue;
    epilogue.shared = funcs.back();
    add_operands(kernel, work_of(scheduled, *graph.func(funcs.back())), epilogue);
  }
  add_operands(kernel, root, epilogue);
  return epilogue;
}

GivenTiling given_tiling(const FusionGroup& kernel, const Contraction& first) {
  const sched::FuncSchedule& root = schedule_of(kernel, kernel.members.front());
  const sched::FuncSchedule& sum = schedule_of(kernel, *first.member);
  GivenTiling given{.is_begun = is_begun(root),
                    .roles = root.specialization,
                    .has_layout = std::ranges::any_of(root.leaves, is_marked)};
  for (std::size_t n = 0; n < 2; ++n) {
    given.tile.at(n) = static_cast<int>(
        tile_along(kernel, kernel.members.front().work, first.product.sides.at(n).axes));
  }
  if (has_cut_reduction(kernel, first.member->work)) {
    given.depth =
        static_cast<int>(tile_along(kernel, first.member->work, reduced_axes(first.member->work)));
  }
  if (!sum.stagings.empty()) given.slots = sum.stagings.front().depth;
  return given;
}

void order_like_root(Script& script, const Contraction& contraction, const Side& side) {
  const Member& sum = *contraction.member;
  std::vector<std::string> order;
  for (const Axis& axis : side.axes) {
    const auto own = sum.follows.find(axis.name);
    if (own == sum.follows.end() || std::ranges::count(order, own->second) != 0) return;
    order.push_back(own->second);
  }
  const auto position = [&](const std::string& axis) {
    return std::ranges::find(sum.work.definition->axes, axis, &ir::Symbol::name);
  };
  if (!std::ranges::is_sorted(order, {}, position)) script << sched::Reorder{order};
}

sched::Steps steps_for(const FusionGroup& kernel, const std::vector<Contraction>& contractions,
                       const Epilogue& epilogue, const Tiling& tiling) {
  sched::Steps steps;
  const auto shape_root =
      is_begun(schedule_of(kernel, kernel.members.front())) ? finish_root : tile_root;
  const sched::ComputeAt site = shape_root(kernel, contractions.front(), tiling, steps);
  bring_along(kernel, steps);
  std::optional<sched::ComputeWith> shared_loop;
  sched::ComputeAt products_site = site;
  for (const Member& member : kernel.members) {
    const sched::FuncSchedule& given = schedule_of(kernel, member);
    Script script(steps, kernel, member.work);
    const bool is_inside = &member != kernel.members.data() && !member.is_beside;
    const auto contraction = std::ranges::find(contractions, &member, &Contraction::member);
    if (is_inside && given.placement != sched::Placement::at)
      script << (contraction == contractions.end() ? site : products_site);
    if (&member == contractions.front().pool)
      products_site = {member.work.definition->name,
                       loop_over_window(script, contractions.front(), tiling)};
    if (contraction == contractions.end()) continue;
    if (tiling.box_slots != 0) {
      gather_from_box(script, *contraction,
                      (contraction->pooled_axes != 0 ? products_site : site).axis, tiling);
      continue;
    }
    const std::string loop = step_through(script, given, contraction->product, tiling.depth);
    if (is_inside && step_alike(contraction->product, contractions.front().product)) {
      if (shared_loop) script << *shared_loop;
      if (!shared_loop) shared_loop = {member.work.definition->name, loop};
    }
    stage_factors(script, given, contraction->product, loop, tiling);
  }
  if (tiling.epilogue_slots == 0) return steps;
  if (!epilogue.shared.empty()) steps.push_back({epilogue.shared, site});
  for (const auto& [reader, operand] : epilogue.operands) {
    steps.push_back({reader, sched::Stage{operand, site.axis, tiling.epilogue_slots}});
  }
  return steps;
}

}  // namespace tw::autoscheduler::gpu
