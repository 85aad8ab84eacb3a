// The legend that `explain` prints for the notation of tile programs.
#include <fmt/core.h>

#include <string_view>

#include "schedules/tile/ir/print.h"

namespace tw::tile {
namespace {

struct LegendEntry {
  std::string_view mark;  ///< The entry is shown if this text occurs in the program.
  std::string_view notation;
  std::string_view meaning;
};

constexpr LegendEntry kLegend[] = {
    {"grid: ", "grid: N tiles of F",
     "The blocks share N tiles of F, the Func that the kernel stores"},
    {"  registers ", "registers T: f32[64]",
     "A tile whose elements are spread over the threads' registers"},
    {"  shared ", "shared T: f16[64] x 3",
     "A tile in shared memory, here with 3 slots that are used in turn"},
    {" offset(", "offset(2:d1*1 4:d0*8)",
     "The digits of a register's number or a shared address, lowest first"},
    {":d", "4:d0*8", "A digit with 4 values, each of which moves 8 along the tile's dimension 0"},
    {" thread(", "thread(...)", "The digits of a thread's number"},
    {" block(", "block(...)", "The digit of a block's rank in its cluster"},
    {" repeated(", "repeated(...)", "The digits of equal elements that share one register"},
    {":same", "4:same", "A digit whose 4 values all hold the same elements"},
    {" swizzle(", "swizzle(128)", "Rows of 128 bytes are permuted by XOR, to avoid bank conflicts"},
    {"@", "i@F", "The axis i within the tile of F. A suffix such as _2 only keeps names apart"},
    {"$block", "$block", "The place of this block, or of its cluster, in the grid"},
    {"$blocks", "$blocks", "The number of blocks, or of clusters, in the grid"},
    {"$rank", "$rank", "The rank of this block in its cluster"},
    {"$team", "$team", "The number of this consumer warpgroup, when each has tiles of its own"},
    {"$warp", "$warp", "The number of this warp among those that share a tile"},
    {"step$", "step$", "The step of a scan that this launch computes"},
    {"let $", "let $0 = A in B", "B, in which $0 stands for A"},
    {"  let ", "let N = ...", "Names an index"},
    {" greatest over ", "greatest over [i < 8] of A", "The greatest value of A for any such i"},
    {"  count ", "count N = ...", "Sets a counter"},
    {"  for ", "for N in A..B", "A loop from A up to, but not including, B"},
    {"  unrolled ", "unrolled N in A..B", "A loop that is unrolled"},
    {"  scope:", "scope", "Operations whose `let`s end with them"},
    {"  copy ", "copy T[i] = X[...]",
     "Threads load a tile. With `if M else V`, it is V where the mask M fails"},
    {"  copy.async ", "copy.async", "A copy into shared memory by cp.async"},
    {"  copy.tma ", "copy.tma", "A copy into shared memory by TMA"},
    {" of block ", "... of block R", "The copy reads the shared memory of block R of the cluster"},
    {"  prefetch ", "prefetch", "Asks the L2 cache for data that will be loaded"},
    {"  map ", "map T[i] = ...", "Computes each element of a tile in registers"},
    {"  reduce ", "reduce T over [i, k]",
     "Each thread folds its values along k into its own partial results"},
    {"  merge ", "merge T", "Threads combine their partial results, by shuffles within a warp"},
    {"  scan", "scan T[i, t] along [t]",
     "The threads compute each running result along t, by shuffles and through shared memory"},
    {" carrying ", "... carrying C", "The scan continues from the totals C of earlier iterations"},
    {" after ", "... after N tiles of X",
     "The scan continues from the totals that N earlier blocks publish in X"},
    {"  ticket ", "ticket N from X", "Numbers the blocks in the order in which they start"},
    {"  multiply.", "multiply.I C += A * B",
     "A matrix product on tensor cores, with the instruction I"},
    {"  store ", "store X[...] = ...", "Threads write a tile to global or shared memory"},
    {"  store.atomic_", "store.atomic_add X[...] = ...",
     "Threads add integers to memory atomically. The other merges are named likewise"},
    {"  store.tma ", "store.tma", "A store by TMA"},
    {" through ", "... through T",
     "Each warp first regroups its values into whole lines, in the shared tile T"},
    {"  fail", "fail if C",
     "Makes the call fail if C holds at any point: an index is out of range"},
    {"  stage ", "stage T",
     "Builds a shared tile from global memory. It may run ahead of its readers"},
    {"  use ", "use T slot S", "From here on, T means its slot S"},
    {"  barrier", "barrier", "The threads that share a tile wait for each other"},
    {"  cluster_barrier", "cluster_barrier",
     "All threads of the cluster wait for each other, and for their writes"},
    {"  cluster_meeting", "cluster_meeting",
     "All threads of the cluster wait for each other, but not for writes"},
    {"  fence", "fence", "Makes the threads' shared writes visible to wgmma and TMA"},
    {"  commit_copies", "commit_copies", "Closes a group of cp.async copies"},
    {"  await_copies", "await_copies until N left",
     "Waits until at most N groups of copies are in flight"},
    {"  await_products", "await_products until N left",
     "Waits until at most N matrix products are in flight"},
    {"  producer:", "producer, consumer",
     "The first warpgroup loads tiles, and the others compute on them"},
    {" ring ", "ring R step S", "The slot for step S of the mbarrier-guarded circular buffer R"},
    {"  acquire ", "acquire, publish",
     "The producer waits until a slot is free, and then marks it as filled"},
    {"  await_free ", "await_free",
     "The producer waits until a slot is free, to use its memory for another tile"},
    {"  await_slot ", "await_slot, release",
     "A consumer waits until a slot is filled, and then marks it as free"},
    {"_turn", "take_turn, pass_turn",
     "Consumer warpgroups use the tensor cores one after the other"},
    {"  await_previous", "await_previous",
     "Waits for the previous kernel, which this one was launched to overlap"},
};

}  // namespace

std::string legend_for(const std::string& programs) {
  std::string text;
  for (const auto& [mark, notation, meaning] : kLegend) {
    if (programs.find(mark) == std::string::npos) continue;
    text += fmt::format("{:<29}{}.\n", notation, meaning);
  }
  return text;
}

}  // namespace tw::tile
