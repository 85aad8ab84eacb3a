#include "autoscheduler/cost/usage.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "autoscheduler/analysis/work.h"
#include "autoscheduler/cost/accesses.h"
#include "autoscheduler/cost/dram.h"
#include "autoscheduler/cost/instructions.h"
#include "autoscheduler/cost/scope.h"
#include "schedules/analysis/scan_items.h"
#include "schedules/tile/ir/walk.h"
#include "schedules/tile/resources/atomics.h"
#include "schedules/tile/resources/occupancy.h"
#include "schedules/tile/resources/pairs.h"
#include "schedules/tile/resources/precision.h"
#include "schedules/tile/resources/registers.h"
#include "schedules/tile/resources/scan_levels.h"
#include "schedules/tile/resources/tensor_map.h"

namespace tw::autoscheduler {
namespace {

using namespace tile;

/// Addresses cost far more to work out than loop bounds, so they are sampled at fewer points.
constexpr std::size_t kTiles = 32;
constexpr std::size_t kPointsOfATransfer = 2;
constexpr int kMostBlocks = 32;  // On one multiprocessor.

/// Tiles from all over the grid. With each come its mirror image and the neighbours of both, so
/// that the mean is exact for work that grows along an axis, in any of the grid's orders.
Values some_tiles(std::int64_t count) {
  constexpr double kGolden = 0.618034;
  Values tiles(kTiles);
  for (std::size_t n = 0; n < kTiles; ++n) {
    const std::size_t group = n % (kTiles / 4);
    const std::size_t form = n / (kTiles / 4);
    const double share = std::fmod(kGolden * static_cast<double>(group + 1), 1);
    const auto tile = static_cast<std::int64_t>(share * number(count)) ^ (form < 2 ? 0 : 1);
    tiles[n] = std::clamp<std::int64_t>(form % 2 == 0 ? tile : count - 1 - tile, 0, count - 1);
  }
  return tiles;
}

class Walker {
 public:
  Walker(const Kernel& kernel, const std::map<std::string, std::int64_t>& sizes, Usage& usage)
      : kernel_(kernel),
        usage_(usage),
        scope_(kernel, sizes, some_tiles(ir::evaluate(kernel.work, sizes))),
        dram_(kernel, sizes),
        precision_(kernel) {}

  void run() {
    walk_tile(kernel_.body);
    for (const auto& [tile, fills] : fills_) {
      const double slots = std::max(kernel_.tiles.at(tile).slots, 2);
      if (fills / slots <= usage_.fills / usage_.slots) continue;
      usage_.fills = fills;
      usage_.slots = slots;
    }
    dram_.add_to(usage_);
  }

 private:
  /// Walks the operations on one tile, and notes which of them belong to the main loop.
  void walk_tile(const Block& block) {
    const auto is_main = [&](const Op& outer) {
      return any_within(outer, [&](const Op& op) {
        return std::holds_alternative<Multiply>(op) || runs_ahead(op);
      });
    };
    const auto first = std::ranges::find_if(block, is_main);
    const auto end = std::ranges::find_if(block.rbegin(), block.rend(), is_main).base();
    for (auto op = block.begin(); op != block.end(); ++op) {
      is_in_loop_ = first <= op && op < end;
      if (op == end) is_multiplying_ = false;
      pass_ = &*op;
      walk(*op);
    }
  }

  void walk(const Block& block) {
    for (const Op& op : block) walk(op);
  }

  void walk(const Op& op) {
    if (!loading_.empty() && blocks_in(op).empty() && needs_a_load(op)) {
      tally()[Unit::load_waits] += std::min(scope_.serial_visits(), loads_begun_);
      loading_.clear();
    }
    const bool was_ahead = std::exchange(is_ahead_, is_ahead_ || runs_ahead(op));
    match(op, [&](const auto& kind) { count(kind); });
    is_ahead_ = was_ahead;
  }

  [[nodiscard]] bool runs_ahead(const Op& op) const {
    const auto* stage = std::get_if<Stage>(&op);
    return stage != nullptr && kernel_.tiles.at(stage->tile).slots > 1;
  }

  [[nodiscard]] bool needs_a_load(const Op& op) const {
    const auto is_loading = [&](const std::string& tile) { return loading_.contains(tile); };
    return std::ranges::any_of(effects_of(op).reads, is_loading);
  }

  [[nodiscard]] Tally& tally() {
    if (is_ahead_) return usage_.ahead;
    return is_multiplying_ ? usage_.overlapped : is_in_loop_ ? usage_.in_loop : usage_.outside;
  }

  [[nodiscard]] double warps() const { return is_producer_ ? 4 : usage_.warps; }

  /// Counts work that every thread does once here.
  void by_each_thread(const Tally& work) {
    tally().add(work, warps() * scope_.visits());
    usage_.code += scope_.copies() * (work[Unit::arithmetic] + work[Unit::indexing]);
  }

  void by_each_thread(Unit unit, double amount) {
    Tally work;
    work[unit] = amount;
    by_each_thread(work);
  }

  void count_indexing(const ir::Index& offset, const Conditions& mask, const Domain& domain) {
    for (const IndexWork& work : indexing_for(offset, mask, domain)) {
      tally()[work.unit] += work.instructions * warps() * scope_.visits_of(work.value);
      usage_.code += work.instructions;
    }
  }

  /// Counts the transfer, and returns what it needs at one visit.
  Tally count_transfer(const Transfer& transfer, bool is_store, bool uses_cache) {
    const std::string& memory = transfer.access().memory;
    const bool is_global = kernel_.buffers.contains(memory);
    const std::vector<std::size_t> points = scope_.some_points(is_global ? kPointsOfATransfer : 1);
    const std::optional<Samples> earlier =
        uses_cache && is_global ? scope_.one_iteration_earlier() : std::nullopt;
    const double share = 1 / number(std::ssize(points));
    Transfer::Touched mean;
    for (const std::size_t point : points) {
      Transfer::Sectors none;
      Transfer::Sectors& cached = uses_cache ? cached_[{memory, point}] : none;
      if (earlier) (void)transfer.at(*earlier, point, cached);
      const Transfer::Touched touched = transfer.at(scope_.samples(), point, cached);
      mean.tally.add(touched.tally, share);
      mean.sectors += share * touched.sectors;
      mean.bytes += share * touched.bytes;
      mean.active += share * touched.active;
    }
    tally().add(mean.tally, scope_.visits());
    usage_.code += scope_.copies() * mean.tally[Unit::accesses] / warps();
    if (uses_cache) usage_.working_set = std::max(usage_.working_set, kSectorBytes * mean.sectors);
    if (is_global && is_store) dram_.write(transfer, mean, scope_.visits());
    if (is_global && !is_store) dram_.read(transfer, mean, scope_.visits(), pass_);
    return mean.tally;
  }

  void count(const Copy& copy) {
    const bool is_by_tma = copy.engine == Engine::tensor;
    const Transfer transfer(kernel_, copy);
    const Tally once = count_transfer(transfer, false, !is_by_tma);
    const Tile& to = kernel_.tiles.at(copy.to);
    if (is_by_tma) {
      const TensorCopy plan = *plan_tensor_load(kernel_, copy);
      const double own = plan.multicast ? 1.0 / kernel_.cluster : 1;
      const double rows = number(elements_of(copy.domain.dims)) / plan.map.box.front();
      tally()[plan.map.im2col ? Unit::window_rows : Unit::box_rows] += own * rows * scope_.visits();
      tally()[Unit::shared_sectors] += (1 - own) * once[Unit::load_sectors] * scope_.visits();
    } else {
      count_indexing(transfer.offset(), copy.from.mask, transfer.instructions());
    }
    if (copy.engine == Engine::async)
      tally()[Unit::async_bytes] += transfer.bytes() * scope_.visits();
    if (!kernel_.buffers.contains(copy.from.memory)) return;
    if (is_ahead_ && (copy.engine != Engine::threads || !is_producer_)) {
      fills_[copy.to] += scope_.visits();
      return;
    }
    loading_.insert(copy.to);
    loads_begun_ = scope_.serial_visits();
    if (to.space == Space::registers) {
      tally()[Unit::load_registers] += number(registers_of(to)) * scope_.visits();
    }
  }

  void count(const Store& store) {
    const Transfer transfer(kernel_, store);
    const Tally once = count_transfer(transfer, true, false);
    if (store.atomic) count_atomic(store, once);
    by_each_thread(arithmetic_for({store.value}, store.domain, precision_));
    if (store.engine != Engine::tensor) {
      count_indexing(transfer.offset(), store.to.mask, transfer.instructions());
    }
    const int bytes = ir::bytes_of(type_of(kernel_, store.to.memory));
    const double registers = tile::count(store.domain.layout->offset);
    if (bytes < 4) by_each_thread(Unit::arithmetic, registers / 2);
    if (!store.through.empty()) by_each_thread(Unit::wavefronts, 2 * registers * bytes / 4);
  }

  /// What an atomic costs beyond a store, which takes `once`.
  void count_atomic(const Store& store, const Tally& once) {
    // The L2 cache also reads each sector.
    tally()[Unit::load_sectors] += once[Unit::store_sectors] * scope_.visits();
    if (!lanes_may_collide(kernel_, store)) return;
    // A vote and a sum each take five rounds, with four shuffles between them.
    constexpr double kRounds = 5;
    by_each_thread(Unit::accesses, 4 * kRounds);
    by_each_thread(Unit::arithmetic, 10 * kRounds + 3 * tile::count(store.domain.layout->offset));
    tally()[Unit::shuffles] += 2 * kRounds * scope_.visits();
  }

  void count(const Map& map) {
    if (const std::optional<Pair> pair = in_pairs(kernel_, map)) return count(*pair, map.domain);
    by_each_thread(arithmetic_for({map.value}, map.domain, precision_));
  }

  /// A field takes a shift and a mask. What both elements share, many pairs share too.
  void count(const Pair& pair, const Domain& domain) {
    for (const Pair& operand : pair.operands) count(operand, domain);
    if (pair.kind == Pair::Kind::both) return;
    const double each = pair.kind == Pair::Kind::field ? 2 : 1;
    by_each_thread(Unit::arithmetic, each * tile::count(domain.layout->offset) / 2);
    if (pair.kind == Pair::Kind::each)
      by_each_thread(arithmetic_for({pair.value}, domain, precision_));
  }

  /// The combiner of the reduction into `tiles`, applied to those tiles and `values`.
  [[nodiscard]] std::vector<Expr> combined(const ir::Combiner& combiner,
                                           const std::vector<std::string>& tiles,
                                           const Domain& domain,
                                           const std::vector<Expr>& values) const {
    std::vector<Expr> partial;
    for (const std::string& tile : tiles) {
      const Type type = ir::arithmetic_type(kernel_.tiles.at(tile).type);
      partial.push_back(ir::make_read(type, {tile, 0, indices_of(domain.dims)}));
    }
    return ir::combine(combiner, partial, values.empty() ? partial : values);
  }

  void count(const Reduce& reduce) {
    by_each_thread(
        arithmetic_for(combined(reduce.combiner, reduce.into, reduce.domain, reduce.values),
                       reduce.domain, precision_));
    count_indexing(0, reduce.mask, reduce.domain);
  }

  void count(const Merge& merge) {
    const Domain one{.layout = Layout{}};
    Tally round = arithmetic_for(combined(merge.combiner, merge.tiles, one, {}), one, precision_);
    round[Unit::accesses] = round[Unit::wavefronts] = number(std::ssize(merge.tiles));
    const double rounds = number(std::ssize(merge.lane_masks));
    Tally all;
    all.add(round, rounds * tile::count(kernel_.tiles.at(merge.tiles.front()).layout->offset));
    by_each_thread(all);
    tally()[Unit::shuffles] += rounds * scope_.visits();
  }

  void count(const Scan& scan) {
    by_each_thread(arithmetic_for(scan.values, scan.domain, precision_));
    const Domain one{.layout = Layout{}};
    const Tally merge =
        arithmetic_for(combined(scan.combiner, scan.into, one, {}), one, precision_);
    const double words = sched::words_of(scan.combiner);
    Tally work;
    for (const ScanLevel& level : tree_of(scan).levels) {
      const bool shuffles = level.kind == ScanLevel::Kind::lanes;
      const bool shares = level.kind == ScanLevel::Kind::warps;
      const double rounds = shuffles ? std::log2(level.size) : shares ? level.size : 0;
      work.add(merge, level.items * (2 + (shuffles ? 2 : 1) * rounds));
      work[Unit::arithmetic] += level.items * rounds * words * (shuffles ? 3 : 1);
      for (const Unit unit : {Unit::accesses, Unit::wavefronts})
        work[unit] += level.items * rounds * words;
      if (shuffles) tally()[Unit::shuffles] += rounds * scope_.visits();
      if (shares) tally()[Unit::barriers] += scope_.visits();
    }
    by_each_thread(work);
    if (!scan.lookback) return;
    // A warp waits for the earlier blocks' loads and then for their totals, row after row.
    const Symbols& dims = scan.domain.dims;
    const double rows = number(elements_of({dims.begin(), dims.begin() + scan.kept}));
    tally()[Unit::load_waits] += (1 + std::ceil(rows / warps())) * scope_.visits();
    tally()[Unit::load_sectors] += rows * words * kWarpSize * scope_.visits();
    tally()[Unit::barriers] += 2 * scope_.visits();
  }

  void count(const Ticket& ticket) {
    count(Let{ticket.variable, block_symbol(kernel_)});
    tally()[Unit::load_waits] += scope_.visits();
  }

  void count(const Multiply& multiply) {
    const MatrixShape& shape = multiply.shape;
    const bool is_asynchronous = shape.instruction->asynchronous;
    const double units = shape.row_units * shape.column_units;
    const double depth_bytes = shape.depth * ir::bytes_of(shape.type);
    const double down = number(shape.unit_rows) / shape.instruction_rows();
    const double across = number(shape.unit_columns) / shape.instruction_columns();
    // Each wgmma reads both of its operands anew. A warp that uses mma loads each fragment once.
    const double rows = multiply.a.format ? shape.unit_rows * (is_asynchronous ? across : 1) : 0;
    const double columns = shape.unit_columns * (is_asynchronous ? down : 1);
    Tally once;
    once[Unit::tensor_flops] = depth_bytes * shape.rows() * shape.columns();
    once[Unit::operand_bytes] = units * (rows + columns) * depth_bytes;
    once[Unit::products] = warps() * down * across * depth_bytes / kDepthBytes;
    usage_.in_loop.add(once, scope_.visits());
    is_multiplying_ = is_asynchronous;
    loading_.clear();
  }

  void count(const Sync& sync) {
    using enum Sync::Kind;
    const auto wait = [&](Unit unit) { tally()[unit] += scope_.visits(); };
    if (sync.kind == barrier) wait(Unit::barriers);
    if (sync.kind == cluster_barrier || sync.kind == cluster_meeting) wait(Unit::cluster_barriers);
    if (sync.kind == await_slot || sync.kind == acquire) wait(Unit::handovers);
    if (sync.kind == await_products && sync.value == 0) {
      usage_.in_loop[Unit::drains] += scope_.visits();
      is_multiplying_ = false;
    }
  }

  void count(const Loop& loop) {
    scope_.inside(loop, [&] {
      if (loop.variable == kernel_.turn) return walk_tile(loop.body);
      if (!loop.unrolled) by_each_thread(Unit::indexing, 3);
      walk(loop.body);
    });
    // By the end of a loop over a long row, its first sectors have left the L1 cache.
    if (!loop.unrolled) cached_.clear();
  }

  void count(const If& branch) {
    const bool was_multiplying = is_multiplying_;
    scope_.where(branch.when, true, [&] { walk(branch.body); });
    if (branch.otherwise.empty()) return;
    is_multiplying_ = was_multiplying;
    scope_.where(branch.when, false, [&] { walk(branch.otherwise); });
  }

  void count(const Let& let) {
    scope_.define(let.variable, let.typical.value_or(let.value));
    dram_.define(let);
    if (!is_producer_) count_indexing(let.value, {}, {.layout = Layout{}});
  }

  void count(const Stage& stage) { walk(stage.body); }

  void count(const Roles& roles) {
    is_producer_ = is_ahead_ = true;
    walk_tile(roles.producer);
    is_producer_ = is_ahead_ = false;
    walk_tile(roles.consumer);
  }

  void count(const auto& /*negligible*/) {}

  const Kernel& kernel_;
  Usage& usage_;
  Scope scope_;
  DramTraffic dram_;
  Precision precision_;

  // Where in the program the walk is.
  bool is_producer_ = false;
  bool is_ahead_ = false;
  bool is_in_loop_ = false;
  bool is_multiplying_ = false;
  const Op* pass_ = nullptr;  ///< The enclosing operation at the top level of a tile's program.

  std::set<std::string> loading_;        ///< The tiles whose loads no operation has waited for yet.
  double loads_begun_ = 0;               ///< How often a tile reaches the last of those loads.
  std::map<std::string, double> fills_;  ///< How often each pipelined tile is filled.
  std::map<std::pair<std::string, std::size_t>, Transfer::Sectors>
      cached_;  ///< By buffer and point.
};

}  // namespace

Usage usage_of(const Kernel& kernel, const std::map<std::string, std::int64_t>& sizes) {
  Usage usage{
      .tiles = number(ir::evaluate(kernel.work, sizes) * kernel.cluster),
      .warps = number(kernel.team) / kWarpSize,
      .teams = number(kernel.teams()),
      .threads = number(kernel.threads()),
      .cluster = number(kernel.cluster),
      .live_registers = number(live_registers(kernel, kernel.body)),
      .register_limit = number(register_limit(kernel)),
      .most_blocks = number(kernel.turn ? resident_blocks(kernel)
                                        : std::min(resident_blocks(kernel, 1), kMostBlocks)),
      .has_producer = kernel.specialization.has_value(),
      .is_persistent = kernel.turn.has_value()};
  if (usage.tiles > 0) Walker(kernel, sizes, usage).run();
  return usage;
}

}  // namespace tw::autoscheduler
