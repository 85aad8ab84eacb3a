#include "autoscheduler/gpu/products/product_tilings.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>

#include "autoscheduler/gpu/products/product_model.h"
#include "schedules/apply/apply.h"

namespace tw::autoscheduler::gpu {
namespace {

std::vector<int> tile_sizes(const ProductProblem& problem, std::size_t n) {
  if (n == 1 && problem.whole_columns != 0)
    return {static_cast<int>(ceil_div(problem.whole_columns, 32) * 32)};
  if (problem.given.tile.at(n) != 0) return {problem.given.tile.at(n)};
  const Side& side = problem.product.sides.at(n);
  if (side.period % 16 != 0)
    return {static_cast<int>(side.period <= 256 ? side.period : std::gcd(side.period, 8))};
  std::vector<int> sizes;
  for (const int size : {16, 32, 64, 96, 128, 160, 192, 224, 256}) {
    const bool is_odd = !std::has_single_bit(static_cast<unsigned>(size));
    const bool covered =
        !sizes.empty() && sizes.back() >= std::max<std::int64_t>(positions(side.axes), 64);
    if (side.period % size == 0 && !covered && (!is_odd || problem.product.on_tensor_cores)) {
      sizes.push_back(size);
    }
  }
  // A tile that spans all of N lets B stay in shared memory, and writes whole rows of the result.
  const std::int64_t whole = ceil_div(most_positions(side.axes), 64) * 64;
  if (n == 1 && side.period == 0 && problem.gpu.has_wgmma && whole > 256 && whole <= 384)
    sizes.push_back(static_cast<int>(whole));
  return sizes;
}

/// Whether the tiling's warps can divide the tile among them with no padding.
bool divides(const ProductProblem& problem, const Tiling& tiling) {
  const auto [rows, columns] = tiling.tile;
  if (!problem.product.on_tensor_cores)
    return rows <= 128 && columns % 16 == 0 && rows * columns >= 1024;
  if (!problem.gpu.has_wgmma) return rows * columns >= 512 * tiling.warps;
  const int groups = tiling.warps / 4;
  const auto fits = [&](int tall, int wide) {
    return tall % (64 * groups) == 0 || (tall % 64 == 0 && wide % (32 * groups) == 0);
  };
  // Warpgroups must divide a register operand among them, or each would load the same fragments.
  for (std::size_t n = 0; n < 2 && tiling.specialized; ++n) {
    if (problem.product.sides.at(n).is_register_operand)
      return tiling.tile.at(n) % (64 * groups) == 0;
  }
  return fits(rows, columns) || (rows < 64 && fits(columns, rows));
}

/// The choices of K tile, warps, warp specialisation and cluster. The caller combines each with
/// every tile size.
std::vector<Tiling> styles(const ProductProblem& problem) {
  if (!problem.product.on_tensor_cores)
    return {{.depth = 16, .warps = 8}, {.depth = 8, .warps = 8}};
  // The K tile is 128 bytes, or less if the whole reduction fits in less.
  int line = 128 / problem.product.sides[0].bytes;
  while (line * problem.product.sides[0].bytes > 32 && line / 2 >= positions(problem.product.run))
    line /= 2;
  const bool can_halve = line * problem.product.sides[0].bytes > 32;
  std::vector<Tiling> all;
  for (const int warps : {4, 8}) {
    all.push_back({.depth = line, .warps = warps});
    if (can_halve) all.push_back({.depth = line / 2, .warps = warps});
  }
  if (!problem.gpu.has_warp_specialization) return all;
  const bool is_ragged = positions(problem.product.run) % line != 0 ||
                         problem.product.sides[0].box_depth == line / 2 ||
                         problem.product.sides[1].box_depth == line / 2;
  const bool tries_half = can_halve && (is_ragged || problem.whole_columns != 0);
  for (const int depth : {line, line / 2}) {
    if (depth < line && !tries_half) continue;
    for (const auto& [cluster, side] : {std::pair{1, 0U}, {2, 0U}, {4, 0U}, {2, 1U}, {4, 1U}}) {
      Tiling style{.depth = depth, .specialized = true, .cluster = cluster, .cluster_side = side};
      for (const auto& [warps, teams] : {std::pair{4, 1}, {8, 1}, {12, 1}, {4, 2}}) {
        style.warps = warps;
        style.teams = teams;
        all.push_back(style);
      }
    }
  }
  if (positions(problem.product.run) % (2 * line) == 0)
    all.push_back({.depth = 2 * line, .warps = 4, .specialized = true});
  return all;
}

/// The choices for Tiling::patch, of which 0 means no patch.
std::vector<int> patches(const ProductProblem& problem) {
  const Side& side = problem.product.sides[0];
  if (!side.is_window || side.axes.size() < 2 || side.box_fuses || !side.along_depth ||
      !problem.product.on_tensor_cores || problem.whole_columns != 0 || side.period != 0 ||
      problem.given.is_begun) {
    return {0};
  }
  const std::int64_t width = side.axes.back().extent;
  return {0, ceil_div(width, 8) * 8 < ceil_div(width, 16) * 16 ? 8 : 16};
}

/// The choices for Tiling::epilogue_slots. Most tilings take two or more, since with one slot the
/// producer could not start on the next tile before this tile is stored.
std::vector<int> epilogue_slots(const ProductProblem& problem, const Tiling& style) {
  if (!style.specialized || problem.staged_bytes == 0) return {0};
  if (style.teams > 1) return {0, 4};
  return {0, problem.whole_columns != 0 ? 1 : 2};
}

bool suits(const GivenTiling& given, const Tiling& style) {
  if (given.is_begun && style.cluster > 1) return false;
  if (!given.roles) return !given.has_layout || !style.specialized;
  return style.specialized && (style.teams > 1) == given.roles->pingpong &&
         (style.teams > 1 || style.warps == 4 * given.roles->consumers);
}

/// For an operand that is contiguous along a long run of its M or N axes, only those are tiled. A
/// tile of more axes would cross the ends of its rows, which breaks up vector loads and stores.
std::size_t axes_to_fuse(const ProductProblem& problem, std::size_t n) {
  const Side& side = problem.product.sides.at(n);
  const std::int64_t row = positions(last_axes(side.axes, side.contiguous_axes));
  const bool is_cut = !side.along_depth || (n == 1 && row % 8 != 0 && row >= 384);
  return is_cut && row >= 96 && !problem.given.is_begun ? side.contiguous_axes : side.axes.size();
}

/// The fallback when no tiling fits the user's steps: it keeps their sizes and leaves the warp
/// layout to the compiler.
Tiling plain_tiling(const ProductProblem& problem) {
  const GivenTiling& given = problem.given;
  const auto either = [](int chosen, int otherwise) { return chosen != 0 ? chosen : otherwise; };
  Tiling tiling{.tile = {either(given.tile[0], 64), either(given.tile[1], 64)},
                .fused = {axes_to_fuse(problem, 0), axes_to_fuse(problem, 1)},
                .depth = either(given.depth, 64 / problem.product.sides[0].bytes),
                .slots = either(given.slots, 2),
                .warps = 1};
  tiling.warps = std::clamp(tiling.tile[0] * tiling.tile[1] / 2048, 1, 8);
  tiling.seconds = seconds_of(problem, tiling);
  return tiling;
}

bool cluster_fits(const ProductProblem& problem, const Tiling& tiling) {
  if (tiling.cluster == 1) return true;
  return tiling.patch == 0 && problem.product.sides.at(tiling.cluster_side).period == 0 &&
         tiling.tiles_beside_cluster(problem.product) >= tiling.cluster;
}

/// Whether B can stay in shared memory: each block takes several tiles, and all use the same B.
bool can_stay(const ProductProblem& problem, const Tiling& tiling) {
  const Product& product = problem.product;
  const auto is_fixed = [](const Axes& axes) {
    return std::ranges::all_of(axes, &Axis::is_constant);
  };
  return tiling.specialized && tiling.cluster == 1 && problem.given.slots == 0 &&
         product.steps(tiling.depth) <= sched::kDeepestStage &&
         most_positions(product.batch) == 1 && is_fixed(product.passes) && is_fixed(product.run) &&
         is_fixed(product.sides[1].axes) && tiling.tiles_along(product, 1) == 1 &&
         tiling.tile[0] % 64 == 0 &&
         tiling.tiles_along(product, 0) >= 2 * std::int64_t{problem.gpu.multiprocessors};
}

bool patch_fits(const Tiling& tiling) {
  const int rows = tiling.tile[0];
  return tiling.patch == 0 || (rows >= 16 * tiling.warps && rows % 64 == 0 && rows % 3 != 0);
}

void add_if_it_fits(const ProductProblem& problem, Tiling tiling, std::vector<Tiling>& tilings) {
  if (!divides(problem, tiling) || !patch_fits(tiling) || !cluster_fits(problem, tiling)) return;
  const Estimate needs = estimate(problem, tiling);
  const bool roomy = problem.gpu.has_wgmma && problem.product.on_tensor_cores &&
                     tiling.specialized && tiling.warps < 12 && problem.whole_columns == 0;
  const int most_sums = roomy ? 192 : problem.product.on_tensor_cores ? 128 : 64;
  if (needs.sums_per_thread > most_sums || needs.would_spill) return;
  const int room =
      (problem.gpu.shared_bytes_per_block - needs.other_shared_bytes) / needs.slot_bytes;
  std::vector<int> depths = {2, 3, 4};
  if (!problem.gpu.has_async_copy) depths = {2};
  if (needs.is_gathering) depths = {1, 2};
  if (tiling.specialized) depths = {std::min(room, 8)};
  if (problem.given.slots != 0) depths = {problem.given.slots};
  for (const int slots : depths) {
    tiling.slots = slots;
    if ((slots < 2 && tiling.specialized) || slots < 1 || slots > room) continue;
    tiling.seconds = seconds_of(problem, tiling);
    tiling.persistent = needs.is_persistent;
    tilings.push_back(tiling);
  }
}

/// Adds the tiling with each way to stage the epilogue's operands, and with B reloaded or kept.
void add_stagings(const ProductProblem& problem, Tiling tiling, std::vector<Tiling>& tilings) {
  const bool must_stay =
      tiling.tile[1] > 256 && problem.whole_columns == 0 && problem.given.tile[1] == 0;
  for (const int slots : epilogue_slots(problem, tiling)) {
    tiling.epilogue_slots = slots;
    tiling.second_stays = false;
    if (!must_stay) add_if_it_fits(problem, tiling, tilings);
    tiling.second_stays = true;
    if (can_stay(problem, tiling)) add_if_it_fits(problem, tiling, tilings);
  }
}

}  // namespace

int Tiling::depth_for(const Product& product) const {
  if (chunk == 0 || product.channels.empty()) return chunk != 0 ? chunk : depth;
  const std::int64_t row = product.run.end()[-2].extent;
  // A box is only made for a factor that changes in a loop, so some taps must be left for one.
  const bool takes_rows = row * chunk <= depth && product.depth > row * product.run.back().extent;
  return chunk * static_cast<int>(takes_rows ? row : 1);
}

std::int64_t Tiling::tiles_along(const Product& product, std::size_t side) const {
  const Axes& axes = product.sides.at(side).axes;
  if (side == 0 && patch != 0) {
    const std::int64_t width = axes.back().extent;
    const std::int64_t height = axes.end()[-2].extent;
    return positions(axes) / width / height * ceil_div(width, patch) *
           ceil_div(height, tile[0] / patch);
  }
  const std::int64_t run = positions(last_axes(axes, fused.at(side)));
  return positions(axes) / run * ceil_div(run, tile.at(side));
}

std::size_t Tiling::row_side(const Product& product) const {
  return tile[0] % 64 != 0 || (specialized && product.sides[1].is_register_operand) ? 1 : 0;
}

std::int64_t Tiling::tiles_beside_cluster(const Product& product) const {
  const Axes& axes = product.sides.at(cluster_side).axes;
  const std::int64_t run = positions(last_axes(axes, fused.at(cluster_side)));
  return std::max<std::int64_t>(ceil_div(run, tile.at(cluster_side)), 1);
}

std::vector<Tiling> varied(std::vector<Tiling> tilings, std::size_t count) {
  constexpr double kHandicap = 1.03;
  const auto traits = [](const Tiling& t) {
    return std::array<std::array<int, 4>, 3>{
        {{t.tile[0], t.tile[1], t.patch, static_cast<int>(t.fused[0])},
         {t.specialized ? 1 : 0, t.warps, t.teams, t.cluster},
         {t.tile[0], t.tile[1], t.depth, t.chunk}}};
  };
  std::vector<double> scores;
  for (const Tiling& tiling : tilings) scores.push_back(tiling.seconds);
  std::vector<Tiling> picked;
  while (picked.size() < std::min(count, tilings.size())) {
    const auto best = std::ranges::min_element(scores);
    const auto its = traits(picked.emplace_back(tilings[best - scores.begin()]));
    *best = std::numeric_limits<double>::infinity();
    for (std::size_t n = 0; n < tilings.size(); ++n) {
      for (std::size_t t = 0; t < its.size(); ++t)
        scores[n] *= traits(tilings[n]).at(t) == its.at(t) ? kHandicap : 1;
    }
  }
  return picked;
}

std::vector<Tiling> tilings_for(const ProductProblem& problem) {
  std::vector<Tiling> tilings;
  const GivenTiling& given = problem.given;
  for (Tiling tiling : styles(problem)) {
    if (!suits(given, tiling)) continue;
    if (given.depth != 0) tiling.depth = given.depth;
    tiling.fused = {axes_to_fuse(problem, 0), axes_to_fuse(problem, 1)};
    for (const int rows : tile_sizes(problem, 0)) {
      for (const int columns : tile_sizes(problem, 1)) {
        tiling.tile = {rows, columns};
        for (const int patch : patches(problem)) {
          tiling.patch = patch;
          add_stagings(problem, tiling, tilings);
        }
      }
    }
  }
  std::ranges::stable_sort(tilings, {}, &Tiling::seconds);
  if (tilings.empty() && (given.is_begun || given.depth != 0)) return {plain_tiling(problem)};
  return tilings;
}

}  // namespace tw::autoscheduler::gpu
