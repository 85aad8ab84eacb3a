// Checks the arguments of a call. Each failure is a bad_argument that names the argument, and says
// what was expected and what was given.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "runtime/c_entry.h"
#include "runtime/dl_tensor.h"
#include "runtime/error.h"
#include "runtime/plan/plan.h"
#include "runtime/plan/size.h"

namespace tw::runtime {

/// The tensor's name in messages. For an imported weight, that is its key in the state_dict.
[[nodiscard]] const std::string& title_of(const Tensor& tensor);

/// Returns the start of a message about a tensor, such as "softmax: argument 'x'".
[[nodiscard]] std::string label_of(const std::string& pipeline, const Tensor& tensor);

/// Divides a pipeline's tensors into the arguments of a call and the weights, so that a call need
/// not loop over thousands of weights.
struct TensorRoles {
  explicit TensorRoles(const Pipeline& pipeline);
  const Pipeline& pipeline;
  std::vector<std::uint32_t> of_call;  ///< Positions in Signature::tensors.
  std::vector<std::uint32_t> weights;
};

/// The tensors that were given to one call, or to set_weights.
class Arguments {
 public:
  enum class Purpose : std::uint8_t { run, forecast, set_weights };

  /// Checks the type and rank of each tensor that `purpose` uses. Weights and state may be null.
  Arguments(const TensorRoles& roles, std::span<const DLTensor* const> tensors, Purpose purpose);

  /// Returns the device that holds all the tensors, or `otherwise` if there are no tensors.
  [[nodiscard]] DLDevice device(DLDevice otherwise) const;
  /// Solves dims[first...], and checks their ranges, every shape and, for a call, the requirements.
  void solve(std::span<std::int64_t> dims, std::size_t first) const;
  void check_strides(const Sizes& sizes) const;
  /// Checks alignment, and that nothing which is written overlaps anything else.
  void check_addresses(bool for_gpu, const void* workspace, std::size_t workspace_bytes) const;
  void check_scalars(std::span<const tw_scalar> scalars) const;

 private:
  /// Returns tensor `i`, or null if the purpose does not use it.
  [[nodiscard]] const DLTensor* given(std::size_t i) const;
  [[nodiscard]] std::string label(std::size_t i) const;
  void check_form(std::size_t i) const;
  void check_overlaps() const;
  [[nodiscard]] std::int64_t solve_dim(const Dim& dim, const Sizes& sizes) const;
  void check_shape(std::size_t i, const Sizes& sizes) const;
  [[nodiscard]] std::string origins(const std::vector<Size>& used, const Sizes& sizes) const;

  const std::string& name_;
  const Signature& signature_;
  std::span<const DLTensor* const> tensors_;
  std::span<const std::uint32_t> read_;  ///< The positions in `tensors_` that the purpose uses.
  Purpose purpose_;
};

}  // namespace tw::runtime
