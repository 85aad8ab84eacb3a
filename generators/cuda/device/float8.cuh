//! The two 8-bit floats. Conversions round to nearest even, and overflow as PyTorch's do.

// The bits of `value` in a float of one byte. Magnitudes whose bits would exceed `most` get those.
template <int FRACTION, int BIAS> INLINE u32 round_to_byte(float value, u32 most) {
  const u32 sign = __float_as_uint(value) >> 24 & 0x80;
  const float size = __uint_as_float(__float_as_uint(value) & 0x7fffffff);
  if (value != value) return sign | 0x7f;
  // The last place of `step` is worth one subnormal, so adding it does the rounding.
  const float step = __uint_as_float((127 + 24 - BIAS - FRACTION) << 23);
  if (size < __uint_as_float((128 - BIAS) << 23)) return sign | (__float_as_uint(__fadd_rn(size, step)) & 0x7f);
  const u32 bits = (round_bits<23 - FRACTION>(size) - ((127 - BIAS) << 23)) >> (23 - FRACTION);
  return sign | (bits < most ? bits : most);
}

// It has no infinity, and saturates at 448.
struct f8e4m3 { u8 bits; };
template <> struct Arithmetic<f8e4m3> { using type = float; };
template <> INLINE u64 to_bits<f8e4m3>(float value) {
#if __CUDA_ARCH__ >= 890 && !defined(TILEWRIGHT_EMULATOR)
  u16 pair;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(0.f), "f"(value));
  return pair;
#else
  return round_to_byte<3, 7>(value, 0x7e);
#endif
}
template <> INLINE float from_bits<f8e4m3>(u64 bits) {
#if __CUDA_ARCH__ >= 890 && !defined(TILEWRIGHT_EMULATOR)
  u32 pair;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"((u16)bits));
  return widen_f16((u16)pair);
#else
  const u32 size = (u32)bits & 0x7f;
  return size == 0x7f ? kNaN : __uint_as_float(((u32)bits & 0x80) << 24 | size << 20) * 0x1p120f;
#endif
}

// The upper byte of an f16. The hardware's conversion to it would saturate instead of overflowing.
struct f8e5m2 { u8 bits; };
template <> struct Arithmetic<f8e5m2> { using type = float; };
template <> INLINE u64 to_bits<f8e5m2>(float value) { return round_to_byte<2, 15>(value, 0x7c); }
template <> INLINE float from_bits<f8e5m2>(u64 bits) { return widen_f16((u16)(bits << 8)); }

// The types of the operands A and B of a tensor-core instruction.
struct e4m3_e4m3 { u8 bits; };
struct e4m3_e5m2 { u8 bits; };
struct e5m2_e4m3 { u8 bits; };
struct e5m2_e5m2 { u8 bits; };

#ifndef TILEWRIGHT_EMULATOR

// Adds to a 16 x 8 tile the product over 32 terms. The registers are laid out as those of mma().
template <class T> INLINE void mma_float8(float* acc, const u32* a, const u32* b) {
#define MMA_FLOAT8(types)                                                                            \
  asm volatile("mma.sync.aligned.m16n8k32.row.col.f32." types ".f32 "                                \
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                     \
               : "+f"(acc[0]), "+f"(acc[1]), "+f"(acc[2]), "+f"(acc[3])                              \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
  if constexpr (kSame<T, e4m3_e4m3>) MMA_FLOAT8("e4m3.e4m3");
  else if constexpr (kSame<T, e4m3_e5m2>) MMA_FLOAT8("e4m3.e5m2");
  else if constexpr (kSame<T, e5m2_e4m3>) MMA_FLOAT8("e5m2.e4m3");
  else MMA_FLOAT8("e5m2.e5m2");
#undef MMA_FLOAT8
}

#endif
