// How a Func is read, which is what the rules for storage and layouts go by.
#pragma once

#include <string>
#include <vector>

#include "dsl/ir/program.h"

namespace tw::autoscheduler {

/// A read of a tensor by a Func that is not inlined, directly or through inlined Funcs.
struct Use {
  std::string home;
  const ir::Definition* reader = nullptr;
  std::vector<ir::Index> indices;  ///< The indices of the read, in terms of the reader's axes.
};

/// Whether `func` is a sum over a product of two factors, as a matmul or a convolution is.
[[nodiscard]] bool sums_product(const ir::Definition& func);
/// Whether `func` sums a product over the outermost dimension of every operand, as the gradient of
/// a layer's weights does over the batch.
[[nodiscard]] bool sums_over_batch(const ir::Definition& func);
/// Whether the read is a sliding window, such as x(i + r): one index depends on both a kept axis
/// and a reduction axis, and the windows of neighbouring results overlap.
[[nodiscard]] bool is_window(const Use& use);
/// Whether a reduction reads the same elements for several of its results, as a matmul does.
[[nodiscard]] bool is_reread(const Use& use);
/// Whether the read is an operand of a matmul or a convolution.
[[nodiscard]] bool is_factor(const Use& use);
/// Whether a sum of products reads the tensor along both a kept axis and a reducing one.
[[nodiscard]] bool is_matrix(const Use& use);
/// Whether `func` is a short vector, and all its `uses` are by matrix-vector products of one home.
/// That home's kernel may compute it: see gpu/prologues.h.
[[nodiscard]] bool is_multiplied_vector(const ir::Definition& func, const std::vector<Use>& uses);
[[nodiscard]] bool uses_axis(const Use& use, const ir::Symbol& axis);

[[nodiscard]] bool has_several_homes(const std::vector<Use>& uses);
[[nodiscard]] std::size_t count_readers(const std::vector<Use>& uses);

}  // namespace tw::autoscheduler
