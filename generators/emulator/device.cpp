#include "generators/emulator/device.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "generators/emulator/cluster.h"
#include "runtime/cpu/shared_object.h"
#include "runtime/host_device.h"

namespace tw::emulator {
namespace {

constexpr std::uint32_t kMaxThreads = 1024;
constexpr std::uint32_t kMaxCluster = 8;

const Instructions& instructions() {
  static const Instructions table = [] {
    Instructions all{};
    add_synchronisation(all);
    add_mbarriers(all);
    add_memory_accesses(all);
    add_matrix_instructions(all);
    return all;
  }();
  return table;
}

std::uint32_t seed() {
  const char* text = std::getenv("TILEWRIGHT_EMULATOR_SEED");
  return text != nullptr ? std::strtoul(text, nullptr, 10) : 0;
}

int bytes_of(const runtime::Argument& argument) {
  using namespace runtime;
  if (const auto* size = std::get_if<SizeArgument>(&argument)) return bytes_of(size->type);
  if (const auto* scalar = std::get_if<ScalarArgument>(&argument)) return bytes_of(scalar->type);
  return std::holds_alternative<TensorMapArgument>(argument) ? sizeof(TensorMap) : sizeof(void*);
}

// Checks the launch as the NVIDIA driver would, and checks that the plan's arguments match the
// kernel's parameters in number and size.
void check(const Launch& launch) {
  const Entry& entry = launch.entry;
  const runtime::KernelLaunch& shape = launch.shape;
  const std::uint32_t max_threads = std::min<std::uint32_t>(entry.max_threads, kMaxThreads);
  if (shape.threads == 0 || shape.threads > max_threads) {
    fault("launched with ", shape.threads, " threads, but it allows 1..", max_threads);
  }
  if (std::int64_t{shape.shared_bytes} > entry.max_shared_bytes) {
    fault("launched with ", shape.shared_bytes, " bytes of shared memory, but the target allows ",
          entry.max_shared_bytes);
  }
  if (std::int64_t{shape.cluster} != entry.cluster || shape.cluster > kMaxCluster ||
      launch.blocks % shape.cluster != 0) {
    fault("launched as ", launch.blocks, " blocks in clusters of ", shape.cluster,
          ", but compiled for clusters of ", entry.cluster);
  }
  if (std::ssize(launch.arguments) != entry.parameters) {
    fault("launched with ", launch.arguments.size(), " arguments, but it takes ", entry.parameters);
  }
  for (std::size_t i = 0; i < std::min(shape.arguments.size(), launch.arguments.size()); ++i) {
    if (bytes_of(shape.arguments[i]) != entry.parameter_bytes[i]) {
      fault("argument ", i, " has ", bytes_of(shape.arguments[i]), " bytes, but the parameter has ",
            entry.parameter_bytes[i]);
    }
  }
}

// Whether the kernel has reported a bad index. What it has computed from one means nothing.
bool has_failed(const Launch& launch) {
  for (std::size_t i = 0; i < launch.shape.arguments.size(); ++i) {
    if (std::holds_alternative<runtime::ErrorFlagArgument>(launch.shape.arguments[i]) &&
        **static_cast<const std::int32_t* const*>(launch.arguments[i]) != 0) {
      return true;
    }
  }
  return false;
}

void run(const Launch& launch) {
  check(launch);
  std::mt19937 random(seed());
  std::vector<std::uint32_t> order(launch.blocks / launch.shape.cluster);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, random);
  for (const std::uint32_t cluster : order) {
    Cluster(launch, cluster * launch.shape.cluster, random).run();
  }
  if (!launch.scattered.race().empty() && !has_failed(launch)) fault(launch.scattered.race());
}

class EmulatedKernel final : public runtime::CheckedKernel {
 public:
  EmulatedKernel(const std::string& image, const runtime::KernelLaunch& shape)
      : code_(image),
        entry_(*static_cast<const Entry*>(code_.symbol(kEntrySymbol))),
        shape_(shape) {
    if (entry_.version > kInterfaceVersion) {
      runtime::fail(runtime::Status::bad_library, "kernel ", shape.symbol,
                    " was built for a newer emulator. Upgrade Tilewright, or build it again.");
    }
    entry_.link(&instructions());
  }

  void launch(std::uint32_t blocks, std::span<void*> arguments,
              runtime::Stream /*stream*/) const override {
    launch_within({}, blocks, arguments);
  }

  void launch_within(std::span<const runtime::Region> regions, std::uint32_t blocks,
                     std::span<void*> arguments) const override {
    try {
      run({entry_, shape_, blocks, arguments, regions});
    } catch (const runtime::Error& error) {
      fault("emulated kernel ", shape_.symbol, ": ", error.what());
    }
  }

 private:
  runtime::SharedObject code_;
  const Entry& entry_;
  const runtime::KernelLaunch& shape_;
};

class Emulator final : public runtime::HostDevice {
 public:
  using HostDevice::HostDevice;

  std::unique_ptr<runtime::LoadedKernel> load(const std::string& image,
                                              const runtime::KernelLaunch& launch) override {
    return std::make_unique<EmulatedKernel>(image, launch);
  }

  void encode(const runtime::TensorMapRequest& request, runtime::TensorMap& map) override {
    encode_tensor_map(request, map);
  }

  // New memory is filled with NaN, so that a read of an element that no kernel wrote spoils the
  // result.
  Allocation allocate(std::size_t bytes, Memory memory) override {
    Allocation allocation = HostDevice::allocate(bytes, memory);
    fill(allocation.get(), 0xff, bytes, nullptr);
    return allocation;
  }

  void* borrow(std::size_t bytes, runtime::Stream stream) override {
    void* address = HostDevice::borrow(bytes, stream);
    fill(address, 0xff, bytes, stream);
    return address;
  }
};

}  // namespace

std::unique_ptr<runtime::Device> make_device(const runtime::Target& target) {
  return std::make_unique<Emulator>(runtime::DeviceInfo{
      .name = target.name, .capability = target.capability, .multiprocessors = kMultiprocessors});
}

}  // namespace tw::emulator
