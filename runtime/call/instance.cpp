#include "runtime/call/instance.h"

#include <algorithm>
#include <array>

#include "runtime/error.h"
#include "runtime/profile/profile.h"

namespace tw::runtime {
namespace {

// A call's lists of addresses and parameters fit in this much stack, unless it has hundreds of
// buffers.
constexpr std::size_t kScratchBytes = 16384;

// The caller's workspace, or else one that is borrowed for the call.
class Workspace {
 public:
  Workspace(Device& device, void* given, std::size_t bytes, Stream stream)
      : device_(device),
        stream_(stream),
        borrowed_(given == nullptr && bytes > 0),
        start_(borrowed_ ? device.borrow(bytes, stream_) : given) {}
  ~Workspace() {
    if (borrowed_) device_.give_back(start_, stream_);
  }
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  [[nodiscard]] void* at(std::size_t offset) const {
    return static_cast<std::byte*>(start_) + offset;
  }

 private:
  Device& device_;
  Stream stream_;
  bool borrowed_;
  void* start_;
};

// A variant may have the sizes of weights compiled in, so it must not be prepared from weights of
// other sizes.
bool suits_weights(const Variant& variant, const Sizes& sizes) {
  return std::ranges::all_of(variant.guards, [&](const Less& guard) {
    return !is_well_formed(guard, sizes.dims.size()) || sizes.hold(guard);
  });
}

}  // namespace

Instance::LoadedVariant::LoadedVariant(const Variant& variant, GpuCode& gpu_code, CpuCode& cpu_code)
    : variant(variant),
      prepare(variant.prepare, gpu_code, cpu_code),
      steps(variant.steps, gpu_code, cpu_code),
      flags(variant.flags, gpu_code.device()),
      weights(variant.buffers.size()) {}

Instance::Instance(const Plan& plan, const TensorRoles& roles, std::size_t target,
                   GpuCode& gpu_code, CpuCode& cpu_code, Store& store)
    : plan_(plan),
      roles_(roles),
      name_(roles.pipeline.name),
      signature_(roles.pipeline.signature),
      for_gpu_(plan.targets[target].kind != Target::Kind::cpu),
      device_(gpu_code.device()),
      store_(store),
      position_(&roles.pipeline - plan.pipelines.data()),
      places_(store.module().pipelines.at(position_)),
      weights_are_set_(roles.weights.empty()),
      replays_(device_) {
  for (const Variant& variant : roles.pipeline.variants) {
    if (variant.target != target) continue;
    LoadedVariant& loaded = variants_.emplace_back(variant, gpu_code, cpu_code);
    for (std::uint32_t i = 0; i < variant.buffers.size(); ++i) {
      const Buffer& buffer = variant.buffers[i];
      const auto place =
          buffer.home == Buffer::Home::tensor ? places_.find(buffer.position) : places_.end();
      if (place != places_.end() && store.module().held[place->second].is_state) {
        loaded.state.emplace_back(i, place->second);
      } else if (!is_from_weights(signature_, buffer)) {
        loaded.transient.push_back(i);
      }
    }
    replays_.expect(loaded.steps, variant.buffers.size());
  }
}

Instance::~Instance() { device_.trim(); }

void Instance::require_weights() const {
  if (weights_are_set_) return;
  const Module& module = store_.module();
  const bool lacks_a_constant = std::ranges::any_of(places_, [&](const auto& entry) {
    const Held& held = module.held[entry.second];
    return !held.is_state && !held.tensor->initial_key.empty() &&
           store_.address(entry.second) == nullptr;
  });
  fail(Status::bad_argument, name_, " has no weights on ", device_.info().name,
       " yet. Call set_weights or load_weights first.",
       lacks_a_constant
           ? text(" Some are only in the library's own ", module.name(), ".safetensors.")
           : "");
}

const Variant& Instance::choose_variant(const Sizes& sizes) const {
  for (const LoadedVariant& loaded : variants_) {
    if (sizes.hold(loaded.variant.guards)) return loaded.variant;
  }
  std::string values;
  for (std::size_t d = 0; d < sizes.dims.size(); ++d) {
    values += text(d == 0 ? " for " : ", ", signature_.dims[d].name, " = ", sizes.dims[d]);
  }
  fail(Status::bad_argument, name_, " has no schedule", values, " on ", device_.info().name,
       ". Rebuild with a section that covers these sizes.");
}

std::shared_ptr<const Sizing> Instance::size_up(const Arguments& arguments) {
  std::array<std::int64_t, 32> stack;
  std::pmr::monotonic_buffer_resource scratch(stack.data(), sizeof stack);
  std::pmr::vector<std::int64_t> dims(signature_.dims.size(), &scratch);
  const std::shared_lock lock(store_.mutex);
  if (!weights_are_set_) {
    const auto of_weights = std::span(signature_.dims).first(count_weight_dims(signature_));
    if (std::ranges::any_of(of_weights, [](auto& dim) { return !!dim.source; })) require_weights();
  }
  std::ranges::copy(weight_dims_, dims.begin());
  arguments.solve(dims, weight_dims_.size());
  std::shared_ptr<const Sizing> sizing = sizings_.find(dims);
  if (!sizing) {
    const Sizes sizes{dims, device_.info().multiprocessors};
    sizing = std::make_shared<const Sizing>(plan_, roles_, choose_variant(sizes), sizes);
    sizings_.remember(sizing);
  }
  return sizing;
}

void Instance::check_call(const Call& call, const Arguments& arguments,
                          const Sizing& sizing) const {
  require_weights();
  if (!std::equal(weight_dims_.begin(), weight_dims_.end(), sizing.dims.begin())) {
    fail(Status::bad_argument, name_, ": another thread gave it weights of other shapes.");
  }
  const std::size_t bytes = sizing.forecast.workspace_bytes;
  if (call.workspace != nullptr && call.workspace_bytes < bytes) {
    fail(Status::bad_argument, name_, ": the workspace has ", call.workspace_bytes,
         " bytes, but these sizes need ", bytes, ".");
  }
  arguments.check_strides({sizing.dims});
  arguments.check_addresses(for_gpu_, call.workspace, call.workspace == nullptr ? 0 : bytes);
  arguments.check_scalars(call.scalars);
}

void Instance::run(const Call& call, const Arguments& arguments, const Sizing& sizing,
                   HandleState& state) {
  const std::shared_lock lock(store_.mutex);
  check_call(call, arguments, sizing);
  report_deferred();
  if (sizing.writes_nothing) return;

  const Variant& variant = sizing.variant;
  LoadedVariant& loaded =
      *std::ranges::find(variants_, &variant, [](auto& it) { return &it.variant; });
  std::array<std::byte, kScratchBytes> stack;
  std::pmr::monotonic_buffer_resource scratch(stack.data(), stack.size());
  std::pmr::vector<void*> buffers(loaded.weights.begin(), loaded.weights.end(), &scratch);
  std::unique_lock<Mutex> turn;
  bind_state(call, loaded, state, buffers, turn);
  const std::size_t bytes = sizing.forecast.workspace_bytes;
  const bool cannot_borrow =
      call.workspace == nullptr && bytes > 0 && !device_.can_lend(call.stream);
  const Workspace workspace(device_, cannot_borrow ? lasting_workspace(bytes) : call.workspace,
                            bytes, call.stream);
  for (const std::uint32_t i : loaded.transient) {
    const auto& [name, home, position] = variant.buffers[i];
    buffers[i] = home == Buffer::Home::workspace ? workspace.at(sizing.slots[position])
                                                 : address_of(*call.tensors[position]);
  }

  const bool may_replay =
      replays_.suit(sizing.forecast.launches, sizing.bytes) && !Profile::any_is_on();
  const bool may_wait = !variant.flags.empty() && !call.defer_index_errors;
  const bool captured = (may_replay || may_wait) && device_.is_capturing(call.stream);
  const auto work = [&](std::int32_t* flags) {
    const Frame frame{{sizing.dims, device_.info().multiprocessors},
                      buffers,
                      call.scalars,
                      flags,
                      call.stream,
                      &scratch,
                      &signature_,
                      &variant,
                      workspace.at(0)};
    if (may_replay && !captured) {
      replays_.run(loaded.steps, frame);
    } else {
      loaded.steps.run(frame);
    }
  };
  if (may_wait && !captured) {
    loaded.flags.run_and_report(std::cref(work), call.stream);
  } else {
    work(loaded.flags.deferred());
  }
}

// If a pipeline only reads state that another pipeline updates, its signature lists that state as a
// weight.
void Instance::bind_state(const Call& call, const LoadedVariant& loaded, HandleState& handle,
                          std::span<void*> buffers, std::unique_lock<Mutex>& turn) {
  ModuleState* held = nullptr;
  for (const auto& [i, place] : loaded.state) {
    const std::uint32_t position = loaded.variant.buffers[i].position;
    if (call.tensors[position] != nullptr &&
        signature_.tensors[position].role != Tensor::Role::weight) {
      buffers[i] = address_of(*call.tensors[position]);
      continue;
    }
    if (held == nullptr) {
      held = &handle.in(store_);
      turn = std::unique_lock(held->mutex);
      held->require();
    }
    buffers[i] = held->address(place);
  }
}

// Allocates the workspace of a captured call where the driver has no memory pools. The caller's
// graph may run at any time, so the memory is kept until the library is closed.
void* Instance::lasting_workspace(std::size_t bytes) {
  const std::scoped_lock lock(workspaces_mutex_);
  return lasting_workspaces_.emplace_back(device_.allocate(bytes)).get();
}

void Instance::take_weights(Stream stream) {
  const Shapes shapes = store_.shapes();
  for (const auto& [i, place] : places_) {
    if (!store_.module().held[place].is_state && !shapes.contains(place)) return;
  }
  const std::vector<std::int64_t> dims = solve_weight_dims(store_.module(), position_, shapes);
  if (dims != weight_dims_) {
    replays_.forget();
    for (LoadedVariant& loaded : variants_) loaded.prepared.clear();
    weight_dims_ = dims;
  }
  const Sizes sizes{dims, device_.info().multiprocessors};
  for (LoadedVariant& loaded : variants_) {
    if (suits_weights(loaded.variant, sizes)) prepare(loaded, sizes, stream);
  }
  device_.synchronize(stream);
  weights_are_set_ = true;
}

void Instance::prepare(LoadedVariant& loaded, const Sizes& sizes, Stream stream) {
  const Variant& variant = loaded.variant;
  if (loaded.prepared.empty())
    loaded.prepared = store_.prepared.allocate(device_, variant, sizes, places_);
  for (std::size_t i = 0; i < variant.buffers.size(); ++i) {
    const Buffer& buffer = variant.buffers[i];
    if (!is_from_weights(signature_, buffer)) continue;
    loaded.weights[i] = buffer.home == Buffer::Home::prepared
                            ? loaded.prepared[buffer.position].get()
                            : store_.address(places_.at(buffer.position));
  }
  std::vector<void*> buffers = loaded.weights;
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
