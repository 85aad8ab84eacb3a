#include "dsl/ops/shapes.h"

namespace tw::ops {
namespace {

// An int8 product stays i32, as in torch._int_mm.
Expr product_result(const Precision& dtype, const Expr& dot) {
  return dtype.storage == i8 ? dot : dtype.result(dot);
}

Pipeline batch_of_products(Choices& choices, const std::vector<Axis>& batch) {
  const Precision dtype = choices.precision({"i8"});
  const Axis i("i", choices.size("M", 1024)), j("j", choices.size("N", 1024)),
      k("k", choices.size("K", 1024));
  const auto matrix = [&](const Axis& row, const Axis& column, bool transposed) {
    std::vector<Axis> axes = batch;
    axes.insert(axes.end(), {transposed ? column : row, transposed ? row : column});
    return axes;
  };
  const auto left = matrix(i, k, choices.flag("transpose_a", false));
  const auto right = matrix(k, j, choices.flag("transpose_b", false));
  const Indices at = indices_of(matrix(i, j, false));
  const Input a("a", dtype.storage, extents_of(left)), b("b", dtype.storage, extents_of(right));
  const Func dot("dot"), y("y");
  dot(at) = sum(k, dtype.operand(a(indices_of(left))) * dtype.operand(b(indices_of(right))));
  y(at) = product_result(dtype, dot(at));
  return Pipeline(choices.op(), {a, b}, {y});
}

Pipeline matmul(Choices& choices) { return batch_of_products(choices, {}); }

Pipeline batched_matmul(Choices& choices) {
  return batch_of_products(choices, {Axis("h", choices.size("B", 8))});
}

Pipeline linear_then(Choices& choices, Expr (*activation)(const Operand&)) {
  const Precision dtype = choices.precision();
  const Expr M = choices.size("M", 1024), N = choices.size("N", 3072), K = choices.size("K", 768);
  const Input x("x", dtype.storage, {M, K}), w("w", dtype.storage, {N, K}),
      b("b", dtype.storage, {N});
  const Axis i("i", M), j("j", N), k("k", K);
  const Func dot("dot"), y("y");
  dot(i, j) = sum(k, dtype.operand(x(i, k)) * dtype.operand(w(j, k)));
  if (!choices.flag("bias", true)) {
    y(i, j) = dtype.result(activation(dot(i, j)));
    return Pipeline(choices.op(), {x, w}, {y});
  }
  y(i, j) = dtype.result(activation(dot(i, j) + b(j)));
  return Pipeline(choices.op(), {x, w, b}, {y});
}

Pipeline linear(Choices& choices) {
  return linear_then(choices, [](const Operand& x) -> Expr { return x; });
}

Pipeline linear_gelu(Choices& choices) { return linear_then(choices, gelu); }

Pipeline swiglu(Choices& choices) {
  const Precision dtype = choices.precision();
  const Expr M = choices.size("M", 1024), N = choices.size("N", 2048), K = choices.size("K", 768);
  const Input x("x", dtype.storage, {M, K});
  const Input w_gate("w_gate", dtype.storage, {N, K}), w_up("w_up", dtype.storage, {N, K});
  const Axis i("i", M), j("j", N), k("k", K);
  const Func gate("gate"), up("up"), y("y");
  gate(i, j) = sum(k, dtype.operand(x(i, k)) * dtype.operand(w_gate(j, k)));
  up(i, j) = sum(k, dtype.operand(x(i, k)) * dtype.operand(w_up(j, k)));
  y(i, j) = dtype.result(silu(gate(i, j)) * up(i, j));
  return Pipeline(choices.op(), {x, w_gate, w_up}, {y});
}

}  // namespace

std::vector<Entry> matrix_entries() {
  return {
      {"matmul", "a[M, K] @ b[K, N]", matmul},
      {"batched_matmul", "a[B, M, K] @ b[B, K, N]", batched_matmul},
      {"linear", "x[M, K] @ w[N, K].T + b[N]", linear},
      {"linear_gelu", "gelu(x[M, K] @ w[N, K].T + b[N])", linear_gelu},
      {"swiglu", "silu(x[M, K] @ w_gate[N, K].T) * (x @ w_up[N, K].T)", swiglu},
  };
}

}  // namespace tw::ops
