// Save or recompute: decides which tensors a forward pass keeps for its backward pass.
//
// Each Func of the forward pass that the backward needs is either saved, or recomputed from its
// operands, which the backward then needs in turn. Both have a cost in bytes of memory traffic, and
// the cheapest choice is a minimum cut between the inputs and the backward's reads.
//
//   - Saving costs a read, a write unless the forward stores the Func anyway, and the memory that
//     the tensor holds in between. The arguments and results cost only the read.
//   - Recomputing a map costs its arithmetic. It also costs a trip through memory if a matmul reads
//     the map, and so does recomputing any reduction.
//   - A matmul, a scatter or a scan is not recomputed, unless a step says so. The exception is a
//     matmul that the forward pass never stores, such as the scores of attention.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "dsl/gradient/joint.h"

namespace tw::autoscheduler {

/// The Funcs that the steps save_for_backward and recompute name.
struct Saving {
  std::set<std::string> saved;
  std::set<std::string> recomputed;
};

/// Returns the Funcs to save. It also gives them the layouts that they would have in a forward pass
/// alone, and gives the backward's matmuls their own copies of the operands that are recomputed.
[[nodiscard]] std::vector<std::string> choose_saved(ir::Joint& joint, const Saving& forced);

}  // namespace tw::autoscheduler
