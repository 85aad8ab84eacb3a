#include "generators/library/manifest.h"

#include <nlohmann/json.hpp>

#include "runtime/library.h"

namespace tw::library {
namespace {

using Json = nlohmann::json;

constexpr int kManifestVersion = 1;

Json describe(const runtime::Target& target) {
  return {{"name", target.name}, {"driver_version", target.driver_version}};
}

Json describe(const runtime::Dim& dim) {
  return {{"name", dim.name},
          {"min", dim.min},
          {"max", dim.max},
          {"multiple_of", dim.multiple_of},
          {"typical", dim.typical}};
}

Json describe(const runtime::Tensor& tensor) {
  return {{"name", tensor.name},
          {"role", runtime::name_of(tensor.role)},
          {"type", runtime::name_of(tensor.type)},
          {"shape", tensor.shape_text},
          {"storage_order", tensor.storage_order},
          {"keys", tensor.keys}};
}

Json describe(const runtime::Scalar& scalar) {
  return {{"name", scalar.name}, {"type", runtime::name_of(scalar.type)}};
}

Json describe(const KernelReport& kernel) {
  return {{"pipeline", kernel.pipeline},
          {"target", kernel.target},
          {"variant", kernel.variant},
          {"name", kernel.name},
          {"funcs", kernel.funcs},
          {"threads", kernel.threads},
          {"shared_bytes", kernel.shared_bytes},
          {"registers", kernel.registers},
          {"spill_bytes", kernel.spill_bytes},
          {"warnings", kernel.warnings}};
}

Json describe(const runtime::Derivative& derivative) {
  const auto by_name = [](const std::vector<runtime::Derivative::Link>& links) {
    Json object = Json::object();
    for (const auto& [from, to] : links) object[from] = to;
    return object;
  };
  return {{"pipeline", derivative.name},
          {"forward", derivative.forward()},
          {"backward", derivative.backward()},
          {"saved", derivative.saved},
          {"result_gradients", by_name(derivative.seeds)},
          {"gradients", by_name(derivative.gradients)}};
}

Json describe_all(const auto& items) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(describe(item));
  return list;
}

Json describe_pipeline(const runtime::Plan& plan, std::size_t position) {
  const runtime::Pipeline& pipeline = plan.pipelines[position];
  Json launches = Json::object();
  for (std::size_t target = 0; target < plan.targets.size(); ++target) {
    launches[plan.targets[target].name] = runtime::typical_launches(plan, position, target);
  }
  return {{"name", pipeline.name},
          {"dims", describe_all(pipeline.signature.dims)},
          {"tensors", describe_all(pipeline.signature.tensors)},
          {"scalars", describe_all(pipeline.signature.scalars)},
          {"launches", launches}};
}

}  // namespace

std::string manifest_of(const runtime::Plan& plan, const std::vector<KernelReport>& kernels) {
  Json pipelines = Json::array();
  for (std::size_t i = 0; i < plan.pipelines.size(); ++i) {
    pipelines.push_back(describe_pipeline(plan, i));
  }
  Json manifest = {{"format", "tilewright-manifest"},
                   {"version", kManifestVersion},
                   {"name", plan.name},
                   {"compiler", plan.compiler},
                   {"targets", describe_all(plan.targets)},
                   {"pipelines", pipelines},
                   {"kernels", describe_all(kernels)}};
  if (!plan.derivatives.empty()) manifest["derivatives"] = describe_all(plan.derivatives);
  return manifest.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace tw::library
