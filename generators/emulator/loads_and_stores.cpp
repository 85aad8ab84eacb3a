// Emulates loads, stores, cp.async and TMA. An asynchronous copy is checked for races when it
// starts, but moves its data at the latest moment that PTX allows.
#include <algorithm>
#include <cstring>

#include "generators/emulator/cluster.h"

namespace tw::emulator {
namespace {

constexpr int kPiece = SharedMemory::kPiece;

bool is_in_weights(const Thread& thread, const void* address) {
  return std::ranges::any_of(
      thread.block->cluster.launch().regions, [&](const runtime::Region& region) {
        const auto offset = reinterpret_cast<std::intptr_t>(address) -
                            reinterpret_cast<std::intptr_t>(region.address);
        return region.is_from_weights && offset >= 0 && offset < region.bytes;
      });
}

void check_global(const Thread& thread, const void* address, int bytes, int alignment) {
  if (!thread.has_awaited_previous_grid &&
      thread.block->cluster.launch().shape.is_dependent_launch && !is_in_weights(thread, address)) {
    fault("global memory access before grid_wait_for_previous, in a kernel that may start early");
  }
  const auto first = reinterpret_cast<std::intptr_t>(address);
  if ((first & (alignment - 1)) != 0) {
    fault("misaligned global memory access: ", bytes, " bytes at ", first & (alignment - 1),
          " past a multiple of ", alignment);
  }
  const auto offset_in = [&](const runtime::Region& region) {
    return first - reinterpret_cast<std::intptr_t>(region.address);
  };
  const auto overshoot = [&](const runtime::Region& region) {
    return std::max(-offset_in(region), offset_in(region) + bytes - region.bytes);
  };
  const auto regions = thread.block->cluster.launch().regions;
  const auto nearest = std::ranges::min_element(regions, {}, overshoot);
  if (nearest != regions.end() && overshoot(*nearest) > 0) {
    fault("global memory access out of range: ", bytes, " bytes at offset ", offset_in(*nearest),
          " of ", nearest->name, ", which has ", nearest->bytes);
  }
}

void read_global(void* to, const void* from, int bytes) {
  check_global(running_thread(), from, bytes, bytes);
  std::memcpy(to, from, bytes);
}

void write_global(void* to, const void* from, int bytes) {
  check_global(running_thread(), to, bytes, bytes);
  std::memcpy(to, from, bytes);
}

void write_global_alone(void* to, const void* from, int bytes) {
  write_global(to, from, bytes);
  const Thread& thread = running_thread();
  thread.block->cluster.launch().scattered.add(thread, to, from, bytes);
}

void* shared_for_atomic(unsigned address, int bytes) {
  const Thread& thread = running_thread();
  return thread.block->shared.access(thread.access(Access::Kind::atomic), address, bytes);
}

void read_shared(void* to, unsigned from, int bytes, int rank) {
  const Thread& thread = running_thread();
  Block& block = thread.block->cluster.block_of_rank(thread, rank);
  const Access load = thread.access(Access::Kind::load);
  block.must_outlast(load);
  std::memcpy(to, block.shared.access(load, from, bytes), bytes);
}

void write_shared(unsigned to, const void* from, int bytes) {
  const Thread& thread = running_thread();
  std::memcpy(thread.block->shared.access(thread.access(Access::Kind::store), to, bytes), from,
              bytes);
}

void copy_async(unsigned to, const void* from, int bytes, bool valid) {
  Thread& thread = running_thread();
  if (valid) check_global(thread, from, bytes, bytes);
  thread.block->shared.access(thread.access(Access::Kind::copy_async, {}), to, bytes);
  thread.copies.start({to, valid ? from : nullptr, bytes, thread.started_copies++});
}

void finish_copy(Block& block, const AsyncCopy& copy, Event end) {
  static constexpr std::array<std::byte, kPiece> kZeros{};
  const void* from = copy.from != nullptr ? copy.from : kZeros.data();
  std::memcpy(block.shared.finish_copy(end, copy.to, copy.bytes), from, copy.bytes);
}

// Other threads see the copies only after a barrier that follows this wait.
void wait_for_copies(int pending) {
  Thread& thread = running_thread();
  thread.copies.wait(pending, [&](const AsyncCopy& copy) {
    finish_copy(*thread.block, copy, thread.history.now());
  });
}

// Makes the thread's cp.async copies so far arrive at an mbarrier when they complete. The arrival
// orders only those copies, and none of the thread's other accesses.
void arrive_after_copies(unsigned address) {
  Thread& thread = running_thread();
  Block& block = *thread.block;
  const Mbarrier& barrier =
      use_mbarrier(thread.access(Access::Kind::mbarrier_arrive), block, address);
  // Arrivals may complete in any order here, but a copy belongs to the first that follows it.
  for (auto& started : thread.copies.unfinished)
    started.operation.end = started.operation.end.value_or(barrier.end_of_phase());
  const auto finish = [&thread, &block, address, count = thread.started_copies] {
    thread.copies.finish_while([&](const auto& started) {
      if (started.operation.number >= count) return false;
      finish_copy(block, started.operation, *started.operation.end);
      return true;
    });
    update_mbarrier(block, address, 1, 0);
  };
  block.cluster.finish_later({&barrier, &thread, finish});
}

void start_tensor_load(const Thread& thread, Block& block, std::uint32_t address,
                       const std::vector<BoxPiece>& pieces) {
  const Access load = thread.access(Access::Kind::tma_load, {});
  const Mbarrier& barrier = use_mbarrier(load, block, address);
  for (const BoxPiece& piece : pieces) block.shared.access(load, piece.shared, kPiece);
  ++block.loads_in_flight;
  const auto finish = [&block, &barrier, address, pieces] {
    for (const BoxPiece& piece : pieces) {
      std::byte* to = block.shared.finish_copy(barrier.end_of_phase(), piece.shared, kPiece);
      std::fill(std::copy_n(piece.global, piece.bytes, to), to + kPiece, std::byte{0});
    }
    --block.loads_in_flight;
    update_mbarrier(block, address, 0, -kPiece * std::ssize(pieces));
  };
  block.cluster.finish_later({&barrier, &thread, finish});
}

void tensor_load(const TensorCopy& copy) {
  const Thread& thread = running_thread();
  const std::vector<BoxPiece> pieces = pieces_of(copy);
  for (const BoxPiece& piece : pieces) {
    if (piece.bytes > 0) check_global(thread, piece.global, piece.bytes, kPiece);
  }
  if (copy.blocks == 0) start_tensor_load(thread, *thread.block, copy.barrier, pieces);
  for (unsigned ranks = copy.blocks; ranks != 0; ranks &= ranks - 1) {
    Block& block = thread.block->cluster.block_of_rank(thread, std::countr_zero(ranks));
    start_tensor_load(thread, block, copy.barrier, pieces);
  }
}

// If a 16-byte piece lies only partly inside the tensor, an H100 writes the whole piece, and so
// does the emulator.
void tensor_store(const TensorCopy& copy) {
  Thread& thread = running_thread();
  const int lowest = *std::min_element(copy.corner, copy.corner + copy.rank);
  if (lowest < 0) fault("illegal TMA coordinate: a store cannot start at ", lowest);
  std::vector<BoxPiece> pieces = pieces_of(copy);
  std::erase_if(pieces, [](const BoxPiece& piece) { return piece.bytes == 0; });
  const Event end = thread.block->cluster.next_event(thread.last_store);
  for (const BoxPiece& piece : pieces) {
    check_global(thread, piece.global, kPiece, kPiece);
    thread.block->shared.access(thread.access(Access::Kind::tma_store, end), piece.shared, kPiece);
  }
  thread.stores.start({std::move(pieces), end});
}

void wait_for_stores(int pending) {
  Thread& thread = running_thread();
  thread.stores.wait(pending, [&](const TensorStore& store) {
    for (const BoxPiece& piece : store.pieces) {
      std::memcpy(piece.global, thread.block->shared.at(piece.shared, kPiece), kPiece);
    }
    thread.history.await(History::Unit::tma_store, store.end);
  });
}

void fence_async_proxy() {
  Thread& thread = running_thread();
  thread.history.fence_async_proxy(thread.block->cluster.clocks());
}

}  // namespace

void add_memory_accesses(Instructions& table) {
  table.read_global = read_global;
  table.write_global = write_global;
  table.write_global_alone = write_global_alone;
  table.shared_for_atomic = shared_for_atomic;
  table.read_shared = read_shared;
  table.write_shared = write_shared;
  table.copy_async = copy_async;
  table.commit_copies = [] { ++running_thread().copies.committed; };
  table.wait_for_copies = wait_for_copies;
  table.arrive_after_copies = arrive_after_copies;
  table.fence_async_proxy = fence_async_proxy;
  table.tensor_load = tensor_load;
  table.tensor_store = tensor_store;
  table.commit_stores = [] { ++running_thread().stores.committed; };
  table.wait_for_stores = wait_for_stores;
}

}  // namespace tw::emulator
