// Holds a module's weights on one device. state.h holds its state.
#pragma once

#include <vector>

#include "runtime/call/prepared.h"
#include "runtime/device.h"
#include "runtime/mutex.h"
#include "runtime/weights/weights.h"

namespace tw::runtime {

/// Copies the dense elements of `tensor` at `address` to the host, as `snapshot` gives them.
[[nodiscard]] Array snapshot_from(Device& device, const void* address, const Shape& shape,
                                  const Tensor& tensor, Stream stream);

/// The memory of one held tensor.
struct Slot {
  void* address = nullptr;
  Shape shape;
  std::shared_ptr<const void> memory;  ///< An allocation that other slots may share.
};

/// Makes one allocation for all the tensors in `shapes`. `slots` is indexed as Module::held is.
void allocate_slots(Device& device, const Module& module, const Shapes& shapes,
                    std::vector<Slot>& slots);
/// The caller waits for the stream.
void write_slot(Device& device, const Slot& slot, const Array& value, Stream stream);

/// A `place` is a tensor's position in Module::held.
class Store {
 public:
  /// On the host, the store shares the memory of a frozen Array instead of copying it.
  Store(const Module& module, Device& device, bool is_host);

  /// Copies the given weights to the device. A weight that has no value yet gets its initial value
  /// from the plan, if there is one. On a GPU, a weight that keeps its shape keeps its address. The
  /// caller waits for the stream.
  void set_weights(const Weights& weights, Stream stream);

  [[nodiscard]] const Module& module() const { return module_; }
  [[nodiscard]] Device& device() const { return device_; }
  [[nodiscard]] Shapes shapes() const;
  /// Returns null for a weight that has no value.
  [[nodiscard]] void* address(std::size_t place) const { return slots_[place].address; }
  /// The initial value of a buffer of state, from a weights file or else from the plan.
  [[nodiscard]] std::optional<Array> start(std::size_t place) const;

  /// Setting weights locks it exclusively. Calls, and all other uses of state, lock it shared.
  Mutex mutex;
  PreparedBuffers prepared;

 private:
  const Module& module_;
  Device& device_;
  bool is_host_;
  std::vector<Slot> slots_;
  std::map<std::size_t, Array> starts_;
};

}  // namespace tw::runtime
