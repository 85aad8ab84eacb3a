// Loads the kernels of a variant's steps, and launches them in order.
#pragma once

#include <map>
#include <memory>
#include <memory_resource>
#include <span>
#include <string_view>
#include <tuple>
#include <vector>

#include "runtime/c_entry.h"
#include "runtime/cpu/shared_object.h"
#include "runtime/device.h"
#include "runtime/plan/size.h"

namespace tw::runtime {

/// Calls `visit` with the position in Variant::buffers of each buffer that the launch is given.
void for_each_buffer(const KernelLaunch& launch, const auto& visit) {
  for (const Argument& argument : launch.arguments) {
    if (const auto* pointer = std::get_if<BufferArgument>(&argument)) visit(pointer->buffer);
    if (const auto* map = std::get_if<TensorMapArgument>(&argument)) visit(map->buffer);
  }
}

/// The sizes, addresses and scalars that the steps use during one call.
struct Frame {
  Sizes sizes;
  std::span<void*> buffers;  ///< The address of each of Variant::buffers.
  std::span<const tw_scalar> scalars;
  std::int32_t* flags = nullptr;  ///< One for each of Variant::flags.
  Stream stream = nullptr;
  std::pmr::memory_resource* scratch = nullptr;
  const Signature* signature = nullptr;  ///< With `variant`, this gives the sizes of the buffers.
  const Variant* variant = nullptr;
  const void* workspace = nullptr;
};

/// Finds CPU kernels, among the symbols linked into the program or else in the plan's images.
class CpuCode {
 public:
  CpuCode(const Plan& plan, std::span<const tw_symbol> linked);
  /// Returns the kernel's entry point for the best instruction set that this machine has.
  [[nodiscard]] CpuEntry find(const CpuCall& call);

 private:
  const Plan& plan_;
  std::map<std::string_view, CpuEntry> linked_;
  std::map<std::uint32_t, SharedObject> loaded_;
};

/// Loads GPU kernels onto one device, each once however many steps launch it.
class GpuCode {
 public:
  GpuCode(const Plan& plan, Device& device) : plan_(plan), device_(device) {}
  [[nodiscard]] const LoadedKernel& find(const KernelLaunch& launch);
  [[nodiscard]] Device& device() const { return device_; }

 private:
  /// Every field of a KernelLaunch that Device::load reads.
  using Key = std::tuple<std::uint32_t, std::string_view, std::uint32_t, std::uint32_t,
                         std::uint32_t, bool>;
  const Plan& plan_;
  Device& device_;
  std::map<Key, std::unique_ptr<LoadedKernel>> loaded_;
};

/// One launch of a call, with the repeats unrolled.
struct Launch {
  /// After the swaps so far, `buffer` has the address that `origin` had when the call began.
  struct Binding {
    std::uint32_t buffer = 0;
    std::uint32_t origin = 0;
  };
  const KernelLaunch* step = nullptr;
  const LoadedKernel* kernel = nullptr;
  std::int64_t iteration = 0;
  std::vector<Binding> buffers;
};

/// A list of steps whose kernels are loaded. The constructor's arguments must outlive it.
class LoadedSteps {
 public:
  LoadedSteps(const std::vector<Step>& steps, GpuCode& gpu_code, CpuCode& cpu_code);
  void run(Frame frame) const;
  /// Launches `count` steps, starting at `first`. They must be GPU launches, with no Repeat.
  void run_some(const Frame& frame, std::size_t first, std::size_t count) const;
  /// Lists the launches that `run` would make, for a GPU variant with this many buffers. If the
  /// steps have no Repeat, `sizes` may be null, and then even launches with no blocks are listed.
  [[nodiscard]] std::vector<Launch> launches(const Sizes* sizes, std::size_t buffers) const;
  [[nodiscard]] std::size_t size() const { return steps_.size(); }
  [[nodiscard]] bool has_a_repeat() const;

 private:
  struct Code {
    const LoadedKernel* kernel = nullptr;
    CpuEntry entry = nullptr;
  };
  const std::vector<Step>& steps_;
  Device& device_;
  std::vector<Code> code_;  ///< One for each step.
};

/// Returns the launch's number of blocks. Throws bad_argument if that is more than a GPU allows.
[[nodiscard]] std::uint32_t count_blocks(const KernelLaunch& launch, const Sizes& sizes);
[[nodiscard]] std::int64_t count_launches(const std::vector<Step>& steps, const Sizes& sizes);

}  // namespace tw::runtime
