// The weights, state and calling convention of an imported model, which its library needs besides
// the algorithm.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace tw::runtime {
struct Array;
struct Tensor;
}  // namespace tw::runtime

namespace tw::library {

struct Model {
  /// A weight, or a buffer that the model updates.
  struct Tensor {
    std::vector<std::string> keys;  ///< Its names in a state_dict. A constant has none.
    bool is_optional = false;       ///< A checkpoint may lack it.
    /// Identifies its memory, so that it is equal for the same tensor in another model.
    std::string memory;
    bool is_frozen = false;  ///< The importer computed a constant from its value.
  };
  std::map<std::string, Tensor> tensors;  ///< By their names in the pipeline.
  std::vector<Tensor> unused;             ///< The module's tensors that this pipeline does not use.
  std::string owner;  ///< Identifies the PyTorch module that it came from. May be empty.
  /// The attributes that a call assigns but never reads, and that are therefore not state.
  std::vector<std::string> forgotten;
  std::string convention;  ///< See runtime::Pipeline.
  /// Copies the value of one of `tensors`, as runtime::snapshot does. Only a build calls it, after
  /// the code is compiled.
  std::function<runtime::Array(const runtime::Tensor&)> snapshot_of;
};

}  // namespace tw::library
