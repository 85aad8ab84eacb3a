// The binary interface between an emulated kernel and the emulator that runs it. This text is
// pasted into every emulated kernel, so it includes no header.
//
// Saved libraries hold such kernels, and every later release must run them. So this interface only
// grows: add members at the end of Instructions or Entry, or values at the end of an enum, and
// raise kInterfaceVersion. Never remove or move anything, or change its type or meaning. An older
// kernel makes none of the newer calls and has a shorter Entry, so code that relies on either must
// first test Entry::version.
#pragma once

namespace tw::emulator {

/// The emulator runs kernels of this version and of every earlier one.
inline constexpr int kInterfaceVersion = 3;

/// The type of a product's operands. The 8-bit floats name that of A, and then that of B.
enum class Element : unsigned char {
  f16,
  bf16,
  tf32,
  i8,
  e4m3_e4m3,
  e4m3_e5m2,
  e5m2_e4m3,
  e5m2_e5m2,
};
enum class Shuffle : unsigned char { index, butterfly };

struct ThreadPlace {
  unsigned thread;
  unsigned block;
  unsigned threads;
  unsigned blocks;
};

/// One TMA load or store.
struct TensorCopy {
  const void* map;
  unsigned shared;
  unsigned barrier;
  unsigned blocks;  ///< The multicast mask, or 0.
  int rank;
  const int* corner;
  const int* tap;  ///< Null unless im2col.
};

/// One thread's share of a wgmma.
struct WarpgroupMultiply {
  Element element;
  int width;
  bool transpose_a;
  bool transpose_b;
  void* accumulators;
  const unsigned* a_registers;  ///< Null if A is in shared memory.
  unsigned long long a;
  unsigned long long b;
};

/// The table of instructions that need more than the calling thread's registers. Each function acts
/// for the running thread, and throws on a fault. `rank` is a block's rank in its cluster, and -1
/// means the thread's own block.
struct Instructions {
  const ThreadPlace& (*place)();
  void (*read_global)(void* to, const void* from, int bytes);
  void (*write_global)(void* to, const void* from, int bytes);
  void (*read_shared)(void* to, unsigned from, int bytes, int rank);
  void (*write_shared)(unsigned to, const void* from, int bytes);

  void (*sync_warp)();
  unsigned (*shuffle)(Shuffle kind, unsigned value, int operand);
  bool (*elect)();
  void (*barrier)(unsigned id, unsigned threads, bool wait);  ///< 0 threads means all.
  void (*sync_cluster)();
  void (*set_registers)(int count, bool grow);
  void (*wait_for_previous_grid)();

  void (*mbarrier_init)(unsigned barrier, unsigned arrivals);
  void (*mbarrier_arrive)(unsigned barrier, int rank, int arrivals, int expected_bytes);
  void (*mbarrier_wait)(unsigned barrier, unsigned parity);

  void (*copy_async)(unsigned to, const void* from, int bytes, bool valid);
  void (*commit_copies)();
  void (*wait_for_copies)(int pending);
  void (*arrive_after_copies)(unsigned barrier);
  void (*fence_async_proxy)();
  void (*tensor_load)(const TensorCopy& copy);
  void (*tensor_store)(const TensorCopy& copy);
  void (*commit_stores)();
  void (*wait_for_stores)(int pending);

  void (*load_matrices)(unsigned* to, unsigned row, int count, bool transpose);
  void (*store_matrices)(unsigned row, const unsigned* from, bool transpose);
  void (*mma)(Element element, void* accumulators, const unsigned* a, const unsigned* b);
  void (*wgmma)(const WarpgroupMultiply& multiply);
  void (*wgmma_fence)();
  void (*wgmma_commit)();
  void (*wgmma_wait)(int pending);

  // Since version 2.
  /// Sets the line of Entry::source, counted from 1, to which later accesses are attributed.
  void (*set_line)(int line);
  void (*sync_cluster_relaxed)();
  void (*mbarrier_publish_init)();
  void (*pin)(const void* registers, int bytes);

  // Since version 3.
  void (*poll_again)();  ///< The thread has polled global memory in vain.
  /// A store that races if another puts a different value at the same address during the launch.
  void (*write_global_alone)(void* to, const void* from, int bytes);
  /// Logs an atomic on shared memory, and returns the bytes for the caller to change.
  void* (*shared_for_atomic)(unsigned address, int bytes);
};

/// Describes a compiled kernel. The kernel's shared object exports one Entry, named kEntrySymbol.
struct Entry {
  int version;
  /// `max_threads`, `min_blocks` and `cluster` come from __launch_bounds__ and __cluster_dims__.
  int max_threads;
  int min_blocks;
  int cluster;
  int max_shared_bytes;  ///< The target's limit for one block.
  int parameters;
  const int* parameter_bytes;
  void (*link)(const Instructions* instructions);
  void (*run)(void** arguments);

  // Since version 2.
  const char* source;  ///< The kernel's text, without the device functions.
};
inline constexpr const char* kEntrySymbol = "tilewright_emulated_kernel";

/// The address of a block's dynamic shared memory.
inline constexpr unsigned kSharedBase = 1024;

}  // namespace tw::emulator
