#include <numbers>

#include "dsl/ops/shapes.h"

namespace tw::ops {
namespace {

using Activation = std::function<Expr(const Expr& x, Choices& choices)>;

Entry elementwise(const std::string& name, const std::string& formula,
                  const Activation& activation) {
  return {name, formula, [activation](Choices& choices) {
            const Precision dtype = choices.precision();
            const std::vector<Axis> axes = any_rank(choices);
            const Input x("x", dtype.storage, extents_of(axes));
            const Func y("y");
            y(indices_of(axes)) = dtype.result(activation(x(indices_of(axes)), choices));
            return Pipeline(choices.op(), {x}, {y});
          }};
}

Entry elementwise(const std::string& name, const std::string& formula,
                  Expr (*function)(const Operand&)) {
  return elementwise(name, formula, [function](const Expr& x, Choices&) { return function(x); });
}

Expr any_gelu(const Expr& x, Choices& choices) {
  if (choices.one_of("approximate", {"none", "tanh"}) == "none") return gelu(x);
  constexpr double kScale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return 0.5 * x * (1 + tanh(kScale * (x + 0.044715 * pow(x, 3))));
}

Expr leaky_relu(const Expr& x, Choices& choices) {
  return select(x > 0, x, x * choices.real("negative_slope", 0.01));
}

Expr elu(const Expr& x, Choices& choices) {
  return select(x > 0, x, choices.real("alpha", 1) * expm1(x));
}

// Unlike clamp, PyTorch's relu6 has no gradient at its bounds.
Expr relu6(const Operand& x) {
  return differentiate_as(clamp(x, 0, 6), select((x <= 0) | (x >= 6), 0, x));
}

Expr softplus(const Operand& x) { return select(x > 20, x, log1p(exp(x))); }
Expr mish(const Operand& x) { return x * tanh(softplus(x)); }
Expr hardsigmoid(const Operand& x) { return relu6(x + 3) / 6; }
Expr hardswish(const Operand& x) { return x * hardsigmoid(x); }

}  // namespace

std::vector<Entry> activation_entries() {
  return {
      elementwise("sigmoid", "1 / (1 + exp(-x))", sigmoid),
      elementwise("tanh", "tanh(x)", tanh),
      elementwise("relu", "max(x, 0)", relu),
      elementwise("relu6", "clamp(x, 0, 6)", relu6),
      elementwise("leaky_relu", "x if x > 0, else negative_slope * x", leaky_relu),
      elementwise("elu", "x if x > 0, else alpha * (exp(x) - 1)", elu),
      elementwise("gelu", "x / 2 * (1 + erf(x / sqrt(2))), or its tanh form", any_gelu),
      elementwise("silu", "x * sigmoid(x)", silu),
      elementwise("softplus", "log(1 + exp(x))", softplus),
      elementwise("mish", "x * tanh(softplus(x))", mish),
      elementwise("hardsigmoid", "relu6(x + 3) / 6", hardsigmoid),
      elementwise("hardswish", "x * hardsigmoid(x)", hardswish),
  };
}

}  // namespace tw::ops
