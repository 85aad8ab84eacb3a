// A loaded library. The C API, Python and the tuner all call pipelines through this one class.
#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/c_entry.h"
#include "runtime/error.h"
#include "runtime/host_device.h"
#include "runtime/plan/plan.h"
#include "runtime/weights/weights.h"

namespace tw::runtime {

struct LoadOptions {
  MakeEmulator make_emulator = nullptr;  ///< Needed to run emulated targets.
  /// The CPU kernels that are linked into the program. They must outlive the library.
  std::span<const tw_symbol> linked;
  std::string target;  ///< If not empty, the only target that may be chosen.
};

using ScalarValue = tw_scalar;

struct Call {
  std::size_t pipeline = 0;
  /// One entry for each of Signature::tensors. The entries of weights are not read. A null entry
  /// for state selects the state that the handle holds.
  std::span<const DLTensor* const> tensors;
  std::span<const ScalarValue> scalars;
  DLDevice device = {kDLCPU, 0};  ///< The device to run on if the call has no tensors.
  Stream stream = nullptr;
  void* workspace = nullptr;  ///< If null, the call allocates what it needs.
  std::size_t workspace_bytes = 0;
  /// A pipeline that indexes by data normally waits for its stream, so that it can report a bad
  /// index. With this flag, or while the stream is captured, it does not wait, and `check` or a
  /// later call reports the index.
  bool defer_index_errors = false;
};

/// The layouts, workspace size and launch count of a call, which are known before it runs.
struct Forecast {
  struct Layout {
    std::vector<std::int64_t> shape;
    std::vector<std::int64_t> strides;
    std::size_t alignment = 1;  ///< In bytes.
  };
  /// The required layout of each of Signature::tensors. The entries of weights are empty.
  std::vector<Layout> tensors;
  std::size_t workspace_bytes = 0;
  std::size_t target = 0;
  std::int64_t launches = 0;
};

class HandleState;
class Instance;
struct Sizing;

/// The result of the first half of a call: the inputs have been checked and the sizes solved, so
/// the caller can now allocate the outputs and the workspace.
struct Booking {
  Instance* instance = nullptr;
  std::shared_ptr<const Sizing> sizing;
  [[nodiscard]] const Forecast& forecast() const;
};

/// How many kernels a call launches on `target` at the typical sizes.
[[nodiscard]] std::int64_t typical_launches(const Plan& plan, std::size_t pipeline,
                                            std::size_t target);

/// Code is loaded onto a device when it is first used there. Methods throw runtime::Error, and may
/// be called from many threads. Work that is still queued on a GPU when `set_weights` runs on
/// another stream may see the old weights or the new.
class Library {
 public:
  explicit Library(Plan plan, LoadOptions options = {});
  ~Library();
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;

  /// Returns another handle, which shares the code and the weights and has state of its own. That
  /// state starts at its initial values. Either handle may outlive the other.
  [[nodiscard]] std::unique_ptr<Library> fork() const;

  [[nodiscard]] const Plan& plan() const;
  [[nodiscard]] const std::vector<Module>& modules() const;

  /// Checks the arguments and puts the work on the stream.
  void run(const Call& call);

  /// Predicts a call from the types, shapes and devices of its tensors. Outputs may be null.
  [[nodiscard]] Forecast forecast(const Call& call);

  /// These are `run` in two halves, and `book` reads only what `forecast` reads. Between the halves
  /// the caller may add outputs, a stream and a workspace to the call, but must leave its other
  /// tensors as they are.
  [[nodiscard]] Booking book(const Call& call);
  void run(const Call& call, const Booking& booking);

  /// Copies weights to `device`, runs the prepare phase of the module's pipelines there, and waits
  /// for both. Weights that are not given stay as they are. New weights of the same shapes keep
  /// their addresses, so that captured graphs see them. This handle's state is set as by
  /// `set_state`.
  void set_weights(const Module& module, const Weights& weights, DLDevice device, Stream stream);
  /// Sets all the weights of one pipeline. `tensors` is as in Call, but only the weights are read.
  /// They lie on `device` or on the host, and a weight that has an initial value may be null.
  void set_weights(std::size_t pipeline, std::span<const DLTensor* const> tensors, DLDevice device,
                   Stream stream = nullptr);
  /// Sets the weights from the checkpoint that `open_checkpoint` finds at `path`.
  void load_weights(const Module& module, const std::string& path, Loading loading, DLDevice device,
                    Stream stream);

  /// Writes the given values into the state on `device`, resets the rest of the state to its
  /// initial values, and waits. The state keeps its addresses.
  void set_state(const Module& module, const Weights& state, DLDevice device, Stream stream);
  /// Gives the state on `device` the values that `other` has there, and waits. The two handles must
  /// be forks of one library.
  void copy_state(Library& other, DLDevice device, Stream stream);
  /// Waits for `stream`, and copies the state to the host. The result is empty if no state has been
  /// used on `device`.
  [[nodiscard]] Weights state(const Module& module, DLDevice device, Stream stream);

  /// Waits for `stream`, and throws if a deferred call on `device` has met a bad index.
  void check(DLDevice device, Stream stream = nullptr);

  /// Returns the Device that serves tensors on `device`, for its memory, streams and timers. Host
  /// tensors go to the first target that is "cpu" or emulated.
  [[nodiscard]] Device& device(DLDevice device);

  /// Returns the position in Plan::targets of the code that runs on `device`.
  [[nodiscard]] std::size_t target(DLDevice device);

 private:
  struct Shared;
  explicit Library(std::shared_ptr<Shared> shared);

  std::shared_ptr<Shared> shared_;
  std::unique_ptr<HandleState> state_;  // Declared last, since it refers to the shared devices.
};

}  // namespace tw::runtime
