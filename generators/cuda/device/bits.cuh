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

template <class To, class From> INLINE Value<To> bit_cast(Value<From> x) { return from_bits<To>(to_bits<From>(x)); }

// Takes the bits as they are stored, since converting a 16-bit NaN to a float changes them.
template <class To, class From, int N> INLINE Packed<To, N> bit_cast_packed(const Packed<From, N>& from) {
  Packed<To, N> to;
#pragma unroll
  for (int i = 0; i < (int)sizeof(to) / 4; ++i) to.words[i] = from.words[i];
  return to;
}

}  // namespace math
