#pragma once

#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "runtime/arguments.h"
#include "runtime/error_flags.h"
#include "runtime/library.h"
#include "runtime/steps.h"

namespace tw::runtime {

/// One pipeline on one device: its loaded code and its weights. See Library for the methods.
class Instance {
 public:
  Instance(const Plan& plan, const Pipeline& pipeline, std::size_t target, Device& device,
           CpuCode& cpu_code);

  void run(const Call& call, const Arguments& arguments);
  [[nodiscard]] Forecast forecast(const Arguments& arguments) const;
  void set_weights(std::span<const DLTensor* const> tensors, const Arguments& arguments,
                   Stream stream);
  void report_deferred() const;

 private:
  struct LoadedVariant {
    LoadedVariant(const Plan& plan, const Variant& variant, Device& device, CpuCode& cpu_code);
    const Variant& variant;
    LoadedSteps prepare;
    LoadedSteps steps;
    ErrorFlags flags;
    std::vector<Device::Allocation> prepared;
  };

  void solve(const Arguments& arguments, std::span<std::int64_t> dims, bool needs_weights) const;
  [[nodiscard]] std::size_t choose_variant(const Sizes& sizes) const;
  [[nodiscard]] bool has_nothing_to_write(const Sizes& sizes) const;
  void locate(const LoadedVariant& loaded, const Call& call, std::span<void* const> slots,
              std::span<void*> buffers) const;
  void prepare(LoadedVariant& loaded, const Sizes& sizes, Stream stream);

  const Pipeline& pipeline_;
  const Signature& signature_;
  std::size_t target_;
  bool for_gpu_;
  Device& device_;
  std::deque<LoadedVariant> variants_;

  bool has_weights_ = false;
  bool weights_are_set_ = false;
  std::vector<std::int64_t> weight_dims_;
  std::vector<Device::Allocation> weights_;  ///< By position in Signature::tensors.
};

}  // namespace tw::runtime
