#include "autoscheduler/gpu/contractions.h"

#include <algorithm>

#include "autoscheduler/gpu/product_model.h"

namespace tw::autoscheduler::gpu {
namespace {

using sched::inner_of;

constexpr std::int64_t kWidestRow = 512;
constexpr std::size_t kMostTilings = 24;

/// A member that is a product, with its axes named as the root names them.
struct Contraction {
  const Member* member = nullptr;
  Product product;
};

bool rename(Axes& axes, const Kernel& kernel, const Member& member) {
  const Axes unshared = unshared_axes(kernel);
  for (Axis& axis : axes) {
    const auto followed = std::ranges::find_if(member.follows, [&](auto& pair) {
      return pair.second == axis.name && has_axis(kernel.shared, pair.first);
    });
    if (followed != member.follows.end()) {
      axis.name = followed->first;
    } else if (unshared.size() == 1 && unshared.front().extent == axis.extent) {
      axis.name = unshared.front().name;
    } else {
      return false;
    }
  }
  return true;
}

std::vector<std::string> names_of(const Axes& axes) {
  std::vector<std::string> names;
  for (const Axis& axis : axes) names.push_back(axis.name);
  return names;
}

/// None if one of them does not fit the root's axes.
std::vector<Contraction> contractions_of(const Kernel& kernel) {
  std::vector<Contraction> found;
  for (const Member& member : kernel.members) {
    std::optional<Product> product = product_of(*kernel.scheduled, member.work);
    if (!product) continue;
    if (!rename(product->batch, kernel, member) ||
        !rename(product->sides[0].axes, kernel, member) ||
        !rename(product->sides[1].axes, kernel, member) ||
        kept_axes(member.work).size() != kept_axes(kernel.members.front().work).size()) {
      return {};
    }
    found.push_back({&member, *product});
  }
  return found;
}

bool reads_member(const Kernel& kernel, const Work& work) {
  return std::ranges::any_of(kernel.members, [&](const Member& other) {
    return std::ranges::count(work.reads, other.work.definition->name, &Access::tensor) != 0;
  });
}

sched::ComputeAt tile_root(const Kernel& kernel, const Product& product, const Tiling& tiling,
                           sched::Steps& steps) {
  Script root(steps, kernel, kernel.members.front().work);
  std::vector<std::string> blocks = names_of(product.batch);
  std::vector<std::string> tiled;
  for (std::size_t n = 0; n < 2; ++n) {
    Axes axes = product.sides.at(n).axes;
    for (; !tiling.fused.at(n) && axes.size() > 1; axes.erase(axes.begin()))
      blocks.push_back(axes.front().name);
    tiled.push_back(root.fuse(axes));
  }
  // A row that is reduced must be the same tile for the reductions and for the root.
  const bool whole_rows = !unshared_axes(kernel).empty();
  if (whole_rows) {
    blocks.push_back(root.split(tiled[0], tiling.tile[0]));
  } else {
    root << sched::Tile{tiled, {tiling.tile[0], tiling.tile[1]}};
    blocks.insert(blocks.end(), {sched::outer_of(tiled[0]), sched::outer_of(tiled[1])});
  }
  sched::ComputeAt site = root.make_blocks(blocks);
  const std::array dims = {inner_of(tiled[0]), whole_rows ? tiled[1] : inner_of(tiled[1])};
  if (tiling.cluster > 1) root << sched::Cluster{sched::outer_of(tiled[0]), tiling.cluster};
  if (tiling.specialized) {
    root << sched::Persistent{8 / tiling.cluster}
         << sched::WarpSpecialize{tiling.pingpong ? 2 : tiling.warps / 4, tiling.pingpong};
  } else if (!product.on_tensor_cores) {
    for (std::size_t n = 0; n < 2; ++n) {
      const int width = product.sides.at(n).along_depth ? 1 : std::min(4, tiling.tile.at(n) / 16);
      root << sched::GpuThreads{dims.at(n), 16} << sched::Vectorize{dims.at(n), width};
    }
  } else if (tiling.warps != (tiling.tile[0] * tiling.tile[1] <= 64 * 128 ? 4 : 8)) {
    const bool tall =
        kernel.scheduled->target.gpu.has_warpgroups || tiling.tile[0] > 2 * tiling.tile[1];
    const int down = tall ? tiling.warps : tiling.tile[0] >= 32 ? 2 : 1;
    root << sched::Warps{dims[0], down} << sched::Warps{dims[1], tiling.warps / down};
  }
  return site;
}

sched::Steps steps_for(const Kernel& kernel, const std::vector<Contraction>& contractions,
                       const Tiling& tiling) {
  sched::Steps steps;
  const sched::ComputeAt site = tile_root(kernel, contractions.front().product, tiling, steps);
  std::optional<sched::ComputeWith> shared_loop;
  for (const Member& member : kernel.members) {
    Script script(steps, kernel, member.work);
    if (&member != kernel.members.data()) script << site;
    const auto contraction = std::ranges::find(contractions, &member, &Contraction::member);
    if (contraction == contractions.end()) continue;
    const std::string loop = script.split(script.fuse_reduced(), tiling.depth);
    if (shared_loop) script << *shared_loop;
    if (!shared_loop) shared_loop = {member.work.definition->name, loop};
    const auto& [first, second] = contraction->product.sides;
    if (contraction->product.on_tensor_cores) script << sched::Tensorize{};
    if (!first.operand.empty()) script << sched::Stage{first.operand, loop, tiling.slots};
    if (!second.operand.empty() && second.operand != first.operand) {
      script << sched::Stage{second.operand, loop, tiling.slots};
    }
  }
  return steps;
}

/// Repacks the operands that cannot be copied 16 bytes at a time, together and each alone.
void offer_repacking(const Kernel& kernel, const Contraction& contraction, Offers& offers) {
  std::vector<std::string> awkward;
  const Product& product = contraction.product;
  for (const Side& side : product.sides) {
    const bool transposes = !side.along_depth && side.bytes != 2 && product.on_tensor_cores;
    if (!side.operand.empty() && (transposes || !side.is_plain || side.run * side.bytes < 16)) {
      awkward.push_back(side.operand);
    }
  }
  if (product.sides[0].operand == product.sides[1].operand || product.sides[0].period != 0 ||
      product.sides[1].period != 0) {
    return;
  }
  for (unsigned chosen = 1; chosen < 1U << awkward.size(); ++chosen) {
    Script script(offers.rewrites.emplace_back(), kernel, contraction.member->work);
    (void)script.fuse_reduced();
    for (std::size_t n = 0; n < awkward.size(); ++n) {
      if ((chosen >> n) % 2 != 0) script << sched::Stage{awkward[n], sched::kRoot};
    }
  }
}

/// Splits a deep product whose tiles are too few to fill the GPU.
void offer_split_depth(const Kernel& kernel, const Contraction& contraction, Offers& offers) {
  const Work& work = contraction.member->work;
  const auto tiles = parts(positions(kept_axes(work)), std::int64_t{64} * 64);
  const std::int64_t ways = std::min(kernel.scheduled->target.gpu.multiprocessors / tiles,
                                     contraction.product.depth / 512);
  if (ways < 2) return;
  Script script(offers.rewrites.emplace_back(), kernel, work);
  const std::int64_t each = parts(parts(contraction.product.depth, ways), 64) * 64;
  script << sched::Rfactor{script.split(script.fuse_reduced(), each)};
}

}  // namespace

bool has_contraction(const Kernel& kernel) {
  return std::ranges::any_of(kernel.members, [&](const Member& member) {
    return product_of(*kernel.scheduled, member.work).has_value();
  });
}

bool can_tile_contractions(const Kernel& kernel) {
  const std::vector<Contraction> contractions = contractions_of(kernel);
  if (contractions.empty() || contractions.size() > 2) return false;
  const Product& first = contractions.front().product;
  const auto is_alike = [&](const Contraction& other) {
    return names_of(other.product.sides[0].axes) == names_of(first.sides[0].axes) &&
           names_of(other.product.sides[1].axes) == names_of(first.sides[1].axes) &&
           other.product.depth == first.depth &&
           other.product.on_tensor_cores == first.on_tensor_cores &&
           !reads_member(kernel, other.member->work);
  };
  const Axes rows = unshared_axes(kernel);
  const Work& root = kernel.members.front().work;
  const auto is_short = [&](const Member& member) {
    const Axes reduced = reduced_axes(member.work);
    return std::ranges::count(contractions, &member, &Contraction::member) != 0 ||
           reduced.empty() ||
           (!rows.empty() && most_positions(member.work, reduced) == most_positions(root, rows));
  };
  return std::ranges::all_of(contractions, is_alike) &&
         std::ranges::all_of(kernel.members, is_short) &&
         (rows.empty() || (names_of(rows) == names_of(first.sides[1].axes) && rows.size() == 1 &&
                           first.on_tensor_cores && most_positions(root, rows) <= kWidestRow));
}

Offers contraction_offers(const Kernel& kernel) {
  const std::vector<Contraction> contractions = contractions_of(kernel);
  const Axes rows = unshared_axes(kernel);
  ProductProblem problem{
      .product = contractions.front().product,
      .products = static_cast<int>(contractions.size()),
      .whole_columns = rows.empty() ? 0 : most_positions(kernel.members.front().work, rows),
      .bytes = bytes_moved(kernel),
      .gpu = kernel.scheduled->target.gpu};
  for (const Member& member : kernel.members) {
    if (std::ranges::count(contractions, &member, &Contraction::member) == 0) {
      problem.finishing_instructions += instructions(member.work);
    }
  }
  Offers offers;
  for (const Tiling& tiling : tilings_for(problem)) {
    if (offers.tilings.size() == kMostTilings) break;
    offers.tilings.push_back({steps_for(kernel, contractions, tiling), tiling.seconds});
  }
  if (contractions.size() == 1) {
    offer_repacking(kernel, contractions.front(), offers);
    offer_split_depth(kernel, contractions.front(), offers);
  }
  return offers;
}

}  // namespace tw::autoscheduler::gpu
