#include "runtime/plan/validate.h"

#include <algorithm>

#include "runtime/device.h"
#include "runtime/plan/size.h"

namespace tw::runtime {
namespace {

bool is_order_of(std::vector<std::uint32_t> order, std::size_t rank) {
  std::ranges::sort(order);
  return order.size() == rank && std::ranges::adjacent_find(order) == order.end() &&
         (rank == 0 || order.back() == rank - 1);
}

std::uint32_t module_of(const Plan& plan, std::uint32_t pipeline) {
  return plan.pipelines[pipeline].shares_with.value_or(pipeline);
}

// Returns the tensor at `place` if it is a weight or state of the module of `pipeline`, and
// otherwise null.
const Tensor* held_at(const Plan& plan, TensorPlace place, std::uint32_t pipeline) {
  if (place.pipeline >= plan.pipelines.size()) return nullptr;
  const std::vector<Tensor>& tensors = plan.pipelines[place.pipeline].signature.tensors;
  if (place.tensor >= tensors.size()) return nullptr;
  const Tensor& tensor = tensors[place.tensor];
  const bool is_held = tensor.role == Tensor::Role::weight || is_state(tensor);
  return is_held && module_of(plan, place.pipeline) == module_of(plan, pipeline) ? &tensor
                                                                                 : nullptr;
}

bool shares_soundly(const Plan& plan, std::uint32_t position) {
  const Pipeline& pipeline = plan.pipelines[position];
  if (const auto first = pipeline.shares_with) {
    if (*first >= position || plan.pipelines[*first].shares_with) return false;
  }
  const std::vector<Tensor>& tensors = pipeline.signature.tensors;
  for (std::uint32_t i = 0; i < tensors.size(); ++i) {
    const std::optional<TensorPlace>& place = tensors[i].same_as;
    if (!place) continue;
    const Tensor* first = held_at(plan, *place, position);
    if (first == nullptr || std::pair(place->pipeline, place->tensor) >= std::pair(position, i) ||
        first->type != tensors[i].type || first->shape_text != tensors[i].shape_text ||
        first->storage_order != tensors[i].storage_order) {
      return false;
    }
  }
  return std::ranges::all_of(pipeline.other_keys, [&](const OtherKey& other) {
    return !other.read_by || held_at(plan, *other.read_by, position) != nullptr;
  });
}

class Validator {
 public:
  Validator(const Plan& plan, const Pipeline& pipeline)
      : plan_(plan), signature_(pipeline.signature), dims_(signature_.dims.size()) {
    check_signature();
    for (const Variant& variant : pipeline.variants) check_variant(variant);
  }
  [[nodiscard]] const char* flaw() const { return flaw_; }

 private:
  bool need(bool holds, const char* flaw) {
    if (!holds && flaw_ == nullptr) flaw_ = flaw;
    return holds;
  }
  bool within(std::size_t position, const auto& list) {
    return need(position < list.size(), "a reference to nothing");
  }
  void check(const Size& size, std::size_t dims) {
    need(is_well_formed(size, dims), "a malformed size");
  }
  void check(const std::vector<Size>& sizes, std::size_t dims) {
    for (const Size& size : sizes) check(size, dims);
  }
  void check(const Less& condition) {
    check(condition.left, dims_);
    check(condition.right, dims_);
  }
  void check_layout(const Tensor& tensor, std::size_t dims) {
    need(tensor.strides.size() == tensor.shape.size(), "strides that do not match a shape");
    check(tensor.shape, dims);
    check(tensor.strides, dims);
  }

  void check_signature() {
    for (std::size_t i = 0; i < dims_; ++i) {
      const Dim& dim = signature_.dims[i];
      need(dim.multiple_of > 0 && dim.min >= 0, "a dim with a bad range");
      if (!dim.source || !within(dim.source->tensor, signature_.tensors)) continue;
      const Tensor& tensor = signature_.tensors[dim.source->tensor];
      within(dim.source->axis, tensor.shape);
      check(dim.source->scale, i);
      check(dim.source->offset, i);
    }
    if (flaw_ != nullptr) return;
    weight_dims_ = count_weight_dims(signature_);
    for (std::size_t i = weight_dims_; i < dims_; ++i) {
      const auto& source = signature_.dims[i].source;
      need(!source || signature_.tensors[source->tensor].role != Tensor::Role::weight,
           "dims out of order");
    }
    for (const Tensor& tensor : signature_.tensors) {
      check_layout(tensor, tensor.role == Tensor::Role::weight ? weight_dims_ : dims_);
      need(tensor.shape_text.size() == tensor.shape.size(), "a shape without its text");
      need(is_order_of(tensor.storage_order, tensor.shape.size()), "a bad storage order");
      need(tensor.gpu_alignment > 0, "an alignment of 0");
    }
    for (const std::uint32_t result : signature_.results) within(result, signature_.tensors);
    for (const Requirement& requirement : signature_.requirements) check(requirement.condition);
  }

  void check_variant(const Variant& variant) {
    variant_ = &variant;
    within(variant.target, plan_.targets);
    for (const Less& guard : variant.guards) check(guard);
    check(variant.workspace, dims_);
    check(variant.prepared, weight_dims_);
    for (const Buffer& buffer : variant.buffers) {
      switch (buffer.home) {
        case Buffer::Home::tensor: within(buffer.position, signature_.tensors); break;
        case Buffer::Home::workspace: within(buffer.position, variant.workspace); break;
        case Buffer::Home::prepared: within(buffer.position, variant.prepared); break;
      }
    }
    preparing_ = true;
    check_steps(variant.prepare);
    preparing_ = false;
    check_steps(variant.steps);
  }

  [[nodiscard]] std::size_t step_dims() const { return preparing_ ? weight_dims_ : dims_; }

  void check_steps(const std::vector<Step>& steps) {
    std::size_t repeat_end = 0;
    for (std::size_t i = 0; i < steps.size(); ++i) {
      std::visit([&](const auto& step) { check_part(step); }, steps[i]);
      if (const auto* repeat = std::get_if<Repeat>(&steps[i])) {
        need(i >= repeat_end, "a repeat inside another");
        repeat_end = i + 1 + repeat->steps;
        need(repeat_end <= steps.size(), "a repeat that runs past the end");
      }
    }
  }

  void check_part(const KernelFacts& facts) {
    for (const auto* amount : {&facts.bytes.amount, &facts.tensor_flops.amount,
                               &facts.scalar_flops.amount, &facts.workspace}) {
      for (const KernelFacts::Product& product : *amount) check(product.sizes, step_dims());
    }
  }
  void check_part(const KernelLaunch& launch) {
    check_part(launch.facts);
    within(launch.image, plan_.images);
    check(launch.blocks, step_dims());
    for (const Argument& argument : launch.arguments) {
      std::visit([&](const auto& held) { check_part(held); }, argument);
    }
  }
  void check_part(const CpuCall& call) {
    check_part(call.facts);
    within(call.image, plan_.images);
    need(!call.entries.empty(), "a CPU kernel without code");
    check(call.sizes, step_dims());
    for (const BufferArgument& buffer : call.buffers) check_part(buffer);
    for (const ScalarArgument& scalar : call.scalars) check_part(scalar);
    if (call.flag) check_part(*call.flag);
  }
  void check_part(const Repeat& repeat) {
    check(repeat.count, step_dims());
    for (const auto& [first, second] : repeat.swaps) {
      within(std::max(first, second), variant_->buffers);
    }
  }
  void check_part(const BufferArgument& argument) { within(argument.buffer, variant_->buffers); }
  void check_part(const SizeArgument& argument) { check(argument.value, step_dims()); }
  void check_part(const ScalarArgument& argument) {
    within(argument.scalar, signature_.scalars);
    need(!preparing_, "a scalar in the prepare phase");
  }
  void check_part(const ErrorFlagArgument& argument) { within(argument.flag, variant_->flags); }
  void check_part(const TensorMapArgument& map) {
    within(map.buffer, variant_->buffers);
    check(map.extents, step_dims());
    check(map.byte_strides, step_dims());
    const std::size_t rank = map.extents.size();
    const std::size_t corners = map.im2col ? rank - 2 : 0;
    need(rank <= TensorMapRequest::kMaxRank && map.byte_strides.size() + 1 == rank &&
             map.element_strides.size() == rank && map.box.size() == (map.im2col ? 2 : rank) &&
             map.lower_corner.size() == corners && map.upper_corner.size() == corners,
         "a tensor map whose lists do not match its rank");
  }

  const Plan& plan_;
  const Signature& signature_;
  std::size_t dims_;
  std::size_t weight_dims_ = 0;
  const Variant* variant_ = nullptr;
  bool preparing_ = false;
  const char* flaw_ = nullptr;
};

}  // namespace

const char* find_flaw(const Plan& plan) {
  if (plan.targets.empty() || plan.pipelines.empty()) return "no target or no pipeline";
  for (const Pipeline& pipeline : plan.pipelines) {
    if (const char* flaw = Validator(plan, pipeline).flaw()) return flaw;
  }
  for (std::uint32_t i = 0; i < plan.pipelines.size(); ++i) {
    if (!shares_soundly(plan, i)) return "pipelines that share unlike tensors";
  }
  for (const Derivative& derivative : plan.derivatives) {
    if (!find_pipeline(plan, derivative.forward()) || !find_pipeline(plan, derivative.backward())) {
      return "a gradient without its passes";
    }
  }
  return nullptr;
}

}  // namespace tw::runtime
