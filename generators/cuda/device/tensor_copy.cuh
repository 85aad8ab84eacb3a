//! Hopper's mbarriers, which take 8 bytes of shared memory each, and its TMA copies.

struct alignas(64) TensorMap { u64 opaque[16]; };

#ifndef TILEWRIGHT_EMULATOR

INLINE void mbarrier_init(u32 bar, u32 arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" :: "r"(bar), "r"(arrivals) : "memory");
}

INLINE void mbarrier_publish_init() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }

INLINE void mbarrier_arrive(u32 bar) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" :: "r"(bar) : "memory");
}

INLINE void mbarrier_arrive_in_cta(u32 bar, u32 rank) {
  asm volatile("{ .reg .b32 r; mapa.shared::cluster.u32 r, %0, %1; mbarrier.arrive.shared::cluster.b64 _, [r]; }"
               :: "r"(bar), "r"(rank) : "memory");
}

// Arrives, and keeps the phase open until TMA has delivered `bytes` more.
INLINE void mbarrier_arrive_expect(u32 bar, u32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" :: "r"(bar), "r"(bytes) : "memory");
}

// Arrives later, once the asynchronous copies that this thread has started are done.
INLINE void mbarrier_arrive_after_copies(u32 bar) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" :: "r"(bar) : "memory");
}

//! An mbarrier's phases alternate between parity 0 and 1. A producer first waits with parity 1.
// Returns once the phase of this parity is over. Parity 1 passes on a fresh barrier.
INLINE void mbarrier_wait(u32 bar, u32 parity) {
  u32 done;
  do {
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                 : "=r"(done) : "r"(bar), "r"(parity) : "memory");
  } while (!done);
}

//! The proxy fence between the threads' view of shared memory and that of TMA and wgmma.
// Comes between ordinary writes to shared memory and reads of them by TMA or tensor cores.
INLINE void fence_async_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

INLINE void tma_prefetch_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" :: "l"(&map) : "memory");
}

// Asks the L2 cache for a multiple of 16 bytes.
INLINE void prefetch_range(const void* from, u32 bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" :: "l"(from), "r"(bytes) : "memory");
}

//! On sm_120, a copy that might go to another block compiles to a call. Older NVRTCs lack `::cta`.
#if __CUDA_ARCH__ >= 1000
#define OWN_SHARED ".shared::cta"
#else
#define OWN_SHARED ".shared::cluster"
#endif

// Coordinates count elements, innermost first. What lies outside the tensor reads as zero.
template <class... Int> INLINE void tma_load(u32 to, const TensorMap& map, u32 bar, Int... at) {
  const int c[] = {(int)at...};
  if constexpr (sizeof...(at) == 1)
    asm volatile("cp.async.bulk.tensor.1d" OWN_SHARED ".global.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%3}], [%2];"
                 :: "r"(to), "l"(&map), "r"(bar), "r"(c[0]) : "memory");
  if constexpr (sizeof...(at) == 2)
    asm volatile("cp.async.bulk.tensor.2d" OWN_SHARED ".global.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%3, %4}], [%2];"
                 :: "r"(to), "l"(&map), "r"(bar), "r"(c[0]), "r"(c[1]) : "memory");
  if constexpr (sizeof...(at) == 3)
    asm volatile("cp.async.bulk.tensor.3d" OWN_SHARED ".global.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%3, %4, %5}], [%2];"
                 :: "r"(to), "l"(&map), "r"(bar),
                    "r"(c[0]), "r"(c[1]), "r"(c[2]) : "memory");
  if constexpr (sizeof...(at) == 4)
    asm volatile("cp.async.bulk.tensor.4d" OWN_SHARED ".global.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%3, %4, %5, %6}], [%2];"
                 :: "r"(to), "l"(&map), "r"(bar),
                    "r"(c[0]), "r"(c[1]), "r"(c[2]), "r"(c[3]) : "memory");
  if constexpr (sizeof...(at) == 5)
    asm volatile("cp.async.bulk.tensor.5d" OWN_SHARED ".global.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%3, %4, %5, %6, %7}], [%2];"
                 :: "r"(to), "l"(&map), "r"(bar),
                    "r"(c[0]), "r"(c[1]), "r"(c[2]), "r"(c[3]), "r"(c[4]) : "memory");
}

// Writes to the same address, and signals the same barrier, in every block of the mask `ctas`.
template <class... Int> INLINE void tma_load_multicast(u32 to, const TensorMap& map, u32 bar, u16 ctas, Int... at) {
  const int c[] = {(int)at...};
  if constexpr (sizeof...(at) == 1)
    asm volatile("cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 ".multicast::cluster [%0], [%1, {%4}], [%2], %3;"
                 :: "r"(to), "l"(&map), "r"(bar), "h"(ctas), "r"(c[0]) : "memory");
  if constexpr (sizeof...(at) == 2)
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 ".multicast::cluster [%0], [%1, {%4, %5}], [%2], %3;"
                 :: "r"(to), "l"(&map), "r"(bar), "h"(ctas), "r"(c[0]), "r"(c[1]) : "memory");
  if constexpr (sizeof...(at) == 3)
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 ".multicast::cluster [%0], [%1, {%4, %5, %6}], [%2], %3;"
                 :: "r"(to), "l"(&map), "r"(bar), "h"(ctas),
                    "r"(c[0]), "r"(c[1]), "r"(c[2]) : "memory");
  if constexpr (sizeof...(at) == 4)
    asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 ".multicast::cluster [%0], [%1, {%4, %5, %6, %7}], [%2], %3;"
                 :: "r"(to), "l"(&map), "r"(bar), "h"(ctas),
                    "r"(c[0]), "r"(c[1]), "r"(c[2]), "r"(c[3]) : "memory");
  if constexpr (sizeof...(at) == 5)
    asm volatile("cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 ".multicast::cluster [%0], [%1, {%4, %5, %6, %7, %8}], [%2], %3;"
                 :: "r"(to), "l"(&map), "r"(bar), "h"(ctas),
                    "r"(c[0]), "r"(c[1]), "r"(c[2]), "r"(c[3]), "r"(c[4]) : "memory");
}

//! TMA's im2col mode: for each of a run of sliding windows, loads the channels of the pixel at the
//! offset `tap` within that window.
// Loads consecutive windows' pixel `tap`. The first window starts at c = {channel, w, h, d, image}.
template <int RANK>
INLINE void tma_load_im2col(u32 to, const TensorMap& map, u32 bar, const int (&c)[RANK], const int (&tap)[RANK - 2]) {
  if constexpr (RANK == 3)
    asm volatile("cp.async.bulk.tensor.3d" OWN_SHARED ".global.im2col.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%3, %4, %5}], [%2], {%6};"
                 :: "r"(to), "l"(&map), "r"(bar), "r"(c[0]), "r"(c[1]), "r"(c[2]),
                    "h"((u16)tap[0]) : "memory");
  if constexpr (RANK == 4)
    asm volatile("cp.async.bulk.tensor.4d" OWN_SHARED ".global.im2col.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};"
                 :: "r"(to), "l"(&map), "r"(bar), "r"(c[0]), "r"(c[1]), "r"(c[2]), "r"(c[3]),
                    "h"((u16)tap[0]), "h"((u16)tap[1]) : "memory");
  if constexpr (RANK == 5)
    asm volatile("cp.async.bulk.tensor.5d" OWN_SHARED ".global.im2col.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%3, %4, %5, %6, %7}], [%2], {%8, %9, %10};"
                 :: "r"(to), "l"(&map), "r"(bar), "r"(c[0]), "r"(c[1]), "r"(c[2]), "r"(c[3]), "r"(c[4]),
                    "h"((u16)tap[0]), "h"((u16)tap[1]), "h"((u16)tap[2]) : "memory");
}

template <int RANK>
INLINE void tma_load_im2col_multicast(u32 to, const TensorMap& map, u32 bar, u16 ctas, const int (&c)[RANK], const int (&tap)[RANK - 2]) {
  if constexpr (RANK == 3)
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
                 ".multicast::cluster [%0], [%1, {%4, %5, %6}], [%2], {%7}, %3;"
                 :: "r"(to), "l"(&map), "r"(bar), "h"(ctas), "r"(c[0]), "r"(c[1]), "r"(c[2]),
                    "h"((u16)tap[0]) : "memory");
  if constexpr (RANK == 4)
    asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
                 ".multicast::cluster [%0], [%1, {%4, %5, %6, %7}], [%2], {%8, %9}, %3;"
                 :: "r"(to), "l"(&map), "r"(bar), "h"(ctas), "r"(c[0]), "r"(c[1]), "r"(c[2]), "r"(c[3]),
                    "h"((u16)tap[0]), "h"((u16)tap[1]) : "memory");
  if constexpr (RANK == 5)
    asm volatile("cp.async.bulk.tensor.5d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
                 ".multicast::cluster [%0], [%1, {%4, %5, %6, %7, %8}], [%2], {%9, %10, %11}, %3;"
                 :: "r"(to), "l"(&map), "r"(bar), "h"(ctas),
                    "r"(c[0]), "r"(c[1]), "r"(c[2]), "r"(c[3]), "r"(c[4]),
                    "h"((u16)tap[0]), "h"((u16)tap[1]), "h"((u16)tap[2]) : "memory");
}

//! A TMA store of one box from shared to global memory.
// Clips to the tensor, but along the innermost dimension only to the next multiple of 16 bytes.
template <class... Int> INLINE void tma_store(const TensorMap& map, u32 from, Int... at) {
  const int c[] = {(int)at...};
  if constexpr (sizeof...(at) == 1)
    asm volatile("cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%0, {%2}], [%1];"
                 :: "l"(&map), "r"(from), "r"(c[0]) : "memory");
  if constexpr (sizeof...(at) == 2)
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%2, %3}], [%1];"
                 :: "l"(&map), "r"(from), "r"(c[0]), "r"(c[1]) : "memory");
  if constexpr (sizeof...(at) == 3)
    asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%2, %3, %4}], [%1];"
                 :: "l"(&map), "r"(from), "r"(c[0]), "r"(c[1]), "r"(c[2]) : "memory");
  if constexpr (sizeof...(at) == 4)
    asm volatile("cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%0, {%2, %3, %4, %5}], [%1];"
                 :: "l"(&map), "r"(from), "r"(c[0]), "r"(c[1]), "r"(c[2]), "r"(c[3]) : "memory");
  if constexpr (sizeof...(at) == 5)
    asm volatile("cp.async.bulk.tensor.5d.global.shared::cta.bulk_group [%0, {%2, %3, %4, %5, %6}], [%1];"
                 :: "l"(&map), "r"(from), "r"(c[0]), "r"(c[1]), "r"(c[2]), "r"(c[3]), "r"(c[4]) : "memory");
}

INLINE void tma_store_commit() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

// Waits until all but this thread's last PENDING groups of stores have read their shared memory.
template <int PENDING> INLINE void tma_store_wait_read() {
  asm volatile("cp.async.bulk.wait_group.read %0;" :: "n"(PENDING) : "memory");
}

#endif

//! Prefetches the first `bytes` of a buffer into the L2 cache, divided among the grid's blocks.
// Each block's last thread asks for a share.
INLINE void prefetch_buffer(const void* from, u32 bytes) {
  constexpr u32 kPiece = 8192;
  if (threadIdx.x != blockDim.x - 1) return;
#pragma unroll 1
  for (u64 at = u64(blockIdx.x) * kPiece; at < bytes; at += u64(gridDim.x) * kPiece) {
    prefetch_range((const u8*)from + at, bytes - at < kPiece ? bytes - at : kPiece);
  }
}
