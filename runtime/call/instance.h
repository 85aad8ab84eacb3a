// Runs the calls of one pipeline on one device.
#pragma once

#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "runtime/call/arguments.h"
#include "runtime/call/error_flags.h"
#include "runtime/call/replays.h"
#include "runtime/call/sizing.h"
#include "runtime/call/state.h"
#include "runtime/call/steps.h"
#include "runtime/library.h"
#include "runtime/mutex.h"

namespace tw::runtime {

/// Holds the pipeline's loaded code, and the buffers that it has prepared from the weights. Library
/// documents the methods.
class Instance {
 public:
  Instance(const Plan& plan, const TensorRoles& roles, std::size_t target, GpuCode& gpu_code,
           CpuCode& cpu_code, Store& store);
  ~Instance();
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;

  /// Solves the dims, and checks the shapes against them.
  [[nodiscard]] std::shared_ptr<const Sizing> size_up(const Arguments& arguments);
  void run(const Call& call, const Arguments& arguments, const Sizing& sizing, HandleState& state);
  /// Call forget_weights before the store's weights change and take_weights afterwards, both with
  /// the store's mutex held. If the store has every weight that the pipeline reads, take_weights
  /// runs the prepare phase and waits for it.
  void forget_weights() { weights_are_set_ = false; }
  void take_weights(Stream stream);
  void report_deferred() const;

 private:
  struct LoadedVariant {
    LoadedVariant(const Variant& variant, GpuCode& gpu_code, CpuCode& cpu_code);
    const Variant& variant;
    LoadedSteps prepare;
    LoadedSteps steps;
    ErrorFlags flags;
    std::vector<std::shared_ptr<void>> prepared;
    /// For each buffer, its address if it is a weight or was prepared from weights, and otherwise
    /// null.
    std::vector<void*> weights;
    /// Each buffer that is state, with its position in Module::held.
    std::vector<std::pair<std::uint32_t, std::size_t>> state;
    /// The buffers whose addresses come with each call: arguments and workspace.
    std::vector<std::uint32_t> transient;
  };

  void require_weights() const;
  [[nodiscard]] const Variant& choose_variant(const Sizes& sizes) const;
  void check_call(const Call& call, const Arguments& arguments, const Sizing& sizing) const;
  /// Fills in the addresses of the state. If the call uses state that the handle holds, this locks
  /// `turn`, so that such calls run one at a time.
  void bind_state(const Call& call, const LoadedVariant& loaded, HandleState& handle,
                  std::span<void*> buffers, std::unique_lock<Mutex>& turn);
  [[nodiscard]] void* lasting_workspace(std::size_t bytes);
  void prepare(LoadedVariant& loaded, const Sizes& sizes, Stream stream);

  const Plan& plan_;
  const TensorRoles& roles_;
  const std::string& name_;
  const Signature& signature_;
  bool for_gpu_;
  Device& device_;
  std::deque<LoadedVariant> variants_;
  Sizings sizings_;

  Store& store_;
  std::size_t position_;  ///< The pipeline's position in Plan::pipelines.
  /// For each of the pipeline's weights and buffers of state, its position in Module::held.
  const std::map<std::uint32_t, std::size_t>& places_;
  bool weights_are_set_ = false;
  std::vector<std::int64_t> weight_dims_;

  Mutex workspaces_mutex_;
  std::vector<Device::Allocation> lasting_workspaces_;

  Replays replays_;
};

}  // namespace tw::runtime
