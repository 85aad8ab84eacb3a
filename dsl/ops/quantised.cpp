// Linear layers with weights of 8 or 4 bits. Each format is only a formula for one weight.
#include "dsl/ops/shapes.h"

namespace tw::ops {
namespace {

/// Declares the tensors of a layer, in the order of its arguments.
class QuantisedLayer {
 public:
  QuantisedLayer(Choices& choices, const Precision& dtype)
      : dtype(dtype),
        i("i", choices.size("M", 16)),
        j("j", choices.size("N", 4096)),
        k("k", choices.size("K", 4096)),
        name_(choices.op()),
        has_weights_(choices.flag("weights", false)) {}

  Input argument(const std::string& name, Type type, const std::vector<Expr>& shape) {
    return inputs_.emplace_back(name, type, shape);
  }
  Input parameter(const std::string& name, Type type, const std::vector<Expr>& shape) {
    return has_weights_ ? inputs_.emplace_back(Weight(name, type, shape))
                        : argument(name, type, shape);
  }

  /// The layer whose result is `scale` times the sum of `term` over k.
  [[nodiscard]] Pipeline summing(const Expr& term, const std::optional<Expr>& scale = {}) const {
    const Func dot("dot"), y("y");
    dot(i, j) = sum(k, term);
    y(i, j) = dtype.result(scale ? dot(i, j) * *scale : Expr(dot(i, j)));
    return Pipeline(name_, {inputs_.begin(), inputs_.end()}, {y});
  }

  Precision dtype;
  Axis i, j, k;

 private:
  std::string name_;
  bool has_weights_;
  std::vector<Input> inputs_;
};

Expr blocks_in(const Axis& axis, std::int64_t length) {
  return floor_div(axis.extent() + (length - 1), length);
}

/// Field `n` of 4 bits, counted from the lowest.
Expr nibble(const Expr& word, const Expr& n) { return cast(i32, (word >> (4 * n)) & 15); }

Pipeline fp8_linear(Choices& choices) {
  QuantisedLayer layer(choices, choices.precision());
  const auto& [i, j, k] = std::tie(layer.i, layer.j, layer.k);
  const auto type_of = [&](const char* setting) {
    return ir::parse_type(choices.one_of(setting, {"f8e4m3", "f8e5m2"}));
  };
  const Input x = layer.argument("x", type_of("x_type"), {i.extent(), k.extent()});
  const Input w = layer.parameter("w", type_of("w_type"), {j.extent(), k.extent()});
  const std::string scales = choices.one_of("scales", {"row", "tensor", "block"});
  if (scales == "block") {
    const std::int64_t n = choices.integer("block", 128, 1);
    const Input sx = layer.argument("x_scales", f32, {i.extent(), blocks_in(k, n)});
    const Input sw = layer.parameter("w_scales", f32, {blocks_in(j, n), blocks_in(k, n)});
    const Expr block = floor_div(k, n);
    return layer.summing((x(i, k) * sx(i, block)) * (w(j, k) * sw(floor_div(j, n), block)));
  }
  const bool by_row = scales == "row";
  const Input sx = layer.argument("x_scales", f32, {by_row ? i.extent() : 1});
  const Input sw = layer.parameter("w_scales", f32, {by_row ? j.extent() : 1});
  return layer.summing(x(i, k) * w(j, k), by_row ? sx(i) * sw(j) : sx(0) * sw(0));
}

/// The weight at (j, k), before it is rounded.
Expr dequantised(QuantisedLayer& layer, const std::string& format, std::int64_t group_size) {
  const auto& [j, k] = std::tie(layer.j, layer.k);
  const Type real = layer.dtype.storage;
  const Expr groups = blocks_in(k, group_size);
  const Expr group = floor_div(k, group_size);
  if (format == "int8") {
    const Input w = layer.parameter("w", i8, {j.extent(), k.extent()});
    return w(j, k) * layer.parameter("scales", real, {j.extent(), groups})(j, group);
  }
  if (format == "gptq" || format == "awq") {
    // GPTQ packs eight terms in a word. AWQ packs eight columns, the even ones in the lower half.
    const bool is_awq = format == "awq";
    const Expr words = blocks_in(j, 8);
    const Input w = layer.parameter(
        "w", i32, {is_awq ? k.extent() : blocks_in(k, 8), is_awq ? words : j.extent()});
    const Input zeros = layer.parameter("zeros", i32, {groups, words});
    const Input scales = layer.parameter("scales", real, {groups, j.extent()});
    const Expr place = is_awq ? j % 2 * 4 + floor_div(j % 8, 2) : j % 8;
    const Expr code =
        is_awq ? nibble(w(k, floor_div(j, 8)), place) : nibble(w(floor_div(k, 8), j), k % 8);
    return (code - nibble(zeros(group, floor_div(j, 8)), place)) * scales(group, j);
  }
  const Input w = layer.parameter("w", u8, {j.extent(), blocks_in(k, 2)});
  const Expr code = nibble(w(j, floor_div(k, 2)), format == "mxfp4" ? k % 2 : 1 - k % 2);
  if (format == "mxfp4") {
    // A code has a sign, two bits of exponent and one of fraction. A scale is a power of two.
    const Expr size = code & 7;
    const Expr doubled = select(size < 2, size, (2 + (size & 1)) << ((size >> 1) - 1));
    const Expr exponent = layer.parameter("scales", u8, {j.extent(), groups})(j, group);
    return narrow(real, select(code < 8, 0.5, -0.5) * doubled) * exp2(cast(f32, exponent) - 127);
  }
  const Input scales =
      layer.parameter("scales", format == "nf4" ? f32 : real, {j.extent(), groups});
  return (format == "nf4" ? Expr(layer.parameter("table", f32, {16})(code)) : code - 8) *
         scales(j, group);
}

Pipeline quantised_linear(Choices& choices) {
  QuantisedLayer layer(choices, choices.precision());
  const std::string format =
      choices.one_of("format", {"int4", "int8", "gptq", "awq", "nf4", "mxfp4"});
  const std::int64_t group_size = choices.integer("group",
                                                  format == "mxfp4" ? 32
                                                  : format == "nf4" ? 64
                                                                    : 128,
                                                  1);
  const Precision& dtype = layer.dtype;
  const Input x = layer.argument("x", dtype.storage, {layer.i.extent(), layer.k.extent()});
  const Expr weight = dtype.result(dequantised(layer, format, group_size));
  return layer.summing(dtype.operand(x(layer.i, layer.k)) * dtype.operand(weight));
}

}  // namespace

std::vector<Entry> quantised_entries() {
  return {
      {"fp8_linear", "x[M, K] @ w[N, K].T in 8-bit floats, with scales", fp8_linear},
      {"quantised_linear", "x[M, K] @ w[N, K].T, with weights of 4 or 8 bits", quantised_linear},
  };
}

}  // namespace tw::ops
