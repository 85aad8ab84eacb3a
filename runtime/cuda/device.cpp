#include "runtime/cuda/device.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>

#include "runtime/cuda/context.h"
#include "runtime/cuda/kernels.h"
#include "runtime/cuda/workspaces.h"
#include "runtime/error.h"

namespace tw::runtime {
namespace {

using cu::check;
using cu::driver;
using cu::Handle;
using cu::InContext;
using cu::OutsideCapture;

cu::Address as_address(const void* pointer) { return reinterpret_cast<cu::Address>(pointer); }

void* as_pointer(cu::Address address) { return reinterpret_cast<void*>(address); }

class CudaTimer final : public Timer {
 public:
  explicit CudaTimer(Handle context) : context_(context), start_(event()), stop_(event()) {}

  void start(Stream stream) override { record(start_, stream); }
  void stop(Stream stream) override { record(stop_, stream); }
  double seconds() override {
    const InContext scope(context_);
    float milliseconds = 0;
    check(driver().cuEventSynchronize(stop_.get()), "finish the timed work");
    check(driver().cuEventElapsedTime(&milliseconds, start_.get(), stop_.get()), "read a timer");
    return milliseconds / 1e3;
  }

 private:
  using Event = std::unique_ptr<void, cu::Result (*)(Handle)>;

  [[nodiscard]] Event event() const {
    const InContext scope(context_);
    Handle created = nullptr;
    check(driver().cuEventCreate(&created, 0), "create an event");
    return {created, driver().cuEventDestroy_v2};
  }
  void record(const Event& event, Stream stream) const {
    const InContext scope(context_);
    check(driver().cuEventRecord(event.get(), stream), "record an event");
  }

  Handle context_;
  Event start_;
  Event stop_;
};

int map_type(Type type) {
  switch (type) {
    case Type::u16:
    case Type::i16: return cu::kMapU16;
    case Type::u32:
    case Type::i32: return cu::kMapI32;
    case Type::i64: return cu::kMapI64;
    case Type::f16: return cu::kMapF16;
    case Type::bf16: return cu::kMapBf16;
    case Type::f32: return cu::kMapF32;
    case Type::f64: return cu::kMapF64;
    case Type::tf32: return cu::kMapTf32;
    default: return cu::kMapU8;
  }
}

int map_swizzle(std::uint32_t bytes) {
  switch (bytes) {
    case 32: return cu::kSwizzle32;
    case 64: return cu::kSwizzle64;
    case 128: return cu::kSwizzle128;
    default: return cu::kSwizzleNone;
  }
}

DeviceInfo describe(int device) {
  const auto attribute = [&](int which) {
    int value = 0;
    check(driver().cuDeviceGetAttribute(&value, which, device), "query the GPU");
    return value;
  };
  std::array<char, 256> name{};
  check(driver().cuDeviceGetName(name.data(), static_cast<int>(name.size()) - 1, device),
        "query the GPU");
  int version = 0;
  check(driver().cuDriverGetVersion(&version), "query the driver");
  return {.name = name.data(),
          .capability = 10 * attribute(cu::kCapabilityMajor) + attribute(cu::kCapabilityMinor),
          .multiprocessors = attribute(cu::kMultiprocessorCount),
          .driver_version = version,
          .l2_bytes = attribute(cu::kL2CacheSize)};
}

class CudaDevice final : public Device {
 public:
  CudaDevice(Handle context, int device)
      : context_(context), device_(device), info_(describe(device)) {}

  [[nodiscard]] const DeviceInfo& info() const override { return info_; }

  std::unique_ptr<LoadedKernel> load(const std::string& image,
                                     const KernelLaunch& launch) override {
    return load_cuda_kernel(context_, image, launch);
  }

  std::unique_ptr<Graph> create_graph() override { return create_cuda_graph(context_); }

  void encode(const TensorMapRequest& request, TensorMap& map) override {
    const TensorMapArgument& layout = request.layout;
    const int type = map_type(layout.type);
    const int swizzle = map_swizzle(layout.swizzle_bytes);
    const auto rank = static_cast<unsigned>(request.rank);
    const InContext scope(context_);
    if (layout.im2col) {
      check(driver().cuTensorMapEncodeIm2col(
                &map, type, rank, request.address, request.extents.data(),
                request.byte_strides.data(), layout.lower_corner.data(), layout.upper_corner.data(),
                layout.box[0], layout.box[1], layout.element_strides.data(), cu::kInterleaveNone,
                swizzle, cu::kL2Promotion128, cu::kFillZeros),
            "encode an im2col tensor map");
    } else {
      check(driver().cuTensorMapEncodeTiled(
                &map, type, rank, request.address, request.extents.data(),
                request.byte_strides.data(), layout.box.data(), layout.element_strides.data(),
                cu::kInterleaveNone, swizzle, cu::kL2Promotion128, cu::kFillZeros),
            "encode a tensor map");
    }
  }

  Allocation allocate(std::size_t bytes, Memory memory) override {
    bytes = std::max<std::size_t>(bytes, 1);
    const OutsideCapture scope(context_);
    if (memory == Memory::mapped) {
      // Under unified addressing, which every supported GPU has, kernels use this same address.
      void* pointer = nullptr;
      check(driver().cuMemHostAlloc(&pointer, bytes, cu::kHostAllocDeviceMap), "pin host memory");
      return {pointer, {this, memory}};
    }
    cu::Address address = 0;
    check(driver().cuMemAlloc_v2(&address, bytes), "allocate GPU memory");
    return {as_pointer(address), {this, memory}};
  }

  void* borrow(std::size_t bytes, Stream stream) override {
    return workspaces().borrow(std::max<std::size_t>(bytes, 1), stream);
  }

  bool can_lend(Stream stream) override {
    return workspaces().lends_to_captures() || !is_capturing(stream);
  }

  void give_back(void* address, Stream stream) noexcept override {
    workspaces_->give_back(address, stream);
  }

  void trim() noexcept override {
    if (has_workspaces_) workspaces_->trim();
  }

  void copy(void* to, const void* from, std::size_t bytes, Stream stream) override {
    if (bytes == 0) return;
    const OutsideCapture scope(context_);
    check(driver().cuMemcpyAsync(as_address(to), as_address(from), bytes, stream), "copy memory");
  }

  void fill(void* to, std::uint8_t byte, std::size_t bytes, Stream stream) override {
    if (bytes == 0) return;
    const OutsideCapture scope(context_);
    check(driver().cuMemsetD8Async(as_address(to), byte, bytes, stream), "fill memory");
  }

  Stream create_stream() override {
    const OutsideCapture scope(context_);
    Stream stream = nullptr;
    check(driver().cuStreamCreate(&stream, cu::kStreamNonBlocking), "create a stream");
    return stream;
  }

  void destroy_stream(Stream stream) noexcept override {
    const OutsideCapture scope(context_);
    driver().cuStreamDestroy_v2(stream);
  }

  void synchronize(Stream stream) override {
    const OutsideCapture scope(context_);
    check(driver().cuStreamSynchronize(stream), "finish the work on the stream");
  }

  bool is_capturing(Stream stream) override {
    const InContext scope(context_);
    int status = cu::kCaptureStatusNone;
    check(driver().cuStreamIsCapturing(stream, &status), "query the stream");
    return status != cu::kCaptureStatusNone;
  }

  std::unique_ptr<Timer> create_timer() override { return std::make_unique<CudaTimer>(context_); }

 private:
  void release(void* address, Memory memory) noexcept override {
    const OutsideCapture scope(context_);
    if (memory == Memory::mapped) {
      driver().cuMemFreeHost(address);
    } else {
      driver().cuMemFree_v2(as_address(address));
    }
  }

  Workspaces& workspaces() {
    if (has_workspaces_) return *workspaces_;
    const std::scoped_lock lock(workspaces_mutex_);
    if (!workspaces_) workspaces_ = create_workspaces(context_, device_);
    has_workspaces_ = true;
    return *workspaces_;
  }

  Handle context_;
  int device_;
  DeviceInfo info_;
  std::mutex workspaces_mutex_;
  // Created on first use. Python never uses it, since its workspaces come from PyTorch.
  std::unique_ptr<Workspaces> workspaces_;
  std::atomic<bool> has_workspaces_ = false;
};

// Contexts are keyed by id, because a new context can take the address of a destroyed one.
using ContextId = unsigned long long;
struct Contexts {
  std::mutex mutex;
  std::map<int, Handle> primary;
  std::map<ContextId, CudaDevice> devices;
};

Handle current_context_on(int device) {
  Handle context = nullptr;
  int its_device = -1;
  check(driver().cuCtxGetCurrent(&context), "query the current context");
  if (context != nullptr) check(driver().cuCtxGetDevice(&its_device), "query the current context");
  return its_device == device ? context : nullptr;
}

ContextId id_of(Handle context) {
  ContextId id = 0;
  check(driver().cuCtxGetId(context, &id), "identify the context");
  return id;
}

std::optional<ContextId> current_context_id() {
  Handle context = nullptr;
  check(driver().cuCtxGetCurrent(&context), "query the current context");
  return context == nullptr ? std::nullopt : std::optional(id_of(context));
}

Device& find_device(int ordinal) {
  int device = 0;
  if (driver().cuDeviceGet(&device, ordinal) != cu::kSuccess) {
    fail(Status::no_device, "there is no cuda:", ordinal, ": the driver sees ", cuda_device_count(),
         " GPUs.");
  }
  Handle context = current_context_on(device);
  // Never destroyed, so that libraries can still be closed while the process exits.
  static Contexts& contexts = *new Contexts;
  const std::scoped_lock lock(contexts.mutex);
  if (context == nullptr) {
    Handle& primary = contexts.primary[device];
    if (primary == nullptr)
      check(driver().cuDevicePrimaryCtxRetain(&primary, device), "open the GPU");
    context = primary;
  }
  return contexts.devices.try_emplace(id_of(context), context, device).first->second;
}

}  // namespace

int cuda_device_count() {
  try {
    int count = 0;
    check(driver().cuDeviceGetCount(&count), "count the GPUs");
    return count;
  } catch (const Error&) {
    return 0;
  }
}

Device& cuda_device(int ordinal) {
  // Every library call comes here, and nearly always for the same device as the thread's previous
  // call.
  thread_local struct {
    int ordinal = -1;
    std::optional<ContextId> current;
    Device* device = nullptr;
  } last;
  const std::optional<ContextId> current = current_context_id();
  if (last.device == nullptr || last.ordinal != ordinal || last.current != current) {
    last = {ordinal, current, &find_device(ordinal)};
  }
  return *last.device;
}

}  // namespace tw::runtime
