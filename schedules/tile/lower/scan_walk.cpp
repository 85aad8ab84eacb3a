#include "schedules/tile/lower/scan_walk.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "dsl/ir/scans.h"
#include "schedules/tile/ir/walk.h"
#include "schedules/tile/lower/nest.h"

namespace tw::tile {
namespace {

const Symbol& cumulative_axis(const Nest& nest) {
  return nest.definition->axes[ir::cumulative_of(*nest.definition)->dimension];
}

struct Counting {
  Symbols symbols;  ///< The most significant first.
  bool descend = false;
};

/// The symbols that together count `position` up from 0 or less, one by one.
std::optional<Counting> counting_digits(Index position) {
  Symbols left = ir::symbols_of(position);
  std::erase_if(left, [](const Symbol& symbol) { return !symbol.is_axis(); });
  Counting digits;
  digits.descend = std::ranges::any_of(
      left, [&](const Symbol& symbol) { return ir::stride_along(position, symbol) == Index(-1); });
  for (Index stride = digits.descend ? -1 : 1; !left.empty();) {
    const auto next = std::ranges::find_if(
        left, [&](const Symbol& symbol) { return ir::stride_along(position, symbol) == stride; });
    if (next == left.end()) return {};
    position = ir::substitute(position, {{next->name(), digits.descend ? next->extent() - 1 : 0}});
    stride = stride * next->extent();
    digits.symbols.insert(digits.symbols.begin(), *next);
    left.erase(next);
  }
  return ir::proves({position, 1}) ? std::optional(digits) : std::nullopt;
}

[[noreturn]] void refuse_walk(const Nest& nest, const std::string& problem) {
  throw ScheduleError(fmt::format("{} is cumulative along {}, {}", nest.name(),
                                  cumulative_axis(nest).name(), problem),
                      nest.schedule->where);
}

void check_chain(const Nest& nest, const Nest& root, const Kernel& kernel) {
  const std::int64_t span = elements_of(nest.walk->dims);
  const std::optional<sched::Chaining>& chaining = nest.schedule->chaining;
  if (!chaining || chaining->span != span) {
    refuse_walk(nest, fmt::format("but each block has only {1} of its positions.\nWrite "
                                  "{0}.look_back({1}), or leave {2} a loop.",
                                  nest.name(), span, nest.walk->block->name()));
  }
  if (root.schedule->persistence || kernel.specialization || kernel.cluster > 1) {
    refuse_walk(nest,
                "and looks back across blocks.\nRemove persistent, warp_specialize and cluster "
                "from its kernel.");
  }
  const Index tiles = ceil_div(cumulative_axis(nest).extent(), span);
  if (!ir::proves({nest.walk->block->extent(), tiles + 1})) {
    refuse_walk(nest, fmt::format("but the blocks run past its end.\nWrite {}.compute_root().",
                                  nest.name()));
  }
}

}  // namespace

std::optional<ScanWalk> walk_of(const Nest& nest) {
  const std::size_t along = ir::cumulative_of(*nest.definition)->dimension;
  if (ir::is_data_dependent(nest.position[along])) return {};
  const std::optional<Counting> digits = counting_digits(nest.position[along]);
  if (!digits) return {};
  Symbols loops;
  for (const Level& loop : joined(nest.around, nest.iteration.loops)) {
    if (loop.variable.extent() != 1) loops.push_back(loop.variable);
  }
  ScanWalk walk{.reverse = digits->descend};
  for (const Symbol& digit : digits->symbols) {
    const auto has_digit = [&](const Index& index) { return ir::uses(index, digit.name()); };
    if (std::ranges::count_if(nest.position, has_digit) > 1) return {};
    if (position_of(nest.iteration.dims, digit.name()) >= 0) {
      walk.dims.push_back(digit);
    } else if (!walk.dims.empty() || walk.block) {
      return {};
    } else if (position_of(loops, digit.name()) >= 0) {
      walk.loops.push_back(digit);
    } else {
      walk.block = digit;
    }
  }
  const bool are_innermost = std::equal(walk.loops.rbegin(), walk.loops.rend(), loops.rbegin());
  if (!are_innermost || (walk.block && !walk.loops.empty())) return {};
  return walk;
}

void check_walks(const std::vector<Nest>& nests, const Nest& root, const Kernel& kernel) {
  for (const Nest& nest : nests) {
    if (ir::cumulative_of(*nest.definition) == nullptr) continue;
    if (!nest.walk) {
      refuse_walk(nest,
                  "but its loops do not visit that axis in order.\nDo not fuse the axis with "
                  "others, split it by factors that divide each other, and keep its loops "
                  "innermost.");
    }
    if (nest.walk->block) check_chain(nest, root, kernel);
  }
  for (const Nest& nest : nests) {
    for (const Level& level : joined(nest.iteration.blocks, nest.iteration.loops)) {
      const ScanWalk* first = walk_along(nests, level.variable);
      const bool is_time = ir::is_state(*nest.definition) && level.leaf->reduces;
      for (const Nest& other : nests) {
        if (!other.walk || !other.walk->runs_along(level.variable)) continue;
        if (other.walk->reverse == (first->reverse && !is_time)) continue;
        refuse_walk(other, fmt::format("but another scan needs {} to run the other way.\nWrite "
                                       "{}.compute_root().",
                                       level.variable.name(), other.name()));
      }
    }
  }
}

const ScanWalk* walk_along(const std::vector<Nest>& nests, const Symbol& variable) {
  const auto found = std::ranges::find_if(
      nests, [&](const Nest& nest) { return nest.walk && nest.walk->runs_along(variable); });
  return found != nests.end() ? &*found->walk : nullptr;
}

bool ScanWalk::runs_along(const Symbol& variable) const {
  return block == variable || position_of(loops, variable.name()) >= 0;
}

}  // namespace tw::tile
