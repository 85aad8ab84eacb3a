// Tilings of pointwise Funcs and of reductions. Threads lie along whatever is contiguous in the
// largest read: along a row, or along the shared axes, as in a sum of columns.
#include "autoscheduler/gpu/memory_bound/tilings.h"

#include <algorithm>
#include <cmath>

namespace tw::autoscheduler::gpu::memory_bound {
namespace {

constexpr std::int64_t kThreads = 256;
constexpr std::int64_t kLargestTile = 16384;
constexpr std::int64_t kShortRow = 64;

/// Whether threads along a row would read whole sectors, or at least do no worse than others.
bool suits_row_threads(const Subject& subject) {
  const Traffic& traffic = subject.traffic;
  return subject.rows.length > 1 &&
         (traffic.step > traffic.line() || (traffic.run > 1 && !traffic.slides_finely()));
}

/// Whether threads along the shared axes would read whole sectors.
bool suits_column_threads(const Subject& subject) {
  return subject.rows.length == 1 || subject.traffic.step <= subject.traffic.line();
}

/// The fewest positions of the fine run that fill a sector.
std::int64_t sector_of(const Traffic& traffic) {
  return ceil_div(2 * traffic.vector, std::max<std::int64_t>(traffic.step, 1));
}

/// The window size m if the root reads at `axis / m`, as im2col does, and otherwise 1. In a tile
/// whose size is a multiple of m, the division is resolved at compile time.
std::int64_t period_along(const Work& root, const Axis& axis) {
  for (const Access& read : root.reads) {
    for (const ir::Term& term : read.offset.terms()) {
      const ir::Atom& atom = term.factors.front();
      if (atom.operands.empty() || !ir::uses(atom.operands[0], axis.name)) continue;
      const std::int64_t period = atom.operands[1].constant().value_or(1);
      if (period <= kLongestWindow) return period;
    }
  }
  return 1;
}

class HeldTilings {
 public:
  explicit HeldTilings(const Subject& subject)
      : subject_(subject),
        kernel_(subject.kernel),
        rows_(subject.rows),
        traffic_(subject.traffic),
        points_(std::max<std::int64_t>(rows_.longest, 1) * std::max<std::int64_t>(rows_.terms, 1)) {
  }

  std::vector<Tiling> run() {
    // A row of dynamic length is held only if it usually fills a quarter of its registers.
    if (rows_.longest > std::max<std::int64_t>(4 * rows_.length, 16)) return {};
    if (suits_column_threads(subject_) || points_ <= 16 * kShortRow) add_tiles();
    if (suits_row_threads(subject_) || (tilings_.empty() && rows_.terms != 0)) add_rows();
    return std::move(tilings_);
  }

 private:
  /// Adds tilings in which a given number of threads share each row.
  void add_rows() {
    const bool are_few = positions(kernel_.shared) < 8 * subject_.multiprocessors;
    const bool may_cluster =
        rows_.passes > 1 || positions(kernel_.shared) < subject_.multiprocessors;
    // A row may take three quarters of a multiprocessor's registers. If the row is written back,
    // its elements are held as floats.
    constexpr std::int64_t kRowRegisterBytes = std::int64_t{192} * 1024;
    const std::int64_t held_bytes = unshared_axes(kernel_).empty() ? 16 / traffic_.vector : 4;
    const std::size_t before = tilings_.size();
    for (const std::int64_t each : {32, 16, 64, 96, 128, 8, 4}) {
      if (each < std::min<std::int64_t>(4 * traffic_.aligned, 16) && !are_few && rows_.terms == 0 &&
          rows_.longest > kShortRow) {
        continue;
      }
      for (int cluster = 1;
           cluster <= (may_cluster ? kernel_.scheduled->target.gpu.max_cluster : 1); cluster *= 2) {
        const std::int64_t least = ceil_div(rows_.longest, each * cluster);
        const std::int64_t threads = least <= 256 ? ceil_power(least) : ceil_div(least, 128) * 128;
        const bool is_spread = cluster > 1 || each > 64;
        const bool fits = rows_.longest * held_bytes <= cluster * kRowRegisterBytes;
        if (!fits || threads > 1024 || each * rows_.terms > 128 || (is_spread && threads < 256))
          continue;
        tilings_.push_back(
            {.sides = {rows_for(threads, are_few)}, .row_threads = threads, .cluster = cluster});
      }
    }
    if (tilings_.size() == before && rows_.terms != 0) {
      tilings_.push_back({.sides = {{traffic_.in_order()}}, .row_threads = kThreads});
    }
  }

  /// The rows of one block. With few rows a block may be one warp, to spread them over the GPU.
  [[nodiscard]] Side rows_for(std::int64_t row_threads, bool are_few) const {
    // If the result is contiguous across rows, a block needs enough rows to write whole lines.
    const bool is_across = stores_across_rows(kernel_);
    const std::int64_t block = are_few ? 32 : is_across ? kThreads : 128;
    const std::int64_t threads = std::max<std::int64_t>(block / row_threads, 1);
    const std::int64_t each = ceil_div(points_, row_threads);
    std::int64_t repeats = traffic_.is_large ? floor_power(4 * traffic_.vector / each) : 1;
    if (is_across) repeats = std::max(repeats, std::min(32 / threads, floor_power(64 / each)));
    return {traffic_.in_order(), threads * repeats, threads};
  }

  /// Adds tiles of a few sizes and shapes.
  void add_tiles() {
    const std::int64_t vector = std::max<std::int64_t>(
        traffic_.vector, rows_.passes == 0 ? std::min(16 / result_bytes(kernel_), 16) : 1);
    const bool is_plain = rows_.passes == 0 && !traffic_.turns;
    const std::int64_t least = vector * (!traffic_.is_large ? 32 : is_plain ? kThreads : 512);
    const bool pools = rows_.passes == 1 && traffic_.turns && points_ >= 8;
    // A large pointwise kernel is fastest with one vector for each thread, unless its indices have
    // divisions, whose cost several vectors could share.
    const bool streams = is_plain && traffic_.is_large && traffic_.middle.empty();
    // The more values a block merges by itself, the fewer atomics reach global memory.
    const ir::Definition* scatter = kernel_.members.front().work.scatter;
    const bool is_atomic = scatter != nullptr && !scatter->scatter->is_distinct;
    const std::int64_t most = is_plain && !is_atomic ? (streams ? 1 : 4) * kThreads * vector
                                                     : kLargestTile * (pools ? 2 : 1);
    for (std::int64_t points = least; points <= most;
         points *= points < kThreads * vector / 2 ? 4 : 2) {
      if (points >= points_ * sector_of(traffic_) || (!traffic_.is_large && points >= points_)) {
        add_shapes(std::min(floor_power(points / points_), ceil_power(positions(kernel_.shared))));
      }
    }
    if (is_plain && traffic_.is_large && traffic_.fine.size() > 1 && has_much_for_each_column()) {
      Axes rows = traffic_.in_order();
      rows.pop_back();
      std::ranges::move(tilings_by_columns(subject_, rows, {traffic_.fine.back()}),
                        std::back_inserter(tilings_));
    }
    if (rows_.passes < 2 || rows_.terms != 0 || !suits_column_threads(subject_)) return;
    // Columns that would be read several times are worth a larger tile, or a cluster.
    for (const std::int64_t size : {sector_of(traffic_), 2 * sector_of(traffic_)}) {
      for (const std::int64_t points : {kLargestTile, 2 * kLargestTile}) {
        const std::int64_t blocks = ceil_power(ceil_div(size * points_, points));
        if (size * points_ <= kLargestTile || blocks > kernel_.scheduled->target.gpu.max_cluster)
          continue;
        tilings_.push_back(
            {.sides = {{traffic_.in_order(), size}}, .cluster = static_cast<int>(blocks)});
      }
    }
  }

  /// Whether the root reads more than a scale and a shift for each column, as a batch norm does in
  /// training. A thread should then load them, and compute on them, once for several rows.
  [[nodiscard]] bool has_much_for_each_column() const {
    return std::ranges::count_if(kernel_.members.front().work.reads, [&](const Access& read) {
             return read.strides.size() == 1 && read.stride(traffic_.fine.back().name) == 1;
           }) > 2;
  }

  void add_shapes(std::int64_t size) {
    const bool writes_much = 128 * kernel_.members.front().work.elements() >=
                             number(positions(kernel_.shared) * points_);
    if (traffic_.turns && writes_much) return add_turning(size);
    // Each thread takes whole rows, or else the compiler may spread a row over several threads.
    const bool is_own = points_ <= kShortRow && size >= 32 && suits_column_threads(subject_);
    const std::int64_t threads = std::min(size, traffic_.is_large ? kThreads : 128);
    if (is_own) tilings_.push_back({.sides = {{traffic_.in_order(), size, threads}}});
    if (is_own && !traffic_.sliding.empty() && rows_.passes > 0) return;
    if (!is_own || points_ > 8) tilings_.push_back({.sides = {{traffic_.in_order(), size}}});
    if (traffic_.turns || traffic_.middle.empty() || !suits_column_threads(subject_)) return;

    // With two sides, a thread's elements share the divisions that fusing all axes would cost.
    std::vector<Side> sides = two_sides(traffic_, {}, size, kThreads);
    const std::int64_t period = period_along(kernel_.members.front().work, traffic_.middle.back());
    if (period > 1 && sides.back().tile >= 128) {
      sides.front() = {{traffic_.middle.back()}, ceil_div(sides.front().tile, period) * period};
      sides.back().threads = 128;
    }
    tilings_.push_back({.sides = sides});
  }

  /// Adds tiles of `size` positions for a kernel that turns (see traffic.h), as a transpose does.
  void add_turning(std::int64_t size) {
    const std::int64_t line = traffic_.line();
    const std::int64_t square = ceil_power(std::lround(std::sqrt(number(size))));
    for (const std::int64_t widest :
         {square, positions(traffic_.fine) <= 4 * line ? 4 * line : line}) {
      if (std::min(widest, positions(traffic_.fine)) * 16 > size && widest != square) continue;
      Tiling tiling{.sides = two_sides(traffic_, {}, size, widest)};
      // Consecutive blocks advance along the store's run if they write parts of the same lines.
      if (positions(traffic_.middle) % line != 0)
        std::swap(tiling.sides.end()[-2], tiling.sides.back());
      tilings_.push_back(tiling);
      if (rows_.passes > 0 || traffic_.turned.empty() || !traffic_.is_large) continue;
      tiling.staged = traffic_.turned;
      tilings_.push_back(tiling);
    }
  }

  const Subject& subject_;
  const FusionGroup& kernel_;
  const Rows& rows_;
  const Traffic& traffic_;
  std::int64_t points_;  ///< The elements that are read for one row.
  std::vector<Tiling> tilings_;
};

}  // namespace

std::vector<Tiling> held_tilings(const Subject& subject) {
  // The product of a longer row and a tile's size could overflow.
  constexpr std::int64_t kLongestHeld = 1 << 20;
  return subject.rows.longest > kLongestHeld ? std::vector<Tiling>{} : HeldTilings(subject).run();
}

std::vector<Tiling> tilings_by_columns(const Subject& subject, const Axes& rows,
                                       const Axes& columns) {
  const std::int64_t vector = subject.traffic.vector;
  const std::int64_t lanes =
      std::min<std::int64_t>(ceil_power(ceil_div(positions(columns), vector)), 32);
  const std::int64_t down = kThreads / lanes;
  std::vector<Tiling> tilings;
  for (const std::int64_t vectors : {4, 2, 8}) {
    if (has_axis(rows, subject.traffic.fine.back().name)) {
      tilings.push_back({.sides = {{rows, kThreads * vectors * vector}}});
    } else {
      tilings.push_back(
          {.sides = {{rows, down * vectors, down}, {columns, lanes * vector, lanes}}});
    }
  }
  return tilings;
}

std::vector<Tiling> looped_tilings(const Subject& subject) {
  const auto& [kernel, rows, traffic, multiprocessors] = subject;
  const bool is_bounded = rows.longest <= std::max<std::int64_t>(4 * rows.length, 16);
  if (rows.terms != 0 || (rows.longest <= kLongestWindow && is_bounded)) return {};
  std::vector<Tiling> tilings;
  const bool has_columns = suits_column_threads(subject) && !traffic.fine.empty();
  for (const std::int64_t vectors : has_columns ? std::vector{4, 16, 32, 64} : std::vector<int>{}) {
    const std::int64_t step = std::max<std::int64_t>(traffic.step, 1);
    const std::int64_t size = std::min(floor_power(vectors * traffic.vector / step),
                                       ceil_power(positions(kernel.shared)));
    // Less than a line of columns is worth a block only if the GPU would otherwise be short of
    // blocks.
    if (vectors == 4 && positions(kernel.shared) > 16 * multiprocessors * size) continue;
    for (const std::int64_t loads : {4, 8}) {
      const std::int64_t along = kThreads * loads * traffic.vector / size;
      if (along >= rows.longest && is_bounded) continue;
      tilings.push_back({.sides = {{traffic.in_order(), size}},
                         .along = std::min(along, ceil_power(rows.length))});
    }
  }
  if (has_columns && traffic.run < traffic.line()) return tilings;
  const bool are_few = positions(kernel.shared) < 8 * multiprocessors;
  for (const std::int64_t threads : {32, 128, 256, 512, 1024}) {
    const std::int64_t vectors = rows.length / (threads * traffic.vector);
    if (threads > 32 ? vectors < 2 : rows.longest <= 8 * kShortRow && is_bounded) continue;
    const std::int64_t together = std::max<std::int64_t>((are_few ? 32 : 128) / threads, 1);
    tilings.push_back({.sides = {{traffic.in_order(), together, together}},
                       .along = threads * traffic.vector * std::clamp<std::int64_t>(vectors, 1, 4),
                       .row_threads = threads});
  }
  return tilings;
}

std::vector<Tiling> segment_tilings(const Subject& subject) {
  const auto& [kernel, rows, traffic, multiprocessors] = subject;
  const auto is_segmented = [](const Member& member) {
    return std::ranges::any_of(member.work.axes, &Axis::is_segmented);
  };
  if (rows.terms != 0 || std::ranges::none_of(kernel.members, is_segmented)) return {};
  // The segments are not fused with the columns, so that a thread loads an index once for a vector.
  const bool has_columns = traffic.step == 1 && !traffic.middle.empty();
  const std::int64_t vectors = has_columns ? ceil_div(positions(traffic.fine), traffic.aligned) : 1;
  const std::int64_t lanes = std::min<std::int64_t>(ceil_power(vectors), 32);
  const Side columns{traffic.fine, lanes * traffic.aligned, lanes};
  Side segments{has_columns ? traffic.middle : traffic.in_order()};
  std::vector<Tiling> tilings;
  for (const std::int64_t threads : {1, 2, 4, 8, 32}) {
    for (const std::int64_t loads : {2, 4, 8}) {
      if (threads * loads > std::max<std::int64_t>(ceil_power(rows.length), 2)) continue;
      segments.tile = segments.threads = std::max<std::int64_t>(128 / (lanes * threads), 1);
      tilings.push_back(
          {.sides = has_columns ? std::vector{segments, columns} : std::vector{segments},
           .along = threads * loads,
           .row_threads = threads});
    }
  }
  return tilings;
}

std::vector<Side> two_sides(const Traffic& traffic, const Tiling& tiling, std::int64_t size,
                            std::int64_t widest) {
  const auto fitted = [&](const Axes& axes, std::int64_t most) {
    const std::int64_t places = tiling.places(axes);
    const bool is_exact = tiling.patch.empty() && std::ranges::all_of(axes, &Axis::is_constant);
    return Side{axes, std::clamp<std::int64_t>(is_exact ? places : ceil_power(places), 1,
                                               std::max<std::int64_t>(most, 1))};
  };
  Side fine = fitted(traffic.fine, std::min(widest, size));
  Side middle = fitted(traffic.middle, size / ceil_power(fine.tile));
  fine = fitted(traffic.fine, size / ceil_power(middle.tile));
  // Where the axis before the fine run has many tiles, fusing more axes only adds divisions.
  const Axis& before = traffic.middle.back();
  if (!traffic.turns && (before.extent >= 8 * middle.tile || before.extent % middle.tile == 0)) {
    middle.axes = {before};
  }
  // A tile of small matrices holds several.
  const Side coarse =
      fitted(traffic.coarse, size / ceil_power(middle.tile) / ceil_power(fine.tile));
  if (coarse.tile > 1) return {coarse, middle, fine};
  return {middle, fine};
}

}  // namespace tw::autoscheduler::gpu::memory_bound
