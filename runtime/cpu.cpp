#include "runtime/cpu.h"

#include <array>
#include <cstdlib>
#include <limits>
#include <memory>
#include <memory_resource>
#include <string_view>
#include <vector>

#include "runtime/cpu_context.h"
#include "runtime/cpu_memory.h"
#include "runtime/cpu_threads.h"

namespace tw::runtime {
namespace {

constexpr const char* kNoMemory = "there is not enough memory for a CPU kernel's scratch space";
constexpr const char* kTooLarge =
    "a CPU kernel needs every extent, stride and loop below 2^31, though a tensor may hold more "
    "elements than that. Give the tensor more dimensions, or call on parts of it";

// Kernels work out every extent and stride from their sizes, so these values are never used.
constexpr std::array<std::int32_t, 256> kNoDimensions{};

/// The layout of halide_buffer_t.
struct KernelBuffer {
  std::uint64_t device = 0;
  const void* device_interface = nullptr;
  void* host = nullptr;
  std::uint64_t flags = 0;
  std::uint32_t type = 0;
  std::int32_t rank = 0;
  const void* dimensions = kNoDimensions.data();
  void* padding = nullptr;
};

CpuLevel machine_level() {
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi2")) {
    return CpuLevel::baseline;
  }
  const bool wide = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
                    __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
                    __builtin_cpu_supports("avx512dq");
  return wide ? CpuLevel::avx512 : CpuLevel::avx2;
#else
  return CpuLevel::baseline;
#endif
}

}  // namespace

CpuLevel cpu_level() {
  const CpuLevel best = machine_level();
  const char* asked = std::getenv("TILEWRIGHT_CPU_LEVEL");
  for (const CpuLevel level : {CpuLevel::baseline, CpuLevel::avx2}) {
    if (asked != nullptr && level < best && std::string_view(asked) == name_of(level)) return level;
  }
  return best;
}

const char* name_of(CpuLevel level) {
  constexpr std::array kNames = {"baseline", "avx2", "avx512"};
  return kNames.at(static_cast<std::size_t>(level));
}

// The sizes start with one for each buffer: 0, or for an empty buffer, the bytes of a stand-in.
// Kernels guard a read by clamping its indices, which needs an element to land on.
CpuResult run_cpu_kernel(CpuEntry entry, const CpuArguments& arguments) {
  std::array<std::byte, 4096> stack;
  std::pmr::monotonic_buffer_resource arena(stack.data(), stack.size());
  const std::size_t count = arguments.buffers.size();
  std::pmr::vector<KernelBuffer> buffers(count, &arena);
  std::pmr::vector<std::int32_t> sizes(&arena);
  std::pmr::vector<void*> pointers(&arena);
  std::vector<std::unique_ptr<void, decltype(&std::free)>> stand_ins;

  CpuContext context{parallel_for, allocate_scratch, release_scratch, 0, false};
  void* context_address = &context;
  pointers.push_back(static_cast<void*>(&context_address));
  for (std::size_t i = 0; i < count; ++i) {
    buffers[i].host = arguments.buffers[i];
    if (arguments.sizes[i] > 0) {
      buffers[i].host = stand_ins.emplace_back(std::calloc(arguments.sizes[i], 1), std::free).get();
      if (buffers[i].host == nullptr) return {.error = kNoMemory};
    }
    pointers.push_back(&buffers[i]);
  }
  for (const std::int64_t size : arguments.sizes.subspan(count)) {
    if (size > std::numeric_limits<std::int32_t>::max()) return {.error = kTooLarge};
    sizes.push_back(static_cast<std::int32_t>(size));
  }
  for (const void* scalar : arguments.scalars) pointers.push_back(const_cast<void*>(scalar));
  for (std::int32_t& size : sizes) pointers.push_back(&size);

  auto call = [&] { entry(pointers.data()); };
  const auto start = [](void* closure) { (*static_cast<decltype(call)*>(closure))(); };
  if (!run_with_scratch(start, &call) || context.ran_out_of_memory) return {.error = kNoMemory};
  return {.failure = context.failure};
}

}  // namespace tw::runtime
