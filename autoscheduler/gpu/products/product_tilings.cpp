#include "autoscheduler/gpu/products/product_tilings.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

#include "autoscheduler/cost/roofline.h"
#include "schedules/apply/apply.h"

namespace tw::autoscheduler::gpu {
namespace {

std::vector<int> tile_sizes(const ProductProblem& problem, std::size_t n) {
  if (n == 0 && problem.product.has_vector()) return {16};
  if (n == 1 && problem.whole_columns != 0) return {rounded_up(problem.whole_columns, 32)};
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
  return sizes;
}

/// For an operand that is contiguous along a long run of its M or N axes, only those are tiled. A
/// tile of more axes would cross the ends of its rows, which breaks up vector loads and stores.
std::size_t axes_to_fuse(const ProductProblem& problem, std::size_t n) {
  const Side& side = problem.product.sides.at(n);
  const std::int64_t row = positions(last_axes(side.axes, side.contiguous_axes));
  // A tile may span several taps if each has whole cache lines of channels, since TMA then loads a
  // box for each.
  if (side.is_window && problem.product.sums_positions && row * side.bytes % 128 == 0)
    return side.axes.size();
  const bool is_cut = !side.along_depth || (n == 1 && row % 8 != 0 && row >= 384);
  return is_cut && row >= 96 && !problem.given.is_begun ? side.contiguous_axes : side.axes.size();
}

/// With codes of `bits`, a step takes whole 16-byte vectors of them for each lane. Steps are long,
/// since their bytes are few, and warps are many, since some must unpack while others multiply.
std::vector<Tiling> unpacking_styles(const Product& product, int bits, bool has_producer) {
  std::vector<Tiling> all;
  for (int depth = std::max(256 / bits, 64); depth <= 256; depth *= 2) {
    if (!all.empty() && positions(product.run) % depth != 0) break;
    for (const int warps : {4, 8, 12, 16}) {
      if (has_producer || warps <= 8)
        all.push_back({.depth = depth, .warps = warps, .specialized = has_producer});
    }
    if (has_producer) all.push_back({.depth = depth, .warps = 4, .specialized = true, .teams = 2});
  }
  return all;
}

/// The choices of K tile, warps and roles that agree with the user's steps.
std::vector<Tiling> styles(const ProductProblem& problem) {
  const Product& product = problem.product;
  // The K tile is 128 bytes, or less if the whole reduction fits in less.
  const int bytes = product.sides[0].bytes;
  int line = product.on_tensor_cores ? 128 / bytes : 16;
  while (line * bytes > 32 && line / 2 >= positions(product.run)) line /= 2;
  const bool has_producer = product.on_tensor_cores && problem.gpu.has_warp_specialization;
  std::vector<Tiling> all;
  for (const int depth : {line, line / 2}) {
    if (depth * bytes < 32 && depth < line) continue;
    all.push_back({.depth = depth, .warps = 8});
    if (product.on_tensor_cores) all.push_back({.depth = depth, .warps = 4});
    if (!has_producer ||
        (depth < line && product.run.back().extent % line == 0 && problem.whole_columns == 0)) {
      continue;
    }
    for (const auto& [warps, teams] : {std::pair{8, 1}, {4, 2}, {4, 1}, {12, 1}})
      all.push_back({.depth = depth, .warps = warps, .specialized = true, .teams = teams});
  }
  if (has_producer && positions(product.run) % (2 * line) == 0)
    all.push_back({.depth = 2 * line, .warps = 4, .specialized = true});
  if (const int bits = std::max(product.sides[0].code_bits, product.sides[1].code_bits))
    all = unpacking_styles(product, bits, has_producer);
  for (Tiling& style : all) style.depth = static_cast<int>(std::gcd(style.depth, product.block));
  const GivenTiling& given = problem.given;
  std::erase_if(all, [&](const Tiling& style) {
    if (!given.roles) return given.has_layout && style.specialized;
    return !style.specialized || (style.teams > 1) != given.roles->pingpong ||
           (style.teams == 1 && style.warps != 4 * given.roles->consumers);
  });
  return all;
}

/// One tiling of a problem: whether it fits, and roughly how long it takes.
class Trial {
 public:
  Trial(const ProductProblem& problem, const Tiling& tiling)
      : problem_(problem),
        product_(problem.product),
        tiling_(tiling),
        results_(tiling.tile[0] * tiling.tile[1]),
        steps_(number(product_.steps(tiling.depth))),
        tiles_(tiling.tiles(product_)) {}

  /// Adds the tiling with each number of slots that is worth trying, if it fits.
  void add_to(std::vector<Tiling>& tilings) const {
    if (!divides() || !has_registers() || (tiling_.second_stays && !can_stay())) return;
    // Pingpong needs a second tile, and a large tile is done sooner by two warpgroups than by one.
    const bool wastes_warps =
        tiling_.teams > 1 ? tiles_ <= problem_.gpu.multiprocessors
                          : tiling_.specialized && tiling_.warps == 4 && results_ > 64 * 128;
    if (wastes_warps && !problem_.given.roles) return;
    const int room =
        static_cast<int>((problem_.gpu.shared_bytes_per_block - other_bytes()) / slot_bytes());
    std::vector<int> choices = {3, 2, 4};
    if (!problem_.gpu.has_async_copy) choices = {2};
    if (tiling_.specialized) choices = {std::max(std::min(room, 8), 2)};
    if (problem_.given.slots != 0) choices = {problem_.given.slots};
    for (const int slots : choices) {
      if (slots > room) continue;
      Tiling& tiling = tilings.emplace_back(tiling_);
      tiling.slots = slots;
      tiling.persistent = is_persistent();
      tiling.seconds = seconds(slots);
    }
  }

  [[nodiscard]] double seconds(int slots) const {
    constexpr double kLoadSeconds = 0.7e-6;
    const sched::Gpu& gpu = problem_.gpu;
    // The waits of a step cost about as much as one more term.
    const double flops = 2 * steps_ * results_ * (tiling_.depth + 1) * problem_.products;
    const double copies = steps_ * (copy_instructions(0) + copy_instructions(1) +
                                    (product_.block != 0 ? results_ * problem_.products : 0));
    const double stored = results_ * (problem_.result_bytes + problem_.staged_bytes);
    // Operands come in whole cache lines, which the L2 cache serves twice as fast as single
    // sectors.
    Sketch sketch{.tiles = tiles_,
                  .l2_bytes = steps_ * slot_bytes() / 2,
                  .shared_bytes = flops / 2 * product_.sides[0].bytes * reads_per_term(),
                  .tensor_flops = product_.on_tensor_cores ? flops : 0,
                  .instructions = (product_.on_tensor_cores ? 0 : flops / 2) + copies,
                  .tensor_operands = product_.type};
    const double rounds = std::ceil(tiles_ / gpu.multiprocessors);
    const double waiting =
        kLoadSeconds * steps_ / slots * (tiling_.specialized ? rounds : std::max(rounds / 2, 1.0));
    const double loop = std::max(rough_seconds(sketch, gpu), waiting);
    const Sketch epilogue{.tiles = tiles_,
                          .l2_bytes = stored,
                          .instructions = results_ * (4 + problem_.finishing_instructions)};
    sketch.dram_bytes = problem_.bytes;
    sketch.l2_bytes += epilogue.l2_bytes;
    sketch.instructions += epilogue.instructions;
    // Only another warpgroup or another block can multiply during a tile's epilogue.
    const bool overlaps = rounds > 1 && (tiling_.teams > 1 || !tiling_.specialized);
    const double time =
        std::max(rough_seconds(sketch, gpu), loop + (overlaps ? 0 : rough_seconds(epilogue, gpu)));
    return time * (gpu.has_wgmma && !tiling_.specialized ? 1.15 : 1);
  }

 private:
  /// Whether the lowering passes the side `n` through registers.
  [[nodiscard]] bool uses_registers(std::size_t n) const {
    if (product_.sides.at(1 - n).code_bits != 0 && (n == 0 || product_.sides[1].code_bits == 0))
      return false;
    if (product_.sides.at(n).code_bits != 0) return true;
    const auto can = [&](std::size_t side) {
      return tiling_.specialized && product_.sides.at(side).may_use_registers &&
             tiling_.tile.at(side) % 64 == 0;
    };
    return can(n) && (!can(1 - n) || n == (tiling_.tile[0] > tiling_.tile[1] ? 0 : 1));
  }

  /// The side whose tile gives the M of the instructions.
  [[nodiscard]] std::size_t row_side() const {
    return !uses_registers(0) && (tiling_.tile[0] % 64 != 0 || uses_registers(1)) ? 1 : 0;
  }

  /// The columns that one warpgroup takes. Warpgroups divide the rows if they can.
  [[nodiscard]] int unit_columns() const {
    const int groups = std::max(tiling_.warps / 4, 1);
    return tiling_.tile.at(1 - row_side()) * std::gcd(groups, tiling_.tile.at(row_side()) / 64) /
           groups;
  }

  /// Whether the warps can divide the tile among them with no padding.
  [[nodiscard]] bool divides() const {
    if (!product_.on_tensor_cores)
      return tiling_.tile[0] <= 128 && tiling_.tile[1] % 16 == 0 && results_ >= 1024;
    for (std::size_t n = 0; n < 2; ++n) {
      if (product_.sides.at(n).code_bits != 0 && uses_registers(n))
        return tiling_.tile.at(n) % (16 * tiling_.warps) == 0;
    }
    if (!problem_.gpu.has_wgmma) return results_ >= 512 * tiling_.warps;
    const int groups = tiling_.warps / 4;
    // Warpgroups must divide a register operand among them, or each would load the same fragments.
    const int rows = tiling_.tile.at(row_side());
    if (uses_registers(row_side())) return rows % (64 * groups) == 0;
    const auto is_left_to_threads = [](const Side& side) {
      return side.may_use_registers && positions(side.axes) >= 64;
    };
    if (tiling_.specialized && std::ranges::any_of(product_.sides, is_left_to_threads))
      return false;
    return (row_side() == 0 || tiling_.tile[0] < 64) && rows % 64 == 0 &&
           (rows % (64 * groups) == 0 || tiling_.tile.at(1 - row_side()) % (32 * groups) == 0);
  }

  [[nodiscard]] bool has_registers() const {
    const int sums = results_ * problem_.products / (32 * tiling_.warps);
    if (!product_.on_tensor_cores) return sums <= 64;
    const int limit = tiling_.most_registers();
    if (problem_.whole_columns != 0) return sums <= std::min(128, limit);
    // Each store that is not a whole vector needs registers for its own address.
    const bool is_roomy = tiling_.specialized && !problem_.stores_narrowly;
    const int columns = problem_.gpu.has_wgmma ? unit_columns() : std::min(tiling_.tile[1], 64);
    int fragments = uses_registers(row_side()) ? tiling_.tile.at(row_side()) * tiling_.depth *
                                                     product_.sides[0].bytes / (128 * tiling_.warps)
                                               : 0;
    if (product_.sides.at(row_side()).code_bits != 0) fragments *= problem_.products;
    const int of_a_step = product_.block != 0 ? sums / problem_.products : 0;
    return (is_roomy || sums + of_a_step <= 128) && sums + of_a_step + fragments <= limit &&
           sums + problem_.epilogue_registers(sums, columns) <= limit;
  }

  /// Whether B can stay in shared memory: each block takes several tiles, and all use the same B.
  [[nodiscard]] bool can_stay() const {
    const auto is_fixed = [](const Axes& axes) {
      return std::ranges::all_of(axes, &Axis::is_constant);
    };
    return tiling_.specialized && problem_.given.slots == 0 && product_.sides[1].code_bits == 0 &&
           steps_ <= sched::kDeepestStage && most_positions(product_.batch) == 1 &&
           is_fixed(product_.passes) && is_fixed(product_.run) &&
           is_fixed(product_.sides[1].axes) && tiling_.tiles_along(product_, 1) == 1 &&
           tiles_ >= 2 * problem_.gpu.multiprocessors;
  }

  [[nodiscard]] bool is_persistent() const {
    return tiling_.teams > 1 || problem_.whole_columns == 0 ||
           tiles_ > problem_.gpu.multiprocessors;
  }

  /// The bytes of one side's tiles in one step of K. A transposed register operand is padded.
  [[nodiscard]] double side_bytes(std::size_t n) const {
    const Side& side = product_.sides.at(n);
    const int padding = uses_registers(n) && !side.along_depth && tiling_.tile.at(n) < 256 ? 8 : 0;
    // A bit for each code leaves room for scales and zero points.
    const double bytes = side.code_bits != 0 ? (side.code_bits + 1) / 8.0 : side.bytes;
    return (n == 0 ? problem_.first_sides : problem_.products) * (tiling_.tile.at(n) + padding) *
           tiling_.depth * bytes;
  }

  [[nodiscard]] double slot_bytes() const {
    return side_bytes(0) + (tiling_.second_stays ? 0 : side_bytes(1));
  }

  /// The shared memory beside the ring: a B that stays, the epilogue's staged operands, and the
  /// pieces in which each warp regroups its results.
  [[nodiscard]] double other_bytes() const {
    const double fixed = 256 + (tiling_.second_stays ? steps_ * side_bytes(1) : 0);
    const int warps = product_.on_tensor_cores ? tiling_.warps * tiling_.teams : 0;
    if (tiling_.epilogue_slots == 0) return fixed + 2048 * warps;
    const int vectors = problem_.vector_bytes * tiling_.tile[1];
    const int staged = results_ * problem_.staged_bytes;
    // A kernel that is not persistent has no next tile, so the staged tile reuses a slot.
    if (!is_persistent() && staged <= slot_bytes()) return fixed + vectors;
    return fixed + 1024 * warps + (staged + vectors) * tiling_.epilogue_slots;
  }

  /// How many elements are read from shared memory for each multiplication.
  [[nodiscard]] double reads_per_term() const {
    if (problem_.gpu.has_wgmma && product_.on_tensor_cores)
      return 1.0 / 64 + 1.0 / std::min(unit_columns(), 256);
    return 2 / std::sqrt(results_ / (tiling_.warps * (product_.on_tensor_cores ? 1.0 : 16)));
  }

  /// The thread instructions that copy one step of a side, if neither TMA nor cp.async can take it
  /// in whole vectors. A producer has only four warps to hide their latency.
  [[nodiscard]] double copy_instructions(std::size_t n) const {
    const Side& side = product_.sides.at(n);
    if (side.code_bits != 0) return 2.0 * tiling_.tile.at(n) * tiling_.depth * problem_.products;
    if (!is_awkward(product_, side) || uses_registers(n)) return 0;
    const int run = side.along_depth || side.bytes == 2 ? side.run : 1;
    return tiling_.tile.at(n) * tiling_.depth *
           ((side.is_window ? 30.0 : 12.0) / run + (side.is_plain ? 0 : 6)) *
           (tiling_.specialized ? 2 : 1);
  }

  const ProductProblem& problem_;
  const Product& product_;
  const Tiling& tiling_;
  int results_;
  double steps_;
  double tiles_;
};

/// Adds the tiling with each way to stage the epilogue's operands, and with B reloaded or kept.
void add_stagings(const ProductProblem& problem, Tiling tiling, std::vector<Tiling>& tilings) {
  // With one slot, the producer could not start on the next tile before this tile is stored.
  const int slots = tiling.teams > 1 ? 4 : problem.whole_columns != 0 ? 1 : 2;
  for (const int epilogue_slots : {slots, 0}) {
    if (epilogue_slots != 0 && (!tiling.specialized || problem.staged_bytes == 0)) continue;
    tiling.epilogue_slots = epilogue_slots;
    for (const bool stays : {true, false}) {
      tiling.second_stays = stays;
      Trial(problem, tiling).add_to(tilings);
    }
  }
}

/// Adds to the best of `tilings` their forms in which two blocks share an operand by multicast.
void add_clusters(const ProductProblem& problem, std::vector<Tiling>& tilings, std::size_t most) {
  const std::size_t first = tilings.size();
  for (std::size_t n = 0; n < first && !problem.given.is_begun && !problem.product.has_vector();
       ++n) {
    Tiling tiling = tilings[n];
    // A lone warpgroup has nothing to do while it waits for the other block.
    if (!tiling.specialized || tiling.second_stays || tiling.warps * tiling.teams == 4) continue;
    // Sharing the larger operand saves more.
    const std::size_t better = tiling.tile[0] > tiling.tile[1] ? 1 : 0;
    for (const std::size_t side : {better, 1 - better}) {
      const Side& along = problem.product.sides.at(side);
      const std::int64_t tiles =
          ceil_div(positions(last_axes(along.axes, tiling.fused.at(side))), tiling.tile.at(side));
      if (tiles < 2 || along.period != 0 || tilings.size() == first + most) continue;
      tiling.cluster = 2;
      tiling.cluster_side = side;
      tilings.push_back(tiling);
      if (n > 0) break;
    }
  }
}

}  // namespace

int ProductProblem::epilogue_registers(int sums, int columns) const {
  return (sums * staged_bytes + columns / 4 * vector_bytes) / 4;
}

int Tiling::most_registers() const {
  return !specialized || warps * teams <= 8 ? 216 : warps * teams <= 12 ? 120 : 80;
}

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

double Tiling::tiles(const Product& product) const {
  return number(tiles_along(product, 0) * tiles_along(product, 1) * positions(product.batch));
}

std::vector<Tiling> varied(const std::vector<Tiling>& tilings, std::size_t count) {
  constexpr double kHandicap = 1.03;
  const auto traits = [](const Tiling& t) {
    return std::array<std::array<int, 4>, 3>{
        {{t.tile[0], t.tile[1], t.patch, static_cast<int>(t.fused[0])},
         {t.specialized ? 1 : 0, t.warps, t.teams},
         {t.tile[0], t.tile[1], t.depth, t.warps}}};
  };
  std::vector<double> scores(tilings.size());
  std::ranges::transform(tilings, scores.begin(), &Tiling::seconds);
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

std::vector<Tiling> tilings_for(const ProductProblem& problem, std::size_t count) {
  std::vector<Tiling> tilings;
  const GivenTiling& given = problem.given;
  const std::array fused = {axes_to_fuse(problem, 0), axes_to_fuse(problem, 1)};
  for (Tiling tiling : styles(problem)) {
    if (given.depth != 0) tiling.depth = given.depth;
    tiling.fused = fused;
    for (const int rows : tile_sizes(problem, 0)) {
      for (const int columns : tile_sizes(problem, 1)) {
        tiling.tile = {rows, columns};
        add_stagings(problem, tiling, tilings);
      }
    }
  }
  const std::size_t clusters = problem.gpu.max_cluster > 1 ? count / 3 : 0;
  tilings = varied(tilings, count - clusters);
  add_clusters(problem, tilings, clusters);
  if (!tilings.empty() || (!given.is_begun && given.depth == 0)) return tilings;
  // No tiling fits the user's steps, so keep their sizes and leave the warps to the compiler.
  const auto either = [](int chosen, int otherwise) { return chosen != 0 ? chosen : otherwise; };
  Tiling plain{.tile = {either(given.tile[0], 64), either(given.tile[1], 64)},
               .fused = fused,
               .depth = either(given.depth, 64 / problem.product.sides[0].bytes),
               .slots = either(given.slots, 2)};
  plain.warps = std::clamp(plain.tile[0] * plain.tile[1] / 2048, 1, 8);
  plain.seconds = Trial(problem, plain).seconds(plain.slots);
  return {plain};
}

}  // namespace tw::autoscheduler::gpu
