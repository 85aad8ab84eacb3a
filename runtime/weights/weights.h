// Reads a module's weights and state from a checkpoint, and chooses which of them a save writes.
#pragma once

#include <optional>
#include <vector>

#include "runtime/weights/module.h"
#include "runtime/weights/safetensors.h"

namespace tw::runtime {

/// Values for some of a module's tensors, by their positions in Module::held. Each is dense in its
/// tensor's storage order, or uniform.
struct Weights {
  /// Overwrites the weights and starts that `newer` has, and replaces all values of state with
  /// those of `newer`.
  void update(const Module& module, const Weights& newer);

  std::map<std::size_t, Array> values;
  /// The initial values of state that is too large to be built into the plan.
  std::map<std::size_t, Array> starts;
};

/// The shapes of the weights that have values already, by their positions in Module::held.
using Shapes = std::map<std::size_t, Shape>;

struct Loading {
  /// The pipeline whose keys are accepted and whose weights are required. By default that is every
  /// pipeline of the module.
  std::optional<std::size_t> pipeline;
  /// If false, the checkpoint may have keys that the model lacks and tied weights that differ, and
  /// may omit a weight that has a value already.
  bool strict = true;
  /// Whether a missing weight is an error. It is not in a library's own files, which hold only the
  /// weights that had been set.
  bool needs_all = true;
  Shapes present;
};

/// Copies the checkpoint's tensors, and converts them to the module's float types. Throws
/// bad_argument if the checkpoint does not suit the module, and bad_library if it is damaged.
[[nodiscard]] Weights read_weights(const Module& module, const Checkpoint& checkpoint,
                                   const Loading& loading);

/// The checksum of `value`, a result of `snapshot`, as Tensor::frozen_checksum holds it.
[[nodiscard]] std::string checksum_of(const Array& value);
/// Throws bad_argument if the weight is frozen at another value than `value`, a result of
/// `snapshot`. The message starts with the weight's label.
void check_not_frozen(const Held& held, const Array& value);

/// These return the tensors of MODULE.safetensors and of MODULE.state.safetensors, by key.
[[nodiscard]] std::map<std::string, Array> weights_to_store(const Module& module,
                                                            const Weights& all);
[[nodiscard]] std::map<std::string, Array> state_to_store(const Module& module, const Weights& all);

/// Solves the dims that follow from the shapes of a pipeline's weights. Throws bad_argument if the
/// shapes do not fit the pipeline.
[[nodiscard]] std::vector<std::int64_t> solve_weight_dims(const Module& module,
                                                          std::size_t pipeline,
                                                          const Shapes& shapes);

}  // namespace tw::runtime
