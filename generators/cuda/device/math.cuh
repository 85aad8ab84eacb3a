//! Device functions for the ops of dsl/ir/expr.h that C++ has no operator for. The float versions
//! are within 4 units in the last place (RMS), and correct for NaN, infinity and huge values.
//!
//! A function whose name ends in _fast is less accurate, and serves results that are rounded to 16
//! bits. A function whose name ends in _exact computes what PyTorch does, and the compiler fuses it
//! with no other operation.

namespace math {

#ifndef TILEWRIGHT_EMULATOR

// A subnormal result is 0.
INLINE float exp2_approx(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

INLINE float log2_approx(float x) {
  asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// A subnormal operand or result is 0.
INLINE float reciprocal_approx(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

#if __CUDA_ARCH__ == 900
//! The bounds below are on the relative error.
// PTX promises 2^-11 of the value. On an H100 it is within 1.1e-5.
INLINE float tanh_approx(float x) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
}
#endif

INLINE float sqrt_approx(float x) {
  asm("sqrt.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

INLINE float rsqrt_approx(float x) {
  asm("rsqrt.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

#if __CUDA_ARCH__ >= 800
INLINE float min_or_nan(float a, float b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#endif

#if __CUDA_ARCH__ >= 800
INLINE float max_or_nan(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#endif

#endif

template <class T> INLINE T min(T a, T b) {
#if __CUDA_ARCH__ >= 800
  if constexpr (kSame<T, float>) return min_or_nan(a, b);
#endif
  return a < b || a != a ? a : b;
}

template <class T> INLINE T max(T a, T b) {
#if __CUDA_ARCH__ >= 800
  if constexpr (kSame<T, float>) return max_or_nan(a, b);
#endif
  return a > b || a != a ? a : b;
}

template <class T> INLINE T abs(T x) { return x < 0 ? (T)(0 - (u64)x) : x; }
INLINE float abs(float x) { return ::fabsf(x); }
INLINE double abs(double x) { return ::fabs(x); }

INLINE float floor(float x) { return ::floorf(x); }
INLINE double floor(double x) { return ::floor(x); }

INLINE float ceil(float x) { return ::ceilf(x); }
INLINE double ceil(double x) { return ::ceil(x); }

INLINE float round(float x) { return ::rintf(x); }
INLINE double round(double x) { return ::rint(x); }

INLINE float trunc(float x) { return ::truncf(x); }
INLINE double trunc(double x) { return ::trunc(x); }

INLINE float add_exact(float a, float b) { return __fadd_rn(a, b); }
INLINE double add_exact(double a, double b) { return __dadd_rn(a, b); }

INLINE float sub_exact(float a, float b) { return __fadd_rn(a, -b); }
INLINE double sub_exact(double a, double b) { return __dadd_rn(a, -b); }

INLINE float mul_exact(float a, float b) { return __fmul_rn(a, b); }
INLINE double mul_exact(double a, double b) { return __dmul_rn(a, b); }

INLINE float sqrt(float x) { return ::sqrtf(x); }
INLINE double sqrt(double x) { return ::sqrt(x); }

INLINE float sqrt_fast(float x) { return sqrt_approx(x); }

INLINE float rsqrt(float x) { return rsqrt_approx(x); }
INLINE double rsqrt(double x) { return 1 / ::sqrt(x); }

template <class T> INLINE T rsqrt_exact(T x) { return 1 / sqrt(x); }

template <class T> INLINE T div_exact(T a, T b) { return a / b; }

//! a / b with no branch. It is correctly rounded unless a or the quotient is below 2^-100, where it
//! may be off by a unit in the last place. The compiler's own division calls a subroutine for
//! extreme operands, which stops it from interleaving a tile's elements, and often makes it spill.
// One Newton step refines the reciprocal, and another the quotient. Where an operand is 0 or
// infinite, a step gives NaN or loses the sign of a zero, and its result is not used.
INLINE float div(float a, float b) {
  const float scale = ::fabsf(b) < 0x1p-126f ? 0x1p24f : ::fabsf(b) > 0x1p126f ? 0.25f : 1.f;
  const float above = a * scale, below = b * scale, rough = reciprocal_approx(below);
  const float refined = ::fmaf(::fmaf(-below, rough, 1.f), rough, rough);
  const float reciprocal = refined == refined ? refined : rough, quotient = above * reciprocal;
  const float corrected = ::fmaf(::fmaf(-below, quotient, above), reciprocal, quotient);
  return ::fabsf(corrected) > 0.f ? corrected : quotient;
}
INLINE double div(double a, double b) { return a / b; }

//! a / b by an approximate reciprocal. A loop that divides by one b hoists most of the work.
// Both are scaled so that b and its reciprocal are normal. All but two multiplies depend only on b.
INLINE float div_fast(float a, float b) {
  const float scale = ::fabsf(b) < 0x1p-24f ? 0x1p24f : 0.25f;
  return a * scale * reciprocal_approx(b * scale);
}

//! 1 / x for x >= 1, within 4e-5, without the special-function unit.
// Subtracting the bits of x from those of kHuge gives 1 / x within 6%, or 0 for x = kHuge. A
// minimax quadratic in x * guess then corrects that guess.
INLINE float reciprocal_by_fma(float x) {
  constexpr int kHuge = 0x7ef33000;
  x = min(x, __int_as_float(kHuge));
  const float guess = __int_as_float(kHuge - __float_as_int(x));
  const float off = ::fmaf(-x, guess, 1.5009631f);
  return guess * ::fmaf(off, off, 0.74903735f);
}

//! exp(x) by ex2, with a correction for the rounding error of t = x * log2(e). Unlike inline PTX,
//! exp2f lets the compiler compute a softmax's exponentials once for the sum and the quotients.
// exp(x) = 2^t * (1 + rest), where `rest` is what the rounding of t lost. Rounding down keeps it
// from being negative, so saturation, which is free, can tame it where x is huge or infinite.
INLINE float exp(float x) {
  const float t = __fmul_rd(x, 1.44269502f), rest = __saturatef(::fmaf(t, -0.693147182f, x));
  return ::exp2f(t) * (1.f + rest);
}
INLINE double exp(double x) { return ::exp(x); }

INLINE float exp_exact(float x) { return ::expf(x); }
INLINE double exp_exact(double x) { return ::exp(x); }

// Off by up to |x| units in the last place.
INLINE float exp_fast(float x) { return exp2_approx(x * 1.44269502f); }

INLINE float exp2(float x) { return ::exp2f(x); }
INLINE double exp2(double x) { return ::exp2(x); }

INLINE float exp2_exact(float x) { return ::exp2f(x); }
INLINE double exp2_exact(double x) { return ::exp2(x); }

INLINE float exp2_fast(float x) { return exp2_approx(x); }

// The polynomial is a Chebyshev fit to (expm1(x) / x - 1) / x on [-0.75, 0.75].
INLINE float expm1(float x) {
  float p = ::fmaf(::fmaf(2.0075912e-4f, x, 1.40996607e-3f), x, 8.33283487e-3f);
  p = ::fmaf(::fmaf(::fmaf(p, x, 4.16622112e-2f), x, 0.166666683f), x, 0.500000139f);
  const float near = x * ::fmaf(p, x, 1.f), far = exp(x) - 1.f;
  return ::fabsf(x) < 0.75f ? near : far;
}
INLINE double expm1(double x) { return ::expm1(x); }

INLINE float expm1_exact(float x) { return ::expm1f(x); }
INLINE double expm1_exact(double x) { return ::expm1(x); }

INLINE float log(float x) { return ::logf(x); }
INLINE double log(double x) { return ::log(x); }

INLINE float log2(float x) { return ::log2f(x); }
INLINE double log2(double x) { return ::log2(x); }

// log1p(x) = 2 atanh(s / 2), where s = x / (1 + x / 2). The polynomial in s^2 is a Chebyshev fit for
// x in [-0.5, 1]. Beyond that range the hardware's logarithm has a small relative error.
INLINE float log1p(float x) {
  const float s = x * reciprocal_approx(::fmaf(x, 0.5f, 1.f)), t = s * s;
  const float p = ::fmaf(::fmaf(::fmaf(5.24443322e-4f, t, 2.20598592e-3f), t, 1.25023627e-2f), t, 8.33333004e-2f);
  const float near = ::fmaf(p * t, s, s), far = log2_approx(1.f + x) * 0.693147182f;
  return x >= -0.5f && x <= 1.f ? near : far;
}
INLINE double log1p(double x) { return ::log1p(x); }

INLINE float log1p_exact(float x) { return ::log1pf(x); }
INLINE double log1p_exact(double x) { return ::log1p(x); }

INLINE float sin(float x) { return ::sinf(x); }
INLINE double sin(double x) { return ::sin(x); }

INLINE float cos(float x) { return ::cosf(x); }
INLINE double cos(double x) { return ::cos(x); }

INLINE float tanh(float x) { return ::tanhf(x); }
INLINE double tanh(double x) { return ::tanh(x); }

//! tanh(x) with a relative error of at most 2e-5.
// Within 2e-5 of its value.
INLINE float tanh_fast(float x) {
#if __CUDA_ARCH__ == 900
  return tanh_approx(x);
#else
  const float far = ::fmaf(-2.f, reciprocal_approx(exp2_approx(x * 2.88539004f) + 1.f), 1.f);
  return ::fabsf(x) < 0x1p-7f ? x : far;
#endif
}

INLINE float erf(float x) { return ::erff(x); }
INLINE double erf(double x) { return ::erf(x); }

//! 1 + erf(x), as GELU needs it. The bound below is on the absolute error.
// Within 2e-7. The polynomial is a minimax fit to log2(erfc(t)), weighted by erfc(t). Past the
// fitted range it falls to minus infinity, so t needs no clamp.
INLINE float one_plus_erf(float x) {
  const float t = ::fabsf(x);
  float p = ::fmaf(-4.53585199e-5f, t, 4.4550703e-4f);
  p = ::fmaf(::fmaf(::fmaf(p, t, -1.48943975e-3f), t, -7.74632616e-4f), t, 2.82536838e-2f);
  p = ::fmaf(::fmaf(::fmaf(p, t, -0.148481622f), t, -0.918416381f), t, -1.62790859f);
  const float tail = exp2_approx(p * t);
  return x < 0.f ? tail : 2.f - tail;
}
INLINE double one_plus_erf(double x) { return 1 + ::erf(x); }

// 1 + erf(x) within 8e-7, from a fit to log2(erfc(t)).
INLINE float one_plus_erf_fast(float x) {
  const float t = ::fabsf(x);
  float p = ::fmaf(::fmaf(-2.94410274e-3f, t, 2.95898598e-2f), t, -0.148665428f);
  p = ::fmaf(::fmaf(p, t, -0.918509424f), t, -1.62788904f);
  const float tail = exp2_approx(p * t);
  return x < 0.f ? tail : 2.f - tail;
}

template <class T> INLINE T trunc_div(T a, T b) {
  if constexpr (kIsReal<T>) return trunc(a / b);
  else return b == 0 ? 0 : b + 1ull == 0 ? (T)(0 - (u64)a) : a / b;  // The least T over -1 wraps.
}

template <class T> INLINE T fmod(T a, T b) { return b == 0 || b + 1ull == 0 ? 0 : a % b; }
INLINE float fmod(float a, float b) { return ::fmodf(a, b); }
INLINE double fmod(double a, double b) { return ::fmod(a, b); }

template <class T> INLINE T mod(T a, T b) {
  const T rest = fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

template <class T> INLINE T floor_div(T a, T b) {
  const T rest = fmod(a, b), borrow = rest != 0 && (rest < 0) != (b < 0);
  if constexpr (kIsReal<T>) return b == 0 ? a / b : round((a - rest) / b) - borrow;
  else return trunc_div(a, b) - borrow;
}

INLINE float pow(float base, float exponent) { return ::powf(base, exponent); }
INLINE double pow(double base, double exponent) { return ::pow(base, exponent); }

// The polynomial is a minimax fit to (atan(t) / t - 1) / t^2 on [0, 1].
INLINE float atan2(float y, float x) {
  const float ay = ::fabsf(y), ax = ::fabsf(x);
  const float t = ay == ax ? (ay == 0.f ? 0.f : 1.f) : ay < ax ? div(ay, ax) : div(ax, ay), s = t * t;
  float p = ::fmaf(::fmaf(::fmaf(0.00297451951f, s, -0.0165809244f), s, 0.0435531549f), s, -0.0758054927f);
  p = ::fmaf(::fmaf(::fmaf(::fmaf(p, s, 0.106789283f), s, -0.142142057f), s, 0.199941367f), s, -0.333331674f);
  float angle = ::fmaf(p * s, t, t);
  if (ay > ax) angle = 1.57079637f - angle;
  if (__float_as_uint(x) >> 31) angle = 3.14159274f - angle;
  return ::copysignf(angle, y);
}
INLINE double atan2(double y, double x) { return ::atan2(y, x); }

}  // namespace math
