// The pass prepare_scans: gives each Scan the shared memory in which its warps exchange totals.
#include <fmt/core.h>

#include "schedules/analysis/scan_items.h"
#include "schedules/tile/ir/walk.h"
#include "schedules/tile/passes/passes.h"
#include "schedules/tile/resources/scan_levels.h"
#include "schedules/tile/resources/shared_memory.h"

namespace tw::tile {
namespace {

/// Returns whether `scan` needs shared memory.
bool add_exchange(Kernel& kernel, Scan& scan) {
  if (scan.domain.layout->block.dim >= scan.kept) {
    throw ScheduleError(fmt::format("{}.cluster: the blocks of a cluster cannot share a row of a "
                                    "cumulative Func.\nUse look_back instead.",
                                    kernel.name),
                        kernel.where);
  }
  const int words = tree_of(scan).shared_items * sched::words_of(scan.combiner);
  if (words == 0) return false;
  Tile exchange{Type::i32, {words}, Space::shared};
  exchange.layout = shared_layout(exchange);
  scan.through = kernel.add_tile(scan.into.front() + "_totals", exchange);
  return true;
}

/// `loop` is the innermost loop around `block`, or null.
void prepare_scans_in(Kernel& kernel, Block& block, const Op* loop) {
  for (auto op = block.begin(); op != block.end(); ++op) {
    for (Block* inner : blocks_in(*op))
      prepare_scans_in(kernel, *inner, std::holds_alternative<Loop>(*op) ? &*op : loop);
    auto* scan = std::get_if<Scan>(&*op);
    if (scan == nullptr || !add_exchange(kernel, *scan) || loop == nullptr) continue;
    // Warpgroups that take turns at the tensor cores could deadlock at the Scan's own barriers.
    if (kernel.specialization && contains<Multiply>(*loop) &&
        std::get<Loop>(*loop).variable != kernel.turn) {
      throw ScheduleError(fmt::format("{}.warp_specialize: several warps share a row of a "
                                      "cumulative Func in a loop of multiplies.\nRemove this step.",
                                      kernel.name),
                          kernel.specialization->where);
    }
    // Other warps may still be reading the totals of the previous iteration.
    op = block.insert(op, Sync{Sync::Kind::barrier}) + 1;
  }
}

}  // namespace

void prepare_scans(Kernel& kernel) { prepare_scans_in(kernel, kernel.body, nullptr); }

}  // namespace tw::tile
