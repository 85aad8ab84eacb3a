// The state of one running cluster, and the order in which its threads run.
//
// The order is meant to be the worst that a GPU could choose. A warp runs until all its lanes are
// blocked, and only then is another warp drawn at random, so warps drift as far apart as their
// barriers allow. A copy that completes on an mbarrier moves its data only when no thread can run.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "generators/emulator/fault.h"
#include "generators/emulator/fiber.h"
#include "generators/emulator/instructions.h"
#include "generators/emulator/mbarrier.h"
#include "generators/emulator/ordering.h"
#include "generators/emulator/scattered_stores.h"
#include "generators/emulator/shared_memory.h"
#include "generators/emulator/tensor_map.h"

namespace tw::emulator {

inline constexpr int kLanes = 32;

struct Thread;
struct Block;
class Cluster;

struct Launch {
  const Entry& entry;
  const runtime::KernelLaunch& shape;
  std::uint32_t blocks = 0;
  std::span<void*> arguments;
  /// The global memory that the kernel may access. Empty if unknown.
  std::span<const runtime::Region> regions;
  mutable ScatteredStores scattered;

  /// Kernels of interface version 1 are not checked for races. They report neither their source
  /// lines nor mbarrier_publish_init, and they must keep running even if they have a harmless race,
  /// such as several threads storing the same value to one address.
  [[nodiscard]] bool checks_races() const { return entry.version >= 2; }
};

/// A thread's unfinished asynchronous operations, oldest first, each with the number of its commit
/// group. This models commit_group and wait_group for cp.async and TMA stores.
template <class Operation>
struct Groups {
  struct Started {
    Operation operation;
    int group = 0;
  };
  std::vector<Started> unfinished;
  int committed = 0;

  void start(Operation operation) { unfinished.push_back({std::move(operation), committed}); }
  /// Calls `finish` on the oldest operations in turn and removes them, until `finish` returns
  /// false.
  template <class Finish>
  void finish_while(Finish finish) {
    auto next = unfinished.begin();
    while (next != unfinished.end() && finish(*next)) ++next;
    unfinished.erase(unfinished.begin(), next);
  }
  /// Finishes all but the last `pending` committed groups.
  template <class Finish>
  void wait(int pending, Finish finish) {
    finish_while([&](Started& started) {
      if (started.group >= committed - pending) return false;
      finish(started.operation);
      return true;
    });
  }
};

struct AsyncCopy {
  std::uint32_t to = 0;
  const void* from = nullptr;  ///< Null if the copy fills with zeros.
  int bytes = 0;
  std::int64_t number = 0;   ///< How many copies the thread had started before this one.
  std::optional<Event> end;  ///< Set by the first arrival at an mbarrier that covers the copy.
};

struct TensorStore {
  std::vector<BoxPiece> pieces;
  Event end;
};

/// One warp's 16 rows of a wgmma.
struct WarpMultiply {
  WarpgroupMultiply shape{};
  std::array<void*, kLanes> accumulators{};
  std::array<std::array<std::uint32_t, 4>, kLanes> a_registers{};
  std::uint32_t lanes = 0;  ///< The lanes that have reached the instruction.
  int group = 0;
  Access access;
};

/// Accumulator registers that a thread has passed to `pin` while a wgmma was still adding to them.
/// This is a race unless their next use is by another wgmma.
struct EarlyPin {
  std::span<const std::byte> registers;
  Access multiply;
  Access pin;
};

struct Warp {
  int index = 0;
  Thread* threads = nullptr;
  /// `live`, `ready` and `arrived` are bit masks of the lanes that have not ended, that can run,
  /// and that are waiting at a collective instruction.
  std::uint32_t live = 0;
  std::uint32_t ready = 0;
  std::uint32_t arrived = 0;
  const char* meeting = nullptr;  ///< The collective instruction that the `arrived` lanes are at.
  std::uint64_t meetings = 0;
  std::array<void*, kLanes> operands{};

  int registers = 0;
  bool has_fenced = false;
  std::vector<WarpMultiply> multiplies;  ///< The wgmma instructions that have not finished.
  std::size_t finished_multiplies = 0;
  std::optional<Event> last_multiply;  ///< The event at which the warp's latest wgmma ends.
};

struct Thread {
  ThreadPlace place{};
  Block* block = nullptr;
  Warp* warp = nullptr;
  const char* waiting_in = nullptr;
  /// The number of the barrier, or the address of the mbarrier, that the thread waits at.
  std::int64_t waiting_for = -1;
  Groups<AsyncCopy> copies;
  std::int64_t started_copies = 0;
  Groups<TensorStore> stores;
  std::optional<Event> last_store;  ///< The event at which the thread's latest TMA store ends.
  std::size_t started_multiplies = 0;
  int committed_multiplies = 0;
  std::vector<EarlyPin> early_pins;
  bool has_awaited_previous_grid = false;
  History history;
  int line = 0;
  Fiber fiber;

  [[nodiscard]] int index() const { return static_cast<int>(place.thread); }
  [[nodiscard]] int lane() const { return index() % kLanes; }
  /// Describes a synchronous access that the thread makes now.
  [[nodiscard]] Access access(Access::Kind kind) const { return access(kind, history.now()); }
  /// Describes an asynchronous access that the thread starts now, and that is complete at `end`.
  [[nodiscard]] Access access(Access::Kind kind, Event end) const {
    return {this, end, line, kind};
  }
};

/// A barrier that counts whole warps.
struct Barrier {
  int arrived = 0;
  int expected = 0;  ///< 0 means all the warps that have not ended.
  std::uint64_t phase = 0;
  std::vector<Thread*> waiters;
  /// What the warps of the current phase have released. Null until a warp arrives.
  std::shared_ptr<Arrivals> arrivals;
};

struct Block {
  Block(Cluster& owner, std::uint32_t number);

  /// Notes an access by another block of the cluster, so that the end of this block can be checked
  /// to come after the access.
  void must_outlast(const Access& access);

  Cluster& cluster;
  std::uint32_t index;
  SharedMemory shared;
  std::array<Barrier, 16> barriers;
  std::map<std::uint32_t, Mbarrier> mbarriers;
  int live_warps = 0;
  /// Registers that setmaxnreg has freed, in units of one register in every lane of a warp.
  int spare_registers = 0;
  std::vector<Thread*> register_waiters;
  int loads_in_flight = 0;
  std::map<Agent, Access> remote_accesses;  ///< Each agent's latest access from another block.
  std::vector<Warp> warps;
  std::vector<Thread> threads;
};

/// A copy that completes without its thread's help and then signals an mbarrier: a TMA load, or
/// cp.async copies followed by mbarrier_arrive_after_copies.
struct BackgroundWork {
  const Mbarrier* barrier = nullptr;
  const Thread* starter = nullptr;
  std::function<void()> finish;
};

class Cluster {
 public:
  Cluster(const Launch& launch, std::uint32_t first_block, std::mt19937& random);
  /// Runs every thread to its end.
  void run();

  [[nodiscard]] const Launch& launch() const { return launch_; }
  /// The block with this rank in the cluster, or `thread`'s own block for -1. Faults if there is no
  /// such block, or if the block has ended.
  [[nodiscard]] Block& block_of_rank(const Thread& thread, int rank);
  [[nodiscard]] int live_warps() const;
  [[nodiscard]] Barrier& barrier() { return barrier_; }
  [[nodiscard]] ClockCache& clocks() { return clocks_; }
  [[nodiscard]] Agent new_agent() { return agents_++; }
  /// Returns the end event for the next of a series of asynchronous operations, such as a warp's
  /// wgmmas, and stores it in `last`. The first call for a series allocates its agent.
  Event next_event(std::optional<Event>& last);

  void wake(Warp& warp, std::uint32_t lanes);
  /// Wakes every thread in `waiters`, and empties the list.
  void wake(std::vector<Thread*>& waiters);
  void finish_later(BackgroundWork work) { background_.push_back(std::move(work)); }
  /// Releases the barrier's waiters if enough warps have arrived: `barrier.expected`, or `warps` if
  /// that is 0.
  void open_if_complete(Barrier& barrier, int warps);

 private:
  void run_some_warp();
  void finish_some_work();
  void end(Thread& thread);
  void end(Block& block);
  [[nodiscard]] std::string describe_waits() const;

  const Launch& launch_;
  std::mt19937& random_;
  Barrier barrier_;
  ClockCache clocks_;
  Agent agents_ = 0;
  std::vector<Warp*> ready_warps_;
  Warp* running_warp_ = nullptr;
  const Thread* acting_ = nullptr;  // The thread that a fault is reported for.
  std::vector<BackgroundWork> background_;
  std::deque<Block> blocks_;
};

/// The thread whose fiber is running.
[[nodiscard]] Thread& running_thread();

/// Lets other threads run until `thread` is woken. `instruction` and `barrier` are used only to
/// describe the wait in a deadlock report.
void sleep(Thread& thread, const char* instruction, std::int64_t barrier = -1);

/// Executes a warp-collective instruction. Waits for every live lane to reach `instruction`, and
/// then runs `action` once, in the last lane to arrive, while the other lanes wait. `action` finds
/// each lane's `operands` in Warp::operands.
template <class Action>
void with_whole_warp(Thread& thread, const char* instruction, void* operands, Action action) {
  Warp& warp = *thread.warp;
  if (warp.arrived != 0 && warp.meeting != instruction) {
    fault("a warp diverged: some lanes are at ", warp.meeting, " and others at ", instruction);
  }
  warp.meeting = instruction;
  warp.operands[thread.lane()] = operands;
  const std::uint32_t own = 1U << thread.lane();
  warp.arrived |= own;
  const std::uint64_t meeting = warp.meetings;
  while (warp.meetings == meeting && warp.arrived != warp.live) sleep(thread, instruction);
  if (warp.meetings != meeting) return;
  action(warp);
  warp.arrived = 0;
  ++warp.meetings;
  thread.block->cluster.wake(warp, warp.live & ~own);
}

/// Each of these functions fills in the entries of `table` that its source file implements.
void add_synchronisation(Instructions& table);
void add_mbarriers(Instructions& table);
void add_memory_accesses(Instructions& table);
void add_matrix_instructions(Instructions& table);

}  // namespace tw::emulator
