//! Hopper's warpgroup matrix instruction, wgmma. prelude.cpp generates a specialization of Wgmma
//! for each type and width (N) that a kernel uses.

// Describes an operand in shared memory. Adding bytes / 16 to the result moves its start.
INLINE u64 wgmma_descriptor(u32 start, u32 leading_bytes, u32 stride_bytes, int swizzle_bytes) {
  const u64 mode = swizzle_bytes == 128 ? 1 : swizzle_bytes == 64 ? 2 : swizzle_bytes == 32 ? 3 : 0;
  return (start & 0x3ffff) >> 4 | (u64)(leading_bytes >> 4) << 16 | (u64)(stride_bytes >> 4) << 32 | mode << 62;
}

#ifndef TILEWRIGHT_EMULATOR

//! Needed before a wgmma whose accumulator or A registers other instructions have accessed.
// Comes between any other access to registers and a multiply that uses them.
INLINE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

INLINE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int PENDING> INLINE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(PENDING) : "memory");
}

// No instruction: keeps the compiler from moving uses of these registers across a fence or a wait.
template <class T, int COUNT> INLINE void pin(T (&values)[COUNT]) {
#pragma unroll
  for (int i = 0; i < COUNT; ++i) {
    if constexpr (kSame<T, float>) asm volatile("" : "+f"(values[i]) :: "memory");
    else asm volatile("" : "+r"(values[i]) :: "memory");
  }
}

template <class T, int N> struct Wgmma;

// Starts adding to a 64 x N tile the product over 32 bytes of K. Lane l of warp w holds in acc[i]
// row 16 * w + l / 4 + 8 * (i / 2 % 2), column 8 * (i / 4) + 2 * (l % 4) + i % 2.
// `a` is a descriptor or four registers. Only 16-bit operands in shared memory can be transposed.
template <class T, int N, int TRANSPOSE_A = 0, int TRANSPOSE_B = 0, class Acc, class A>
INLINE void wgmma(Acc* acc, A a, u64 b) {
  static_assert(sizeof(T) == 2 || !(TRANSPOSE_A || TRANSPOSE_B));
  Wgmma<T, N>::template start<TRANSPOSE_A, TRANSPOSE_B>(acc, a, b);
}

//! Like wgmma(), but computes acc = a * b instead of acc += a * b.
// The same, but it overwrites the tile.
template <class T, int N, int TRANSPOSE_A = 0, int TRANSPOSE_B = 0, class Acc, class A>
INLINE void wgmma_anew(Acc* acc, A a, u64 b) {
  Wgmma<T, N>::template start_anew<TRANSPOSE_A, TRANSPOSE_B>(acc, a, b);
}

#endif
