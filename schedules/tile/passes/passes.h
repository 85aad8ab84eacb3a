// The passes from a lowered tile program to one that can be emitted. pass_list.cpp gives their
// order, and the reasons for it.
#pragma once

#include "schedules/tile/ir/program.h"

namespace tw::tile {

/// Where a block has more values than places to merge them into, as in a histogram, its atomics go
/// to a table in shared memory, and only the table's totals to global memory.
void privatise_atomics(Kernel& kernel);

/// Gives each shared tile without a layout one that is contiguous along the same dimension as the
/// tile's source in global memory.
void lay_out_shared_tiles(Kernel& kernel);

/// Turns each Stage that only moves data into one Copy by TMA or cp.async, where its indices allow.
/// TMA is used only in warp-specialized kernels. In a Stage that neither engine can do, short rows
/// that follow each other in memory are copied as one long row. Requires shared layouts.
void choose_copy_engines(Kernel& kernel);

/// Warp specialization: moves the Stages, with a copy of the loops around them, to a producer
/// warpgroup, which hands the tiles to the consumers through ring buffers. An operand that is the
/// same for every tile of a persistent block is loaded only once, if its ring can hold all of it.
void specialize_warps(Kernel& kernel);

/// Saves shared memory in a kernel that is not persistent. Tiles that the producer stages after its
/// last loop, such as an epilogue's operands, reuse the slot of that loop's ring that frees first.
void reuse_slots(Kernel& kernel);

/// Gives every operation and register tile a layout. Where an operation needs a tile in another
/// layout, the tile's load is repeated, or the tile is exchanged through shared memory.
void infer_layouts(Kernel& kernel);

/// Gives one register to all elements of an unpacked operand that a thread loads from one address.
void share_registers(Kernel& kernel);

/// Gives each shared tile that holds a butterfly the order of dimensions and the padding with the
/// fewest bank conflicts, unless threads store vectors into it. Requires layouts.
void lay_out_butterflies(Kernel& kernel);

/// Where a block reads elements of a shared tile that other blocks of its cluster computed, turns
/// the tile's Store into an all-gather through distributed shared memory. Requires layouts.
void gather_in_cluster(Kernel& kernel);

/// In a kernel without a Multiply, sends a result through shared memory if its layout would scatter
/// a warp's stores. Stores inside a loop stay as they are, since they would need a barrier in each
/// iteration. Requires layouts.
void coalesce_stores(Kernel& kernel);

/// Expands each Merge into warp shuffles, then an exchange between warps through shared memory, and
/// then one between the blocks of a cluster, as far as each is needed. Requires layouts.
void expand_merges(Kernel& kernel);

/// Gives each Scan whose rows span several warps a shared tile for their totals, and in a loop a
/// barrier before it overwrites that tile. Requires layouts.
void prepare_scans(Kernel& kernel);

/// Uses Kahan summation for each f32 sum to which one thread may add more than 128 terms in a loop.
/// Requires expand_merges.
void compensate_sums(Kernel& kernel);

/// In a one-pass variance, each thread takes the mean and the squared deviations of the terms that
/// it holds, and merges them once, rather than dividing for each term. Requires expand_merges.
void batch_moments(Kernel& kernel);

/// Turns exp2((s - m) * c) into exp2(s * c - m * c), which saves an instruction for each element,
/// where `s` comes from a product of 16-bit operands and `m` from its maximum.
void fold_scales(Kernel& kernel);

/// Sends Stores of tensor-core fragments through shared memory, so that they write whole cache
/// lines.
void regroup_stores(Kernel& kernel);

/// In a loop of Multiplies, adds a branch to an unmasked copy of the masked operations. The branch
/// is taken where the mask holds on the whole tile, as it does below a causal mask's diagonal.
void unmask_whole_tiles(Kernel& kernel);

/// Software pipelining, which also adds the waits for cp.async and for asynchronous Multiplies.
///   - A Stage with n slots, unless a producer warpgroup has taken it, runs n - 1 iterations early.
///   - In a loop that only accumulates, each iteration waits for the previous one's Multiplies.
///   - In any other loop, arithmetic runs between the start of a Multiply and its wait. As far as
///     registers allow, the last Multiplies or the arithmetic run an iteration late. Warpgroups
///     that share a tile take turns to start their Multiplies.
void pipeline_loops(Kernel& kernel);

/// Moves the epilogue's loads in front of the loop of Multiplies, as far as registers allow. The
/// data of the remaining loads is prefetched into the L2 cache during that loop.
void prefetch_loads(Kernel& kernel);

/// Puts a barrier between each write to a shared tile and other threads' reads of it, in either
/// order. Tiles in a ring buffer or a pipelined loop are already synchronised, and are skipped.
void place_barriers(Kernel& kernel);

/// Splits a loop that unmask_whole_tiles gave a branch into two: the unmasked iterations, and then
/// the masked ones. With no branch in the body, ptxas can interleave its operations to hide
/// latency.
void split_loops(Kernel& kernel);

/// With programmatic dependent launch, a kernel may start before the previous one has ended. This
/// pass adds the wait for the previous kernel as late as it can, and has the L2 cache prefetch
/// weights and inputs meanwhile. A prefetch is safe even while its data is being written.
void dependent_launch(Kernel& kernel);

}  // namespace tw::tile
