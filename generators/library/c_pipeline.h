// Writes the C functions that call one pipeline, or the two passes of its gradient.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "generators/library/c_functions.h"

namespace tw::library {

class PipelineApi {
 public:
  /// For the passes of a gradient, `position` is that of the forward pass.
  PipelineApi(const runtime::Plan& plan, std::size_t position);

  /// Adds P_run and P_query, and their forms that use the handle's state.
  void add_calls(std::vector<CFunction>& functions) const;
  /// Adds P_forward_query, P_forward_run and P_backward_run. They are defined in c_passes.cpp.
  void add_passes(std::vector<CFunction>& functions);
  /// Adds P_set_weights, if the pipeline has weights that can be set.
  void add_set_weights(std::vector<CFunction>& functions) const;

  /// P, which the names of the functions start with.
  [[nodiscard]] const std::string& prefix() const { return prefix_; }

 private:
  using Role = runtime::Tensor::Role;
  using Words = std::vector<std::string>;

  std::string fresh_name(std::string name);
  [[nodiscard]] Role role(std::size_t i) const { return signature_.tensors[i].role; }
  [[nodiscard]] bool is_input(std::size_t i, bool with_state) const;
  /// Whether the tensor is an output that the caller gives, as one that is only saved is not.
  [[nodiscard]] bool is_output(std::size_t i) const;
  [[nodiscard]] bool gives_a_dim(std::size_t i) const;
  /// Adds a parameter for each tensor that is `chosen`, and its name to `list`.
  void take(CFunction& function, Words& list, const std::function<bool(std::size_t)>& chosen) const;
  /// Each of these adds parameters, and returns the C that declares `tensors` and one more array:
  /// `scalars` for a call, and `shapes` for a query.
  [[nodiscard]] std::string take_call(CFunction& function, bool with_state) const;
  [[nodiscard]] std::string take_query(CFunction& function, bool with_state) const;
  /// A line of a comment that gives a tensor's type, shape and storage order.
  [[nodiscard]] static std::string line_for(const runtime::Tensor& tensor, const std::string& name);
  /// A line for each of the caller's tensors, and for each dim.
  [[nodiscard]] std::string summary() const;
  [[nodiscard]] CFunction run(bool with_state) const;
  [[nodiscard]] CFunction query(bool with_state) const;
  [[nodiscard]] CFunction backward(std::size_t derivative);

  const runtime::Plan& plan_;
  std::size_t position_;
  const runtime::Signature& signature_;
  const runtime::Derivative* pass_of_;
  std::string name_;  ///< For a pass, this is the name of the pipeline that it was derived from.
  std::string prefix_;
  std::string handle_;
  std::set<std::string> taken_;
  // The names of parameters.
  Words tensors_;
  Words scalars_;
  Words shapes_;
};

}  // namespace tw::library
