// The pass expand_merges: finishes each reduction across threads, with warp shuffles first, then
// shared memory between warps, and then distributed shared memory between the blocks of a cluster.
#include <algorithm>
#include <bit>

#include "schedules/tile/ir/walk.h"
#include "schedules/tile/passes/default_layout.h"
#include "schedules/tile/passes/passes.h"
#include "schedules/tile/resources/shared_memory.h"
#include "schedules/tile/resources/vectors.h"

namespace tw::tile {
namespace {

/// How a reduction's partial results are spread over threads. Those that shuffles cannot combine
/// are numbered by one more dimension, which follows the unreduced ones.
struct Parts {
  std::vector<int> lane_masks;
  Digits thread;  ///< Which thread holds which partial result after the shuffles.
  int count = 1;
};

Parts parts_of(const Layout& layout, int kept) {
  Parts parts;
  unsigned below = 1;
  for (Digit digit : layout.thread) {
    if (digit.dim >= kept) {
      for (; digit.size % 2 == 0 && std::has_single_bit(below) && below < kWarpSize; below *= 2) {
        parts.lane_masks.push_back(static_cast<int>(below));
        parts.thread.push_back({.size = 2});
        digit.size /= 2;
      }
      digit = {digit.size, kept, parts.count};
      parts.count *= digit.size;
    }
    parts.thread.push_back(digit);
    below *= digit.size;
  }
  parts.thread = simplified(parts.thread);
  return parts;
}

class Expander {
 public:
  Expander(Kernel& kernel, const Merge& merge, const Symbols& kept, Block& block)
      : kernel_(kernel),
        merge_(merge),
        kept_(kept),
        block_(block),
        layout_(*kernel.tiles.at(merge.tiles.front()).layout) {}

  void across_warps(const Parts& parts, bool multiplies) {
    const Symbol part = Symbol::axis(kernel_.names.fresh("part"), parts.count);
    const Symbols dims = joined(kept_, {part});
    const Layout holders{layout_.offset, parts.thread, layout_.block};
    const std::vector<Access> places = publish({dims, holders});
    // A thread with many totals would load and combine more partial results than it had terms.
    // Among multiplies, the second barrier of sharing out costs more, and only a sum of columns
    // has enough totals to be worth it.
    const int most_gathered = multiplies ? 128 : 32;
    const int totals = count(layout_.offset);
    if (totals > 1 && totals * parts.count >= most_gathered && layout_.block.dim == kReplicated) {
      share_out(places, dims);
    } else {
      gather(places, dims, std::nullopt);
    }
  }

  void across_blocks() {
    const std::vector<Access> places = publish({kept_, layout_});
    block_.emplace_back(Sync{Sync::Kind::cluster_barrier});
    const Symbol rank = Symbol::axis(kernel_.names.fresh("peer"), kernel_.cluster);
    gather(places, joined(kept_, {rank}), rank);
  }

 private:
  std::vector<Access> publish(const Domain& domain) {
    std::vector<Access> places;
    for (const std::string& tile : merge_.tiles) {
      Tile scratch{kernel_.tiles.at(tile).type, shape_of(domain.dims), Space::shared};
      // If a thread holds adjacent elements, keep them contiguous for vector accesses. Otherwise
      // the partial results of one total are contiguous.
      std::vector<int> order;
      if (!layout_.offset.empty() && layout_.offset.front().stride == 1) {
        order.push_back(layout_.offset.front().dim);
      }
      for (int dim = static_cast<int>(kept_.size()); !order.empty() && dim-- > 0;) {
        if (dim != order.front()) order.push_back(dim);
      }
      if (!order.empty() && domain.dims.size() > kept_.size())
        order.push_back(static_cast<int>(kept_.size()));
      scratch.layout = shared_layout(scratch, order);
      places.push_back({kernel_.add_tile(tile + "_parts", scratch), indices_of(domain.dims)});
      block_.emplace_back(Store{domain, places.back(), read_tile(kernel_, tile, kept_)});
    }
    return places;
  }

  /// Every thread reads all partial results of its totals. All combine them in the same order, so
  /// they get identical bits.
  void gather(const std::vector<Access>& places, const Symbols& dims,
              const std::optional<Index>& rank) {
    Layout all = layout_;
    all.offset.push_back({extent_of(dims.back()), static_cast<int>(kept_.size()), 1});
    Reduce reduce{.domain = {dims, all}, .into = merge_.tiles, .combiner = merge_.combiner};
    for (std::size_t n = 0; n < places.size(); ++n) {
      block_.emplace_back(Map{{kept_, layout_}, merge_.tiles[n], merge_.combiner.identity[n]});
      reduce.values.push_back(read_tile(kernel_, load(places[n], {dims, all}, n, rank), dims));
    }
    block_.emplace_back(std::move(reduce));
  }

  /// Each total is combined by as few threads as possible, and then passed to all that need it.
  void share_out(const std::vector<Access>& places, const Symbols& dims) {
    const Layout thin =
        default_layout(kernel_, {.dims = kept_,
                                 .kept = kept_.size(),
                                 .constraints = std::vector<Constraint>(kept_.size()),
                                 .threads = count(layout_.thread)});
    Merge once{.combiner = merge_.combiner};
    for (const std::string& tile : merge_.tiles) {
      Tile total = kernel_.tiles.at(tile);
      total.layout = thin;
      once.tiles.push_back(kernel_.add_tile(tile + "_once", total));
    }
    Expander combiner(kernel_, once, kept_, block_);
    combiner.gather(places, dims, std::nullopt);
    const std::vector<Access> totals = combiner.publish({kept_, thin});
    for (std::size_t n = 0; n < totals.size(); ++n) {
      const std::string tile = load(totals[n], {kept_, layout_}, n, std::nullopt);
      block_.emplace_back(Map{{kept_, layout_}, merge_.tiles[n], read_tile(kernel_, tile, kept_)});
    }
  }

  /// Loads values of the reduction's component `n` from shared memory, and returns their tile.
  std::string load(const Access& place, Domain domain, std::size_t n,
                   const std::optional<Index>& rank) {
    const Expr& identity = merge_.combiner.identity[n];
    domain.layout = with_neighbours_first(*domain.layout, held_vector(kernel_, place, domain).dim);
    const std::string tile =
        kernel_.add_tile(merge_.tiles[n] + "_all", {.type = identity->type,
                                                    .shape = shape_of(domain.dims),
                                                    .layout = domain.layout,
                                                    .packed = true});
    block_.emplace_back(Copy{domain, tile, place, identity, Engine::threads, rank});
    return tile;
  }

  Kernel& kernel_;
  const Merge& merge_;
  const Symbols& kept_;
  Block& block_;
  Layout layout_;
};

}  // namespace

void expand_merges(Kernel& kernel) {
  std::map<std::string, Domain> domains;
  for_each_op(kernel.body, [&](const Op& op) {
    if (const auto* reduce = std::get_if<Reduce>(&op))
      domains[reduce->into.front()] = reduce->domain;
  });
  const bool multiplies = std::ranges::any_of(kernel.body, contains<Multiply>);
  for_each_block(kernel.body, [&](Block& block) {
    Block expanded;
    bool read_by_peers = false;
    for (Op& op : block) {
      auto* merge = std::get_if<Merge>(&op);
      if (merge == nullptr) {
        expanded.push_back(std::move(op));
        continue;
      }
      const Domain& domain = domains.at(merge->tiles.front());
      const int rank = static_cast<int>(kernel.tiles.at(merge->tiles.front()).shape.size());
      const Symbols kept(domain.dims.begin(), domain.dims.begin() + rank);
      const Parts parts = parts_of(*domain.layout, rank);
      merge->lane_masks = parts.lane_masks;
      if (!parts.lane_masks.empty()) expanded.push_back(op);
      Expander expander(kernel, *merge, kept, expanded);
      if (parts.count > 1) expander.across_warps(parts, multiplies);
      if (domain.layout->block.dim < rank) continue;
      expander.across_blocks();
      read_by_peers = true;
    }
    // A block must not overwrite its partial results, or exit, while another may still read them.
    if (read_by_peers) expanded.emplace_back(Sync{Sync::Kind::cluster_meeting});
    block = std::move(expanded);
  });
}

}  // namespace tw::tile
