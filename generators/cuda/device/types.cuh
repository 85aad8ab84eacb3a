//! Types, conversions and index arithmetic.
//!
//! The files in this folder are cut into paragraphs at blank lines, and a kernel's source gets only
//! the paragraphs whose names it uses (see prelude.cpp). A definition must therefore contain no
//! blank line, and must come after whatever it uses. Comments that start with //! are left out of
//! the generated source. Everything under #ifndef TILEWRIGHT_EMULATOR has a CPU version in
//! generators/emulator/host_cuda.h.

#define INLINE __device__ __forceinline__

using u8 = unsigned char;
using i8 = signed char;
using u16 = unsigned short;
using i16 = short;
using u32 = unsigned int;
using i32 = int;
using u64 = unsigned long long;
using i64 = long long;

// Storage formats. Arithmetic on them is done in float.
struct f16 { u16 bits; };
struct bf16 { u16 bits; };
struct tf32 { float value; };

template <class T> struct Arithmetic { using type = T; };
template <> struct Arithmetic<f16> { using type = float; };
template <> struct Arithmetic<bf16> { using type = float; };
template <> struct Arithmetic<tf32> { using type = float; };
template <class T> using Value = typename Arithmetic<T>::type;

template <class A, class B> constexpr bool kSame = false;
template <class A> constexpr bool kSame<A, A> = true;

template <class T> constexpr bool kIsReal = kSame<T, float> || kSame<T, double>;

#define kInfinity __uint_as_float(0x7f800000)

#define kNaN __uint_as_float(0x7fffffff)

#ifndef TILEWRIGHT_EMULATOR

INLINE float widen_f16(u16 bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

INLINE u16 narrow_f16(float value) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

#if __CUDA_ARCH__ >= 800
template <class T> INLINE u32 narrow_pair(float low, float high) {
  u32 pair;
  if constexpr (kSame<T, f16>) asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
  else asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
  return pair;
}
#endif

#endif

// The bits of `value`, rounded to nearest even so that the last DROPPED of them are zero.
template <int DROPPED> INLINE u32 round_bits(float value) {
  const u32 bits = __float_as_uint(value), half = 1u << (DROPPED - 1);
  return (value != value ? 0x7fffffff : bits + (half - 1) + (bits >> DROPPED & 1)) & ~(2 * half - 1);
}

// How `value` is stored as a T, zero-extended.
template <class T> INLINE u64 to_bits(Value<T> value) {
  if constexpr (kSame<T, f16>) return narrow_f16(value);
#if __CUDA_ARCH__ >= 800
  else if constexpr (kSame<T, bf16>) return narrow_pair<bf16>(value, 0.f);
#else
  else if constexpr (kSame<T, bf16>) return round_bits<16>(value) >> 16;
#endif
  else if constexpr (kSame<T, tf32>) return round_bits<13>(value);
  else if constexpr (kSame<T, float>) return __float_as_uint(value);
  else if constexpr (kSame<T, double>) return __double_as_longlong(value);
  else return (u64)value & ~0ull >> (64 - 8 * sizeof(T));
}

// The value of the T in the low bytes of `bits`.
template <class T> INLINE Value<T> from_bits(u64 bits) {
  if constexpr (kSame<T, f16>) return widen_f16((u16)bits);
  else if constexpr (kSame<T, bf16>) return __uint_as_float((u32)bits << 16);
  else if constexpr (kSame<Value<T>, float>) return __uint_as_float((u32)bits);
  else if constexpr (kSame<T, double>) return __longlong_as_double(bits);
  else if constexpr (kSame<T, bool>) return (u8)bits != 0;
  else return (T)bits;
}

template <class T> INLINE float round_to(float value) { return from_bits<T>(to_bits<T>(value)); }

// Integers wrap. A real is cut toward zero and then wraps; NaN and what i64 cannot hold become the
// lowest To.
template <class To, class From> INLINE To convert(From value) {
  if constexpr (kIsReal<From> && !kIsReal<To> && !kSame<To, bool>) {
    const To lowest = (To)-1 > 0 ? (To)0 : (To)(1ull << (8 * sizeof(To) - 1));
    return (value < 0 ? -value : value) < 0x1p63f ? (To)(i64)value : lowest;
  } else {
    return (To)value;
  }
}

//! Division and remainder of indices, rounding toward minus infinity.
// For a positive divisor.
template <class A, class B> INLINE auto floor_div(A a, B b) { return a / b - (a % b < 0); }

template <class A, class B> INLINE auto floor_mod(A a, B b) { return a % b < 0 ? a % b + b : a % b; }

template <class A, class B> INLINE auto index_min(A a, B b) { return a < b ? a : b; }

template <class A, class B> INLINE auto index_max(A a, B b) { return a < b ? b : a; }
