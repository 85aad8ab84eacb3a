// Gradients from C++. The Python tests cover what they compute.
#include <gmock/gmock.h>

#include "dsl/dsl.h"

namespace tw {
namespace {

TEST(Gradient, TakesACustomBackward) {
  const Input x("x", f32, {4}), w("w", f32, {4});
  const Axis i("i", 4);
  const Func y("y"), reversed("reversed");
  y(i) = x(i) * w(i);
  custom_gradient({y}, {x, w}, [&](const std::vector<Func>& given) {
    reversed(i) = -given[0](i);
    return std::vector<std::optional<Func>>{reversed, std::nullopt};
  });
  const GradientPair pair = gradient_pair(Pipeline("flip", {x, w}, {y}), {}, {}, {"y"});
  EXPECT_THAT(pair.backward.to_string(),
              testing::HasSubstr("d_reversed(i < 4) = -d_y_gradient(i)"));
  EXPECT_THAT(pair.unreached, testing::ElementsAre("w"));
}

TEST(Gradient, NamesTheLineThatHasNone) {
  const Input x("x", f32, {4});
  const Axis i("i", 4);
  const Func y("y");
  const int line = __LINE__ + 1;
  y(i) = bit_cast(f32, bit_cast(i32, x(i)) + 1);
  EXPECT_THAT([&] { return gradient(Pipeline("next", {x}, {y})); },
              testing::ThrowsMessage<AlgorithmError>(testing::HasSubstr(
                  "gradient_test.cpp:" + std::to_string(line) + ": y has no gradient")));
}

}  // namespace
}  // namespace tw
