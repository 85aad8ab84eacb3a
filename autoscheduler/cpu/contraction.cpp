#include "autoscheduler/cpu/contraction.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>

#include "autoscheduler/analysis/factors.h"
#include "autoscheduler/cpu/loops.h"
#include "autoscheduler/cpu/memory_bound.h"

namespace tw::autoscheduler::cpu {
namespace {

struct RegisterTile {
  std::int64_t rows;
  std::int64_t vectors;
};
// Each tile fits in 16 vector registers together with its operands. Tiles with an even number of
// vectors suit AVX-512 too.
constexpr std::array<RegisterTile, 8> kRegisterTiles = {
    {{6, 2}, {5, 2}, {4, 2}, {4, 3}, {3, 2}, {2, 4}, {8, 1}, {12, 1}}};
constexpr std::array<std::int64_t, 4> kBlockRows = {48, 128, 256, 512};
constexpr std::array<std::int64_t, 3> kBlockVectors = {2, 8, 32};
constexpr std::size_t kMostOptions = 10;

/// The vectorized factor, then the broadcast factor.
using Factors = std::array<Factor, 2>;

/// Whether the factor is a single load, with no arithmetic or padding.
bool is_plain(const Factor& factor) {
  return ir::as<ir::Read>(factor.value) != nullptr && factor.reads.size() == 1 &&
         !factor.reads[0].is_padded;
}

/// The factors of `work`, if each is reused along an axis of the other.
std::optional<Factors> factors_of(const sched::Scheduled& scheduled, const Work& work) {
  std::optional<Factors> factors = factors_in(scheduled.program, work);
  if (!factors || factors->front().own.empty() || factors->back().own.empty()) return {};
  return factors;
}

/// One tiling of a matmul, in terms of the matmul's own axes.
struct Choice {
  Axis lane_axis;
  Axis row_axis;
  RegisterTile tile;
  std::int64_t width = 0;
  Block block;
  double seconds = 0;
};

/// A task's block, with up to `rows` positions of the broadcast factor's axes and up to `columns`
/// positions of the vectorized axis.
Block block_of(const Work& work, const Factors& factors, const Choice& choice, std::int64_t rows,
               std::int64_t columns) {
  const auto size_of = [](const Axis& axis, std::int64_t most, std::int64_t unit) {
    const std::int64_t size = balanced(axis.extent, std::max(most, unit), unit);
    return axis.is_constant ? std::min(size, axis.extent) : size;
  };
  Block block;
  for (const Axis& axis : work.axes) {
    if (!axis.reduces) block[axis.name] = 1;
  }
  block[choice.lane_axis.name] = size_of(choice.lane_axis, columns, choice.width);
  block[choice.row_axis.name] = size_of(choice.row_axis, rows, choice.tile.rows);
  rows /= block[choice.row_axis.name];
  for (const Axis& axis : std::views::reverse(factors[1].own)) {
    if (axis.name == choice.row_axis.name) continue;
    block[axis.name] = size_of(axis, rows, 1);
    rows /= block[axis.name];
  }
  return block;
}

/// The cycles to pack one element of `factor` into a panel that is contiguous along `axis`.
double packing_cycles(const Factor& factor, const std::string& axis) {
  double cycles = 0.3;
  for (const Access& read : factor.reads)
    cycles += access_cycles(read.stride(axis)) + (read.is_padded ? 0.6 : 0);
  return cycles;
}

double predict(const Work& work, const Factors& factors, const Choice& choice) {
  double tasks = 1;
  for (const auto& [name, size] : choice.block) {
    tasks *= static_cast<double>(ceil_div(work.axis(name).extent, size));
  }
  const auto tiles_along = [&](const Axis& axis, std::int64_t unit) {
    const std::int64_t size = choice.block.at(axis.name);
    const std::int64_t tiles =
        axis.extent / size * ceil_div(size, unit) + ceil_div(axis.extent % size, unit);
    return static_cast<double>(tiles) / static_cast<double>(axis.extent);
  };
  const double tiles = work.elements() * tiles_along(choice.lane_axis, choice.width) *
                       tiles_along(choice.row_axis, choice.tile.rows);
  double block_rows = 1;
  for (const Axis& axis : factors[1].own)
    block_rows *= static_cast<double>(choice.block.at(axis.name));
  const auto columns = static_cast<double>(choice.block.at(choice.lane_axis.name));

  // A core issues two FMAs and two loads a cycle, but FMA latency makes each term of one
  // accumulator take about five cycles.
  const auto [rows, vectors] = choice.tile;
  const double step = std::max({static_cast<double>(rows * vectors) / 2,
                                static_cast<double>(rows + vectors) / 2, 5.0}) +
                      (vectors % 2 == 1 ? 0.6 : 0.3);
  // A register tile whose rows lie along any axis but the innermost touches more cache lines, in
  // both loads and stores.
  const double scattered = choice.row_axis.name == factors[1].own.back().name ? 1 : 1.2;
  const double panels = tasks * std::ceil(columns / static_cast<double>(choice.width)) *
                        static_cast<double>(choice.width) *
                        packing_cycles(factors[0], choice.lane_axis.name);
  const double row_reads = tasks * block_rows * (is_plain(factors[1]) ? 0.2 : 0.5);
  const double stores = work.elements() * access_cycles(work.store.stride(choice.lane_axis.name));
  return seconds_for(
      (tiles * step * scattered + panels + row_reads) * work.terms() + 2 * stores + 20 * tiles,
      tasks);
}

void add_choices(const Work& work, const Factors& factors, std::vector<Choice>& choices) {
  for (const Axis& lane_axis : factors[0].own) {
    for (const Axis& row_axis : factors[1].own) {
      for (const RegisterTile& tile : kRegisterTiles) {
        Choice choice{lane_axis, row_axis, tile, tile.vectors * lanes_of(work)};
        for (const std::int64_t rows : kBlockRows) {
          for (const std::int64_t vectors : kBlockVectors) {
            choice.block = block_of(work, factors, choice, rows, vectors * lanes_of(work));
            choice.seconds = predict(work, factors, choice);
            choices.push_back(choice);
          }
        }
      }
    }
  }
}

/// The fastest choices, with at most two block sizes for each register tile, so that the tuner sees
/// a variety.
std::vector<Choice> best_choices(const Work& work, Factors factors) {
  std::vector<Choice> all;
  add_choices(work, factors, all);
  std::swap(factors[0], factors[1]);
  add_choices(work, factors, all);
  std::ranges::stable_sort(all, {}, &Choice::seconds);
  std::vector<Choice> best;
  for (const Choice& choice : all) {
    int alike = 0;
    for (const Choice& other : best) {
      if (other.lane_axis.name != choice.lane_axis.name || other.width != choice.width ||
          other.tile.rows != choice.tile.rows) {
        continue;
      }
      alike += other.block == choice.block ? 2 : 1;
    }
    if (alike < 2 && best.size() < kMostOptions) best.push_back(choice);
  }
  return best;
}

/// Whether neighbouring rows read the same element at different terms, as in x(row + term). If the
/// term loop were unrolled, LLVM would keep those elements in registers that the accumulators need.
bool overlaps(const Factor& factor, const Axis& row, const Axis& term) {
  return std::ranges::any_of(factor.reads, [&](const Access& read) {
    return std::abs(read.stride(row.name)) < std::abs(read.stride(term.name)) * term.extent &&
           std::abs(read.stride(row.name)) >= std::abs(read.stride(term.name));
  });
}

void arrange(const sched::Scheduled& scheduled, const Work& work, const Factors& factors,
             const Choice& choice, TaskLoops& loops) {
  const ir::Definition& definition = *work.definition;
  const std::vector<std::string> packed =
      operands_reaching(scheduled, definition, factors[0].reads);
  const std::vector<std::string> other = operands_reaching(scheduled, definition, factors[1].reads);
  const std::string outermost = is_plain(factors[1]) ? "" : loops.outermost();
  const auto is_left = [&](const Axis& axis) {
    return std::ranges::find(loops.axes(), axis.name, &Axis::name) != loops.axes().end();
  };
  if (!is_left(choice.lane_axis) || !is_left(choice.row_axis)) {
    return arrange_memory_bound(scheduled, work, loops);
  }
  const auto [panel, lanes] = loops.split(loops.leaf(choice.lane_axis.name), choice.width);
  const auto [tile, rows] = loops.split(loops.leaf(choice.row_axis.name), choice.tile.rows);

  std::vector<std::string> order;
  const auto add_axes = [&](const auto& chosen) {
    for (const Axis& axis : loops.axes()) {
      if (axis.name == choice.lane_axis.name || axis.name == choice.row_axis.name) continue;
      if (chosen(axis)) order.push_back(loops.leaf(axis.name));
    }
  };
  add_axes([&](const Axis& axis) { return !axis.reduces && factors[0].uses(axis.name); });
  order.push_back(panel);
  add_axes([&](const Axis& axis) { return !axis.reduces && !factors[0].uses(axis.name); });
  order.push_back(tile);
  add_axes([](const Axis& axis) { return axis.reduces; });
  order.insert(order.end(), {rows, lanes});

  std::vector<sched::Verb> then = {sched::Unroll{rows}, sched::Vectorize{lanes}};
  // A small window, such as 3 by 3, is unrolled, since its loop overhead would equal its
  // arithmetic.
  std::int64_t unrolled = 1;
  for (const Axis& axis : std::views::reverse(loops.axes())) {
    if (!axis.reduces || !axis.is_constant) break;
    unrolled *= axis.extent;
    if (unrolled > 9 || overlaps(factors[1], choice.row_axis, axis)) break;
    if (axis.extent > 1) then.emplace_back(sched::Unroll{axis.name});
  }
  for (const std::string& operand : packed) then.emplace_back(sched::Stage{operand, panel});
  for (const std::string& operand : other) {
    if (outermost.empty() || std::ranges::find(packed, operand) != packed.end()) continue;
    then.emplace_back(sched::Stage{operand, outermost});
  }
  loops.finish(order, then);
}

/// Gives `member` the register tiling that `choice` gives `leader`, if `member` is a matmul of the
/// same form. Any other member gets memory-bound loops.
void arrange_like(const sched::Scheduled& scheduled, const Member& leader, Choice choice,
                  const Member& member, TaskLoops& loops) {
  for (Axis* axis : {&choice.lane_axis, &choice.row_axis}) {
    const auto shared = std::ranges::find_if(
        leader.follows, [&](const auto& entry) { return entry.second == axis->name; });
    *axis = member.work.axis(member.follows.at(shared->first));
  }
  if (auto factors = factors_of(scheduled, member.work)) {
    if (!(*factors)[0].uses(choice.lane_axis.name)) std::swap((*factors)[0], (*factors)[1]);
    if (!(*factors)[0].uses(choice.row_axis.name) && !(*factors)[1].uses(choice.lane_axis.name)) {
      return arrange(scheduled, member.work, *factors, choice, loops);
    }
  }
  arrange_memory_bound(scheduled, member.work, loops);
}

}  // namespace

bool is_contraction(const sched::Scheduled& scheduled, const Work& work) {
  return factors_of(scheduled, work).has_value();
}

std::vector<Candidate> contraction_loops(const FusionGroup& kernel) {
  const sched::Scheduled& scheduled = *kernel.scheduled;
  const auto contracts = [&](const Member& m) { return is_contraction(scheduled, m.work); };
  const auto leader = std::ranges::find_if(kernel.members, contracts);
  if (leader == kernel.members.end()) return {};
  const Factors factors = factors_of(scheduled, leader->work).value_or(Factors{});
  std::vector<Candidate> options;
  for (const Choice& choice : best_choices(leader->work, factors)) {
    Block block;
    for (const auto& [shared, own] : leader->follows) block[shared] = choice.block.at(own);
    double seconds = 0;
    for (const Member& member : kernel.members) {
      seconds += contracts(member)
                     ? choice.seconds
                     : seconds_for(memory_bound_cycles(member.work), task_count(kernel, block));
    }
    options.push_back({kernel_steps(kernel, block,
                                    [&](const Member& member, TaskLoops& loops) {
                                      arrange_like(scheduled, *leader, choice, member, loops);
                                    }),
                       seconds});
  }
  return options;
}

}  // namespace tw::autoscheduler::cpu
