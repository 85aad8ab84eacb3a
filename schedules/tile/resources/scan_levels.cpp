#include "schedules/tile/resources/scan_levels.h"

#include <algorithm>
#include <numeric>

#include "schedules/tile/ir/walk.h"

namespace tw::tile {
namespace {

/// Cuts each digit of a thread's number where the lanes of a warp end.
Digits cut_at_warps(const Digits& thread) {
  Digits cut;
  for (const Digit& digit : thread) {
    const int below = count(cut);
    const int lanes = kWarpSize % below == 0 ? std::gcd(digit.size, kWarpSize / below) : 1;
    cut.push_back({lanes, digit.dim, digit.stride});
    cut.push_back({digit.size / lanes, digit.dim, digit.stride * lanes});
  }
  std::erase_if(cut, [](const Digit& digit) { return digit.size == 1; });
  return cut;
}

/// ScanLevel::holders for the digit `own` of `thread`.
Layout holders_of(Digits thread, const Digit& own) {
  int groups = 1;
  for (Digit& digit : thread) {
    if (digit == own) {
      digit = {digit.size, 0, 1};
    } else if (digit.dim != kReplicated) {
      digit = {digit.size, 1, groups};
      groups *= digit.size;
    }
  }
  return {.thread = thread};
}

}  // namespace

ScanTree tree_of(const Scan& scan) {
  using Kind = ScanLevel::Kind;
  const Layout& layout = *scan.domain.layout;
  const auto is_kept = [&](const Digit& digit) { return digit.dim < scan.kept || digit.size == 1; };
  const auto significance = [](const Digit& digit) { return std::pair(-digit.dim, digit.stride); };
  Digits thread = cut_at_warps(layout.thread);
  Digits along = joined(layout.offset, thread);
  std::erase_if(along, is_kept);
  std::ranges::sort(along, {}, significance);

  std::vector<int> rows(scan.kept);
  std::iota(rows.begin(), rows.end(), 0);
  ScanTree tree{.layout = layout, .rows = project(layout, rows)};
  tree.layout.offset.clear();
  int items = count(layout.offset);
  tree.levels.push_back({.items = items});
  for (const Digit& digit : along) {
    const auto own = std::ranges::find(thread, digit);
    if (own == thread.end()) {
      if (tree.levels.back().kind != Kind::registers) tree.levels.push_back({.items = items});
      tree.levels.back().size *= digit.size;
      tree.layout.offset.push_back(digit);
      items /= digit.size;
      continue;
    }
    ScanLevel level{Kind::lanes, digit.size, items, count({thread.begin(), own})};
    if (kWarpSize % (level.step * level.size) != 0) {
      level.kind = Kind::warps;
      level.holders = holders_of(thread, digit);
      level.start = tree.shared_items;
      tree.shared_items += items * digit.size * coverage(level.holders, 1);
    }
    tree.levels.push_back(level);
    own->dim = kReplicated;
  }
  append(tree.layout.offset, tree.rows.offset);
  tree.lookback_start = tree.shared_items;
  const Symbols& dims = scan.domain.dims;
  if (scan.lookback)
    tree.shared_items +=
        2 * static_cast<int>(elements_of({dims.begin(), dims.begin() + scan.kept}));
  return tree;
}

}  // namespace tw::tile
