// Emulates shuffles, barriers and setmaxnreg. Only the barriers order accesses to memory: the lanes
// of a warp wait for each other at a shuffle, but PTX gives a shuffle no memory ordering.
#include "generators/emulator/cluster.h"

namespace tw::emulator {
namespace {

template <class Action>
void for_each_history(Warp& warp, Action action) {
  for (std::uint32_t lanes = warp.live; lanes != 0; lanes &= lanes - 1) {
    action(warp.threads[std::countr_zero(lanes)].history);
  }
}

// Releases the history of each live lane to `arrivals`. Returns the clock of `arrivals`, which
// keeps growing until the last warp has arrived.
SharedClock release_warp(Warp& warp, std::shared_ptr<Arrivals>& arrivals,
                         Order strongest = Order::fenced) {
  if (arrivals == nullptr) arrivals = std::make_shared<Arrivals>();
  for_each_history(warp, [&](History& history) { history.release(*arrivals, strongest); });
  return {arrivals, &arrivals->clock};
}

void sync_warp() {
  with_whole_warp(running_thread(), "sync_warp", nullptr, [](Warp& warp) {
    std::shared_ptr<Arrivals> arrivals;
    const SharedClock clock = release_warp(warp, arrivals);
    for_each_history(warp, [&](History& history) { history.adopt(clock); });
  });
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
  Thread& thread = running_thread();
  with_whole_warp(thread, "a barrier", nullptr, [&](Warp& warp) {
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
    const SharedClock clock = release_warp(warp, named.arrivals);
    block.cluster.open_if_complete(named, block.live_warps);
    if (!wait) return;
    wait_until_open(thread, named, phase, "barrier", static_cast<int>(id));
    for_each_history(warp, [&](History& history) { history.adopt(clock); });
  });
}

void sync_cluster(Order strongest) {
  Thread& thread = running_thread();
  with_whole_warp(thread, "cluster_sync", nullptr, [&](Warp& warp) {
    Cluster& cluster = thread.block->cluster;
    Barrier& all = cluster.barrier();
    const std::uint64_t phase = all.phase;
    ++all.arrived;
    const SharedClock clock = release_warp(warp, all.arrivals, strongest);
    cluster.open_if_complete(all, cluster.live_warps());
    wait_until_open(thread, all, phase, "cluster_sync", -1);
    for_each_history(warp, [&](History& history) { history.acquire(clock, cluster.clocks()); });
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

}  // namespace

void add_synchronisation(Instructions& table) {
  table.place = []() -> const ThreadPlace& { return running_thread().place; };
  table.set_line = [](int line) { running_thread().line = line; };
  table.sync_warp = sync_warp;
  table.shuffle = shuffle;
  table.elect = elect;
  table.barrier = barrier;
  table.sync_cluster = [] { sync_cluster(Order::fenced); };
  table.sync_cluster_relaxed = [] { sync_cluster(Order::executed); };
  table.poll_again = [] {
    fault("deadlock: the thread waits for a total that no block which started earlier published");
  };
  table.set_registers = set_registers;
  table.wait_for_previous_grid = [] { running_thread().has_awaited_previous_grid = true; };
}

}  // namespace tw::emulator
