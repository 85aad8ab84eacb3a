// Loads and runs lists of steps.
#pragma once

#include <map>
#include <memory>
#include <memory_resource>
#include <span>
#include <vector>

#include "runtime/c_entry.h"
#include "runtime/device.h"
#include "runtime/shared_object.h"
#include "runtime/size.h"

namespace tw::runtime {

/// What steps work on during one call.
struct Frame {
  Sizes sizes;
  std::span<void*> buffers;  ///< The address of each of Variant::buffers.
  std::span<const tw_scalar> scalars;
  std::int32_t* flags = nullptr;  ///< One for each of Variant::flags.
  Stream stream = nullptr;
  std::pmr::memory_resource* scratch = nullptr;
  const Signature* signature = nullptr;  ///< These two give the sizes of the buffers.
  const Variant* variant = nullptr;
};

/// Finds CPU kernels, among the symbols linked into the program or else in the plan's images.
class CpuCode {
 public:
  CpuCode(const Plan& plan, std::span<const tw_symbol> linked) : plan_(plan), linked_(linked) {}
  /// The best entry that this machine can run.
  [[nodiscard]] CpuEntry find(const CpuCall& call);

 private:
  const Plan& plan_;
  std::span<const tw_symbol> linked_;
  std::map<std::uint32_t, SharedObject> loaded_;
};

/// Steps with their code loaded. All that the constructor is given must outlive them.
class LoadedSteps {
 public:
  LoadedSteps(const Plan& plan, const std::vector<Step>& steps, Device& device, CpuCode& cpu_code);
  void run(Frame frame) const;

 private:
  struct Code {
    std::unique_ptr<Kernel> kernel;
    CpuEntry entry = nullptr;
  };
  const std::vector<Step>& steps_;
  Device& device_;
  std::vector<Code> code_;  ///< One for each step.
};

[[nodiscard]] std::int64_t count_launches(const std::vector<Step>& steps, const Sizes& sizes);

}  // namespace tw::runtime
