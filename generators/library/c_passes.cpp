// The C functions of a gradient's two passes. They keep all saved tensors in one opaque buffer, so
// that their signatures follow from the algorithm alone, and not from what the compiler saves.
#include <fmt/core.h>

#include <algorithm>

#include "dsl/ir/text.h"
#include "generators/library/c_pipeline.h"

namespace tw::library {

void PipelineApi::add_passes(std::vector<CFunction>& functions) {
  const auto derivative = static_cast<std::size_t>(pass_of_ - plan_.derivatives.data());
  CFunction sizes{
      .comment =
          "Gives the shapes of the outputs, the size of the buffer `saved`, and the size of a "
          "workspace\n   that suits both passes, each unless its pointer is NULL. Reads only "
          "the types, shapes and\n   devices of the tensors.",
      .name = prefix_ + "_forward_query",
      .parameters = {handle_}};
  sizes.body = take_query(sizes, true);
  sizes.parameters.insert(sizes.parameters.end(),
                          {"size_t* saved_bytes", "size_t* workspace_bytes"});
  sizes.body += fmt::format(
      "  return tw_query_passes(library, {}, tensors, shapes, saved_bytes, workspace_bytes);",
      derivative);
  functions.push_back(std::move(sizes));

  CFunction forward{.comment = fmt::format(
                        "Runs {}, and keeps what its backward pass needs in `saved`. That "
                        "buffer lies on the\n   tensors' device, and is aligned to 16 bytes.{}",
                        name_, summary()),
                    .name = prefix_ + "_forward_run",
                    .parameters = {handle_}};
  forward.body = take_call(forward, true);
  forward.parameters.insert(forward.parameters.end(),
                            {"void* saved", "size_t saved_bytes", "const tw_options* options"});
  forward.body += fmt::format(
      "  return tw_forward(library, {}, tensors, scalars, saved, saved_bytes, options);",
      derivative);
  functions.push_back(std::move(forward));
  functions.push_back(backward(derivative));
}

CFunction PipelineApi::backward(std::size_t derivative) {
  CFunction function{
      .comment = fmt::format("Computes the gradients of {}, and overwrites the outputs below with "
                             "them. It first takes\n   the arguments that {}_forward_run got, with "
                             "the values that they had after that call.",
                             name_, prefix_),
      .name = prefix_ + "_backward_run",
      .parameters = {handle_}};
  function.body = take_call(function, true);
  function.parameters.insert(function.parameters.end(),
                             {"const void* saved", "size_t saved_bytes"});
  const std::vector<runtime::Tensor>& tensors =
      plan_.pipelines[runtime::find_pipeline(plan_, pass_of_->backward()).value_or(0)]
          .signature.tensors;
  Words gradients(tensors.size(), "NULL");
  for (const auto* links : {&pass_of_->seeds, &pass_of_->gradients}) {
    for (const auto& [of, gradient] : *links) {
      const auto tensor = std::ranges::find(tensors, gradient, &runtime::Tensor::name);
      if (tensor == tensors.end()) continue;
      std::string& name = gradients[tensor - tensors.begin()];
      if (name == "NULL") {  // One tensor may be the gradient of several inputs, as of x + r.
        name = fresh_name(gradient);
        function.parameters.push_back("const DLTensor* " + name);
      }
      function.comment += fmt::format("{}, the gradient of {}", line_for(*tensor, name), of);
    }
  }
  function.parameters.emplace_back("const tw_options* options");
  function.body += fmt::format(
      "  const DLTensor* gradients[] = {{{}}};\n"
      "  return tw_backward(library, {}, tensors, scalars, saved, saved_bytes, gradients, "
      "options);",
      ir::join(gradients), derivative);
  return function;
}

}  // namespace tw::library
