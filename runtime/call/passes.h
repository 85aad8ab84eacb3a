// Runs the two passes of a gradient for the C API, which keeps all saved tensors in one buffer.
#pragma once

#include <span>
#include <vector>

#include "runtime/library.h"

namespace tw::runtime {

/// The passes of one Derivative, at the sizes of one call.
class Passes {
 public:
  /// `call` has the tensors and scalars of the forward pass. The entries of the saved tensors are
  /// null. The call's arguments must outlive this object.
  Passes(Library& library, const Derivative& derivative, const Call& call);

  /// The layouts of the forward pass's tensors.
  [[nodiscard]] const Forecast& forecast() const { return booking_.forecast(); }
  [[nodiscard]] std::size_t saved_bytes() const { return offsets_.back(); }
  /// The larger of the two passes' workspaces.
  [[nodiscard]] std::size_t workspace_bytes() const;

  void forward(void* saved, std::size_t bytes);
  /// `gradients` has an entry for each tensor of the backward pass, which is null unless the tensor
  /// is a gradient.
  void backward(void* saved, std::size_t bytes, const DLTensor* const* gradients);

 private:
  static constexpr std::size_t kNoOrigin = SIZE_MAX;

  /// Describes tensor `i` of the forward pass, with no data.
  [[nodiscard]] DLTensor form_of(std::size_t i) const;
  /// Returns the forward's tensors, with the saved ones placed in the buffer.
  [[nodiscard]] std::vector<const DLTensor*> with_saved(void* saved, std::size_t bytes);
  /// For each input of the backward pass, the forward's tensor that it is, or is the gradient of.
  /// The entries of its weights and outputs are kNoOrigin.
  [[nodiscard]] std::vector<std::size_t> origins() const;

  Library& library_;
  const Derivative& derivative_;
  Call call_;
  const Signature& signature_;
  std::size_t backward_;
  Booking booking_;
  std::size_t first_saved_;  ///< The saved tensors are the last of the signature.
  std::vector<std::size_t> offsets_;
  std::vector<DLTensor> saved_;
};

}  // namespace tw::runtime
