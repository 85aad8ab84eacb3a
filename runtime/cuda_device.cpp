#include "runtime/cuda_device.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "runtime/cuda_driver.h"
#include "runtime/error.h"

namespace tw::runtime {
namespace {

using cu::check;
using cu::driver;
using cu::Handle;

constexpr std::uint32_t kPortableCluster = 8;

cu::Address as_address(const void* pointer) { return reinterpret_cast<cu::Address>(pointer); }

void* as_pointer(cu::Address address) { return reinterpret_cast<void*>(address); }

// Makes a context current while it lives. Should that fail, so does the next call to the driver.
class InContext {
 public:
  explicit InContext(Handle context) {
    Handle current = nullptr;
    driver().cuCtxGetCurrent(&current);
    pushed_ = current != context && driver().cuCtxPushCurrent_v2(context) == cu::kSuccess;
  }
  ~InContext() {
    Handle popped = nullptr;
    if (pushed_) driver().cuCtxPopCurrent_v2(&popped);
  }
  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;

 private:
  bool pushed_;
};

// The same, for calls that belong to no stream. Without it they would spoil a capture that this
// thread, or any other, has under way.
class OutsideCapture {
 public:
  explicit OutsideCapture(Handle context) : context_(context) { exchange(); }
  ~OutsideCapture() { exchange(); }
  OutsideCapture(const OutsideCapture&) = delete;
  OutsideCapture& operator=(const OutsideCapture&) = delete;

 private:
  void exchange() { driver().cuThreadExchangeStreamCaptureMode(&mode_); }
  InContext context_;
  int mode_ = cu::kCaptureModeRelaxed;
};

class CudaKernel final : public Kernel {
 public:
  CudaKernel(Handle context, const std::string& image, const KernelLaunch& launch)
      : context_(context), launch_(launch), module_(nullptr, Unload{context}) {
    const OutsideCapture scope(context);
    const char* symbol = launch.symbol.c_str();
    Handle module = nullptr;
    check(driver().cuModuleLoadData(&module, image.c_str()), "load kernel ", symbol);
    module_.reset(module);
    check(driver().cuModuleGetFunction(&function_, module, symbol), "find kernel ", symbol);
    check(driver().cuFuncSetAttribute(function_, cu::kMaxDynamicSharedBytes,
                                      static_cast<int>(launch.shared_bytes)),
          "reserve shared memory for kernel ", symbol);
    if (launch.cluster > kPortableCluster) {
      check(driver().cuFuncSetAttribute(function_, cu::kNonPortableClusterSizeAllowed, 1),
            "allow large clusters for kernel ", symbol);
    }
  }

  void launch(std::uint32_t blocks, std::span<void*> arguments, Stream stream) const override {
    std::array<cu::LaunchAttribute, 2> attributes;
    unsigned count = 0;
    if (launch_.cluster > 1) attributes[count++] = {cu::kClusterDimension, {launch_.cluster, 1, 1}};
    if (launch_.may_start_early) attributes[count++] = {cu::kProgrammaticStreamSerialization, {1}};
    const cu::LaunchConfig config{.grid = {blocks, 1, 1},
                                  .block = {launch_.threads, 1, 1},
                                  .shared_bytes = launch_.shared_bytes,
                                  .stream = stream,
                                  .attributes = attributes.data(),
                                  .attribute_count = count};
    const InContext scope(context_);
    check(driver().cuLaunchKernelEx(&config, function_, arguments.data(), nullptr),
          "launch kernel ", launch_.symbol.c_str());
  }

 private:
  struct Unload {
    Handle context;
    void operator()(Handle module) const {
      const OutsideCapture scope(context);
      driver().cuModuleUnload(module);
    }
  };
  Handle context_;
  const KernelLaunch& launch_;
  std::unique_ptr<void, Unload> module_;
  Handle function_ = nullptr;
};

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
    case Type::i16: return cu::kMapU16;
    case Type::i32: return cu::kMapI32;
    case Type::i64: return cu::kMapI64;
    case Type::f16: return cu::kMapF16;
    case Type::bf16: return cu::kMapBf16;
    case Type::f32: return cu::kMapF32;
    case Type::f64: return cu::kMapF64;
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
  CudaDevice(Handle context, int device) : context_(context), info_(describe(device)) {}

  [[nodiscard]] const DeviceInfo& info() const override { return info_; }

  std::unique_ptr<Kernel> load(const std::string& image, const KernelLaunch& launch) override {
    return std::make_unique<CudaKernel>(context_, image, launch);
  }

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
    const InContext scope(context_);
    cu::Address address = 0;
    check(driver().cuMemAllocAsync(&address, std::max<std::size_t>(bytes, 1), stream),
          "allocate a workspace");
    return as_pointer(address);
  }

  void give_back(void* address, Stream stream) noexcept override {
    const InContext scope(context_);
    driver().cuMemFreeAsync(as_address(address), stream);
  }

  void copy(void* to, const void* from, std::size_t bytes, Stream stream) override {
    if (bytes == 0) return;
    const InContext scope(context_);
    check(driver().cuMemcpyAsync(as_address(to), as_address(from), bytes, stream), "copy memory");
  }

  void fill(void* to, std::uint8_t byte, std::size_t bytes, Stream stream) override {
    if (bytes == 0) return;
    const InContext scope(context_);
    check(driver().cuMemsetD8Async(as_address(to), byte, bytes, stream), "fill memory");
  }

  Stream create_stream() override {
    const InContext scope(context_);
    Stream stream = nullptr;
    check(driver().cuStreamCreate(&stream, cu::kStreamNonBlocking), "create a stream");
    return stream;
  }

  void destroy_stream(Stream stream) noexcept override {
    const InContext scope(context_);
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

  Handle context_;
  DeviceInfo info_;
};

// Contexts go by their ids, because a new one can take the address of one that was destroyed.
struct Contexts {
  std::mutex mutex;
  std::map<int, Handle> primary;
  std::map<unsigned long long, CudaDevice> devices;
};

Handle current_context_on(int device) {
  Handle context = nullptr;
  int its_device = -1;
  check(driver().cuCtxGetCurrent(&context), "query the current context");
  if (context != nullptr) check(driver().cuCtxGetDevice(&its_device), "query the current context");
  return its_device == device ? context : nullptr;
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
  unsigned long long id = 0;
  check(driver().cuCtxGetId(context, &id), "identify the context");
  return contexts.devices.try_emplace(id, context, device).first->second;
}

}  // namespace tw::runtime
