#include "runtime/plan/plan.h"

#include <algorithm>
#include <array>

namespace tw::runtime {

const char* name_of(Tensor::Role role) {
  constexpr std::array kRoles = {"input", "updated", "weight", "output"};
  return kRoles[static_cast<std::size_t>(role)];
}

bool is_from_weights(const Signature& signature, const Buffer& buffer) {
  if (buffer.home != Buffer::Home::tensor) return buffer.home == Buffer::Home::prepared;
  return signature.tensors[buffer.position].role == Tensor::Role::weight;
}

std::size_t count_weight_dims(const Signature& signature) {
  const auto first_of_call = std::ranges::find_if(signature.dims, [&](const Dim& dim) {
    return dim.source && signature.tensors[dim.source->tensor].role != Tensor::Role::weight;
  });
  return static_cast<std::size_t>(first_of_call - signature.dims.begin());
}

std::optional<std::uint32_t> find_pipeline(const Plan& plan, const std::string& name) {
  for (std::uint32_t i = 0; i < plan.pipelines.size(); ++i) {
    if (plan.pipelines[i].name == name) return i;
  }
  return std::nullopt;
}

}  // namespace tw::runtime
