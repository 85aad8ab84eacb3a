// Compares the maths functions of generators/cuda/device with the C library and with the reference
// interpreter's arithmetic.
#include <gmock/gmock.h>

#include <cfloat>
#include <cmath>
#include <functional>
#include <random>

#include "dsl/ir/number.h"
#include "tests/generators/emulator/harness.h"

namespace tw::emulator {
namespace {

constexpr float kInfinity = INFINITY;
const std::vector<float> kEdges = {0,          -0.F,   1,      -1,      3,        -7,
                                   1e-30F,     -1e30F, 1e30F,  FLT_MAX, -FLT_MAX, kInfinity,
                                   -kInfinity, NAN,    1e-40F, 100,     -200};

// Compiles a list of CUDA expressions in `a` and `b` into one emulated kernel. A call evaluates the
// chosen expression elementwise.
template <class T>
class Formulas {
 public:
  Formulas(const char* type, const std::vector<std::string>& formulas, int capability = 80)
      : kernel_({.capability = capability, .threads = 1},
                fmt::format("{0}* as, {0}* bs, int count, int formula", type), body(formulas)) {}

  std::vector<T> operator()(int formula, std::vector<T> a, std::vector<T> b = {}) const {
    b.resize(a.size());
    kernel_(a, b, static_cast<int>(a.size()), formula);
    return a;
  }

 private:
  static std::string body(const std::vector<std::string>& formulas) {
    std::string text = "for (int i = 0; i < count; ++i) { const auto a = as[i], b = bs[i];";
    for (std::size_t i = 0; i < formulas.size(); ++i) {
      text += fmt::format("if (formula == {}) as[i] = {};\n", i, formulas[i]);
    }
    return text + "}";
  }

  TestKernel kernel_;
};

std::vector<float> uniform(float low, float high, unsigned seed) {
  std::mt19937 random(seed);
  std::uniform_real_distribution<float> draw(low, high);
  std::vector<float> values(20000);
  for (float& value : values) value = draw(random);
  return values;
}

// Expects `got` to be close to `exact`. A subnormal result may be flushed to zero.
void expect_close(float got, double exact, double ulps, double slack) {
  const auto rounded = static_cast<float>(exact);
  if (std::isfinite(rounded)) {
    EXPECT_NEAR(got, exact, ulps * FLT_EPSILON * std::abs(exact) + slack + 4 * FLT_MIN);
  } else {
    EXPECT_THAT(got, testing::NanSensitiveFloatEq(rounded));
  }
}

TEST(DeviceMath, IsAccurateEverywhere) {
  struct Case {
    std::string formula;
    std::function<double(double, double)> exact;
    float range;
    double ulps;
    double slack;
  };
  const auto one_plus_erf = [](double a, double /*b*/) { return std::erfc(-a); };
  const std::vector<Case> cases = {
      {"math::exp(a)", [](double a, double /*b*/) { return std::exp(a); }, 20, 3, 0},
      {"math::exp(a)", [](double a, double /*b*/) { return std::exp(a); }, 88, 9, 0},
      {"math::exp_fast(a)", [](double a, double /*b*/) { return std::exp(a); }, 20, 20, 0},
      {"math::expm1(a)", [](double a, double /*b*/) { return std::expm1(a); }, 2, 3, 0},
      {"math::log1p(a)", [](double a, double /*b*/) { return std::log1p(a); }, 2, 3, 0},
      {"math::div(a, b)", std::divides<>(), 1000, 0.5, 0},
      {"math::div_fast(a, b)", std::divides<>(), 1000, 2, 0},
      {"math::reciprocal_by_fma(1 + math::abs(a))",
       [](double a, double /*b*/) { return 1 / (1 + std::abs(a)); }, 1000, 336, 0},
      {"math::atan2(a, b)", [](double a, double b) { return std::atan2(a, b); }, 4, 3, 0},
      {"math::one_plus_erf(a)", one_plus_erf, 12, 0, 2e-7},
      {"math::one_plus_erf_fast(a)", one_plus_erf, 12, 0, 8e-7}};
  std::vector<std::string> texts(cases.size());
  std::ranges::transform(cases, texts.begin(), &Case::formula);
  const Formulas<float> formulas("float", texts);
  for (int which = 0; which < std::ssize(cases); ++which) {
    const Case& test = cases[which];
    std::vector<float> a = uniform(-test.range, test.range, 1);
    std::vector<float> b = uniform(-test.range, test.range, 2);
    for (const float edge : kEdges) {
      a.insert(a.end(), kEdges.size(), edge);
      b.insert(b.end(), kEdges.begin(), kEdges.end());
    }
    const std::vector<float> got = formulas(which, a, b);
    for (std::size_t i = 0; i < a.size() && !HasFailure(); ++i) {
      SCOPED_TRACE(fmt::format("{} at {}, {}", test.formula, a[i], b[i]));
      // A subnormal input has few significant bits, so it gets a wider tolerance.
      const bool is_subnormal = a[i] != 0 && std::abs(a[i]) < FLT_MIN;
      expect_close(got[i], test.exact(a[i], b[i]), is_subnormal ? 1000 : test.ulps, test.slack);
    }
  }
}

TEST(DeviceMath, DividesAsPyTorchDoes) {
  const std::vector<std::string> ops = {"math::floor_div(a, b)", "math::mod(a, b)",
                                        "math::trunc_div(a, b)", "math::fmod(a, b)"};
  using testing::ElementsAre;
  const Formulas<int> integers("int", ops);
  const std::vector<int> a = {-9, 9, -9, -8, 5, INT_MIN, -1};
  const std::vector<int> b = {4, -4, -4, 4, 0, -1, -3};
  EXPECT_THAT(integers(0, a, b), ElementsAre(-3, -3, 2, -2, 0, INT_MIN, 0));
  EXPECT_THAT(integers(1, a, b), ElementsAre(3, -3, -1, 0, 0, 0, -1));
  EXPECT_THAT(integers(2, a, b), ElementsAre(-2, -2, 2, -2, 0, INT_MIN, 0));
  EXPECT_THAT(integers(3, a, b), ElementsAre(-1, 1, -1, 0, 0, 0, -1));

  const Formulas<float> reals("float", ops);
  const std::vector<float> x = {-9, 9, 1, 41, 5, -3};
  const std::vector<float> y = {4, -4, 0.1F, 41, 0, kInfinity};
  EXPECT_THAT(reals(0, x, y), ElementsAre(-3, -3, 9, 1, kInfinity, -1));
  EXPECT_THAT(reals(2, x, y), ElementsAre(-2, -2, 10, 1, kInfinity, 0));
}

TEST(DeviceMath, RoundsAndConvertsAsTheInterpreterDoes) {
  std::vector<float> values = {65519.9F,  65520,     0x1.002p0F, 0x1.006p0F,
                               0x1.01p0F, 0x1.03p0F, 0x1p-25F};
  values.insert(values.end(), kEdges.begin(), kEdges.end());
  for (const float power : uniform(-30, 34, 1))
    values.push_back(std::exp2(power) * (values.size() % 2 != 0 ? 1.F : -1.F));
  const std::vector<Type> types = {Type::f16, Type::bf16, Type::tf32,
                                   Type::u8,  Type::i16,  Type::i32};
  std::vector<std::string> texts(types.size());
  std::ranges::transform(types, texts.begin(), [](Type type) {
    return fmt::format("{}<{}>(a)", ir::is_float(type) ? "round_to" : "convert", ir::name_of(type));
  });
  texts.emplace_back("math::max(a, 0.f) + math::min(0.f, a)");
  for (const int capability : {75, 80}) {
    const Formulas<float> formulas("float", texts, capability);
    for (int which = 0; which < std::ssize(types); ++which) {
      const std::vector<float> got = formulas(which, values);
      const Type type = types[which];
      for (std::size_t i = 0; i < values.size(); ++i) {
        const auto want = ir::is_float(type) ? static_cast<float>(ir::round_to(type, values[i]))
                                             : static_cast<float>(ir::truncate_to(type, values[i]));
        ASSERT_TRUE(got[i] == want || (std::isnan(got[i]) && std::isnan(want)))
            << texts[which] << " of " << values[i] << " is " << got[i];
      }
    }
    EXPECT_THAT(formulas(static_cast<int>(types.size()), {-2, NAN, 3}),
                testing::ElementsAre(-2, testing::IsNan(), 3));
  }
}

TEST(DeviceVectors, MixNarrowLoadsAndFills) {
  const TestKernel kernel({.threads = 1}, "const i8* x, i64* y", R"(
    Packed<i8, 8> bytes = {};
    fill<4>(bytes, 0, -7), load_global<1>(bytes, 1, x + 3), load_global<2>(bytes, 6, x);
    for (int i = 0; i < 8; i += 2) store_global(y + i, pack<i64>({bytes[i], bytes[i + 1]}));)");
  std::vector<std::int64_t> y(8);
  kernel(std::vector<std::int8_t>{1, -2, 3, -4}, y);
  EXPECT_THAT(y, testing::ElementsAre(-7, -4, -7, -7, 0, 0, 1, -2));
}

}  // namespace
}  // namespace tw::emulator
