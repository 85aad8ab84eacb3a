#include "autoscheduler/analysis/chains.h"

#include <algorithm>
#include <array>

#include "autoscheduler/analysis/spread.h"
#include "schedules/analysis/prepared.h"
#include "schedules/analysis/products.h"
#include "schedules/rewrites/rolling/rolling.h"

namespace tw::autoscheduler {
namespace {

using AxisList = std::vector<Axis>;

bool moves_along(const std::vector<ir::Index>& indices, const AxisList& axes) {
  return std::ranges::any_of(axes, [&](const Axis& axis) {
    return std::ranges::any_of(indices, [&](auto& index) { return ir::uses(index, axis.name); });
  });
}

/// Whether neighbouring results of `work` read overlapping windows at `index`, as a convolution's
/// do.
bool slides(const Work& work, const ir::Index& index) {
  std::int64_t taps = 1;
  for (const Axis& axis : work.axes) {
    if (axis.reduces && ir::uses(index, axis.name)) taps = std::max(taps, axis.most);
  }
  return std::ranges::any_of(work.definition->axes, [&](const ir::Symbol& axis) {
    const std::optional<ir::Index> stride = ir::stride_along(index, axis);
    return ir::uses(index, axis.name()) && stride &&
           std::abs(stride->constant().value_or(taps)) < taps;
  });
}

double volume(const AxisList& axes, std::int64_t Axis::* extent = &Axis::extent) {
  double count = 1;
  for (const Axis& axis : axes) count *= number(axis.*extent);
  return count;
}

/// How many times larger a producer is than the chain's operands and result together. `extent`
/// picks the typical or the largest sizes.
double size_ratio(const Chain& chain, double depth, std::int64_t Axis::* extent) {
  const double rows = volume(chain.rows, extent);
  const double links = volume(chain.links, extent);
  return rows * links / ((rows + links) * (depth + volume(chain.columns, extent)));
}

/// The leader's axes that those of `func` stand for, if `func` reads a producer `at` the indices
/// that the leader has in `like`. Each must have one column, though the two may differ in length.
std::optional<std::vector<ir::Index>> position_beside(const ir::Definition& func,
                                                      const std::vector<ir::Index>& at,
                                                      const ir::Definition& leader,
                                                      const std::vector<ir::Index>& like) {
  const std::vector<ir::Symbol>& links = leader.reduction->axes;
  if (!std::ranges::equal(func.reduction->axes, links, {}, &ir::Symbol::extent,
                          &ir::Symbol::extent))
    return {};
  const auto dimension_in = [](const std::vector<ir::Index>& indices, const ir::Symbol& axis) {
    return std::ranges::find_if(indices, [&](auto& it) { return ir::uses(it, axis.name()); }) -
           indices.begin();
  };
  ir::Substitution names;
  for (std::size_t d = 0; d < links.size(); ++d) names[func.reduction->axes[d].name()] = links[d];
  std::vector<ir::Symbol> spare = leader.axes;
  std::vector<ir::Index> position;
  int columns = 0;
  for (const ir::Symbol& axis : func.axes) {
    if (axis.extent() == 1) {
      position.emplace_back(0);
      continue;
    }
    const bool is_column = dimension_in(at, axis) == std::ssize(at);
    const auto twin = std::ranges::find_if(spare, [&](const ir::Symbol& other) {
      return dimension_in(like, other) == dimension_in(at, axis) &&
             (is_column ? other.extent() != 1 : other.extent() == axis.extent());
    });
    if (twin == spare.end()) return {};
    names[axis.name()] = position.emplace_back(*twin);
    spare.erase(twin);
    columns += is_column ? 1 : 0;
  }
  const auto renamed = [&](const ir::Index& index) { return ir::substitute(index, names); };
  if (columns != 1 || !std::ranges::equal(at, like, {}, renamed)) return {};
  return position;
}

/// Where chains overlap, the one with the highest rank is kept. So the chain of attention's scores
/// and softmax wins over the chain of its projection and its scores.
struct Ranked {
  Chain chain;
  std::tuple<bool, bool, double> rank;
};

class ChainFinder {
 public:
  ChainFinder(const sched::Scheduled& scheduled, const Graph& graph,
              const std::map<std::string, Spread>& spreads)
      : scheduled_(scheduled),
        graph_(graph),
        spreads_(spreads),
        prepared_(sched::prepared_funcs(scheduled)) {}

  /// The chain in which `producer` is computed, without its epilogues.
  [[nodiscard]] std::optional<Ranked> around(const std::string& producer) const {
    Chain chain{.producers = {producer}};
    const Spread& spread = spreads_.at(producer);
    for (const std::string& reduction : spread.reductions) {
      if (chain.leader.empty() || graph_.elements(reduction) >= graph_.elements(chain.leader)) {
        chain.leader = reduction;
      }
    }
    chain.reductions = spread.reductions;
    chain.rolls =
        (chain.reductions.size() > 1 || !spread.gathers.empty()) && !pair_up(spread, chain);
    const std::optional<bool> has_weights = sort_axes(producer, chain);
    if (!has_weights) return {};
    const Work own = work_of(scheduled_, *graph_.func(producer));
    const double depth = own.terms();
    chain.has_short_operands =
        depth <= kMostColumnsAtOnce && std::ranges::all_of(own.reads, &Access::is_short);
    const double ratio = size_ratio(chain, depth, &Axis::extent);
    chain.is_quadratic = !*has_weights && size_ratio(chain, depth, &Axis::most) > kQuadraticRatio;
    if (!scheduled_.target.is_gpu() && !suits_cpu(chain)) return {};
    if (!may_pay(chain, *has_weights, ratio) || !gather_funcs(chain) || !place_funcs(chain))
      return {};
    const bool mixes = (chain.rolls || chain.reductions.size() > 1) && !chain.columns.empty();
    return Ranked{std::move(chain), {!*has_weights, mixes, ratio}};
  }

 private:
  static constexpr double kQuadraticRatio = 4;

  /// Whether the reductions are matmuls that need nothing of each other and read the producer
  /// alike, as dK and dV do. They can then share a loop with no `rolling`. Notes their positions.
  bool pair_up(const Spread& spread, Chain& chain) const {
    const ir::Definition& leader = *graph_.func(chain.leader);
    const auto reads_reduction = [&](const std::string& func) {
      return std::ranges::find_first_of(graph_.operands(func), chain.reductions) !=
             graph_.operands(func).end();
    };
    if (!scheduled_.target.is_gpu() || !spread.gathers.empty() ||
        std::ranges::any_of(graph_.with_those_between(chain.reductions), reads_reduction)) {
      return false;
    }
    std::map<std::string, std::vector<ir::Index>> positions;
    for (const std::string& name : chain.reductions) {
      const ir::Definition& func = *graph_.func(name);
      const auto at =
          position_beside(func, spread.indices.at(name), leader, spread.indices.at(chain.leader));
      if (!at || !sched::summed_factors(func, func.values.front())) return false;
      positions[name] = *at;
    }
    chain.positions = std::move(positions);
    return true;
  }

  /// Sorts the leader's axes by the reads that use them. Returns whether one side of the producer
  /// is made of weights. Returns nothing if the producer's reads are not reused as a matmul's are,
  /// or if the leader has columns and is no matmul.
  std::optional<bool> sort_axes(const std::string& producer, Chain& chain) const {
    const Work leader = work_of(scheduled_, *graph_.func(chain.leader));
    const Work own = work_of(scheduled_, *graph_.func(producer));
    const std::vector<ir::Index>& at = spreads_.at(producer).indices.at(chain.leader);
    const AxisList last = {leader.axes.back()};
    ir::Substitution as_read;
    for (std::size_t d = 0; d < at.size(); ++d) as_read[own.definition->axes[d].name()] = at[d];
    // The indices of the reads that move along the links, and of those that do not.
    std::array<std::vector<ir::Index>, 2> sides;
    std::array are_weights = {true, true};
    // The producer's reducing axes may have the names of the leader's axes.
    for (const ir::Symbol& axis : own.definition->reduction->axes) as_read[axis.name()] = 0;
    for (const ir::Read* read : reads_in(own.values)) {
      std::vector<ir::Index> indices = read->indices;
      for (ir::Index& index : indices) {
        if (slides(own, index)) return {};
        index = ir::substitute(index, as_read);
      }
      const std::size_t side = moves_along(indices, last) ? 0 : 1;
      sides.at(side).insert(sides.at(side).end(), indices.begin(), indices.end());
      are_weights.at(side) = are_weights.at(side) && prepared_.contains(read->tensor);
    }
    if (sides[0].empty() || sides[1].empty()) return {};
    for (const Axis& axis : leader.axes) {
      if (axis.most > 1 && !axis.reduces && !moves_along(at, {axis})) chain.columns.push_back(axis);
    }
    if (!chain.columns.empty() && !sched::summed_factors(*leader.definition, leader.values[0]))
      return {};
    for (const ir::Read* read : reads_in(leader.values)) {
      if (!moves_along(read->indices, last) || !moves_along(read->indices, chain.columns)) continue;
      sides[0].insert(sides[0].end(), read->indices.begin(), read->indices.end());
    }
    for (const Axis& axis : leader.axes) {
      if (!moves_along(at, {axis})) {
        if (axis.reduces && axis.most > 1) return {};
      } else if (!moves_along(sides[0], {axis})) {
        chain.rows.push_back(axis);
      } else {
        (axis.reduces ? chain.links : chain.batch).push_back(axis);
      }
    }
    const auto is_reread = [&](const ir::Index& index) {
      return moves_along({index}, chain.links) && moves_along({index}, chain.rows);
    };
    if (chain.links.empty() || std::ranges::any_of(at, is_reread)) return {};
    return are_weights[0] || are_weights[1];
  }

  /// Rules out the chains that cannot be faster fused. A chain's Funcs all go into one part, so a
  /// needless chain would join two parts that could be planned apart.
  static bool may_pay(const Chain& chain, bool has_weights, double ratio) {
    const bool sums_rows = std::ranges::any_of(chain.rows, &Axis::reduces);
    if (sums_rows && (chain.rolls || !chain.columns.empty())) return false;
    // A matmul's own tile can hold a short row whole, and reduce it in the epilogue.
    if (chain.columns.empty()) {
      return !chain.rows.empty() &&
             (sums_rows || volume(chain.links, &Axis::most) > kMostColumnsAtOnce);
    }
    if (volume(chain.columns, &Axis::most) > kMostColumnsAtOnce) {
      return chain.is_quadratic || (chain.rolls && !has_weights);
    }
    // If two layers are fused, every block loads all the weights of both. That pays only if the
    // tensor between the layers is large.
    return chain.rolls || (!chain.rows.empty() && (!has_weights || ratio >= 0.5));
  }

  /// The CPU's caches hold small producers anyway, so it fuses only attention and chains that save
  /// much memory. Its rolling loop has register tiles for the leader alone.
  [[nodiscard]] bool suits_cpu(const Chain& chain) const {
    const auto is_as_large = [&](const std::string& other) {
      return graph_.elements(other) == graph_.elements(chain.leader);
    };
    if (chain.columns.empty())
      return chain.is_quadratic && std::ranges::none_of(chain.rows, &Axis::reduces);
    return (chain.is_quadratic || chain.rolls) &&
           std::ranges::count_if(chain.reductions, is_as_large) == 1;
  }

  /// `func` as one of Chain::tables, if it is one. `at` holds the indices at which the leader reads
  /// it.
  [[nodiscard]] std::optional<Chain::Table> as_table(const Chain& chain, const std::string& func,
                                                     const std::vector<ir::Index>& at) const {
    const Names& readers = graph_.readers(func);
    const std::int64_t entries = graph_.func(func)->axes.back().extent().range().max;
    const std::vector<ir::Index> row(at.begin(), at.end() - 1);
    const auto is_followed = [&](const Axis& axis) { return moves_along(row, {axis}); };
    if (!scheduled_.target.is_gpu() || readers.size() != 1 || graph_.func(readers[0])->reduction ||
        graph_.elements(readers[0]) != graph_.elements(func) || entries > kMostColumnsAtOnce ||
        moves_along(row, chain.links) || !moves_along({at.back()}, chain.links) ||
        chain.rows.empty() || !std::ranges::all_of(chain.rows, is_followed)) {
      return std::nullopt;
    }
    return Chain::Table{func, readers[0], entries};
  }

  /// Adds the other producers and the tables that only the chain reads, and all the Funcs in
  /// between. Returns false if some other reduction lies in between, since that one needs a loop of
  /// its own.
  bool gather_funcs(Chain& chain) const {
    const Spread& first = spreads_.at(chain.producers.front());
    const auto is_member = [&](auto& func) {
      return std::ranges::count(chain.reductions, func) != 0;
    };
    const auto is_read_alike = [&](const auto& read) {
      return std::ranges::is_permutation(read.second, first.indices.at(read.first));
    };
    std::set<std::string> others;
    for (const std::string& reduction : chain.reductions) {
      for (const Access& read : work_of(scheduled_, *graph_.func(reduction)).reads) {
        if (spreads_.contains(read.tensor) && !is_member(read.tensor)) others.insert(read.tensor);
      }
    }
    others.erase(chain.producers.front());
    Names listed = first.gathers;
    for (const std::string& other : others) {
      const Spread& spread = spreads_.at(other);
      if (!spread.gathers.empty() || !std::ranges::all_of(spread.reductions, is_member)) continue;
      const auto at = spread.indices.find(chain.leader);
      if (std::ranges::all_of(spread.indices, is_read_alike)) {
        chain.producers.push_back(other);
      } else if (at != spread.indices.end() && !at->second.empty()) {
        if (const auto table = as_table(chain, other, at->second))
          listed.push_back(chain.tables.emplace_back(*table).func);
      }
    }
    listed.insert(listed.end(), chain.reductions.begin(), chain.reductions.end());
    listed.insert(listed.end(), chain.producers.begin(), chain.producers.end());
    chain.funcs = graph_.with_those_between(listed);
    return std::ranges::all_of(chain.funcs, [&](const std::string& func) {
      return !graph_.func(func)->reduction || std::ranges::count(listed, func) != 0;
    });
  }

  /// Fills in Chain::positions. Returns false if `rolling` cannot put all the reductions in a loop.
  bool place_funcs(Chain& chain) const {
    if (chain.reductions.size() == 1 || !chain.rolls) {
      for (const std::string& producer : chain.producers) {
        // Every producer is read like the first, if perhaps by another of the reductions.
        const auto& [reader, at] = *spreads_.at(producer).indices.begin();
        const ir::Definition& func = *graph_.func(reader);
        ir::Substitution names;
        for (std::size_t d = 0; reader != chain.leader && d < func.axes.size(); ++d)
          names[func.axes[d].name()] = chain.positions.at(reader)[d];
        for (std::size_t d = 0; const ir::Symbol& axis : func.reduction->axes)
          names[axis.name()] = graph_.func(chain.leader)->reduction->axes[d++];
        for (const ir::Index& index : at)
          chain.positions[producer].push_back(ir::substitute(index, names));
      }
    } else if (const auto roll = sched::rollable(program_of(graph_, chain.funcs), chain.leader,
                                                 chain.producers)) {
      chain.positions = roll->positions;
    }
    const std::vector<ir::Symbol>& axes = graph_.func(chain.leader)->axes;
    chain.positions[chain.leader].assign(axes.begin(), axes.end());
    return chain.positions.size() == chain.producers.size() + chain.reductions.size();
  }

  const sched::Scheduled& scheduled_;
  const Graph& graph_;
  const std::map<std::string, Spread>& spreads_;
  std::set<std::string> prepared_;
};

}  // namespace

std::vector<Chain> chains_in(const sched::Scheduled& scheduled, const std::set<std::string>& stored,
                             const std::function<bool(const std::string&)>& is_free) {
  const Graph graph(scheduled.program);
  std::set<std::string> taken;
  Bounds bounds;
  bounds.is_free = [&](const std::string& func) {
    const sched::FuncSchedule& schedule = scheduled.funcs.at(func);
    return schedule.placement != sched::Placement::at && !schedule.roll && !taken.contains(func) &&
           !schedule.is_partitioned && schedule.writes_into.empty() && !schedule.follows_checks &&
           (!is_free || is_free(func));
  };
  bounds.is_stored = [&](const std::string& func) {
    if (!graph.func(func)->reduction)
      return scheduled.funcs.at(func).placement != sched::Placement::inlined;
    return stored.contains(func) || ir::find_output(scheduled.program, func) != nullptr ||
           scheduled.funcs.at(func).stays_at_root;
  };
  bounds.is_shard = [&](const std::string& func) { return scheduled.shards.contains(func); };
  std::map<std::string, Spread> spreads;
  for (const ir::Definition& func : scheduled.program.definitions) {
    if (auto spread = spread_of(graph, func, bounds))
      spreads.emplace(func.name, std::move(*spread));
  }
  if (spreads.empty()) return {};
  const ChainFinder finder(scheduled, graph, spreads);
  std::vector<Ranked> found;
  for (const ir::Definition& func : scheduled.program.definitions) {
    if (!spreads.contains(func.name)) continue;
    if (std::optional<Ranked> ranked = finder.around(func.name))
      found.push_back(std::move(*ranked));
  }
  std::ranges::stable_sort(found, std::greater{}, &Ranked::rank);
  std::vector<Chain> chains;
  for (auto& [chain, rank] : found) {
    if (!std::ranges::all_of(chain.funcs, bounds.is_free)) continue;
    taken.insert(chain.funcs.begin(), chain.funcs.end());
    chains.push_back(std::move(chain));
  }
  for (Chain& chain : chains) {
    add_cheap_operands(graph, bounds, volume(chain.rows) * volume(chain.links), chain.funcs);
    chain.results = add_epilogues(graph, bounds, chain.funcs);
    taken.insert(chain.funcs.begin(), chain.funcs.end());
  }
  return chains;
}

std::optional<std::map<std::string, std::string>> matching_axes(const Chain& chain,
                                                                const Work& result) {
  const ir::Definition& func = *result.definition;
  std::map<std::string, std::string> matched;
  std::set<std::string> used;
  for (const auto& [source, at] : chain.positions) {
    const std::vector<const ir::Read*> reads = reads_of(result.values, source);
    if (source != func.name && (func.reduction || reads.empty())) continue;
    for (std::size_t d = 0; d < at.size(); ++d) {
      const std::optional<ir::Symbol> ours = at[d].symbol();
      const auto theirs = source == func.name ? func.axes[d] : reads.front()->indices[d].symbol();
      if (ours && theirs && !matched.contains(ours->name()) && used.insert(theirs->name()).second) {
        matched[ours->name()] = theirs->name();
      }
    }
  }
  const auto is_matched = [&](const Axis& axis) { return matched.contains(axis.name); };
  const auto is_used = [&](const Axis& axis) {
    return axis.reduces || axis.most == 1 || used.contains(axis.name);
  };
  const bool is_whole = std::ranges::all_of(chain.batch, is_matched) &&
                        std::ranges::all_of(chain.rows, is_matched) &&
                        std::ranges::all_of(result.axes, is_used);
  return is_whole ? std::optional(matched) : std::nullopt;
}

}  // namespace tw::autoscheduler
