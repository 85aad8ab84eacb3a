#include "autoscheduler/gpu/products/product_boxes.h"

#include <algorithm>
#include <numeric>

#include "autoscheduler/analysis/graph.h"
#include "autoscheduler/cost/roofline.h"
#include "autoscheduler/gpu/products/product_rewrites.h"
#include "schedules/analysis/leaves.h"
#include "schedules/apply/apply.h"
#include "schedules/tile/ir/matrix.h"

namespace tw::autoscheduler::gpu {
namespace {

constexpr std::size_t kMostBoxTilings = 12;

/// Whether the windows, which must be the first side, can be gathered from a box.
bool suits_boxes(const FusionGroup& kernel, const Contraction& contraction) {
  const std::array<Side, 2>& sides = contraction.product.sides;
  const Work& work = contraction.member->work;
  return contraction.product.on_tensor_cores && !contraction.product.sums_positions &&
         sides[0].period == 0 && !sides[1].is_window && !sides[1].operand.empty() &&
         sides[1].operand != sides[0].operand &&
         std::ranges::all_of(reduced_axes(work), &Axis::is_constant) &&
         !has_cut_reduction(kernel, work);
}

/// Whether the windows are those of one tensor, and not of a concatenation or a sum of several. A
/// prologue, such as a batch norm, is then computed on the fragments that are gathered from its
/// box.
bool has_one_source(const Work& sum, const Side& weights) {
  const auto is_window = [&](const ir::Read* read) {
    return read->tensor != weights.operand && std::ranges::any_of(read->indices, [&](auto& index) {
             return mentions_any(index, kept_axes(sum)) && mentions_any(index, reduced_axes(sum));
           });
  };
  return std::ranges::count_if(reads_in(sum.values), is_window) == 1;
}

/// Orders the sum of `contraction` for gathers from a box. Returns false if it has no single box,
/// or if its weights have not been packed for that order.
bool prepare_for_boxes(const FusionGroup& kernel, Contraction& contraction) {
  const Work& sum = contraction.member->work;
  Product& product = contraction.product;
  if (!product.sides[0].is_window) return true;
  if (!has_one_source(sum, product.sides[1])) return false;
  if (product.channels.empty()) return true;
  product.passes.clear();
  product.run = with_channels_last(sum, product.channels.front());
  const sched::FuncSchedule& given = kernel.scheduled->funcs.at(sum.definition->name);
  return sched::find_leaf(given, product.run.back().name) != nullptr &&
         are_packed(contraction, product.sides[1]);
}

/// What one tile stages and multiplies, summed over the kernel's convolutions.
struct Staging {
  double box_bytes = 0;   ///< One slot of each ring of boxes.
  double slot_bytes = 0;  ///< One slot of each ring of weights.
  double weight_bytes = 0;
  double loaded_bytes = 0;  ///< All boxes.
  double terms = 0;
  double steps = 0;
};

class BoxPlanner {
 public:
  BoxPlanner(const std::vector<Contraction>& contractions, const ProductProblem& problem)
      : contractions_(contractions),
        problem_(problem),
        pool_(contractions.front().pool),
        pooled_axes_(contractions.front().pooled_axes),
        product_(contractions.front().product),
        windows_(product_.sides[0]),
        gpu_(problem.gpu) {}

  std::vector<Tiling> run() {
    for (const Tiling& steps : ways_through_depth()) {
      for (Tiling tiling : ways_to_share(steps)) {
        for (const int columns : column_sizes()) {
          tiling.tile[1] = columns;
          if (has_registers(tiling)) add_shapes(tiling);
        }
      }
    }
    return tilings_;
  }

 private:
  /// The choices of Tiling::chunk and Tiling::depth.
  [[nodiscard]] std::vector<Tiling> ways_through_depth() const {
    constexpr int kDeepestBytes = 224;
    const int unit = tile::kDepthBytes / windows_.bytes;
    const std::int64_t terms = positions(product_.run);
    const std::int64_t last = product_.run.back().extent;
    const int deepest = kDeepestBytes / windows_.bytes;
    std::vector<Tiling> ways;
    for (int chunk = unit;
         !product_.channels.empty() && chunk <= std::min<std::int64_t>(4 * unit, last);
         chunk *= 2) {
      const int depth = Tiling{.depth = deepest, .chunk = chunk}.depth_for(product_);
      if (terms > last) ways.push_back({.depth = depth, .chunk = chunk});
    }
    if (!product_.channels.empty() && (last % unit == 0 || terms > 2 * kMostGatheredTerms))
      return ways;
    // A box is only made for a factor that changes in a loop, so there are at least two steps. Each
    // step costs about as much as two more instructions.
    const auto cost = [&](int depth) { return ceil_div(terms, depth) * (depth + 2 * unit); };
    for (const int most : {deepest, 4 * unit}) {
      int best = unit;
      for (int depth = unit; depth <= most && (depth < terms || !product_.passes.empty());
           depth += unit)
        best = cost(depth) < cost(best) ? depth : best;
      if (best < product_.depth && (ways.empty() || ways.back().depth != best))
        ways.push_back({.depth = best});
    }
    return ways;
  }

  /// The choices of warps and roles, each with the rows of its tile.
  [[nodiscard]] std::vector<Tiling> ways_to_share(Tiling tiling) const {
    std::vector<Tiling> ways;
    const auto add = [&](int warps, int teams, bool specialized) {
      // Under pingpong, a tile with many boxes would keep the other warpgroups waiting.
      if (pooled_axes_ != 0 && teams > 1) return;
      for (const int slabs : {2, 4, 1}) {
        tiling.tile[0] = slabs * tile::kSlab * warps;
        tiling.warps = warps;
        tiling.teams = teams;
        tiling.specialized = specialized;
        ways.push_back(tiling);
      }
    };
    if (gpu_.has_warp_specialization) {
      for (const auto& [warps, teams] : {std::pair{8, 1}, {12, 1}, {4, 2}, {4, 3}})
        add(warps, teams, true);
    }
    for (const int warps : {4, 8}) add(warps, 1, false);
    return ways;
  }

  [[nodiscard]] std::vector<int> column_sizes() const {
    const Side& weights = product_.sides[1];
    if (problem_.whole_columns != 0) return {rounded_up(problem_.whole_columns, tile::kSlab)};
    const std::int64_t all = weights.period != 0 ? weights.period : positions(weights.axes);
    std::vector<int> sizes;
    for (const int most : {256, 128, 64}) {
      int size = rounded_up(ceil_div(all, ceil_div(all, most)), tile::kSlab);
      if (weights.period != 0) size = static_cast<int>(all <= most ? all : std::gcd(all, most));
      if (sizes.empty() || sizes.back() != size) sizes.push_back(size);
    }
    return sizes;
  }

  [[nodiscard]] bool has_registers(const Tiling& tiling) const {
    const int threads = tile::kWarpSize * tiling.warps;
    const int sums = tiling.tile[0] * rounded_up(tiling.tile[1], tile::kSlab) / threads;
    const int fragments = tiling.tile[0] * tiling.depth * windows_.bytes / 4 / threads;
    const std::int64_t offsets =
        product_.channels.empty() ? std::min(positions(product_.run), kMostGatheredTerms) / 4 : 0;
    const std::int64_t beside =
        std::max<std::int64_t>(fragments * (windows_.is_plain ? 1 : 2) + offsets,
                               problem_.epilogue_registers(sums, tiling.tile[1]));
    // Each further row of a thread needs registers for its addresses.
    const int rows = 4 * tiling.tile[0] / threads;
    return std::max(rows - 4, 0) * 12 + sums * (pool_ != nullptr ? 2 : problem_.products) +
               beside <=
           tiling.most_registers();
  }

  /// Adds `tiling` with its rows as patches of each width, and as runs of the flattened image.
  void add_shapes(Tiling tiling) {
    const std::size_t axes = pooled_axes_ != 0 ? pooled_axes_ : windows_.axes.size();
    tiling.fused[1] = product_.sides[1].axes.size();
    for (tiling.fused[0] = 1; tiling.fused[0] <= axes; ++tiling.fused[0]) {
      const Axes fused = last_axes(windows_.axes, tiling.fused[0]);
      if (std::all_of(fused.begin() + 1, fused.end(), [](auto& a) { return a.is_constant; }))
        add_if_it_fits(tiling);
    }
    for (tiling.patch = 8; axes > 1 && tiling.patch < tiling.tile[0]; tiling.patch *= 2) {
      // Without a producer, the steps put all warps along the patch's rows.
      const int height = tiling.tile[0] / tiling.patch;
      if (tiling.tile[0] % tiling.patch == 0 && (tiling.specialized || height % tiling.warps == 0))
        add_if_it_fits(tiling);
    }
  }

  /// The bytes of the box for one tile of results, with its rows padded.
  [[nodiscard]] static double box_bytes(const Product& product, const Tiling& tiling) {
    const Side& windows = product.sides[0];
    ir::Substitution tile;
    for (const ir::Index& index : windows.indices) {
      for (const ir::Symbol& symbol : ir::symbols_of(index)) {
        if (!symbol.name().ends_with('$') &&
            (!symbol.name().ends_with('%') || has_axis(windows.axes, symbol.name())))
          tile[symbol.name()] = 0;
      }
    }
    // A run of flattened positions may start anywhere in a row, and so touch one more row.
    std::int64_t rest = tiling.tile[0];
    const std::size_t tiled = tiling.patch != 0 ? 2 : tiling.fused[0];
    for (std::size_t n = 1; n <= tiled; ++n) {
      const Axis& axis = windows.axes[windows.axes.size() - n];
      const std::int64_t extent = n == tiled          ? rest
                                  : tiling.patch != 0 ? tiling.patch
                                                      : axis.extent;
      tile[axis.name] = ir::Symbol::axis(axis.name, extent);
      rest = rest % extent == 0 ? rest / extent : ceil_div(rest - 1, extent) + 1;
    }
    if (tiling.chunk != 0)
      tile[product.run.back().name + '$'] = ir::Symbol::axis("$", tiling.chunk);
    double bytes = windows.bytes;
    for (const ir::Index& index : windows.indices) {
      const ir::Range range = ir::range_of(ir::substitute(index, tile));
      const std::int64_t extent = range.max - range.min + 1;
      const bool is_row = &index == &windows.indices.back() && extent * windows.bytes >= 16;
      bytes *=
          number(is_row ? rounded_up(extent + 16 / windows.bytes, 32 / windows.bytes) : extent);
    }
    return bytes;
  }

  /// The share by which DRAM's time grows because a tile stores a channels-first result in short
  /// runs. On an H200, a run that starts or ends within a sector costs about as much as 160 more
  /// bytes.
  [[nodiscard]] double cost_of_short_runs(const Tiling& tiling) const {
    if (windows_.axes.back().name != problem_.contiguous_axis) return 0;
    const std::int64_t row = positions(last_axes(
        windows_.axes, tiling.patch != 0 ? 1 : std::min<std::size_t>(tiling.fused[0], 2)));
    const std::int64_t run =
        std::min<std::int64_t>(tiling.patch != 0 ? tiling.patch : tiling.tile[0], row);
    return (row * problem_.result_bytes % 32 != 0 ? 160 : 32) / number(run * problem_.result_bytes);
  }

  [[nodiscard]] Staging staging_of(const Tiling& tiling) const {
    Staging all;
    for (const Contraction& contraction : contractions_) {
      const Product& product = contraction.product;
      const std::int64_t channels =
          product.sides[0].is_window ? product.run.back().extent : product.depth;
      const int depth = tiling.depth_for(product);
      const std::int64_t boxes = tiling.chunk != 0 ? ceil_div(channels, tiling.chunk) : 1;
      const std::int64_t terms = tiling.chunk != 0 ? boxes * tiling.chunk * product.depth / channels
                                                   : product.steps(depth) * depth;
      const double box = box_bytes(product, tiling);
      const int column_bytes = rounded_up(tiling.tile[1], tile::kSlab) * windows_.bytes;
      all.box_bytes += box;
      all.slot_bytes += depth * column_bytes;
      all.weight_bytes += number(terms * column_bytes);
      all.loaded_bytes += number(boxes) * box;
      all.terms += number(terms);
      all.steps += number(terms) / depth;
    }
    return all;
  }

  /// Divides shared memory between the boxes and the weights. Returns false if it is too small.
  [[nodiscard]] bool choose_slots(const Staging& staging, Tiling& tiling) const {
    // Each warp regroups its results in 2 KB.
    const double room = gpu_.shared_bytes_per_block - 2048 * (1 + tiling.warps * tiling.teams);
    const bool has_chunks = staging.loaded_bytes > staging.box_bytes;
    const int boxes = tiling.specialized || has_chunks ? std::max(tiling.teams, 2) : 1;
    const double spare = room - boxes * staging.box_bytes;
    tiling.second_stays = tiling.specialized && tiling.tiles_along(product_, 1) == 1 &&
                          most_positions(product_.batch) == 1 &&
                          staging.steps <= sched::kDeepestStage && staging.weight_bytes <= spare;
    if (tiling.second_stays) {
      tiling.slots = static_cast<int>(staging.steps);
      tiling.box_slots =
          std::min(static_cast<int>((room - staging.weight_bytes) / staging.box_bytes), 2 * boxes);
      return true;
    }
    tiling.slots =
        std::min(static_cast<int>(spare / staging.slot_bytes), tiling.specialized ? 8 : 3);
    tiling.box_slots = boxes;
    // Under pingpong, warpgroups that wait for each step's weights would multiply one at a time.
    return tiling.slots >= 3 && tiling.teams == 1;
  }

  void add_if_it_fits(Tiling tiling) {
    const Staging staging = staging_of(tiling);
    if (!choose_slots(staging, tiling)) return;
    const double visits = pool_ != nullptr && pooled_axes_ == 0 ? pool_->work.terms() : 1;
    const int columns = rounded_up(tiling.tile[1], tile::kSlab);
    const double results = tiling.tile[0] * columns;
    const double fragments = visits * staging.terms * tiling.tile[0];
    const double loaded =
        staging.loaded_bytes * (staging.loaded_bytes > staging.box_bytes ? visits : 1);
    const Sketch sketch{
        .tiles = tiling.tiles(product_),
        .dram_bytes = problem_.bytes * (1 + cost_of_short_runs(tiling)),
        .l2_bytes = loaded + (tiling.second_stays ? 0 : visits * staging.weight_bytes) +
                    results * problem_.products * problem_.result_bytes,
        .shared_bytes = loaded + fragments * (4 + windows_.bytes * columns / 64.0),
        // Each step leaves the tensor cores idle for about as long as one more instruction takes.
        .tensor_flops =
            2 * results * visits * (staging.terms + staging.steps * 16 / windows_.bytes),
        .instructions = fragments * (windows_.is_plain ? 1 : 8) +
                        results * visits * (4 + problem_.finishing_instructions),
        .tensor_operands = product_.type};
    tiling.seconds = rough_seconds(sketch, gpu_) * (tiling.specialized ? 1 : 1.2);
    tilings_.push_back(tiling);
  }

  const std::vector<Contraction>& contractions_;
  const ProductProblem& problem_;
  const Member* pool_;
  std::size_t pooled_axes_;
  const Product& product_;  ///< The deepest convolution.
  const Side& windows_;
  const sched::Gpu& gpu_;
  std::vector<Tiling> tilings_;
};

}  // namespace

std::vector<Candidate> box_tilings(const FusionGroup& kernel, std::vector<Contraction> contractions,
                                   const ProductProblem& problem) {
  const bool turns = contractions.front().product.sides[1].is_window && problem.whole_columns == 0;
  for (Contraction& contraction : contractions) {
    if (turns) std::swap(contraction.product.sides[0], contraction.product.sides[1]);
    if (!suits_boxes(kernel, contraction) || !prepare_for_boxes(kernel, contraction)) return {};
  }
  if (!contractions.front().product.sides[0].is_window || problem.given.is_begun) return {};
  std::vector<Candidate> candidates;
  for (const Tiling& tiling : varied(BoxPlanner(contractions, problem).run(), kMostBoxTilings))
    candidates.push_back({steps_for(kernel, contractions, {}, tiling), tiling.seconds});
  return candidates;
}

}  // namespace tw::autoscheduler::gpu
