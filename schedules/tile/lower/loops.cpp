#include "schedules/tile/lower/loops.h"

#include <algorithm>

#include "dsl/transforms/reads.h"
#include "schedules/tile/ir/walk.h"
#include "schedules/tile/lower/builder.h"
#include "schedules/tile/lower/cumulative.h"
#include "schedules/tile/lower/gathered_operands.h"
#include "schedules/tile/lower/masks.h"
#include "schedules/tile/lower/operands.h"
#include "schedules/tile/lower/product_sums.h"
#include "schedules/tile/lower/scalar_reads.h"
#include "schedules/tile/lower/scan_state.h"
#include "schedules/tile/lower/staging.h"
#include "schedules/tile/lower/stores.h"

namespace tw::tile {
namespace {

using Group = std::vector<const Nest*>;

/// How many of the nest's loops lie outside its reduction. The accumulator is initialised and
/// finished at that depth.
std::size_t reduction_level(const Nest& nest) {
  return std::ranges::count_if(nest.iteration.loops,
                               [](auto& loop) { return !loop.leaf->reduces; });
}

bool reads(const Nest& consumer, const Nest& producer) {
  std::vector<Expr> values = consumer.values;
  for (const StagedOperand& operand : consumer.staged) values.push_back(operand.value);
  if (consumer.repair) values.push_back(consumer.repair);
  if (consumer.carried) values.push_back(consumer.carried);
  return std::ranges::any_of(producer.tiles, [&](const std::string& tile) {
    return std::ranges::any_of(values,
                               [&](auto& value) { return !ir::reads_of(value, tile).empty(); });
  });
}

bool rolls(const Nest* nest) { return nest->schedule->roll.has_value(); }

class LoopBuilder {
 public:
  LoopBuilder(const sched::Scheduled& scheduled, const std::vector<Nest>& nests, Kernel& kernel)
      : scheduled_(scheduled),
        nests_(nests),
        kernel_(kernel),
        builder_(kernel),
        operands_(nests, kernel),
        sums_(kernel, builder_, operands_),
        scans_(kernel, builder_) {}

  Block run() {
    enter({});
    Block one_tile = builder_.close();
    lift_checks(one_tile, kernel_);
    return one_tile;
  }

 private:
  /// Builds the Funcs that are computed directly inside the loop `place`, producers first. One step
  /// of each of the `rolling` reductions is built among them, at its place in that order.
  void enter(const std::optional<Symbol>& place, const Group& rolling = {}) {
    operands_.build_stages(place, builder_);
    Group waiting;
    for (const Nest& nest : nests_) {
      if (nest.place() == place || std::ranges::count(rolling, &nest) != 0)
        waiting.push_back(&nest);
    }
    while (!waiting.empty()) {
      if (std::ranges::count(rolling, waiting.front()) != 0) {
        roll(*waiting.front());
        waiting.erase(waiting.begin());
        continue;
      }
      const auto ready = std::ranges::find_if(
          waiting, [&](const Nest* nest) { return is_ready(group_of(*nest), waiting); });
      ir::expect(ready != waiting.end(), "Funcs at one site do not need each other");
      const Group group = group_of(**ready);
      descend(group, 0);
      std::erase_if(waiting,
                    [&](const Nest* nest) { return std::ranges::count(group, nest) != 0; });
    }
  }

  [[nodiscard]] Group group_of(const Nest& member) const {
    const auto leader = [](const Nest& nest) {
      if (nest.schedule->roll) return nest.schedule->roll->leader;
      return nest.schedule->with ? nest.schedule->with->func : nest.name();
    };
    Group group;
    for (const Nest& nest : nests_) {
      if (leader(nest) == leader(member)) group.push_back(&nest);
    }
    return group;
  }

  /// Whether `consumer` reads `producer`, directly or through other Funcs of the kernel.
  [[nodiscard]] bool needs(const Nest& consumer, const Nest& producer) const {
    return std::ranges::any_of(nests_, [&](const Nest& nest) {
      return reads(consumer, nest) &&

             (&nest == &producer || needs(nest, producer));
    });
  }

  /// Whether `group` reads no other Func that is still `waiting`. Producers come first, so the
  /// first waiting Func is ready, unless it shares its loops with a later Func.
  [[nodiscard]] bool is_ready(const Group& group, const Group& waiting) const {
    if (group.size() == 1 && group.front() == waiting.front()) return true;
    return std::ranges::none_of(waiting, [&](const Nest* other) {
      return std::ranges::any_of(group, [&](const Nest* nest) { return needs(*nest, *other); }) &&
             std::ranges::count(group, other) == 0;
    });
  }

  /// Builds the nests of `group`, given that their outer `level` shared loops are already open.
  void descend(const Group& group, std::size_t level) {
    for (const Nest* nest : group) {
      operands_.build_computed(*nest, level, builder_);
      if (ir::reduces_axes(*nest->definition) && reduction_level(*nest) == level) start(*nest);
    }
    Group rest = group;
    while (!rest.empty()) {
      const Nest& first = *rest.front();
      if (first.iteration.loops.size() == level) {
        compute(first);
        rest.erase(rest.begin());
        continue;
      }
      const Level& loop = first.iteration.loops[level];
      const auto apart = std::ranges::stable_partition(rest, [&](const Nest* nest) {
        const std::vector<Level>& loops = nest->iteration.loops;
        return loops.size() > level && loops[level].variable == loop.variable;
      });
      run_loop(loop, {rest.begin(), apart.begin()}, level);
      rest.erase(rest.begin(), apart.begin());
    }
    for (const Nest* nest : group) {
      if (ir::reduces_axes(*nest->definition) && reduction_level(*nest) == level) finish(*nest);
    }
  }

  void run_loop(const Level& level, const Group& group, std::size_t depth) {
    const Symbol& variable = level.variable;
    if (takes_steps(group, level)) return run_steps(level, group, depth);
    const bool runs_once = variable.extent() == 1;
    if (!runs_once) builder_.open(variable);
    if (std::ranges::any_of(group, rolls) && depth + 1 == group.front()->iteration.loops.size()) {
      enter(variable, group);
    } else {
      enter(variable);
      descend(group, depth + 1);
    }
    if (runs_once) return;
    Loop loop{.variable = variable,
              .end = variable.extent(),
              .unrolled = level.leaf->unrolled,
              .body = builder_.close()};
    // A cumulative Func needs every tile, even those that its reader has no use for.
    const ScanWalk* walk = walk_along(nests_, variable);
    if (walk == nullptr) skip_dead_tiles(loop, group, depth, kernel_, builder_);
    if (walk != nullptr && walk->reverse) reverse_loop(loop, kernel_);
    builder_.add(std::move(loop));
  }

  /// Builds the innermost time loop of a scan. The loop gets a scope even if it has one step, so
  /// that a value loaded from the state is not reused after the state has changed.
  void run_steps(const Level& level, const Group& group, std::size_t depth) {
    builder_.open(level.variable);
    enter(level.variable);
    descend(group, depth + 1);
    const Index count = scans_.advance(group, level);
    Block body = builder_.close();
    builder_.add(Loop{.variable = level.variable,
                      .end = count,
                      .unrolled = level.leaf->unrolled,
                      .body = std::move(body)});
    scans_.flush(level.variable);
  }

  [[nodiscard]] bool follows_steps(const Nest& nest) const {
    const std::vector<Level>& loops = nest.iteration.loops;
    return !nest.carried && !loops.empty() && takes_steps(group_of(nest), loops.back());
  }

  /// Whether the running result of a rolling reduction is read inside its own loop, as the running
  /// maximum of an online softmax is.
  [[nodiscard]] bool is_read_running(const Nest& nest) const {
    if (!rolls(&nest)) return false;
    const std::string& loop = nest.iteration.loops.back().variable.name();
    return std::ranges::any_of(nests_, [&](const Nest& reader) {
      const int innermost = static_cast<int>(reader.iteration.loops.size());
      return position_of(scope_at(reader, innermost), loop) >= 0 && reads(reader, nest);
    });
  }

  /// Builds one step of a rolling reduction: rescales the accumulator if needed, then adds a tile.
  void roll(const Nest& nest) {
    const Symbols& dims = nest.iteration.dims;
    if (!nest.before.empty()) put(nest, nest.before, totals_of(nest).front());
    if (nest.repair) {
      const Expr factor = builder_.hold(builder_.load(nest.repair, dims, nest.wanted), dims,
                                        nest.name() + "_repair");
      for (const std::string& tile : partials_.at(&nest)) {
        const Expr running = read_tile(kernel_, tile, dims);
        builder_.add(
            Map{{dims}, tile, ir::make_apply(running->type, ir::Op::mul, {running, factor})});
      }
    }
    descend({&nest}, nest.iteration.loops.size());
    if (!is_read_running(nest)) return;
    const ir::Combiner& combiner = nest.definition->reduction->combiner;
    ir::expect(combiner.kind == ir::Combiner::Kind::max || combiner.kind == ir::Combiner::Kind::min,
               "merging a running result again does not change it");
    builder_.add(Merge{partials_.at(&nest), combiner});
    if (!stays_in_registers(nest)) deliver(nest, totals_of(nest));
  }

  [[nodiscard]] bool stays_in_registers(const Nest& nest) const {
    return !nest.tiles.empty() && kernel_.tiles.at(nest.tiles.front()).space == Space::registers;
  }

  void start(const Nest& nest) {
    if (nest.carried) return;  // A scan's state is initialised by its carrier.
    const Symbols& dims = nest.iteration.dims;
    const ir::Combiner& combiner = nest.definition->reduction->combiner;
    std::vector<std::string>& partial = partials_[&nest];
    if (stays_in_registers(nest)) partial = nest.tiles;
    while (partial.size() < combiner.identity.size()) {
      partial.push_back(kernel_.add_tile(
          nest.name() + "_partial",
          {.type = combiner.identity[partial.size()]->type, .shape = shape_of(dims)}));
    }
    for (std::size_t n = 0; n < partial.size(); ++n) {
      const Expr first = nest.product ? first_sums(nest, kernel_, builder_) : combiner.identity[n];
      builder_.add(Map{.domain = {dims}, .to = partial[n], .value = first});
    }
    if (nest.product) sums_.start(nest, partial.front());
  }

  void compute(const Nest& nest) {
    if (nest.product) return sums_.add_step(nest);
    const Iteration& iteration = nest.iteration;
    const Symbols dims = joined(iteration.dims, iteration.reduced);
    if (ir::reduces_axes(*nest.definition) && !nest.carried) {
      Reduce reduce{.domain = {dims},
                    .into = partials_.at(&nest),
                    .combiner = nest.definition->reduction->combiner,
                    .mask = iteration.counted};
      reduce.values =
          builder_.load_terms(nest.values, reduce.combiner, dims, nest.wanted, reduce.mask);
      return builder_.add(std::move(reduce));
    }
    std::vector<Expr> values;
    values.reserve(nest.values.size());
    for (const Expr& value : nest.values) {
      values.push_back(builder_.load(value, dims, joined(nest.wanted, iteration.counted)));
    }
    if (nest.carried) return scans_.prepare(nest, values.front());
    deliver(nest, nest.walk ? add_scan(nest, values, kernel_, builder_) : values);
  }

  void finish(const Nest& nest) {
    if (nest.carried) return deliver(nest, {builder_.load(nest.carried, nest.iteration.dims, {})});
    if (nest.product) {
      sums_.finish(nest, partials_.at(&nest).front());
    } else if (!is_read_running(nest)) {
      builder_.add(Merge{partials_.at(&nest), nest.definition->reduction->combiner});
    }
    if (!stays_in_registers(nest)) return deliver(nest, totals_of(nest));
    if (nest.schedule->is_stored_too) store(nest, totals_of(nest));
  }

  [[nodiscard]] std::vector<Expr> totals_of(const Nest& nest) const {
    std::vector<Expr> totals;
    for (const std::string& tile : partials_.at(&nest)) {
      totals.push_back(read_tile(kernel_, tile, nest.iteration.dims));
    }
    return totals;
  }

  /// Writes finished values to the nest's tiles and to its global buffers, whichever it has.
  void deliver(const Nest& nest, const std::vector<Expr>& values) {
    for (std::size_t n = 0; n < nest.tiles.size(); ++n) put(nest, nest.tiles[n], values[n]);
    if (nest.tiles.empty()) return store(nest, values);
    if (!nest.schedule->is_stored_too) return;
    std::vector<Expr> held = values;
    for (std::size_t n = 0; n < held.size() && stays_in_registers(nest); ++n) {
      held[n] = read_tile(kernel_, nest.tiles[n], nest.iteration.dims);
    }
    store(nest, held);
  }

  /// Writes finished values to the nest's global buffers.
  void store(const Nest& nest, const std::vector<Expr>& values) {
    // A scan may hold its steps' stores back, but not those whose addresses are loaded at each
    // step.
    const bool may_wait = follows_steps(nest) && nest.schedule->writes_into.empty();
    for (Store& op : stores_of(scheduled_, nest, values, builder_)) {
      may_wait ? scans_.store(nest, std::move(op)) : builder_.add(std::move(op));
    }
  }

  void put(const Nest& nest, const std::string& tile, const Expr& value) {
    const Domain domain{nest.iteration.dims};
    if (stays_in_registers(nest)) {
      builder_.add(Map{domain, tile, value});
    } else {
      builder_.add(Store{domain, {tile, nest.local, nest.iteration.inside}, value});
    }
  }

  const sched::Scheduled& scheduled_;
  const std::vector<Nest>& nests_;
  Kernel& kernel_;
  Builder builder_;
  Operands operands_;
  ProductSums sums_;
  ScanSteps scans_;
  std::map<const Nest*, std::vector<std::string>> partials_;
};

}  // namespace

Block build_loops(const sched::Scheduled& scheduled, const std::vector<Nest>& nests,
                  Kernel& kernel) {
  return LoopBuilder(scheduled, nests, kernel).run();
}

}  // namespace tw::tile
