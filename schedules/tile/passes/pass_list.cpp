#include "schedules/tile/passes/pass_list.h"

#include <cstdlib>

#include "schedules/tile/passes/passes.h"
#include "schedules/tile/resources/limits.h"

namespace tw::tile {
namespace {

constexpr Pass kPasses[] = {
    // First, because the other passes count a tile's elements in an int.
    {"check_tile_sizes", check_tile_sizes},
    // Before infer_layouts, since it adds operations that need layouts.
    {"privatise_atomics", privatise_atomics},
    // Whether TMA or cp.async can fill a shared tile depends on the tile's layout.
    {"lay_out_shared_tiles", lay_out_shared_tiles, Invariant::shared_layouts},
    // A ring's barriers count bytes for TMA and threads for cp.async, so engines precede rings.
    {"choose_copy_engines", choose_copy_engines},
    // Before infer_layouts, because the producer has its own number of threads.
    {"specialize_warps", specialize_warps, Invariant::roles},
    // Needs the rings. It frees shared memory that regroup_stores may then take.
    {"reuse_slots", reuse_slots},
    // All later passes need to know which thread holds which element.
    {"infer_layouts", infer_layouts, Invariant::layouts},
    // Before all passes that count registers.
    {"share_registers", share_registers},
    // Before the passes that take shared memory, since its padding takes some too.
    {"lay_out_butterflies", lay_out_butterflies},
    // Before expand_merges, which exchanges the partial results that it stores by itself.
    {"gather_in_cluster", gather_in_cluster},
    {"expand_merges", expand_merges},
    {"prepare_scans", prepare_scans},
    // After expand_merges has taken its shared memory, since a Store can do without.
    {"coalesce_stores", coalesce_stores},
    // After expand_merges, which finds a Merge's Reduce by the tile that this pass renames.
    {"compensate_sums", compensate_sums},
    // After expand_merges, whose reductions across warps it shortens too.
    {"batch_moments", batch_moments},
    // Before unmask_whole_tiles, which makes two copies of the operations that this one matches.
    {"fold_scales", fold_scales},
    {"unmask_whole_tiles", unmask_whole_tiles},
    // After all passes that add reads of a Multiply's sums, and with the Stages that
    // specialize_warps has left.
    {"pipeline_loops", pipeline_loops, Invariant::products_awaited},
    // After the other passes have taken their shared memory, since a Store can do without.
    {"regroup_stores", regroup_stores},
    // Takes the registers that pipeline_loops has left.
    {"prefetch_loads", prefetch_loads},
    // After all passes that add or move accesses to shared memory.
    {"place_barriers", place_barriers, Invariant::barriers},
    // Late, so that the passes above see one loop, and both of its halves get what they added.
    {"split_loops", split_loops},
    // After all passes that move loads, because no load may precede the wait that this one adds.
    {"dependent_launch", dependent_launch, Invariant::previous_kernel_awaited},
    // Last, when all shared memory and all registers are accounted for.
    {"check_limits", check_limits},
};

bool verification_is_on() {
  const char* value = std::getenv("TILEWRIGHT_VERIFY");
  return value != nullptr && std::string_view(value) == "1";
}

}  // namespace

std::span<const Pass> passes() { return kPasses; }

void run_passes(Kernel& kernel, const PassObserver& observe) {
  const bool verifies = verification_is_on();
  Invariants established;
  const auto finish = [&](std::string_view pass) {
    if (observe) observe(pass, kernel);
    if (verifies) verify(kernel, established, pass);
  };
  finish(kLowering);
  for (const Pass& pass : passes()) {
    pass.run(kernel);
    if (pass.establishes) established.insert(*pass.establishes);
    finish(pass.name);
  }
}

}  // namespace tw::tile
