// Whether a kernel may use the less accurate maths functions, which take fewer instructions.
#pragma once

#include "schedules/tile/ir/walk.h"

namespace tw::tile {

/// Whether all that the kernel stores in global memory is f16 or bf16.
[[nodiscard]] inline bool results_are_16_bit(const Kernel& kernel) {
  return !any_within(kernel.body, [&](const Op& op) {
    const auto* store = std::get_if<Store>(&op);
    const auto buffer =
        store != nullptr ? kernel.buffers.find(store->to.memory) : kernel.buffers.end();
    return buffer != kernel.buffers.end() && buffer->second.type != Type::f16 &&
           buffer->second.type != Type::bf16;
  });
}

}  // namespace tw::tile
