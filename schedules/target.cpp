#include "schedules/target.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "dsl/error.h"
#include "dsl/ir/text.h"

namespace tw::sched {
namespace {

constexpr int kKiB = 1024;
constexpr std::int64_t kMiB = 1 << 20;

constexpr Gpu kT4{.capability = 75,
                  .shared_bytes_per_block = 64 * kKiB,
                  .shared_bytes_per_multiprocessor = 64 * kKiB,
                  .threads_per_multiprocessor = 1024,
                  .multiprocessors = 40,
                  .bytes_per_second = 320e9,
                  .tensor_flops = 65e12,
                  .scalar_flops = 8.1e12,
                  .l2_bytes = 4 * kMiB};

constexpr Gpu kA100{.capability = 80,
                    .shared_bytes_per_block = 163 * kKiB,
                    .shared_bytes_per_multiprocessor = 164 * kKiB,
                    .threads_per_multiprocessor = 2048,
                    .multiprocessors = 108,
                    .has_async_copy = true,
                    .bytes_per_second = 1555e9,
                    .tensor_flops = 312e12,
                    .scalar_flops = 19.5e12,
                    .l2_bytes = 40 * kMiB};

constexpr Gpu kRtx3090{.capability = 86,
                       .shared_bytes_per_block = 99 * kKiB,
                       .shared_bytes_per_multiprocessor = 100 * kKiB,
                       .threads_per_multiprocessor = 1536,
                       .multiprocessors = 82,
                       .has_async_copy = true,
                       .bytes_per_second = 936e9,
                       .tensor_flops = 71e12,
                       .scalar_flops = 35.6e12,
                       .l2_bytes = 6 * kMiB};

constexpr Gpu kRtx4090{.capability = 89,
                       .shared_bytes_per_block = 99 * kKiB,
                       .shared_bytes_per_multiprocessor = 100 * kKiB,
                       .threads_per_multiprocessor = 1536,
                       .multiprocessors = 128,
                       .has_async_copy = true,
                       .bytes_per_second = 1008e9,
                       .tensor_flops = 165e12,
                       .scalar_flops = 82.6e12,
                       .l2_bytes = 72 * kMiB};

constexpr Gpu kH100{.capability = 90,
                    .shared_bytes_per_block = 227 * kKiB,
                    .shared_bytes_per_multiprocessor = 228 * kKiB,
                    .threads_per_multiprocessor = 2048,
                    .multiprocessors = 132,
                    .has_async_copy = true,
                    .has_tensor_copy = true,
                    .has_wgmma = true,
                    .has_warp_specialization = true,
                    .has_dependent_launch = true,
                    .has_stmatrix = true,
                    .max_cluster = 8,
                    .bytes_per_second = 3350e9,
                    .tensor_flops = 989e12,
                    .scalar_flops = 67e12,
                    .l2_bytes = 50 * kMiB};

/// Its tensor rate is that of mma.sync, a quarter of the rate of tcgen05, which is not generated.
constexpr Gpu kB200{.capability = 100,
                    .shared_bytes_per_block = 227 * kKiB,
                    .shared_bytes_per_multiprocessor = 228 * kKiB,
                    .threads_per_multiprocessor = 2048,
                    .multiprocessors = 148,
                    .has_async_copy = true,
                    .has_tensor_copy = true,
                    .has_warp_specialization = true,
                    .has_dependent_launch = true,
                    .has_stmatrix = true,
                    .max_cluster = 8,
                    .bytes_per_second = 8000e9,
                    .tensor_flops = 562e12,
                    .scalar_flops = 75e12,
                    .l2_bytes = 126 * kMiB};

/// It gets no clusters, since its TMA has no fast multicast.
constexpr Gpu kRtx5090{.capability = 120,
                       .shared_bytes_per_block = 99 * kKiB,
                       .shared_bytes_per_multiprocessor = 100 * kKiB,
                       .threads_per_multiprocessor = 1536,
                       .multiprocessors = 170,
                       .has_async_copy = true,
                       .has_tensor_copy = true,
                       .has_warp_specialization = true,
                       .has_dependent_launch = true,
                       .has_stmatrix = true,
                       .bytes_per_second = 1792e9,
                       .tensor_flops = 209.5e12,
                       .scalar_flops = 104.8e12,
                       .l2_bytes = 96 * kMiB};

/// The GPU of compute_80. PTX must fit on whichever GPU loads it, so it gets the smallest limits
/// among sm_80 and newer, which are those of sm_86.
constexpr Gpu portable_gpu() {
  Gpu gpu = kRtx3090;
  gpu.capability = 80;
  return gpu;
}

struct Architecture {
  std::string_view name;
  Gpu gpu;
  /// Blackwell has setmaxnreg only in code that is compiled for one family, such as sm_100f.
  std::string_view family_suffix;
};

constexpr std::array kArchitectures{Architecture{"cpu", {}},
                                    Architecture{"sm_75", kT4},
                                    Architecture{"sm_80", kA100},
                                    Architecture{"sm_86", kRtx3090},
                                    Architecture{"sm_89", kRtx4090},
                                    Architecture{"sm_90a", kH100},
                                    Architecture{"sm_100", kB200, "f"},
                                    Architecture{"sm_120", kRtx5090, "f"},
                                    Architecture{"compute_80", portable_gpu()}};

const Architecture* find_architecture(std::string_view name) {
  const auto* found = std::ranges::find(kArchitectures, name, &Architecture::name);
  return found != kArchitectures.end() ? found : nullptr;
}

/// Whether code generated for `gpu` can be compiled for the architecture `device`, as in
/// sm_86@sm_90. sm_90a has every instruction that any target uses.
bool can_compile_for(std::string_view device, const Gpu& gpu) {
  if (device == "sm_90a") return true;
  if (gpu.has_warp_specialization) return false;
  const Architecture* architecture = find_architecture(device == "sm_90" ? "sm_90a" : device);
  return architecture != nullptr && device.starts_with("sm_") &&
         architecture->gpu.capability >= gpu.capability;
}

/// The target for the GPU that `name` seems to mean, such as sm_90a for "sm_90" or "9.0", and sm_86
/// for "sm_87". Null if there is none.
const Architecture* meant_by(std::string_view name) {
  constexpr std::array<std::string_view, 5> kPrefixes{"", "sm", "sm_", "SM_", "compute_"};
  const std::string_view prefix = name.substr(0, name.find_first_of("0123456789"));
  if (std::ranges::count(kPrefixes, prefix) == 0) return nullptr;
  std::string digits(name.substr(prefix.size()));
  std::erase(digits, '.');
  int capability = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), capability);
  const Architecture* meant = nullptr;
  for (const Architecture& it : kArchitectures) {
    const bool runs = it.gpu.capability / 10 == capability / 10 && it.gpu.capability <= capability;
    if (runs && it.name.starts_with("sm_")) meant = &it;
  }
  return meant;
}

[[noreturn]] void refuse(std::string_view name, const Architecture* meant = nullptr) {
  throw BuildError(fmt::format(
      "there is no target '{}'. {}The targets are {}; emulate:sm_86 runs GPU code on the CPU, and "
      "sm_86@sm_90 compiles it for a newer GPU.",
      name, meant != nullptr ? fmt::format("Did you mean {}? ", meant->name) : "",
      ir::join(architectures())));
}

}  // namespace

std::vector<std::string> architectures() {
  std::vector<std::string> names;
  names.reserve(kArchitectures.size());
  for (const Architecture& architecture : kArchitectures) names.emplace_back(architecture.name);
  return names;
}

Target parse_target(std::string_view name) {
  constexpr std::string_view kEmulate = "emulate:";
  const bool emulated = name.starts_with(kEmulate);
  const std::string_view rest = name.substr(emulated ? kEmulate.size() : 0);
  const std::size_t at = rest.find('@');
  const bool retargeted = at != std::string_view::npos;
  const Architecture* architecture = find_architecture(rest.substr(0, at));
  if (architecture == nullptr) refuse(name, meant_by(rest.substr(0, at)));
  Target target{.name = std::string(name),
                .architecture = std::string(architecture->name),
                .compiled_for = retargeted ? std::string(rest.substr(at + 1))
                                           : fmt::format("{}{}", rest, architecture->family_suffix),
                .emulated = emulated,
                .gpu = architecture->gpu};
  if ((emulated || retargeted) && !target.is_gpu()) refuse(name);
  if (retargeted && (emulated || !can_compile_for(target.compiled_for, target.gpu))) refuse(name);
  return target;
}

}  // namespace tw::sched
