#include "schedules/tile/loops.h"

#include <fmt/core.h>

#include <algorithm>

#include "schedules/tile/builder.h"
#include "schedules/tile/operands.h"
#include "schedules/tile/staging.h"
#include "schedules/tile/walk.h"

namespace tw::tile {
namespace {

using Group = std::vector<const Nest*>;

/// The level at which a reduction starts and ends.
std::size_t reduction_level(const Nest& nest) {
  return std::ranges::count_if(nest.iteration.loops,
                               [](auto& loop) { return !loop.leaf->reduces; });
}

class LoopBuilder {
 public:
  LoopBuilder(const ir::Program& program, const std::vector<Nest>& nests, Kernel& kernel)
      : program_(program),
        nests_(nests),
        kernel_(kernel),
        builder_(kernel),
        operands_(nests, kernel) {}

  Block run() {
    enter({});
    return builder_.close();
  }

 private:
  /// Builds all that is placed directly inside the loop `place`.
  void enter(const std::optional<Symbol>& place) {
    operands_.build_stages(place, builder_);
    Group waiting;
    for (const Nest& nest : nests_) {
      if (nest.place == place) waiting.push_back(&nest);
    }
    while (!waiting.empty()) {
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
    std::vector<Expr> values = consumer.values;
    for (const StagedOperand& operand : consumer.staged) values.push_back(operand.value);
    const auto is_read = [&](const std::string& tile) {
      return std::ranges::any_of(values,
                                 [&](auto& value) { return !reads_of(value, tile).empty(); });
    };
    return std::ranges::any_of(nests_, [&](const Nest& nest) {
      return std::ranges::any_of(nest.tiles, is_read) &&
             (&nest == &producer || needs(nest, producer));
    });
  }

  /// The first of `waiting` is always ready, unless it shares its loops with a later one.
  [[nodiscard]] bool is_ready(const Group& group, const Group& waiting) const {
    if (group.size() == 1 && group.front() == waiting.front()) return true;
    return std::ranges::none_of(waiting, [&](const Nest* other) {
      return std::ranges::any_of(group, [&](const Nest* nest) { return needs(*nest, *other); });
    });
  }

  /// Builds the nests of `group` from inside the `level` loops that they share.
  void descend(const Group& group, std::size_t level) {
    for (const Nest* nest : group) {
      operands_.build_computed(*nest, level, builder_);
      if (nest->definition->reduction && reduction_level(*nest) == level) start(*nest);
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
      if (nest->definition->reduction && reduction_level(*nest) == level) finish(*nest);
    }
  }

  void run_loop(const Level& loop, const Group& group, std::size_t level) {
    const bool runs_once = loop.variable.extent() == 1;
    if (!runs_once) builder_.open(loop.variable);
    enter(loop.variable);
    descend(group, level + 1);
    if (runs_once) return;
    Block body = builder_.close();
    builder_.add(Loop{.variable = loop.variable,
                      .end = loop.variable.extent(),
                      .unrolled = loop.leaf->unrolled,
                      .body = std::move(body)});
  }

  [[nodiscard]] bool stays_in_registers(const Nest& nest) const {
    return !nest.tiles.empty() && kernel_.tiles.at(nest.tiles.front()).space == Space::registers;
  }

  void start(const Nest& nest) {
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
      builder_.add(Map{.domain = {dims}, .to = partial[n], .value = combiner.identity[n]});
    }
  }

  void compute(const Nest& nest) {
    if (nest.product) {
      builder_.add(operands_.multiply(nest, partials_.at(&nest).front()));
      return;
    }
    const Iteration& iteration = nest.iteration;
    const Symbols dims = joined(iteration.dims, iteration.reduced);
    std::vector<Expr> values;
    values.reserve(nest.values.size());
    for (const Expr& value : nest.values) {
      values.push_back(builder_.load(value, dims, joined(nest.wanted, iteration.counted)));
    }
    if (!nest.definition->reduction) {
      deliver(nest, values);
      return;
    }

    builder_.add(Reduce{.domain = {dims},
                        .into = partials_.at(&nest),
                        .values = values,
                        .combiner = nest.definition->reduction->combiner,
                        .mask = iteration.counted});
  }

  void finish(const Nest& nest) {
    const std::vector<std::string>& tiles = partials_.at(&nest);
    if (!nest.product) builder_.add(Merge{tiles, nest.definition->reduction->combiner});
    if (stays_in_registers(nest)) return;
    std::vector<Expr> totals;
    totals.reserve(tiles.size());
    for (const std::string& tile : tiles)
      totals.push_back(read_tile(kernel_, tile, nest.iteration.dims));
    deliver(nest, totals);
  }

  /// Puts finished values where the nest's readers look for them.
  void deliver(const Nest& nest, const std::vector<Expr>& values) {
    const Domain domain{nest.iteration.dims};
    for (std::size_t n = 0; n < values.size(); ++n) {
      if (stays_in_registers(nest)) {
        builder_.add(Map{domain, nest.tiles[n], values[n]});
      } else if (!nest.tiles.empty()) {
        builder_.add(Store{domain, {nest.tiles[n], nest.local, nest.iteration.inside}, values[n]});
      } else {
        Access to = destination(nest, static_cast<int>(n));
        builder_.add(Store{domain, std::move(to), values[n]});
      }
    }
  }

  Access destination(const Nest& nest, int component) {
    const ir::Output* output = ir::find_output(program_, nest.name());
    Access to{sched::buffer_name(nest.name(), component), nest.position, nest.iteration.inside};
    if (output == nullptr || !output->update) return to;
    to.memory = output->update->input;
    for (std::size_t d = 0; d < to.indices.size(); ++d) {
      to.indices[d] =
          to.indices[d] + *as_index(builder_.load(ir::make_index_value(output->update->offsets[d]),
                                                  nest.iteration.dims, {}));
    }
    const Conditions fits = ir::unproved_bounds(to.indices, kernel_.buffers.at(to.memory).shape);
    builder_.check(
        fits, nest.iteration.dims, to.mask,
        located(nest.definition->where,
                fmt::format("the slice that {} updates leaves {}", nest.name(), to.memory)));
    append(to.mask, fits);
    return to;
  }

  const ir::Program& program_;
  const std::vector<Nest>& nests_;
  Kernel& kernel_;
  Builder builder_;
  Operands operands_;
  std::map<const Nest*, std::vector<std::string>> partials_;
};

}  // namespace

Block build_loops(const ir::Program& program, const std::vector<Nest>& nests, Kernel& kernel) {
  return LoopBuilder(program, nests, kernel).run();
}

}  // namespace tw::tile
