//! Stores at positions from data: plain ones, and integer atomics. OP is the merge: '+', '&', '|',
//! '^', '<' for the minimum or '>' for the maximum.

#ifndef TILEWRIGHT_EMULATOR

template <char OP, class T> INLINE void atomic_merge(T* to, T value) {
  if constexpr (OP == '<') atomicMin(to, value);
  else if constexpr (OP == '>') atomicMax(to, value);
  else if constexpr (kSame<T, i64>) atomic_merge<OP>((u64*)to, (u64)value);
  else if constexpr (OP == '+') atomicAdd(to, value);
  else if constexpr (OP == '&') atomicAnd(to, value);
  else if constexpr (OP == '|') atomicOr(to, value);
  else atomicXor(to, value);
}
template <char OP, class T> INLINE void atomic_merge(u32 shared, T value) {
  atomic_merge<OP>((T*)__cvta_shared_to_generic(shared), value);
}

//! The emulator also checks that no other thread stores something else there.
template <int BYTES> INLINE void write_global_alone(void* to, const u32* w) { write_global<BYTES>(to, w); }

#endif

template <class T, int V> INLINE void scatter_global(T* to, const Packed<T, V>& values) {
  write_global_alone<Access<T, V>::bytes>(to, values.words);
}

//! Atomics on one address run one after the other, so a skewed histogram would take as long as all
//! of its values in a row. Address is a pointer, or a u32 for shared memory.
// Merges in registers the values for the address that most lanes of the warp want.
template <char OP, class Address, class T> struct HotSpot {
  Address address;
  T identity, total;
  static INLINE T merged(T a, T b) {
    return OP == '+' ? (T)((u64)a + b) : OP == '<' ? (a < b ? a : b) : OP == '>' ? (a < b ? b : a)
         : OP == '&' ? a & b : OP == '|' ? a | b : a ^ b;
  }
  // The whole warp votes (Boyer and Moore), and every lane learns the same winner.
  INLINE HotSpot(bool votes, Address wanted, T nothing) : address(wanted), identity(nothing), total(nothing) {
    int lead = votes;
#pragma unroll
    for (int mask = 1; mask < 32; mask *= 2) {
      Address other;
      if constexpr (sizeof(Address) == 4) other = shuffle_xor(address, mask);
      else other = (Address)shuffle_xor((u64)address, mask);
      const int theirs = shuffle_xor(lead, mask);
      const bool yields = lead < theirs || (lead == theirs && other < address);
      lead = other == address ? lead + theirs : yields ? theirs - lead : lead - theirs;
      address = yields ? other : address;
    }
  }
  INLINE void merge(Address to, T value) {
    if (to == address) total = merged(total, value);
    else atomic_merge<OP>(to, value);
  }
  // The whole warp calls this.
  INLINE void finish() {
#pragma unroll
    for (int mask = 1; mask < 32; mask *= 2) total = merged(total, shuffle_xor(total, mask));
    if (threadIdx.x % 32 == 0 && total != identity) atomic_merge<OP>(address, total);
  }
};
