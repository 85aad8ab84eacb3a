//! Device functions for the ops on bits.

namespace math {

// A count that is negative or too large shifts every bit out.
template <class T> INLINE T shift_left(T x, T count) {
  return count < 0 || count >= 8 * (int)sizeof(T) ? 0 : (T)((u64)x << count);
}

// A count that is negative or too large leaves only the sign.
template <class T> INLINE T shift_right(T x, T count) {
  return count < 0 || count >= 8 * (int)sizeof(T) ? (x < 0 ? -1 : 0) : x >> count;
}

template <class T> INLINE T mul_high(T a, T b) {
  if constexpr (kSame<T, i64>) return __mul64hi(a, b);
  else if constexpr (kSame<T, u32>) return __umulhi(a, b);
  else return (T)((i64)a * b >> 8 * sizeof(T));
}

template <class T> INLINE T popcount(T x) {
  return sizeof(T) == 8 ? __popcll(x) : __popc((u32)to_bits<T>(x));
}

// Converting a bf16 NaN would change its bits, so a value that is a bf16 already is only shifted.
template <class To, class From> INLINE Value<To> bit_cast(Value<From> x) {
  if constexpr (kSame<From, bf16>) {
    if ((u16)__float_as_uint(x) == 0) return from_bits<To>(__float_as_uint(x) >> 16);
  }
  return from_bits<To>(to_bits<From>(x));
}

}  // namespace math
