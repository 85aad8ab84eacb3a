//! Arithmetic on two 16-bit floats in one register. See schedules/tile/resources/pairs.h.

#ifndef TILEWRIGHT_EMULATOR

// (word & mask) ^ flips. With two constants, the compiler would make two instructions of that.
INLINE u32 mask_and_flip(u32 word, u32 mask, u32 flips) {
  u32 result;
  asm("lop3.b32 %0, %1, %2, %3, 0x6a;" : "=r"(result) : "r"(word), "r"(mask), "r"(flips));
  return result;
}

// a * b + c in each half, rounded once.
template <class T> INLINE u32 fma_pair(u32 a, u32 b, u32 c) {
  u32 result;
  if constexpr (kSame<T, f16>) asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  else asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  return result;
}

#endif
