// Moves a module's weights and state to the devices that Python calls it on.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "python/runtime_bindings/frameworks.h"

namespace tw::python {

/// Keeps a module's weights on the host, and copies them to each device before the first call
/// there. The state lies on the device of the latest call, and moves when a call runs on another
/// device. The GIL guards this object.
class Keeper {
 public:
  Keeper(std::shared_ptr<runtime::Library> library, std::size_t module, runtime::Weights weights);

  /// Call this before each library call, to bring the weights and state to `device`. `framework`
  /// supplies the stream that the call uses.
  void visit(DLDevice device, const Framework& framework);

  [[nodiscard]] bool has_visited(DLDevice device) const {
    return place_of(device) < places_.size();
  }

  /// Devices that have weights get the new ones now, so that captured graphs see them.
  void set_weights(const runtime::Checkpoint& checkpoint, std::optional<std::size_t> pipeline,
                   bool strict);
  void reset_state();
  /// How many times the weights have been set.
  [[nodiscard]] std::uint64_t version() const { return version_; }

  /// The weights on the host. They exclude state that has moved to a device.
  [[nodiscard]] const runtime::Weights& weights() const { return weights_; }
  /// The weights, together with a copy of the current state.
  [[nodiscard]] runtime::Weights weights_and_state() const;

  /// Waits for every device that has run a call, and reports a deferred bad index.
  void check() const;

  [[nodiscard]] const runtime::Module& module() const { return module_; }
  [[nodiscard]] const std::shared_ptr<runtime::Library>& library() const { return library_; }

 private:
  /// A device that calls have run on.
  struct Place {
    DLDevice device;
    const Framework* framework;  ///< The framework of the latest call, which supplies the stream.
    const runtime::Device* with_weights;  ///< The context that has the current weights, if any.
  };

  /// Returns the device's position in `places_`, or the size of `places_` if it is absent.
  [[nodiscard]] std::size_t place_of(DLDevice device) const;
  void give_weights(std::size_t place);
  void move_state_to(std::size_t place);
  [[nodiscard]] runtime::Weights state_on(std::size_t place) const;
  /// Returns the current stream of each of `places_`. Throws if one is being captured.
  [[nodiscard]] std::vector<runtime::Stream> current_streams() const;

  std::shared_ptr<runtime::Library> library_;
  const runtime::Module& module_;
  bool has_state_;
  /// It also has values for the state, until a device takes those over.
  runtime::Weights weights_;
  std::uint64_t version_ = 0;
  std::vector<Place> places_;
  std::optional<std::size_t> state_place_;
};

}  // namespace tw::python
