// Turns a matmul tiling into schedule steps, and reads a partial tiling from the user's steps.
#pragma once

#include "autoscheduler/gpu/products/product_members.h"
#include "autoscheduler/gpu/products/product_tilings.h"

namespace tw::autoscheduler::gpu {

/// The global tensors that a matmul's epilogue reads and could stage, such as a bias or a residual.
struct Epilogue {
  /// If several members read the matmul, the inlined Func through which they all read it.
  std::string shared;
  /// Pairs of a reader and the tensor that it reads.
  std::vector<std::pair<std::string, std::string>> operands;
  int bytes = 0;  ///< The bytes per result element of full-size operands, such as a residual.
};
[[nodiscard]] Epilogue epilogue_of(const FusionGroup& kernel, const Contraction& first);

/// The parts of the tiling that the user's steps have decided.
[[nodiscard]] GivenTiling given_tiling(const FusionGroup& kernel, const Contraction& first);

/// Orders the sum's axes along `side` as the root stores them, if they are in another order. A copy
/// of that operand is then contiguous along the fusion of those axes, which TMA needs.
void order_like_root(Script& script, const Contraction& contraction, const Side& side);

/// The steps that implement `tiling`, without those that the user has given already.
[[nodiscard]] sched::Steps steps_for(const FusionGroup& kernel,
                                     const std::vector<Contraction>& contractions,
                                     const Epilogue& epilogue, const Tiling& tiling);

}  // namespace tw::autoscheduler::gpu
