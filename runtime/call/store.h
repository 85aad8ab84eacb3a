// Holds a module's weights and state on one device.
#pragma once

#include <vector>

#include "runtime/device.h"
#include "runtime/mutex.h"
#include "runtime/weights/weights.h"

namespace tw::runtime {

/// Copies the dense elements of `tensor` at `address` to the host, as `snapshot` gives them.
[[nodiscard]] Array snapshot_from(Device& device, const void* address, const Shape& shape,
                                  const Tensor& tensor, Stream stream);

/// A `place` is a tensor's position in Module::held.
class Store {
 public:
  /// On the host, the store shares the memory of a frozen Array instead of copying it.
  Store(const Module& module, Device& device, bool is_host);

  /// Copies the given weights to the device. A weight that has no value yet gets its initial value
  /// from the plan, if there is one. On a GPU, a weight that keeps its shape keeps its address. The
  /// caller waits for the stream.
  void set_weights(const Weights& weights, Stream stream);
  /// Writes the values of state in `weights`, and resets the rest of the state to its initial
  /// values. The state keeps its addresses. The caller waits for the stream.
  void set_state(const Weights& weights, Stream stream);
  /// Allocates and initialises the state, unless that was done before. The caller holds
  /// `state_mutex`.
  void require_state();
  /// Copies the state to the host.
  [[nodiscard]] Weights state(Stream stream) const;

  [[nodiscard]] const Module& module() const { return module_; }
  [[nodiscard]] Shapes shapes() const;
  /// Returns null for a weight that has no value.
  [[nodiscard]] void* address(std::size_t place) const { return slots_[place].address; }

  /// Calls lock it shared. Setting weights, and setting or reading the state, lock it exclusively.
  Mutex mutex;
  Mutex state_mutex;  ///< Serialises the calls that use the state in this store.

 private:
  struct Slot {
    void* address = nullptr;
    Shape shape;
    std::shared_ptr<const void> memory;  ///< An allocation that other slots may share.
    bool lacks_its_start = false;
  };

  /// Makes one allocation for all of these tensors.
  void allocate(const Shapes& shapes);
  void write(std::size_t place, const Array& value, Stream stream);
  void write_state(const Weights& weights, Stream stream);

  const Module& module_;
  Device& device_;
  bool is_host_;
  std::vector<Slot> slots_;
  std::map<std::size_t, Array> starts_;
  /// Whether the state is allocated. It need never be for a C program that passes its own state.
  bool has_state_ = false;
  bool state_is_whole_ = false;
};

}  // namespace tw::runtime
