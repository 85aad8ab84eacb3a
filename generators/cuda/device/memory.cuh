//! Vectors in registers, and their loads and stores. Shared memory has 32-bit addresses.

#ifndef TILEWRIGHT_EMULATOR

// The block's dynamic shared memory.
INLINE u32 shared_base() {
  extern __shared__ __align__(1024) u8 dynamic_shared_memory[];
  return (u32)__cvta_generic_to_shared(dynamic_shared_memory);
}

//! Global accesses are written in PTX as well. The compiler would turn a C++ load into
//! ld.global.nc, which it may move above grid_wait_for_previous.
template <int BYTES> INLINE void read_global(u32* w, const void* from) {
  if constexpr (BYTES == 1) asm volatile("ld.global.u8 %0, [%1];" : "=r"(w[0]) : "l"(from) : "memory");
  if constexpr (BYTES == 2) asm volatile("ld.global.u16 %0, [%1];" : "=r"(w[0]) : "l"(from) : "memory");
  if constexpr (BYTES == 4) asm volatile("ld.global.u32 %0, [%1];" : "=r"(w[0]) : "l"(from) : "memory");
  if constexpr (BYTES == 8)
    asm volatile("ld.global.v2.u32 {%0, %1}, [%2];" : "=r"(w[0]), "=r"(w[1]) : "l"(from) : "memory");
  if constexpr (BYTES == 16)
    asm volatile("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3]) : "l"(from) : "memory");
}

//! A predicated load from global memory.
// Leaves `w` alone unless `valid`. With no branch around them, many such loads are in flight at once.
template <int BYTES> INLINE void read_global_if(bool valid, u32* w, const void* from) {
#define IF_VALID(load) "{ .reg .pred p; setp.ne.b32 p, " load "; }"
  if constexpr (BYTES == 1)
    asm volatile(IF_VALID("%2, 0; @p ld.global.u8 %0, [%1]") : "+r"(w[0]) : "l"(from), "r"((int)valid) : "memory");
  if constexpr (BYTES == 2)
    asm volatile(IF_VALID("%2, 0; @p ld.global.u16 %0, [%1]") : "+r"(w[0]) : "l"(from), "r"((int)valid) : "memory");
  if constexpr (BYTES == 4)
    asm volatile(IF_VALID("%2, 0; @p ld.global.u32 %0, [%1]") : "+r"(w[0]) : "l"(from), "r"((int)valid) : "memory");
  if constexpr (BYTES == 8)
    asm volatile(IF_VALID("%3, 0; @p ld.global.v2.u32 {%0, %1}, [%2]")
                 : "+r"(w[0]), "+r"(w[1]) : "l"(from), "r"((int)valid) : "memory");
  if constexpr (BYTES == 16)
    asm volatile(IF_VALID("%5, 0; @p ld.global.v4.u32 {%0, %1, %2, %3}, [%4]")
                 : "+r"(w[0]), "+r"(w[1]), "+r"(w[2]), "+r"(w[3]) : "l"(from), "r"((int)valid) : "memory");
#undef IF_VALID
}

template <int BYTES> INLINE void write_global(void* to, const u32* w) {
  if constexpr (BYTES == 1) asm volatile("st.global.u8 [%0], %1;" :: "l"(to), "r"(w[0]) : "memory");
  if constexpr (BYTES == 2) asm volatile("st.global.u16 [%0], %1;" :: "l"(to), "r"(w[0]) : "memory");
  if constexpr (BYTES == 4) asm volatile("st.global.u32 [%0], %1;" :: "l"(to), "r"(w[0]) : "memory");
  if constexpr (BYTES == 8)
    asm volatile("st.global.v2.u32 [%0], {%1, %2};" :: "l"(to), "r"(w[0]), "r"(w[1]) : "memory");
  if constexpr (BYTES == 16)
    asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};"
                 :: "l"(to), "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]) : "memory");
}

//! A predicated store to global memory.
// With no branch around it, the compiler shares the work on the addresses of many such stores.
template <int BYTES> INLINE void write_global_if(bool valid, void* to, const u32* w) {
#define IF_VALID(store) "{ .reg .pred p; setp.ne.b32 p, %0, 0; @p " store "; }" :: "r"((int)valid), "l"(to)
  if constexpr (BYTES == 2) asm volatile(IF_VALID("st.global.u16 [%1], %2"), "r"(w[0]) : "memory");
  if constexpr (BYTES == 4) asm volatile(IF_VALID("st.global.u32 [%1], %2"), "r"(w[0]) : "memory");
  if constexpr (BYTES == 8) asm volatile(IF_VALID("st.global.v2.u32 [%1], {%2, %3}"), "r"(w[0]), "r"(w[1]) : "memory");
  if constexpr (BYTES == 16)
    asm volatile(IF_VALID("st.global.v4.u32 [%1], {%2, %3, %4, %5}"), "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]) : "memory");
#undef IF_VALID
}

template <int BYTES> INLINE void read_shared(u32* w, u32 from) {
  if constexpr (BYTES == 1) asm volatile("ld.shared.u8 %0, [%1];" : "=r"(w[0]) : "r"(from) : "memory");
  if constexpr (BYTES == 2) asm volatile("ld.shared.u16 %0, [%1];" : "=r"(w[0]) : "r"(from) : "memory");
  if constexpr (BYTES == 4) asm volatile("ld.shared.u32 %0, [%1];" : "=r"(w[0]) : "r"(from) : "memory");
  if constexpr (BYTES == 8)
    asm volatile("ld.shared.v2.u32 {%0, %1}, [%2];" : "=r"(w[0]), "=r"(w[1]) : "r"(from) : "memory");
  if constexpr (BYTES == 16)
    asm volatile("ld.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3]) : "r"(from) : "memory");
}

template <int BYTES> INLINE void write_shared(u32 to, const u32* w) {
  if constexpr (BYTES == 1) asm volatile("st.shared.u8 [%0], %1;" :: "r"(to), "r"(w[0]) : "memory");
  if constexpr (BYTES == 2) asm volatile("st.shared.u16 [%0], %1;" :: "r"(to), "r"(w[0]) : "memory");
  if constexpr (BYTES == 4) asm volatile("st.shared.u32 [%0], %1;" :: "r"(to), "r"(w[0]) : "memory");
  if constexpr (BYTES == 8)
    asm volatile("st.shared.v2.u32 [%0], {%1, %2};" :: "r"(to), "r"(w[0]), "r"(w[1]) : "memory");
  if constexpr (BYTES == 16)
    asm volatile("st.shared.v4.u32 [%0], {%1, %2, %3, %4};"
                 :: "r"(to), "r"(w[0]), "r"(w[1]), "r"(w[2]), "r"(w[3]) : "memory");
}

//! cp.async from global to shared memory.
// Starts a copy of 4, 8 or 16 bytes. Unless `valid`, it reads nothing and writes zeros.
template <int BYTES> INLINE void copy_async(u32 to, const void* from, bool valid) {
  if constexpr (BYTES == 16)
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :: "r"(to), "l"(from), "r"(valid ? 16 : 0) : "memory");
  else
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;"
                 :: "r"(to), "l"(from), "n"(BYTES), "r"(valid ? BYTES : 0) : "memory");
}

INLINE void copy_async_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for all but the last PENDING groups that this thread committed.
template <int PENDING> INLINE void copy_async_wait() {
  asm volatile("cp.async.wait_group %0;" :: "n"(PENDING) : "memory");
}

INLINE void prefetch_global(const void* from) {
  asm volatile("prefetch.global.L2 [%0];" :: "l"(from));
}

#endif

// N elements as they lie in memory, in 32-bit registers. Indices must be known after unrolling.
template <class T, int N> struct Packed {
  u32 words[(N * sizeof(T) + 3) / 4];
  INLINE Value<T> operator[](int i) const {
    const int byte = i * (int)sizeof(T);
    if constexpr (sizeof(T) == 8) return from_bits<T>(words[2 * i] | (u64)words[2 * i + 1] << 32);
    else if constexpr (kSame<T, bf16>) return __uint_as_float(i % 2 ? words[i / 2] & 0xffff0000 : words[i / 2] << 16);
    else return from_bits<T>(words[byte / 4] >> byte % 4 * 8);
  }
};

// The size of an access to V elements, which must be one instruction.
template <class T, int V> struct Access {
  static constexpr int bytes = V * sizeof(T);
  static_assert(bytes <= 16 && (bytes & (bytes - 1)) == 0);
};

// Overwrites V elements from `at`, a multiple of V.
template <class T, int N, int V> INLINE void insert_packed(Packed<T, N>& to, int at, const Packed<T, V>& part) {
  constexpr int bytes = V * sizeof(T);
  const int byte = at * (int)sizeof(T);
  if constexpr (bytes < 4) {
    const u32 shift = byte % 4 * 8, mask = ((1u << 8 * bytes) - 1) << shift;
    to.words[byte / 4] = (to.words[byte / 4] & ~mask) | part.words[0] << shift;
  } else {
#pragma unroll
    for (int i = 0; i < bytes / 4; ++i) to.words[byte / 4 + i] = part.words[i];
  }
}

// Copies one element as it is stored.
template <class T, int N, int M> INLINE void move_element(Packed<T, N>& to, int at, const Packed<T, M>& from, int i) {
  const int byte = i * (int)sizeof(T);
  Packed<T, 1> one = {from.words[byte / 4] >> byte % 4 * 8};
  if constexpr (sizeof(T) < 4) one.words[0] &= (1u << 8 * sizeof(T)) - 1;
  if constexpr (sizeof(T) == 8) one.words[1] = from.words[byte / 4 + 1];
  insert_packed(to, at, one);
}

// Rounds to nearest even.
template <class T, int V> INLINE Packed<T, V> pack(const Value<T> (&values)[V]) {
  Packed<T, V> packed = {};
#pragma unroll
  for (int i = 0; i < V; ++i) {
#if __CUDA_ARCH__ >= 800
    if constexpr (kSame<T, f16> || kSame<T, bf16>) {
      if (i % 2 == 0) packed.words[i / 2] = narrow_pair<T>(values[i], i + 1 < V ? values[i + 1] : 0.f);
      continue;
    }
#endif
    const int byte = i * (int)sizeof(T);
    const u64 bits = to_bits<T>(values[i]);
    packed.words[byte / 4] |= (u32)bits << byte % 4 * 8;
    if constexpr (sizeof(T) == 8) packed.words[2 * i + 1] = bits >> 32;
  }
  return packed;
}

template <class T, int V> INLINE Packed<T, V> repeated(Value<T> value) {
  Value<T> values[V];
#pragma unroll
  for (int i = 0; i < V; ++i) values[i] = value;
  return pack<T>(values);
}

template <int V, class T, int N> INLINE void fill(Packed<T, N>& to, int at, Value<T> value) {
  insert_packed(to, at, repeated<T, V>(value));
}

template <int V, class T, int N> INLINE void load_global(Packed<T, N>& to, int at, const T* from) {
  Packed<T, V> part;
  read_global<Access<T, V>::bytes>(part.words, from);
  insert_packed(to, at, part);
}

template <class T> INLINE Value<T> load_scalar(const T* from) {
  Packed<T, 1> one = {};
  load_global<1>(one, 0, from);
  return one[0];
}

template <int V, class T, int N> INLINE void load_shared(Packed<T, N>& to, int at, u32 from) {
  Packed<T, V> part;
  read_shared<Access<T, V>::bytes>(part.words, from);
  insert_packed(to, at, part);
}

template <int V, class T, int N>
INLINE void load_global_if(bool valid, Packed<T, N>& to, int at, const T* from, Value<T> otherwise) {
  Packed<T, V> part = repeated<T, V>(otherwise);
  read_global_if<Access<T, V>::bytes>(valid, part.words, from);
  insert_packed(to, at, part);
}

template <class T> INLINE Value<T> load_scalar_if(bool valid, const T* from, Value<T> otherwise) {
  Packed<T, 1> one = {};
  load_global_if<1>(valid, one, 0, from, otherwise);
  return one[0];
}

template <int V, class T, int N>
INLINE void load_shared_if(bool valid, Packed<T, N>& to, int at, u32 from, Value<T> otherwise) {
  Packed<T, V> part = repeated<T, V>(otherwise);
  if (valid) read_shared<Access<T, V>::bytes>(part.words, from);
  insert_packed(to, at, part);
}

template <class T, int V> INLINE void store_global(T* to, const Packed<T, V>& values) {
  write_global<Access<T, V>::bytes>(to, values.words);
}

template <class T, int V> INLINE void store_global_if(bool valid, T* to, const Packed<T, V>& values) {
  static_assert(sizeof(T) > 1);
  write_global_if<Access<T, V>::bytes>(valid, to, values.words);
}

template <class T, int V> INLINE void store_shared(u32 to, const Packed<T, V>& values) {
  write_shared<Access<T, V>::bytes>(to, values.words);
}

//! The XOR swizzle that avoids bank conflicts, applied to a byte offset into a shared tile.
// Where a byte of a tile with rows of WIDTH bytes lies, in the order that TMA and wgmma expect: the
// number of its 16-byte piece is XORed with the low bits of the number of its 128-byte line.
template <int WIDTH> INLINE u32 swizzle(u32 offset) { return offset ^ (offset >> 3 & (WIDTH - 16)); }

INLINE void raise_error(int* flag, int code) { *(volatile int*)flag = code; }
