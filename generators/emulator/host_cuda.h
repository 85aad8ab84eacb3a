// C++ versions of CUDA's built-ins and of the PTX wrappers in generators/cuda/device. This text is
// pasted after instructions.h at the top of every emulated kernel. It includes no header, since a
// standard header would take longer to compile than the kernel. An instruction that the target
// lacks is not declared, so a kernel that uses it fails to compile.
// clang-format off

#define TILEWRIGHT_EMULATOR
#define __device__
#define __forceinline__ inline __attribute__((always_inline))
#define __global__
#define __grid_constant__
#define __launch_bounds__(...)
#define __cluster_dims__(...)
#define threadIdx (tw::emulator::Dim{tw::emulator::gpu->place().thread})
#define blockIdx (tw::emulator::Dim{tw::emulator::gpu->place().block})
#define blockDim (tw::emulator::Dim{tw::emulator::gpu->place().threads})
#define gridDim (tw::emulator::Dim{tw::emulator::gpu->place().blocks})

struct f16;
struct bf16;
struct tf32;
struct e4m3_e4m3;
struct e4m3_e5m2;
struct e5m2_e4m3;
struct e5m2_e5m2;
struct TensorMap;

namespace tw::emulator {

static const Instructions* gpu;

struct Dim { unsigned x; };

constexpr Element element_of(f16*) { return Element::f16; }
constexpr Element element_of(bf16*) { return Element::bf16; }
constexpr Element element_of(tf32*) { return Element::tf32; }
constexpr Element element_of(signed char*) { return Element::i8; }
constexpr Element element_of(e4m3_e4m3*) { return Element::e4m3_e4m3; }
constexpr Element element_of(e4m3_e5m2*) { return Element::e4m3_e5m2; }
constexpr Element element_of(e5m2_e4m3*) { return Element::e5m2_e4m3; }
constexpr Element element_of(e5m2_e5m2*) { return Element::e5m2_e5m2; }

template <auto KERNEL, class = decltype(KERNEL)> struct Caller;
template <auto KERNEL, class... Parameter> struct Caller<KERNEL, void (*)(Parameter...)> {
  static constexpr int count = sizeof...(Parameter);
  static constexpr int bytes[] = {sizeof(Parameter)..., 0};
  static void link(const Instructions* instructions) { gpu = instructions; }
  // Arguments in braces are evaluated left to right, which a plain function call does not promise.
  struct Call { Call(const Parameter&... values) { KERNEL(values...); } };
  static void run(void** arguments) { Call{*(const Parameter*)*arguments++...}; }
};

}  // namespace tw::emulator

#define GPU tw::emulator::gpu
#define ELEMENT(T) tw::emulator::element_of((T*)nullptr)

extern "C" {
#define UNARY(name) float name##f(float); double name(double);
#define BINARY(name) float name##f(float, float); double name(double, double);
UNARY(fabs) UNARY(floor) UNARY(ceil) UNARY(rint) UNARY(trunc) UNARY(sqrt) UNARY(exp) UNARY(exp2)
UNARY(expm1) UNARY(log) UNARY(log2) UNARY(log1p) UNARY(sin) UNARY(cos) UNARY(tanh) UNARY(erf)
BINARY(fmod) BINARY(pow) BINARY(atan2) BINARY(copysign)
float fmaf(float, float, float);
double fma(double, double, double);
#undef UNARY
#undef BINARY
}

#define __uint_as_float(x) __builtin_bit_cast(float, (unsigned)(x))
#define __int_as_float(x) __builtin_bit_cast(float, (int)(x))
#define __float_as_uint(x) __builtin_bit_cast(unsigned, (float)(x))
#define __float_as_int(x) __builtin_bit_cast(int, (float)(x))
#define __longlong_as_double(x) __builtin_bit_cast(double, (long long)(x))
#define __double_as_longlong(x) __builtin_bit_cast(long long, (double)(x))

inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline long long __mul64hi(long long a, long long b) { return (__int128)a * b >> 64; }
inline int __popcll(unsigned long long x) { return x ? (x & 1) + __popcll(x >> 1) : 0; }  // The built-in needs libgcc.
inline int __popc(unsigned x) { return __popcll(x); }

inline float __saturatef(float x) { return x > 1 ? 1 : x > 0 ? x : 0; }
inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline double __dadd_rn(double a, double b) { return a + b; }
inline double __dmul_rn(double a, double b) { return a * b; }
inline float __fmul_rd(float a, float b) {
  const float nearest = a * b;
  return nearest > (double)a * b ? __builtin_nextafterf(nearest, -__builtin_inff()) : nearest;
}

inline float widen_f16(unsigned short bits) {
  const unsigned rest = bits & 0x7fff;
  if (rest > 0x7c00) return __uint_as_float(0x7fffffff);
  const float size = rest == 0x7c00 ? __builtin_inff() : __uint_as_float(rest << 13) * 0x1p112f;
  return bits >> 15 ? -size : size;
}
inline unsigned short narrow_f16(float value) {
  if (value != value) return 0x7fff;
  const unsigned sign = __float_as_uint(value) >> 16 & 0x8000, rest = __float_as_uint(value) << 1 >> 1;
  if (fabsf(value) >= 65520.f) return sign | 0x7c00;
  if (fabsf(value) < 0x1p-14f) return sign | (unsigned)rintf(fabsf(value) * 0x1p24f);
  return sign | (rest - (112 << 23) + 0xfff + (rest >> 13 & 1)) >> 13;
}

inline unsigned mask_and_flip(unsigned word, unsigned mask, unsigned flips) { return (word & mask) ^ flips; }
template <class T> unsigned fma_pair(unsigned a, unsigned b, unsigned c) {
  static_assert(ELEMENT(T) == ELEMENT(f16) || __CUDA_ARCH__ >= 800);
  const auto half = [&](int shift) -> unsigned {
    const auto wide = [&](unsigned x) { return ELEMENT(T) == ELEMENT(f16) ? widen_f16(x >> shift) : __uint_as_float(x >> shift << 16); };
    const double exact = fma(wide(a), wide(b), wide(c));
    const float nearest = exact;
    // Rounding to odd first keeps the second rounding right.
    const unsigned bits = (__float_as_uint(nearest) - (fabs(nearest) > fabs(exact))) | (nearest != exact);
    if (ELEMENT(T) == ELEMENT(f16)) return narrow_f16(__uint_as_float(bits));
    return exact != exact ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  };
  return half(0) | half(16) << 16;
}

namespace math {
inline float flushed(float x) { return fabsf(x) < 0x1p-126f ? copysignf(0, x) : x; }
inline float exp2_approx(float x) { return flushed(exp2f(x)); }
inline float log2_approx(float x) { return log2f(flushed(x)); }
inline float reciprocal_approx(float x) { return flushed(1 / flushed(x)); }
inline float tanh_approx(float x) { return tanhf(x); }
inline float sqrt_approx(float x) { return sqrtf(x); }
inline float rsqrt_approx(float x) { return 1 / ::sqrt(x); }
}  // namespace math

inline unsigned shared_base() { return tw::emulator::kSharedBase; }
template <int BYTES> void read_global(unsigned* to, const void* from) { *to = 0, GPU->read_global(to, from, BYTES); }
template <int BYTES> void read_global_if(bool valid, unsigned* to, const void* from) { if (valid) read_global<BYTES>(to, from); }
inline void prefetch_global(const void* from) { unsigned byte; read_global<1>(&byte, from); }
template <int BYTES> void write_global(void* to, const unsigned* from) { GPU->write_global(to, from, BYTES); }
template <int BYTES> void write_global_if(bool valid, void* to, const unsigned* from) { if (valid) write_global<BYTES>(to, from); }
template <int BYTES> void read_shared(unsigned* to, unsigned from) { *to = 0, GPU->read_shared(to, from, BYTES, -1); }
template <int BYTES> void write_shared(unsigned to, const unsigned* from) { GPU->write_shared(to, from, BYTES); }
template <int BYTES> void write_global_alone(void* to, const unsigned* from) { GPU->write_global_alone(to, from, BYTES); }

// A thread is never interrupted between a load and a store.
template <char OP, class T> void merge_in_place(T& old, T value) {
  old = OP == '+' ? old + value : OP == '<' ? (old < value ? old : value) : OP == '>' ? (old < value ? value : old)
      : OP == '&' ? old & value : OP == '|' ? old | value : old ^ value;
}
template <char OP, class T> void atomic_merge(T* to, T value) {
  T old;
  GPU->read_global(&old, to, sizeof old), merge_in_place<OP>(old, value), GPU->write_global(to, &old, sizeof old);
}
template <char OP, class T> void atomic_merge(unsigned shared, T value) {
  merge_in_place<OP>(*(T*)GPU->shared_for_atomic(shared, sizeof value), value);
}

// Blocks run one after the other, so a plain access is atomic, and a poll that fails once always will.
inline unsigned long long read_relaxed(const long long* from) { unsigned long long word; return GPU->read_global(&word, from, 8), word; }
inline void write_relaxed(long long* to, unsigned long long word) { GPU->write_global(to, &word, 8); }
inline unsigned take_ticket(long long* counter) { return write_relaxed(counter, read_relaxed(counter) + 1), read_relaxed(counter) - 1; }
inline void limit_polls(unsigned) { GPU->poll_again(); }

inline void __syncthreads() { GPU->barrier(0, 0, true); }
inline void __syncwarp() { GPU->sync_warp(); }
inline void barrier_sync(unsigned id, unsigned threads) { GPU->barrier(id, threads, true); }
inline void barrier_arrive(unsigned id, unsigned threads) { GPU->barrier(id, threads, false); }
inline bool elect_one() { return GPU->elect(); }
inline unsigned __shfl_sync(unsigned, unsigned x, int lane) { return GPU->shuffle(tw::emulator::Shuffle::index, x, lane); }
inline unsigned __shfl_xor_sync(unsigned, unsigned x, int mask) { return GPU->shuffle(tw::emulator::Shuffle::butterfly, x, mask); }

template <int COUNT, bool TRANSPOSE> void load_matrices(unsigned* to, unsigned row) {
  static_assert(COUNT == 1 || COUNT == 2 || COUNT == 4);
  GPU->load_matrices(to, row, COUNT, TRANSPOSE);
}
template <class T, class Acc> void mma_turing(Acc* acc, const unsigned* a, const unsigned* b) {
  static_assert(ELEMENT(T) == ELEMENT(f16) || ELEMENT(T) == ELEMENT(signed char));
  GPU->mma(ELEMENT(T), acc, a, b);
}

#if __CUDA_ARCH__ >= 800
template <class T> unsigned narrow_pair(float low, float high) {
  const auto narrow = [](float value) -> unsigned {
    if (ELEMENT(T) == ELEMENT(f16)) return narrow_f16(value);
    const unsigned bits = __float_as_uint(value);
    return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  };
  return narrow(low) | narrow(high) << 16;
}
namespace math {
inline float min_or_nan(float a, float b) { return a < b || a != a ? a : b; }
inline float max_or_nan(float a, float b) { return a > b || a != a ? a : b; }
}  // namespace math

template <int BYTES> void copy_async(unsigned to, const void* from, bool valid) {
  static_assert(BYTES == 4 || BYTES == 8 || BYTES == 16);
  GPU->copy_async(to, from, BYTES, valid);
}
inline void copy_async_commit() { GPU->commit_copies(); }
template <int PENDING> void copy_async_wait() { GPU->wait_for_copies(PENDING); }
template <class T, class Acc> void mma(Acc* acc, const unsigned* a, const unsigned* b) { GPU->mma(ELEMENT(T), acc, a, b); }
#endif

#if __CUDA_ARCH__ >= 890
template <class T> void mma_float8(float* acc, const unsigned* a, const unsigned* b) { GPU->mma(ELEMENT(T), acc, a, b); }
#endif

#if __CUDA_ARCH__ >= 900
inline void cluster_sync() { GPU->sync_cluster(); }
inline void cluster_meet() { GPU->sync_cluster_relaxed(); }
template <int BYTES> unsigned long long read_shared_in_cta(unsigned from, int rank) {
  unsigned long long bits = 0;
  GPU->read_shared(&bits, from, BYTES, rank);
  return bits;
}
template <int COUNT> void registers_grow() { GPU->set_registers(COUNT, true); }
template <int COUNT> void registers_shrink() { GPU->set_registers(COUNT, false); }
inline void grid_wait_for_previous() { GPU->wait_for_previous_grid(); }
inline void grid_let_next_start() {}
inline void keep_order() {}

inline void mbarrier_init(unsigned bar, unsigned arrivals) { GPU->mbarrier_init(bar, arrivals); }
inline void mbarrier_publish_init() { GPU->mbarrier_publish_init(); }
inline void mbarrier_arrive(unsigned bar) { GPU->mbarrier_arrive(bar, -1, 1, 0); }
inline void mbarrier_arrive_in_cta(unsigned bar, unsigned rank) { GPU->mbarrier_arrive(bar, rank, 1, 0); }
inline void mbarrier_arrive_expect(unsigned bar, unsigned bytes) { GPU->mbarrier_arrive(bar, -1, 1, bytes); }
inline void mbarrier_arrive_after_copies(unsigned bar) { GPU->arrive_after_copies(bar); }
inline void mbarrier_wait(unsigned bar, unsigned parity) { GPU->mbarrier_wait(bar, parity); }
inline void fence_async_proxy() { GPU->fence_async_proxy(); }

inline void tma_prefetch_map(const TensorMap&) {}
inline void prefetch_range(const void*, unsigned) {}
template <class... Int> void tma_load_multicast(unsigned to, const TensorMap& map, unsigned bar, unsigned short ctas, Int... at) {
  const int corner[] = {(int)at...};
  GPU->tensor_load({&map, to, bar, ctas, sizeof...(at), corner, nullptr});
}
template <class... Int> void tma_load(unsigned to, const TensorMap& map, unsigned bar, Int... at) {
  tma_load_multicast(to, map, bar, 0, at...);
}
template <int RANK>
void tma_load_im2col_multicast(unsigned to, const TensorMap& map, unsigned bar, unsigned short ctas, const int (&corner)[RANK], const int (&tap)[RANK - 2]) {
  GPU->tensor_load({&map, to, bar, ctas, RANK, corner, tap});
}
template <int RANK>
void tma_load_im2col(unsigned to, const TensorMap& map, unsigned bar, const int (&corner)[RANK], const int (&tap)[RANK - 2]) {
  tma_load_im2col_multicast(to, map, bar, 0, corner, tap);
}
template <class... Int> void tma_store(const TensorMap& map, unsigned from, Int... at) {
  const int corner[] = {(int)at...};
  GPU->tensor_store({&map, from, 0, 0, sizeof...(at), corner, nullptr});
}
inline void tma_store_commit() { GPU->commit_stores(); }
template <int PENDING> void tma_store_wait_read() { GPU->wait_for_stores(PENDING); }

template <bool TRANSPOSE> void store_matrices(unsigned row, const unsigned* from) { GPU->store_matrices(row, from, TRANSPOSE); }
inline void wgmma_fence() { GPU->wgmma_fence(); }
inline void wgmma_commit() { GPU->wgmma_commit(); }
template <int PENDING> void wgmma_wait() { GPU->wgmma_wait(PENDING); }
template <class T, int COUNT> void pin(T (&values)[COUNT]) { GPU->pin(values, sizeof values); }
template <class T, int N, int TRANSPOSE_A = 0, int TRANSPOSE_B = 0, class Acc, class A>
void wgmma(Acc* acc, A a, unsigned long long b) {
  static_assert(N % 8 == 0 && N >= 8 && N <= 256 && (sizeof(T) > 1 || N <= 24 || N % 16 == 0));
  static_assert(sizeof(T) == 2 || !(TRANSPOSE_A || TRANSPOSE_B));
  if constexpr (__is_same(A, unsigned*) || __is_same(A, const unsigned*)) {
    GPU->wgmma({ELEMENT(T), N, false, TRANSPOSE_B != 0, acc, a, 0, b});
  } else {
    GPU->wgmma({ELEMENT(T), N, TRANSPOSE_A != 0, TRANSPOSE_B != 0, acc, nullptr, a, b});
  }
}
template <class T, int N, int TRANSPOSE_A = 0, int TRANSPOSE_B = 0, class Acc, class A>
void wgmma_anew(Acc* acc, A a, unsigned long long b) {
  for (int i = 0; i < N / 2; ++i) acc[i] = 0;
  wgmma<T, N, TRANSPOSE_A, TRANSPOSE_B>(acc, a, b);
}
#endif

#undef GPU
#undef ELEMENT
