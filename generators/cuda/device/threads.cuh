//! Barriers, warp shuffles, clusters and programmatic dependent launch.

#ifndef TILEWRIGHT_EMULATOR

INLINE void barrier_sync(u32 id, u32 threads) {
  asm volatile("bar.sync %0, %1;" :: "r"(id), "r"(threads) : "memory");
}

INLINE void barrier_arrive(u32 id, u32 threads) {
  asm volatile("bar.arrive %0, %1;" :: "r"(id), "r"(threads) : "memory");
}

//! Picks one lane of a warp, to issue a TMA instruction for example.
// True in one lane, the same every time. The whole warp must call it.
INLINE bool elect_one() {
#if __CUDA_ARCH__ >= 900
  u32 elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
  return elected;
#else
  return threadIdx.x % 32 == 0;
#endif
}

// Waits for the cluster's threads, and for their writes to shared memory. Before CUDA 12.8 it must
// wait for their global accesses too.
INLINE void cluster_sync() {
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
  asm volatile("fence.release.sync_restrict::shared::cta.cluster;"
               "barrier.cluster.arrive.relaxed; barrier.cluster.wait.acquire;" ::: "memory");
#else
  asm volatile("barrier.cluster.arrive.release; barrier.cluster.wait.acquire;" ::: "memory");
#endif
}

// Waits for the cluster's threads, but not for their writes.
INLINE void cluster_meet() {
  asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

template <int BYTES> INLINE u64 read_shared_in_cta(u32 address, int rank) {
  u64 bits;
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  asm volatile("ld.shared::cluster.u%2 %0, [%1];" : "=l"(bits) : "r"(address), "n"(8 * BYTES) : "memory");
  return bits;
}

//! A scheduling barrier for ptxas, made from an instruction that has no other effect on the kernel.
// ptxas moves no arithmetic across this. It only counts an event for profilers.
INLINE void keep_order() { asm volatile("pmevent 0;" ::: "memory"); }

// The warpgroups of a block trade registers, within what the block got at launch.
template <int COUNT> INLINE void registers_grow() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" :: "n"(COUNT));
}

template <int COUNT> INLINE void registers_shrink() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" :: "n"(COUNT));
}

// Waits until the kernel before this one has ended and its writes are visible.
INLINE void grid_wait_for_previous() { asm volatile("griddepcontrol.wait;" ::: "memory"); }

INLINE void grid_let_next_start() { asm volatile("griddepcontrol.launch_dependents;" ::: "memory"); }

#endif

INLINE void sync_block() { __syncthreads(); }

INLINE void sync_warp() { __syncwarp(); }

//! The warp's number in its block. Knowing it to be warp-uniform, ptxas can use uniform registers.
// The shuffle tells ptxas that the result is the same across the warp.
INLINE int warp_index() { return __shfl_sync(~0u, threadIdx.x / 32, 0); }

// Trades `value` with the lane whose number differs by `mask`, in words of 32 bits.
template <class T> INLINE T shuffle_xor(T value, int mask) {
  const u64 bits = to_bits<T>(value), low = __shfl_xor_sync(~0u, (u32)bits, mask);
  return from_bits<T>(sizeof(T) == 8 ? low | (u64)__shfl_xor_sync(~0u, (u32)(bits >> 32), mask) << 32 : low);
}

// The greatest integer `value` of any lane. The whole warp must call it.
template <class T> INLINE T greatest_in_warp(T value) {
#pragma unroll
  for (int mask = 16; mask > 0; mask /= 2) {
    const T other = shuffle_xor(value, mask);
    value = other > value ? other : value;
  }
  return value;
}

// Reads the shared memory of block `rank` of the cluster, which must not have ended.
template <class T> INLINE Value<T> load_shared_in_cta(u32 address, int rank) {
  return from_bits<T>(read_shared_in_cta<sizeof(T)>(address, rank));
}
