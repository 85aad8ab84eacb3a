// Builds the steps of a tensorized sum whose tensor cores cannot simply add to its result.
//
// With a scale, or with 8-bit floats, whose instructions cut their sums short, each step multiplies
// into a second accumulator. Ordinary arithmetic then scales that and adds it to the first:
//
//   for k.outer:   step = 0;   multiply step += x_tile * w_tile;   sums += step * scale
//
// If one factor is a vector that was padded to a matrix, the sums have that padding too, and the
// result is picked out of them at the end.
#pragma once

#include "schedules/tile/lower/operands.h"

namespace tw::tile {

class ProductSums {
 public:
  ProductSums(Kernel& kernel, Builder& builder, Operands& operands)
      : kernel_(kernel), builder_(builder), operands_(operands) {}

  // `result` is the register tile of the nest's sums, which the caller has initialised.
  void start(const Nest& nest, const std::string& result);
  void add_step(const Nest& nest);
  void finish(const Nest& nest, const std::string& result);

 private:
  [[nodiscard]] std::string zeros(const Nest& nest, const std::string& suffix);

  Kernel& kernel_;
  Builder& builder_;
  Operands& operands_;
  std::map<const Nest*, std::string> sums_;
};

}  // namespace tw::tile
