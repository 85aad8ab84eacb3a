#include "dsl/ops/sort_lists.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "dsl/bits.h"
#include "dsl/front/value.h"

namespace tw::ops {
namespace {

/// Each merging pass and each halving adds Funcs. If a dynamic length may need more than this many,
/// the merging passes are the steps of a scan instead.
constexpr int kMostPassesWrittenOut = 4;

std::int64_t typical_size(const Expr& size) {
  std::map<std::string, std::int64_t> sizes;
  for (const auto& [name, dim] : size.value().uses) sizes[name] = dim->typical;
  return ir::evaluate(*front::plain_index(size), sizes);
}

/// How often a number of at most `count` must be halved, rounding up, until it is 1.
int halvings_of(std::int64_t count) {
  return static_cast<int>(
      std::bit_width(static_cast<std::uint64_t>(std::max<std::int64_t>(count, 1) - 1)));
}

/// Makes one index of an i32 that comes from data, so that its digits cancel in an address.
Expr as_one_index(const Expr& value) {
  return front::derive(ir::make_index_value(front::to_index(value, {})), {value}, {});
}

/// Given sorted stretches of 2^level runs each, merges them in pairs.
///
/// Positions are i32 values here rather than indices. Little could be proved about them, since they
/// depend on a search, and the attempts would take most of a build's time.
Runs merged_pairs(const Networks& networks, const Runs& runs, const Expr& level) {
  SortContext& context = networks.context();
  const Axis run("sort_run", runs.count);
  // The merge of two stretches from `start` gives `run`, and `before` items that precede it.
  const Expr stretch = cast(i32, networks.length()) << cast(i32, level);
  const Expr first = cast(i32, run * networks.length());
  const Expr before = first & (2 * stretch - 1), start = first - before;
  const auto item_of = [&](int side, const Expr& position) {
    const Expr in_row = (side == 0 ? start : start + stretch) + position;
    return networks.item_at(runs, as_one_index(select(position < stretch, in_row, -1)));
  };

  // Item i of the first stretch is among those `before` if it precedes item before - 1 - i of the
  // second. Each search counts such items at even steps, and the next looks within one step.
  const int last_level = halvings_of(greatest_size(runs.count)) - 1;
  const int most_bits_at_once = std::max(networks.bits() - 4, 5);
  int bits = networks.bits() + static_cast<int>(fixed_size(level).value_or(last_level));
  Expr taken = cast(i32, 0);
  for (int left = (bits + most_bits_at_once - 1) / most_bits_at_once; left > 0; --left) {
    const int width = (bits + left - 1) / left;
    bits -= width;
    const int step = 1 << bits;
    const Axis probe("sort_probe", 1 << width);
    const Expr i = taken + cast(i32, (probe + 1) * step - 1);
    const Expr is_taken = (i < before) & precedes(item_of(0, i), item_of(1, before - 1 - i));
    const Indices at = joined(indices_of(context.rows), {run});
    const Func found(context.next_name("search"));
    found(at) = sum(probe, cast(i32, is_taken) * step + select(probe == 0, taken, 0));
    taken = found(at);
  }
  const auto from = [&](int side, const Expr& offset) {
    return Runs{runs.count, [&, side, offset](const Expr& /*run*/, const Indices& digits) {
                  return item_of(side, offset + cast(i32, networks.position_at(digits)));
                }};
  };
  return networks.first_halves(from(0, taken), from(1, before - taken));
}

/// Does the merging passes as the steps of a scan, so that a call makes only as many as it needs.
Runs merged_by_scan(const Networks& networks, const Runs& runs) {
  SortContext& context = networks.context();
  // A size has no logarithm, but the least of j + (count - 1) / 2^j, over even j, is one, rounded
  // up.
  const Expr later_runs = maximum(runs.count - 1, 0);
  Expr passes = later_runs;
  for (int j = 2; j <= halvings_of(greatest_size(runs.count)); j += 2)
    passes = minimum(passes, j + (later_runs >> j));
  const Axis level("sort_level", passes), run("sort_run", runs.count);
  const Indices row = indices_of(context.rows), digits = indices_of(networks.digits());
  const auto place = [row](const Expr& which, const Indices& at) {
    return joined(joined(row, {which}), {at.rbegin(), at.rend()});
  };

  std::vector<State> states;
  for (const Expr& part : runs.at(run, digits)) {
    states.emplace_back(context.next_name("merged"), level).initial(place(run, digits)) = part;
  }
  const auto held = [=, padding = context.padding](bool is_last) {
    return Runs{
        runs.count, [=](const Expr& which, const Indices& at) {
          Item item;
          for (const State& state : states) {
            const Expr& fill = padding[item.size()];
            item.push_back(is_last ? pad(state, fill)(place(which, at))
                                   : pad(state.before, fill)(joined({level}, place(which, at))));
          }
          return item;
        }};
  };
  context.rows.insert(context.rows.begin(), level);
  const Item next = merged_pairs(networks, held(false), level).at(run, digits);
  context.rows.erase(context.rows.begin());
  for (std::size_t n = 0; n < states.size(); ++n)
    states[n].after(joined({level}, place(run, digits))) = next[n];
  return held(true);
}

ItemList list_of(const Networks& networks, const Runs& runs, const Expr& length) {
  return {length, [=](const Expr& position) { return networks.item_at(runs, position); }};
}

/// Finds the first `k` items by a tournament of sorted runs, which each hold that many.
ItemList first_by_halving(SortContext& context, const ItemList& list, std::int64_t k) {
  const Networks networks(context, k);
  const int halvings = halvings_of(greatest_size((list.length - 1) / networks.length() + 1));
  if (k > networks.length() || (!fixed_size(list.length) && halvings > 2 * kMostPassesWrittenOut))
    return sorted_list(context, list);
  Runs runs = networks.sorted_runs(list);
  for (int round = 0; round < halvings; ++round) {
    const Expr half = (runs.count + 1) / 2;
    const auto later = [&](const Expr& run, const Indices& at) { return runs.at(half + run, at); };
    runs = networks.first_halves({half, runs.at}, {half, later});
  }
  return list_of(networks, runs, k);
}

/// The first item of each chunk of `list`.
ItemList firsts_of_chunks(SortContext& context, const ItemList& list, std::int64_t chunk) {
  const Axis which("sort_chunk", (list.length + (chunk - 1)) / chunk), j("sort_j", chunk);
  const Item item = list.at(which * chunk + j);
  const Func first(context.next_name("first"));
  first(joined(indices_of(context.rows), {which})) =
      item.size() == 1 ? Item{min(j, item[0])} : reduce(j, item, context.padding, first_of);
  return {which.extent(),
          [read = context.reader_of(first)](const Expr& position) { return read({position}); }};
}

/// As first_items, for a list whose item at p comes from the positions span * p .. span * (p + 1)
/// - 1.
///
/// The first k items of a list lie in the k chunks whose own first items come first. So a long
/// list is read once, to find the first item of each chunk, and then only those k chunks again.
ItemList first_by_pruning(SortContext& context, const ItemFormat& format, const ItemList& list,
                          std::int64_t k, std::int64_t span) {
  constexpr std::int64_t kFewestForEachResult = 32;
  // Pruning takes a kernel, which a list of firsts is worth only if one block could not hold it.
  const std::int64_t most_unpruned = span == 1 ? 256 : Networks::kLongestRun;
  const std::int64_t typical = typical_size(list.length);
  if (typical <= most_unpruned || typical / kFewestForEachResult < k)
    return first_by_halving(context, list, k);
  // The square root makes both lists equally long. The candidates should fit in one block.
  const auto balanced = std::bit_ceil(static_cast<std::uint64_t>(std::sqrt(typical / k)));
  const auto fitting = std::bit_floor(static_cast<std::uint64_t>(Networks::kLongestRun / k));
  const auto chunk =
      static_cast<std::int64_t>(std::min(balanced, std::max<std::uint64_t>(fitting, 4)));

  const ItemList best =
      first_by_pruning(context, format, firsts_of_chunks(context, list, chunk), k, span * chunk);
  const auto candidate = [&](const Expr& position) {
    const Expr origin = index_up_to(format.position_of(best.at(position / chunk)),
                                    std::numeric_limits<std::int32_t>::max());
    return either(position < k * chunk, list.at(origin / (span * chunk) * chunk + position % chunk),
                  context.padding);
  };
  return first_by_halving(context, {k * chunk, candidate}, k);
}

}  // namespace

std::int64_t greatest_size(const Expr& size) { return ir::range_of(*front::plain_index(size)).max; }

ItemList sorted_list(SortContext& context, const ItemList& list) {
  // Every row is padded to whole runs, so a dynamic length gets runs of its typical size.
  constexpr std::int64_t kShortestMerged = 256;
  const Networks networks(context, std::min(greatest_size(list.length),
                                            std::max(typical_size(list.length), kShortestMerged)));
  Runs runs = networks.sorted_runs(list);
  const int passes = halvings_of(greatest_size(runs.count));
  if (!fixed_size(runs.count) && passes > kMostPassesWrittenOut)
    return list_of(networks, merged_by_scan(networks, runs), list.length);
  for (int level = 0; level < passes; ++level) runs = merged_pairs(networks, runs, level);
  return list_of(networks, runs, list.length);
}

ItemList first_items(SortContext& context, const ItemFormat& format, const ItemList& list,
                     std::int64_t k) {
  return first_by_pruning(context, format, list, std::max<std::int64_t>(k, 1), 1);
}

}  // namespace tw::ops
