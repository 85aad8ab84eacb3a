// The interface through which the runtime uses a device. The CUDA driver (cuda/device.h) implements
// it, and so do the CPU and the emulator (host_device.h). Every method may be called from any
// thread, and reports failure by throwing runtime::Error.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "runtime/plan/plan.h"

namespace tw::runtime {

/// A CUstream. Null is the default stream.
using Stream = void*;

struct DeviceInfo {
  std::string name;
  int capability = 0;  ///< 86 for sm_86.
  int multiprocessors = 0;
  int driver_version = 0;  ///< 13000 for CUDA 13.0.
  std::int64_t l2_bytes = 0;
};

/// A TMA descriptor (CUtensorMap), which a kernel takes by value. Only the device knows what its
/// bytes mean.
struct alignas(64) TensorMap {
  std::array<std::byte, 128> bytes;
};

/// A TensorMapArgument with the address and sizes of one call filled in. No extent is 0.
struct TensorMapRequest {
  static constexpr std::size_t kMaxRank = 5;
  const TensorMapArgument& layout;  ///< The type, box, element strides, swizzle and corners.
  void* address = nullptr;
  std::size_t rank = 0;
  std::array<std::uint64_t, kMaxRank> extents{};
  /// Starts with the stride of the second dimension.
  std::array<std::uint64_t, kMaxRank> byte_strides{};
};

/// The memory of one of a kernel's buffers at one call.
struct Region {
  std::string_view name;
  void* address = nullptr;
  std::int64_t bytes = 0;
  bool is_from_weights = false;  ///< No call writes it.
};

class CheckedKernel;

/// A kernel that is loaded on a device.
class LoadedKernel {
 public:
  virtual ~LoadedKernel() = default;
  /// `arguments` point to the parameters' values, as for cuLaunchKernel. `blocks` is not 0.
  virtual void launch(std::uint32_t blocks, std::span<void*> arguments, Stream stream) const = 0;
  [[nodiscard]] virtual const CheckedKernel* as_checked() const { return nullptr; }
};

/// A kernel that detects accesses outside its buffers, as an emulated kernel does.
class CheckedKernel : public LoadedKernel {
 public:
  [[nodiscard]] const CheckedKernel* as_checked() const final { return this; }
  virtual void launch_within(std::span<const Region> regions, std::uint32_t blocks,
                             std::span<void*> arguments) const = 0;
};

/// A CUDA graph that is a chain of kernel launches. Only one thread may use it at a time.
class Graph {
 public:
  virtual ~Graph() = default;
  /// Appends a node, which runs after the one before. The arguments are copied.
  virtual void add(const LoadedKernel& kernel, std::uint32_t blocks,
                   std::span<void*> arguments) = 0;
  /// Instantiates the graph. Call it after the last `add`.
  virtual void finish() = 0;
  /// Uploads the graph to the device now, so that its next launch need not.
  virtual void upload(Stream stream) = 0;
  /// Changes a node's grid and arguments, for all later launches of the graph.
  virtual void patch(std::size_t node, std::uint32_t blocks, std::span<void*> arguments) = 0;
  virtual void launch(Stream stream) = 0;
};

/// Measures the device's time between two points of a stream.
class Timer {
 public:
  virtual ~Timer() = default;
  virtual void start(Stream stream) = 0;
  virtual void stop(Stream stream) = 0;
  /// Waits until the stream reaches `stop`, and returns the time since `start`.
  [[nodiscard]] virtual double seconds() = 0;
};

class Device {
 public:
  enum class Memory : std::uint8_t {
    device,
    mapped,  ///< Host memory that kernels reach at the same address.
  };
  struct Release {
    Device* device = nullptr;
    Memory memory = Memory::device;
    void operator()(void* address) const { device->release(address, memory); }
  };
  using Allocation = std::unique_ptr<void, Release>;

  virtual ~Device() = default;
  [[nodiscard]] virtual const DeviceInfo& info() const = 0;

  /// Loads a kernel from `image`. `launch` gives its symbol, threads, shared memory and cluster
  /// size. Both arguments must outlive the result.
  [[nodiscard]] virtual std::unique_ptr<LoadedKernel> load(const std::string& image,
                                                           const KernelLaunch& launch) = 0;
  virtual void encode(const TensorMapRequest& request, TensorMap& map) = 0;
  /// Returns null on a device whose launches gain nothing from a graph.
  [[nodiscard]] virtual std::unique_ptr<Graph> create_graph() { return nullptr; }

  /// The result is aligned to 256 bytes, and is never null.
  [[nodiscard]] virtual Allocation allocate(std::size_t bytes, Memory memory = Memory::device) = 0;
  /// Stream-ordered allocation: the memory is valid for the work that is put on `stream` between
  /// `borrow` and `give_back`.
  [[nodiscard]] virtual void* borrow(std::size_t bytes, Stream stream) = 0;
  virtual void give_back(void* address, Stream stream) noexcept = 0;
  /// Whether `borrow` works on this stream. It does not on a captured stream if the driver has no
  /// memory pools.
  [[nodiscard]] virtual bool can_lend(Stream /*stream*/) { return true; }
  /// Frees the memory that was given back and has been cached for later calls to `borrow`.
  virtual void trim() noexcept {}
  /// Copies in stream order, in any direction between host and device.
  virtual void copy(void* to, const void* from, std::size_t bytes, Stream stream) = 0;
  virtual void fill(void* to, std::uint8_t byte, std::size_t bytes, Stream stream) = 0;

  [[nodiscard]] virtual Stream create_stream() = 0;
  virtual void destroy_stream(Stream stream) noexcept = 0;
  virtual void synchronize(Stream stream) = 0;
  /// Whether work on `stream` is being recorded into a CUDA graph.
  [[nodiscard]] virtual bool is_capturing(Stream stream) = 0;
  [[nodiscard]] virtual std::unique_ptr<Timer> create_timer() = 0;

 protected:
  virtual void release(void* address, Memory memory) noexcept = 0;
};

/// A temporary stream, for work that must stay off the caller's stream, which may be captured.
class OwnStream {
 public:
  explicit OwnStream(Device& device) : device_(device), stream_(device.create_stream()) {}
  ~OwnStream() { device_.destroy_stream(stream_); }
  OwnStream(const OwnStream&) = delete;
  OwnStream& operator=(const OwnStream&) = delete;
  [[nodiscard]] Stream get() const { return stream_; }

 private:
  Device& device_;
  Stream stream_;
};

}  // namespace tw::runtime
