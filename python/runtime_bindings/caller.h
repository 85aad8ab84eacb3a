// Calls a pipeline on NumPy's or PyTorch's tensors, with no Python code on the way.
#pragma once

#include <memory>
#include <memory_resource>
#include <span>
#include <vector>

#include "python/runtime_bindings/keeper.h"
#include "runtime/call/arguments.h"

namespace tw::python {

/// Serves one pipeline. The GIL guards it, and is released while a call runs.
class Caller {
 public:
  using Objects = std::span<PyObject* const>;

  /// With `stages_arrays`, NumPy arrays are copied to GPU 0 and back, if the machine has a GPU.
  /// With `takes_state`, the caller passes the model's state among the inputs, and the library's
  /// own state is not used.
  Caller(std::shared_ptr<Keeper> keeper, std::size_t position, bool stages_arrays,
         bool takes_state);

  /// The fast path. `arguments` are the inputs and then the scalars, and the return value is the
  /// result or a tuple of results. If any argument needs a copy or a conversion, this does nothing
  /// and returns null, and calls.py converts the argument or reports it.
  [[nodiscard]] py::object try_call(Objects arguments, bool defer_index_errors);

  /// The slow path, for arguments that calls.py has converted. `outputs` has a tensor or None for
  /// each output.
  [[nodiscard]] py::object call(const Framework& framework, Objects arguments, Objects outputs,
                                bool defer_index_errors);

  [[nodiscard]] const runtime::Pipeline& pipeline() const { return roles_.pipeline; }

 private:
  class PendingCall;

  std::shared_ptr<Keeper> keeper_;
  runtime::Library* library_;
  std::size_t position_;
  bool stages_arrays_;
  runtime::TensorRoles roles_;
  std::vector<std::uint32_t> inputs_;  ///< Positions in Signature::tensors.
  std::vector<std::uint32_t> outputs_;
  std::vector<std::uint32_t> results_;
};

}  // namespace tw::python
