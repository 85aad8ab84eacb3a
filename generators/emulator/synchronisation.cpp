// Shuffles, barriers, mbarriers and the trade in registers.
#include <cstring>

#include "generators/emulator/cluster.h"

namespace tw::emulator {
namespace {

constexpr std::int64_t kMbarrierLimit = (1 << 20) - 1;  // Of both arrivals and bytes.
// Stands in an mbarrier's 8 bytes, so that a write over them is noticed. It is a NaN too.
constexpr std::uint64_t kMbarrierMark = 0xfffdfffdfffdfffd;

// An instruction that also orders the warp's accesses to memory.
template <class Action>
void synchronise(const char* instruction, bool acquires, Action action) {
  Thread& thread = running_thread();
  thread.block->shared.release(thread.index());
  with_whole_warp(thread, instruction, nullptr, [&](Warp& /*warp*/) { action(thread); });
  if (acquires) thread.block->shared.acquire(thread.index());
}

void sync_warp() {
  synchronise("sync_warp", true, [](Thread& /*last*/) {});
}

int source_lane(Shuffle kind, int lane, int operand) {
  return kind == Shuffle::index ? operand : lane ^ operand;
}

unsigned shuffle(Shuffle kind, unsigned value, int operand) {
  struct Operands {
    unsigned value;
    int source;
    unsigned result;
  };
  Thread& thread = running_thread();
  Operands own{value, source_lane(kind, thread.lane(), operand & (kLanes - 1)), ~0U};
  with_whole_warp(thread, "a shuffle", &own, [](Warp& warp) {
    const auto of = [&](int lane) { return static_cast<Operands*>(warp.operands[lane]); };
    const auto is_live = [&](int lane) { return (warp.live >> lane & 1) != 0; };
    for (int lane = 0; lane < kLanes; ++lane) {
      if (!is_live(lane) || !is_live(of(lane)->source)) continue;
      of(lane)->result = of(of(lane)->source)->value;
    }
  });
  return own.result;
}

bool elect() {
  Thread& thread = running_thread();
  with_whole_warp(thread, "elect_one", nullptr, [](Warp& /*warp*/) {});
  return thread.lane() == 0;
}

void wait_until_open(Thread& thread, Barrier& barrier, std::uint64_t phase, const char* name,
                     int number) {
  while (barrier.phase == phase) {
    barrier.waiters.push_back(&thread);
    sleep(thread, name, number);
  }
}

void barrier(unsigned id, unsigned threads, bool wait) {
  synchronise("a barrier", wait, [&](Thread& thread) {
    Block& block = *thread.block;
    if (id >= block.barriers.size() || threads % kLanes != 0) {
      fault("illegal barrier: number ", id, " for ", threads, " threads");
    }
    Barrier& named = block.barriers[id];
    const int warps = static_cast<int>(threads / kLanes);
    const auto count = [&](int expected) { return expected != 0 ? expected : block.live_warps; };
    if (named.arrived > 0 && count(named.expected) != count(warps)) {
      fault("barrier ", id, " is used for ", count(named.expected) * kLanes, " and for ",
            count(warps) * kLanes, " threads at once");
    }
    named.expected = warps;
    ++named.arrived;
    const std::uint64_t phase = named.phase;
    block.cluster.open_if_complete(named, block.live_warps);
    if (wait) wait_until_open(thread, named, phase, "barrier", static_cast<int>(id));
  });
}

void sync_cluster() {
  synchronise("cluster_sync", true, [](Thread& thread) {
    Cluster& cluster = thread.block->cluster;
    const std::uint64_t phase = cluster.barrier().phase;
    ++cluster.barrier().arrived;
    cluster.open_if_complete(cluster.barrier(), cluster.live_warps());
    wait_until_open(thread, cluster.barrier(), phase, "cluster_sync", -1);
  });
}

void set_registers(int count, bool grow) {
  Thread& thread = running_thread();
  const char* name = grow ? "registers_grow" : "registers_shrink";
  with_whole_warp(thread, name, nullptr, [&](Warp& warp) {
    const int more = count - warp.registers;
    if (count < 24 || count > 256 || count % 8 != 0 || (grow ? more < 0 : more > 0)) {
      fault("illegal ", name, " from ", warp.registers, " to ", count);
    }
    Block& block = *thread.block;
    while (block.spare_registers < more) {
      block.register_waiters.push_back(&thread);
      sleep(thread, name);
    }
    block.spare_registers -= more;
    warp.registers = count;
    block.cluster.wake(block.register_waiters);
  });
}

void mbarrier_init(unsigned address, unsigned arrivals) {
  if (arrivals == 0 || arrivals > kMbarrierLimit) fault("illegal mbarrier count ", arrivals);
  Block& block = *running_thread().block;
  std::memcpy(block.shared.at(address, 8), &kMbarrierMark, 8);
  Mbarrier& barrier = block.mbarriers[address];
  if (!barrier.waiters.empty()) fault("an mbarrier was initialised while a thread waited on it");
  barrier = {.arrivals = static_cast<int>(arrivals),
             .pending_arrivals = static_cast<int>(arrivals)};
}

void mbarrier_update(unsigned address, int rank, int arrivals, int bytes) {
  const Thread& thread = running_thread();
  if (arrivals > 0) thread.block->shared.release(thread.index());
  update_mbarrier(thread.block->cluster.block_of_rank(thread, rank), address, arrivals, bytes);
}

// As on a GPU, a thread that sleeps through two phases has missed them.
void mbarrier_wait(unsigned address, unsigned parity) {
  if (parity > 1) fault("illegal mbarrier parity ", parity);
  Thread& thread = running_thread();
  Mbarrier& barrier = mbarrier_at(*thread.block, address);
  while (barrier.phase % 2 == parity) {
    barrier.waiters.push_back(&thread);
    sleep(thread, "mbarrier_wait", address);
  }
  thread.block->shared.acquire(thread.index());
}

}  // namespace

Mbarrier& mbarrier_at(Block& block, std::uint32_t address) {
  const bool is_intact = std::memcmp(block.shared.at(address, 8), &kMbarrierMark, 8) == 0;
  const auto found = block.mbarriers.find(address);
  if (found == block.mbarriers.end() || !is_intact) {
    fault("the mbarrier at offset ", address - kSharedBase, " of block ", block.index,
          found == block.mbarriers.end() ? " is not initialised" : " was overwritten");
  }
  return found->second;
}

void update_mbarrier(Block& block, std::uint32_t address, int arrivals, std::int64_t bytes) {
  Mbarrier& barrier = mbarrier_at(block, address);
  barrier.pending_bytes += bytes;
  barrier.pending_arrivals -= arrivals;
  if (barrier.pending_arrivals < 0 || std::abs(barrier.pending_bytes) > kMbarrierLimit) {
    fault("the mbarrier at offset ", address - kSharedBase, " got too many ",
          barrier.pending_arrivals < 0 ? "arrivals" : "bytes", " in phase ", barrier.phase);
  }
  if (barrier.pending_arrivals > 0 || barrier.pending_bytes != 0) return;
  barrier.pending_arrivals = barrier.arrivals;
  ++barrier.phase;
  block.cluster.wake(barrier.waiters);
}

void add_synchronisation(Instructions& table) {
  table.place = []() -> const ThreadPlace& { return running_thread().place; };
  table.sync_warp = sync_warp;
  table.shuffle = shuffle;
  table.elect = elect;
  table.barrier = barrier;
  table.sync_cluster = sync_cluster;
  table.set_registers = set_registers;
  table.wait_for_previous_grid = [] { running_thread().has_awaited_previous_grid = true; };
  table.mbarrier_init = mbarrier_init;
  table.mbarrier_update = mbarrier_update;
  table.mbarrier_wait = mbarrier_wait;
}

}  // namespace tw::emulator
