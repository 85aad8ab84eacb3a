#include "generators/library/derivatives.h"

#include <algorithm>

namespace tw::library {
namespace {

// Makes each weight of `pass` the weight of the same name in the earlier pipeline `first`.
void share_weights(runtime::Plan& plan, std::uint32_t first, runtime::Pipeline& pass) {
  const std::vector<runtime::Tensor>& theirs = plan.pipelines[first].signature.tensors;
  for (runtime::Tensor& tensor : pass.signature.tensors) {
    if (tensor.role != runtime::Tensor::Role::weight) continue;
    const auto same = std::ranges::find(theirs, tensor.name, &runtime::Tensor::name);
    tensor.same_as = {first, static_cast<std::uint32_t>(same - theirs.begin())};
    pass.shares_with = first;
  }
}

}  // namespace

void attach_derivatives(const std::vector<PipelineSource>& sources, runtime::Plan& plan) {
  for (std::uint32_t n = 0; n < sources.size(); ++n) {
    const runtime::Derivative* derivative = sources[n].pass_of.get();
    if (derivative == nullptr) continue;
    if (plan.pipelines[n].name == derivative->backward()) plan.derivatives.push_back(*derivative);
    auto first = runtime::find_pipeline(plan, derivative->name);
    if (!first) first = runtime::find_pipeline(plan, derivative->forward());
    if (first && *first != n && !sources[n].model) share_weights(plan, *first, plan.pipelines[n]);
  }
}

const runtime::Derivative* derivative_with(const runtime::Plan& plan, const std::string& pipeline) {
  const auto found = std::ranges::find_if(plan.derivatives, [&](const runtime::Derivative& each) {
    return pipeline == each.forward() || pipeline == each.backward();
  });
  return found == plan.derivatives.end() ? nullptr : &*found;
}

}  // namespace tw::library
