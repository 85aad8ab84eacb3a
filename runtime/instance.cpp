#include "runtime/instance.h"

#include <algorithm>
#include <array>

#include "runtime/error.h"

namespace tw::runtime {
namespace {

using Role = Tensor::Role;

constexpr std::size_t kSlotAlignment = 256;
// The lists of a call fit in this much stack unless it has hundreds of buffers.
constexpr std::size_t kScratchBytes = 8192;

std::size_t slot_bytes(const Size& slot, const Sizes& sizes) {
  const auto bytes = static_cast<std::size_t>(std::max<std::int64_t>(sizes.of(slot), 0));
  return (bytes + kSlotAlignment - 1) / kSlotAlignment * kSlotAlignment;
}

std::size_t workspace_bytes(const Variant& variant, const Sizes& sizes) {
  std::size_t total = 0;
  for (const Size& slot : variant.workspace) {
    if (__builtin_add_overflow(total, slot_bytes(slot, sizes), &total)) {
      fail(Status::bad_argument, "at these sizes the workspace overflows 64 bits");
    }
  }
  return total;
}

// The caller's workspace, or else one that is borrowed for the call.
class Workspace {
 public:
  Workspace(Device& device, const Call& call, std::size_t bytes)
      : device_(device),
        stream_(call.stream),
        borrowed_(call.workspace == nullptr && bytes > 0),
        start_(borrowed_ ? device.borrow(bytes, stream_) : call.workspace) {}
  ~Workspace() {
    if (borrowed_) device_.give_back(start_, stream_);
  }
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  void divide(const Variant& variant, const Sizes& sizes, std::span<void*> slots) const {
    auto* next = static_cast<std::byte*>(start_);
    for (std::size_t i = 0; i < slots.size(); ++i) {
      slots[i] = next;
      next += slot_bytes(variant.workspace[i], sizes);
    }
  }

 private:
  Device& device_;
  Stream stream_;
  bool borrowed_;
  void* start_;
};

// A variant may have sizes of weights compiled in, so it must not be prepared from other ones.
bool suits_weights(const Variant& variant, const Sizes& sizes) {
  return std::ranges::all_of(variant.guards, [&](const Less& guard) {
    return !is_well_formed(guard, sizes.dims.size()) || sizes.hold(guard);
  });
}

}  // namespace

Instance::LoadedVariant::LoadedVariant(const Plan& plan, const Variant& variant, Device& device,
                                       CpuCode& cpu_code)
    : variant(variant),
      prepare(plan, variant.prepare, device, cpu_code),
      steps(plan, variant.steps, device, cpu_code),
      flags(variant.flags, device),
      prepared(variant.prepared.size()) {}

Instance::Instance(const Plan& plan, const Pipeline& pipeline, std::size_t target, Device& device,
                   CpuCode& cpu_code)
    : pipeline_(pipeline),
      signature_(pipeline.signature),
      target_(target),
      for_gpu_(plan.targets[target].kind != Target::Kind::cpu),
      device_(device),
      has_weights_(std::ranges::count(signature_.tensors, Role::weight, &Tensor::role) > 0),
      weights_(signature_.tensors.size()) {
  for (const Variant& variant : pipeline.variants) {
    if (variant.target == target) variants_.emplace_back(plan, variant, device, cpu_code);
  }
}

void Instance::solve(const Arguments& arguments, std::span<std::int64_t> dims,
                     bool needs_weights) const {
  if (has_weights_ && !weights_are_set_) {
    const auto of_weights = std::span(signature_.dims).first(count_weight_dims(signature_));
    if (needs_weights || std::ranges::any_of(of_weights, [](auto& dim) { return !!dim.source; })) {
      fail(Status::bad_argument, pipeline_.name, " has no weights on ", device_.info().name,
           " yet. Call set_weights first.");
    }
  }
  std::ranges::copy(weight_dims_, dims.begin());
  arguments.solve(dims, weight_dims_.size());
}

std::size_t Instance::choose_variant(const Sizes& sizes) const {
  for (std::size_t i = 0; i < variants_.size(); ++i) {
    if (sizes.hold(variants_[i].variant.guards)) return i;
  }
  std::string values;
  for (std::size_t d = 0; d < sizes.dims.size(); ++d) {
    values += text(d == 0 ? " for " : ", ", signature_.dims[d].name, " = ", sizes.dims[d]);
  }
  fail(Status::bad_argument, pipeline_.name, " has no schedule", values, " on ",
       device_.info().name, ". Rebuild with a section that covers these sizes.");
}

bool Instance::has_nothing_to_write(const Sizes& sizes) const {
  // A slice that is written into an empty input is still a bad index.
  return std::ranges::all_of(signature_.results, [&](std::uint32_t result) {
    const Tensor& tensor = signature_.tensors[result];
    return tensor.role == Role::output &&
           std::ranges::any_of(tensor.shape, [&](auto& extent) { return sizes.of(extent) == 0; });
  });
}

void Instance::locate(const LoadedVariant& loaded, const Call& call, std::span<void* const> slots,
                      std::span<void*> buffers) const {
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    const auto& [name, home, position] = loaded.variant.buffers[i];
    if (home == Buffer::Home::workspace) {
      buffers[i] = slots[position];
    } else if (home == Buffer::Home::prepared) {
      buffers[i] = loaded.prepared[position].get();
    } else if (signature_.tensors[position].role == Role::weight) {
      buffers[i] = weights_[position].get();
    } else if (!call.tensors.empty()) {
      buffers[i] = address_of(*call.tensors[position]);
    }
  }
}

void Instance::run(const Call& call, const Arguments& arguments) {
  std::array<std::byte, kScratchBytes> stack;
  std::pmr::monotonic_buffer_resource scratch(stack.data(), stack.size());
  std::pmr::vector<std::int64_t> dims(signature_.dims.size(), &scratch);
  solve(arguments, dims, true);
  const Sizes sizes{dims, device_.info().multiprocessors};
  LoadedVariant& loaded = variants_[choose_variant(sizes)];
  const Variant& variant = loaded.variant;

  const std::size_t bytes = workspace_bytes(variant, sizes);
  if (call.workspace != nullptr && call.workspace_bytes < bytes) {
    fail(Status::bad_argument, pipeline_.name, ": the workspace has ", call.workspace_bytes,
         " bytes, but these sizes need ", bytes, ".");
  }
  arguments.check_strides(sizes);
  arguments.check_addresses(for_gpu_, call.workspace, call.workspace == nullptr ? 0 : bytes);
  arguments.check_scalars(call.scalars);
  report_deferred();
  if (has_nothing_to_write(sizes)) return;

  std::pmr::vector<void*> slots(variant.workspace.size(), nullptr, &scratch);
  std::pmr::vector<void*> buffers(variant.buffers.size(), nullptr, &scratch);
  const Workspace workspace(device_, call, bytes);
  workspace.divide(variant, sizes, slots);
  locate(loaded, call, slots, buffers);
  const auto work = [&](std::int32_t* flags) {
    loaded.steps.run(
        {sizes, buffers, call.scalars, flags, call.stream, &scratch, &signature_, &variant});
  };
  if (variant.flags.empty() || call.defer_index_errors || device_.is_capturing(call.stream)) {
    work(loaded.flags.deferred());
  } else {
    loaded.flags.run_and_report(std::cref(work), call.stream);
  }
}

Forecast Instance::forecast(const Arguments& arguments) const {
  std::vector<std::int64_t> dims(signature_.dims.size());
  solve(arguments, dims, false);
  const Sizes sizes{dims, device_.info().multiprocessors};
  const Variant& variant = variants_[choose_variant(sizes)].variant;
  Forecast forecast{
      .workspace_bytes = workspace_bytes(variant, sizes),
      .target = target_,
      .launches = has_nothing_to_write(sizes) ? 0 : count_launches(variant.steps, sizes)};
  forecast.tensors.reserve(signature_.tensors.size());
  for (const Tensor& tensor : signature_.tensors) {
    forecast.tensors.push_back({sizes.of(tensor.shape), sizes.of(tensor.strides)});
    if (std::ranges::any_of(forecast.tensors.back().shape, [](auto n) { return n < 0; })) {
      fail(Status::bad_argument, pipeline_.name, ": the inputs are too small: they give '",
           tensor.name, "' a negative extent.");
    }
  }
  return forecast;
}

void Instance::set_weights(std::span<const DLTensor* const> tensors, const Arguments& arguments,
                           Stream stream) {
  std::vector<std::int64_t> dims(count_weight_dims(signature_));
  arguments.solve(dims, 0);
  const Sizes sizes{dims, device_.info().multiprocessors};
  arguments.check_strides(sizes);
  if (device_.is_capturing(stream)) {
    fail(Status::bad_argument, pipeline_.name, ": weights cannot be set while the stream is ",
         "captured. Set them on this GPU before the capture.");
  }
  const bool keeps_memory = weights_are_set_ && dims == weight_dims_;
  weights_are_set_ = false;
  weight_dims_ = dims;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (signature_.tensors[i].role != Role::weight) continue;
    const std::size_t bytes = bytes_of(*tensors[i]);
    if (!keeps_memory) weights_[i] = device_.allocate(bytes);
    device_.copy(weights_[i].get(), address_of(*tensors[i]), bytes, stream);
  }
  for (LoadedVariant& loaded : variants_) {
    if (!keeps_memory) std::ranges::fill(loaded.prepared, nullptr);
    if (suits_weights(loaded.variant, sizes)) prepare(loaded, sizes, stream);
  }
  device_.synchronize(stream);
  weights_are_set_ = true;
}

void Instance::prepare(LoadedVariant& loaded, const Sizes& sizes, Stream stream) {
  const Variant& variant = loaded.variant;
  for (std::size_t i = 0; i < loaded.prepared.size(); ++i) {
    if (loaded.prepared[i]) continue;
    loaded.prepared[i] = device_.allocate(slot_bytes(variant.prepared[i], sizes));
  }
  const std::vector<void*> no_workspace(variant.workspace.size());
  std::vector<void*> buffers(variant.buffers.size());
  locate(loaded, {}, no_workspace, buffers);
  const auto work = [&](std::int32_t* flags) {
    loaded.prepare.run({sizes,
                        buffers,
                        {},
                        flags,
                        stream,
                        std::pmr::new_delete_resource(),
                        &signature_,
                        &variant});
  };
  if (variant.flags.empty()) {
    work(nullptr);
  } else {
    loaded.flags.run_and_report(work, stream);
  }
}

void Instance::report_deferred() const {
  for (const LoadedVariant& loaded : variants_) loaded.flags.report_deferred();
}

}  // namespace tw::runtime
