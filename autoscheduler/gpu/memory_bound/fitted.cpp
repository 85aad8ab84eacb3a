#include "autoscheduler/gpu/memory_bound/memory_bound.h"

#include <algorithm>
#include <ranges>

#include "autoscheduler/analysis/graph.h"
#include "autoscheduler/gpu/common/outline.h"
#include "autoscheduler/gpu/memory_bound/memory_bound_model.h"
#include "autoscheduler/gpu/memory_bound/transposes.h"
#include "schedules/analysis/prepared.h"
#include "schedules/rewrites/rolling/rolling.h"

namespace tw::autoscheduler::gpu {
namespace {

constexpr std::int64_t kLongestHeldRow = 4096;
constexpr std::int64_t kShortestRun = 8;
constexpr std::int64_t kLargestTile = 16384;

class MemoryBoundPlanner {
 public:
  explicit MemoryBoundPlanner(const FusionGroup& kernel)
      : kernel_(kernel),
        root_(kernel.members.front().work),
        gpu_(kernel.scheduled->target.gpu),
        rows_(rows_of(kernel)) {}

  Offers run() {
    if (threads_share_rows()) {
      offer_rows();
      offer_rolling();
    } else if (offers_.tilings = transpose_tilings(kernel_, rows_); offers_.tilings.empty()) {
      offer_columns();
    }
    if (!has_cut_reduction(kernel_, kernel_.members.back().work)) {
      offer_rfactor();
      offer_rows_apart();
      offer_passes_apart();
    }
    return std::move(offers_);
  }

 private:
  [[nodiscard]] bool rows_are_contiguous() const {
    return rows_.run >= kShortestRun && !rows_.are_interleaved;
  }

  [[nodiscard]] bool threads_share_rows() const {
    const bool is_window =
        rows_.length <= kLongestWindow && (rows_.run < rows_.length || !is_large(kernel_));
    return kernel_.shared.empty() || rows_.terms != 0 || kernel_.grouping ||
           (rows_are_contiguous() && !is_window);
  }

  void offer_rows() {
    // With few rows, a block is as small as one warp, to spread the rows over the multiprocessors.
    // With many rows, a block has at least four warps.
    const bool are_few = positions(kernel_.shared) < 8 * gpu_.multiprocessors;
    const auto rows_per_block = [&](std::int64_t threads) {
      return std::max<std::int64_t>(1, (are_few ? 32 : 128) / threads);
    };
    std::set<std::pair<std::int64_t, int>> offered;
    for (const std::int64_t each : {32, 16, 64, 96, 128, 8, 4}) {
      if (each < 4 * rows_.aligned && each < 16 && !are_few && rows_.terms == 0) continue;
      for (int cluster = 1; cluster <= gpu_.max_cluster; cluster *= 2) {
        const std::int64_t least = ceil_div(rows_.longest, each * cluster);
        const std::int64_t threads = least <= 256 ? ceil_power(least) : ceil_div(least, 128) * 128;
        if (threads > 1024 || rows_.longest > 4 * rows_.length || each * rows_.terms > 128 ||
            ((cluster > 1 || each > 64) && threads < 256) ||
            !offered.emplace(threads, cluster).second) {
          continue;
        }
        offer({.inner = kernel_.shared,
               .inner_tile = rows_per_block(threads),
               .row_threads = threads,
               .cluster = cluster});
      }
    }
    for (const std::int64_t threads : {32, 256, 1024}) {
      if (rows_.terms != 0 || (threads > 32 && threads * rows_.vector > rows_.length)) continue;
      offer({.inner = kernel_.shared,
             .inner_tile = rows_per_block(threads),
             .along = threads * rows_.vector *
                      std::clamp<std::int64_t>(rows_.length / (threads * rows_.vector), 1, 4),
             .row_threads = threads});
    }
  }

  /// Whether the result is stored with padding after each row, because its rows are no multiple of
  /// 16 bytes.
  [[nodiscard]] bool pads_rows() const {
    const ir::Program& program = kernel_.scheduled->program;
    return ir::find_output(program, root_.definition->name) == nullptr &&
           kernel_.shared.back().extent * result_bytes(kernel_) % 16 != 0 &&
           sched::has_padded_rows(program, *root_.definition);
  }

  /// Offers an online softmax for a kernel such as logsumexp, which reduces long rows and does not
  /// write them back. The sum follows a running maximum, so the row need not be held in registers.
  void offer_rolling() {
    // The longest row that a block can hold while a second block is resident beside it.
    constexpr std::int64_t kLongestInOneBlock = 32768;
    const std::vector<Member>& members = kernel_.members;
    if (members.size() != 3 || root_.terms() > 1 || !unshared_axes(kernel_).empty() ||
        rows_.terms != 0 || rows_.length < kLongestHeldRow || members[1].is_beside ||
        members[2].is_beside || has_cut_reduction(kernel_, members[1].work)) {
      return;
    }
    // With narrow loads, an iteration has too few bytes in flight to pay for its barrier.
    if (rows_.aligned < rows_.vector) return;
    const auto roll = sched::rollable(kernel_.scheduled->program, members[1].work.definition->name);
    if (!roll || !roll->repairs || !roll->producers.empty() ||
        roll->joined != std::vector{members[2].work.definition->name}) {
      return;
    }
    Rows once = rows_;
    once.passes = 1;
    // Each iteration has a barrier, so rolling is penalised where the row would fit in one block.
    const double cost = rows_.longest <= kLongestInOneBlock ? 1.25 : 1;
    for (const std::int64_t threads : {128, 256}) {
      const MemoryBoundTiling tiling{.inner = kernel_.shared,
                                     .along = 4 * threads * rows_.vector,
                                     .row_threads = threads,
                                     .rolls = true};
      offers_.tilings.push_back(
          {steps_for(kernel_, rows_, tiling), cost * seconds_for(kernel_, once, tiling)});
    }
  }

  void offer_columns() {
    const Axes& shared = kernel_.shared;
    const bool alike = shared.size() == 1 || (moves_alike() && !pads_rows());
    const MemoryBoundTiling tiles = alike ? MemoryBoundTiling{} : in_tiles();
    // If all axes were fused, each element would have its own gathered index, and no load could be
    // a vector.
    const bool can_flatten =
        alike || (std::ranges::none_of(root_.reads, &Access::is_gathered) && !pads_rows());
    // Fusing axes with dynamic extents would cost a run-time division for each element.
    const bool is_fixed = std::all_of(shared.begin() + 1, shared.end(),
                                      [](const Axis& axis) { return axis.is_constant; });
    const bool cuts_evenly = shared.back().is_constant && shared.back().extent % rows_.vector == 0;
    if (rows_.passes == 0 && is_large(kernel_) && can_flatten &&
        (alike || (tiles.inner_threads == 0 && (is_fixed || cuts_evenly)))) {
      return offer_flat();
    }
    // In a long reduction down the columns of a wide matrix, the index division of a fused axis
    // costs more than a partial tile at the end of each row.
    const bool is_wide_and_deep = shared.back().extent >= 2048 && rows_.length > kLongestWindow;
    if (alike || (cuts_evenly && can_flatten && !is_wide_and_deep))
      offer_columns({.inner = shared}, 4096);
    if (alike) return;
    offer_columns(tiles, tiles.inner_threads == 128 || rows_.length > kLongestWindow ? 256 : 128);
  }

  /// Offers tilings of the flattened result. A block then writes whole cache lines, whatever the
  /// length of the result's rows.
  void offer_flat() {
    constexpr std::int64_t kThreads = 256;
    const Axes& shared = kernel_.shared;
    // Leading axes of extent 1 are not fused, since that would leave a modulo in every index.
    const auto first = std::find_if(shared.begin(), shared.end() - 1,
                                    [](const Axis& axis) { return axis.most > 1; });
    const std::int64_t vector = std::max<std::int64_t>(rows_.vector, 16 / result_bytes(kernel_));
    for (const std::int64_t vectors : {1, 2, 4}) {
      const MemoryBoundTiling tiling{.outer = {shared.begin(), first},
                                     .inner = {first, shared.end()},
                                     .inner_tile = kThreads * vector * vectors,
                                     .inner_threads = kThreads};
      offer(tiling);
    }
  }

  /// A 2D tiling, with the last shared axis as `inner` and the axes before it as `middle`.
  [[nodiscard]] MemoryBoundTiling in_tiles() const {
    const Axes& shared = kernel_.shared;
    const Axis& last = shared.back();
    const Axis& before = shared.end()[-2];
    const bool is_wide = shared.size() > 2 && last.extent * before.extent >= 4096;
    const auto middle = is_wide ? shared.end() - 2 : shared.begin();
    MemoryBoundTiling tiling{{shared.begin(), middle}, {middle, shared.end() - 1}, {last}};
    // In a transposing read, the compiler would lay threads along the input's short contiguous run,
    // and the stores would not coalesce. So a warp is laid along the result's last axis.
    const auto is_across = [&](const Access& read) {
      return read.stride(before.name) == 1 && read.stride(last.name) > 1;
    };
    if (last.extent >= 32 && std::ranges::any_of(root_.reads, is_across)) tiling.inner_threads = 32;
    // In a read of sliding windows (im2col), 128 threads go along the last axis. A thread's
    // elements then share the division that finds their position in the window.
    const auto slides = [&](const Access& read) {
      return read.stride(before.name) == kIrregular && read.stride(last.name) > 1 &&
             read.stride(last.name) <= 4;
    };
    if (last.extent >= 128 && std::ranges::any_of(root_.reads, slides)) tiling.inner_threads = 128;
    return tiling;
  }

  /// The window size m if the root reads at `axis % m`, and otherwise 1. When the tile size is a
  /// multiple of m, the modulo is resolved at compile time.
  [[nodiscard]] std::int64_t taps_along(const Axes& axes) const {
    if (axes.size() != 1) return 1;
    for (const ir::Read* read : reads_in(root_.values)) {
      for (const ir::Index& index : read->indices) {
        for (const ir::Term& term : index.terms()) {
          const ir::Atom& atom = term.factors.front();
          if (atom.kind != ir::Atom::Kind::mod || !ir::uses(atom.operands[0], axes.front().name))
            continue;
          const std::int64_t taps = atom.operands[1].constant().value_or(1);
          if (taps <= kLongestWindow) return taps;
        }
      }
    }
    return 1;
  }

  void offer_columns(MemoryBoundTiling tiling, std::int64_t widest) {
    // A row of up to 16 elements never gets a loop, so it must count as fitting in the tile.
    const bool fits = rows_.longest <= std::clamp<std::int64_t>(4 * rows_.length, 16, 1024);
    const bool is_deep = rows_.length > kLongestWindow && is_large(kernel_);
    for (const std::int64_t across : {4096, 2048, 1024, 512, 256, 128, 64, 32, 16}) {
      if (!is_deep && (across == 512 || across == 128 || across == 32)) continue;
      tiling.inner_tile = std::min({across, widest, ceil_power(positions(tiling.inner))});
      tiling.middle_tile =
          std::min(across / tiling.inner_tile, ceil_power(positions(tiling.middle)));
      if (tiling.inner_threads == 128) {
        const std::int64_t taps = taps_along(tiling.middle);
        tiling.middle_tile = ceil_div(tiling.middle_tile, taps) * taps;
      }
      if (tiling.inner_tile < tiling.inner_threads) continue;
      tiling.along = 0;
      if (fits && across * rows_.longest <= kLargestTile) offer(tiling);
      tiling.along = kLargestTile / across;
      if (rows_.are_interleaved) {
        tiling.along = tiling.along / ceil_power(rows_.run) * rows_.run;
      }
      if (tiling.along != 0 && rows_.longest > tiling.along && across <= 1024) offer(tiling);
    }
  }

  [[nodiscard]] bool moves_alike() const {
    return std::ranges::all_of(kernel_.members, [&](const Member& member) {
      return std::ranges::all_of(member.work.reads, [&](const Access& read) {
        return read.strides == root_.store.strides;
      });
    });
  }

  /// Offers a two-stage reduction (rfactor) for a long reduction with too few results to fill the
  /// GPU.
  void offer_rfactor() {
    if (rows_.passes != 1) return;
    const Work& work = kernel_.members.back().work;
    const Axes row = row_of(work, rows_);
    const std::int64_t terms = positions(row);
    const std::int64_t columns =
        positions(kept_axes(work)) * (rows_.are_interleaved ? rows_.run : 1);
    std::set<std::int64_t> lengths;
    for (const std::int64_t width : {256, 512}) {
      const std::int64_t blocks = ceil_div(columns, rows_are_contiguous() ? 1 : width);
      const std::int64_t ways =
          std::min(8 * gpu_.multiprocessors / blocks, terms / (rows_are_contiguous() ? 4096 : 64));
      if (ways >= 2) lengths.insert(ceil_power(ceil_div(terms, ways)));
    }
    for (const std::int64_t length : lengths) {
      Script script(offers_.rewrites.emplace_back(), kernel_, work);
      script << sched::Rfactor{script.split(script.fuse_reduced(row), length)};
    }
  }

  /// A sum over rows of per-row reductions, such as the mean of a cross-entropy loss, cannot be
  /// fused with those reductions. This offers an rfactor with one partial sum for each row, which
  /// can be.
  void offer_rows_apart() {
    const Work& work = kernel_.members.back().work;
    const Axes rows = reduced_axes(work);
    const auto is_by_rows = [&](const Access& read) {
      const ir::Definition* func = ir::find_definition(kernel_.scheduled->program, read.tensor);
      return func != nullptr && func->reduction &&
             std::ranges::any_of(rows, [&](const Axis& a) { return read.stride(a.name) != 0; });
    };
    if (std::ranges::count_if(work.reads, is_by_rows) < 2) return;
    Script script(offers_.regrouping, kernel_, work);
    script << sched::Rfactor{script.split(script.fuse_reduced(rows), 1)};
  }

  /// Offers a kernel for each pass over the rows. If the rows are too few or too long to give each
  /// a block, it is faster for the whole GPU to read them once for each pass.
  void offer_passes_apart() {
    const double row_bytes =
        static_cast<double>(positions(kernel_.shared) * rows_.length) * rows_.element_bytes();
    const double apart =
        (bytes_moved(kernel_) + row_bytes * static_cast<double>(rows_.passes - 1)) /
            gpu_.bytes_per_second +
        kLaunchSeconds * static_cast<double>(rows_.passes);
    const auto is_slower = [&](const Candidate& one) { return one.predicted_seconds > apart; };
    if (rows_.passes < 2 || !std::ranges::all_of(offers_.tilings, is_slower)) return;
    // A root that does not traverse the row itself keeps the last reduction in its kernel.
    const bool has_pass = !unshared_axes(kernel_).empty() || root_.terms() > 1;
    for (const Member& member : kernel_.members | std::views::drop(has_pass ? 1 : 2)) {
      if (!member.is_beside && member.work.terms() > kLongestWindow) {
        offers_.cuts.push_back(member.work.definition->name);
      }
    }
  }

  void offer(const MemoryBoundTiling& tiling) {
    offers_.tilings.push_back(
        {steps_for(kernel_, rows_, tiling), seconds_for(kernel_, rows_, tiling)});
  }

  const FusionGroup& kernel_;
  const Work& root_;
  const sched::Gpu& gpu_;
  Rows rows_;
  Offers offers_;
};

}  // namespace

Offers fitted_offers(const FusionGroup& kernel) { return MemoryBoundPlanner(kernel).run(); }

}  // namespace tw::autoscheduler::gpu
