// Holds the buffers that a module's calls update, such as a KV cache. Each handle of a library has
// a copy of its own, while the handles that were forked from one another share a Store.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "runtime/call/store.h"

namespace tw::runtime {

/// One copy of a module's state on one device. It takes no memory until it is used, so it takes
/// none in a C program that passes its own tensors for the state.
///
/// The caller of each method holds the store's mutex, and then `mutex`.
class ModuleState {
 public:
  explicit ModuleState(const Store& store);

  /// Writes the values of state in `weights`, and resets the rest of the state to its initial
  /// values. The state keeps its addresses. The caller waits for the stream.
  void set(const Weights& weights, Stream stream);
  /// Like `set`, but takes the values from `other`, whose mutex the caller holds too.
  void copy_from(const ModuleState& other, Stream stream);
  /// Allocates and initialises the state, unless that was done before.
  void require();
  /// Copies the state to the host.
  [[nodiscard]] Weights read(Stream stream) const;
  [[nodiscard]] void* address(std::size_t place) const { return slots_[place].address; }

  Mutex mutex;

 private:
  void allocate();
  void write(const Weights& weights, Stream stream);

  const Store& store_;
  Shapes shapes_;
  std::vector<Slot> slots_;  ///< Empty until the state is allocated.
  /// The buffers that have no value, because their initial values are in a file that was not
  /// loaded.
  std::set<std::size_t> unset_;
};

/// A handle's state, for every module and device.
class HandleState {
 public:
  [[nodiscard]] ModuleState& in(const Store& store);

 private:
  Mutex mutex_;
  std::map<const Store*, ModuleState> states_;
};

}  // namespace tw::runtime
