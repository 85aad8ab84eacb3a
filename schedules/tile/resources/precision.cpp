#include "schedules/tile/resources/precision.h"

#include "schedules/tile/ir/walk.h"

namespace tw::tile {

Precision::Precision(const Kernel& kernel) {
  bool reads_shared = false;
  for_each_op(kernel.body, [&](const Op& op) {
    if (const auto* multiply = std::get_if<Multiply>(&op)) {
      has_product_ = true;
      // In a chain, a matmul from shared memory is followed by one from registers.
      chains_products_ = chains_products_ || (reads_shared && !multiply->a.format);
      reads_shared = reads_shared || multiply->a.format;
    }
    const auto* store = std::get_if<Store>(&op);
    const auto buffer =
        store != nullptr ? kernel.buffers.find(store->to.memory) : kernel.buffers.end();
    if (buffer != kernel.buffers.end() && buffer->second.type != Type::f16 &&
        buffer->second.type != Type::bf16) {
      results_are_16_bit_ = false;
    }
  });
}

bool Precision::may_be_fast(const ir::Apply& apply) const {
  return !apply.is_exact && apply.args.back()->type == Type::f32 &&
         (results_are_16_bit_ || (has_product_ && apply.op == ir::Op::exp2));
}

bool Precision::is_fast_sigmoid(const ir::Apply& apply) const {
  const ir::Apply* sum = apply.op == ir::Op::div ? ir::as(apply.args[1], ir::Op::add) : nullptr;
  const auto* one = sum != nullptr ? ir::as<ir::Constant>(sum->args[0]) : nullptr;
  return one != nullptr && one->real == 1 && ir::as(sum->args[1], ir::Op::exp) != nullptr &&
         may_be_fast(apply);
}

}  // namespace tw::tile
