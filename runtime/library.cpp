#include "runtime/library.h"

#include <map>
#include <mutex>

#include "runtime/call/instance.h"
#include "runtime/cuda/device.h"
#include "runtime/plan/choose_target.h"
#include "runtime/weights/checkpoint.h"

namespace tw::runtime {

using Purpose = Arguments::Purpose;

// What the forks of a handle share.
struct Library::Shared {
  // A module's weights on one device, and the pipelines that use them there. The store's
  // mutex also guards `instances`.
  struct LoadedModule {
    LoadedModule(const Module& module, Device& device, bool is_host)
        : device(device), store(module, device, is_host) {}
    Device& device;
    Store store;
    std::vector<Instance*> instances;
  };

  // All the code and weights that the library has loaded onto one device.
  struct OnDevice {
    OnDevice(const Plan& plan, Device& device, std::size_t target)
        : target(target), code(plan, device) {}
    std::size_t target;
    GpuCode code;
    std::map<const Module*, LoadedModule> loaded_modules;
    std::map<const TensorRoles*, Instance> instances;
  };

  Shared(Plan loaded, LoadOptions given)
      : plan(std::move(loaded)),
        options(std::move(given)),
        modules(modules_of(plan)),
        cpu_code(plan, options.linked) {
    for (const Pipeline& pipeline : plan.pipelines) tensor_roles.emplace_back(pipeline);
  }

  [[nodiscard]] const TensorRoles& roles_of(std::size_t position) const {
    if (position >= plan.pipelines.size()) {
      fail(Status::bad_argument, plan.name, " has no pipeline number ", position);
    }
    return tensor_roles[position];
  }

  // The caller of the next three methods must hold `mutex`.
  Device& open_host() {
    if (!host) {
      const std::size_t chosen =
          choose_host_target(plan, options.make_emulator != nullptr, options.target);
      const Target& target = plan.targets[chosen];
      host = target.kind == Target::Kind::cpu ? std::make_unique<HostDevice>()
                                              : options.make_emulator(target);
      on_devices.try_emplace(host.get(), plan, *host, chosen);
    }
    return *host;
  }
  std::pair<Device* const, OnDevice>& on_device(DLDevice where) {
    where = canonical(where);
    if (where.device_type == kDLCPU) return *on_devices.find(&open_host());
    if (where.device_type != kDLCUDA) {
      fail(Status::bad_argument, plan.name, " cannot run on ", name_of(where), ".");
    }
    Device* gpu = &cuda_device(where.device_id);
    if (!on_devices.contains(gpu)) {
      const std::size_t chosen = choose_gpu_target(plan, gpu->info(), options.target);
      on_devices.try_emplace(gpu, plan, *gpu, chosen);
    }
    return *on_devices.find(gpu);
  }
  LoadedModule& module_in(OnDevice& there, const Module& module) const {
    Device& device = there.code.device();
    return there.loaded_modules.try_emplace(&module, module, device, &device == host.get())
        .first->second;
  }

  LoadedModule& module_on(const Module& module, DLDevice where) {
    const std::scoped_lock lock(mutex);
    return module_in(on_device(where).second, module);
  }

  Instance& instance(const TensorRoles& wanted, DLDevice where) {
    const std::scoped_lock lock(mutex);
    OnDevice& there = on_device(where).second;
    const auto found = there.instances.find(&wanted);
    return found == there.instances.end() ? add_instance(wanted, there) : found->second;
  }

  // The store may already hold this pipeline's weights, if they are constants or were given to
  // another pipeline of the module. Then the prepare phase runs now, as it does for a pipeline that
  // has no weights and prepares only tables.
  Instance& add_instance(const TensorRoles& wanted, OnDevice& there) {
    auto& [device, store, instances] =
        module_in(there, module_of(modules, &wanted - tensor_roles.data()));
    Instance& added =
        there.instances
            .try_emplace(&wanted, plan, wanted, there.target, there.code, cpu_code, store)
            .first->second;
    const auto prepares = [](const Variant& variant) { return !variant.prepared.empty(); };
    if (wanted.weights.empty() && std::ranges::none_of(wanted.pipeline.variants, prepares))
      return added;
    const std::scoped_lock lock(store.mutex);
    const OwnStream stream(device);  // The caller's stream may be captured.
    try {
      store.set_weights({}, stream.get());
      added.take_weights(stream.get());
      device.synchronize(stream.get());
    } catch (const Error&) {
      there.instances.erase(&wanted);  // So that the next call tries again.
      throw;
    }
    instances.push_back(&added);
    return added;
  }

  LoadedModule& module_outside_capture(const Module& module, DLDevice where, Stream stream) {
    LoadedModule& found = module_on(module, where);
    if (!found.device.is_capturing(stream)) return found;
    fail(Status::bad_argument, module.name(),
         ": weights and state cannot be changed or read while ",
         "the stream is captured. Do it before the capture.");
  }

  // Loads the code now, so that the prepare phase runs, and fails, when the weights are set.
  void expect_calls(const Module& module, std::optional<std::size_t> pipeline, DLDevice where) {
    for (const auto& entry : module.pipelines) {
      if (entry.first == pipeline.value_or(entry.first)) instance(tensor_roles[entry.first], where);
    }
  }

  const Plan plan;
  const LoadOptions options;
  const std::vector<Module> modules;
  std::vector<TensorRoles> tensor_roles;
  Mutex mutex;
  CpuCode cpu_code;
  std::unique_ptr<Device> host;
  std::map<Device*, OnDevice> on_devices;  // Declared last, since it refers to the members above.
};

std::int64_t typical_launches(const Plan& plan, std::size_t pipeline, std::size_t target) {
  std::vector<std::int64_t> dims;
  for (const Dim& dim : plan.pipelines.at(pipeline).signature.dims) dims.push_back(dim.typical);
  const Sizes sizes{dims, plan.targets.at(target).multiprocessors};
  for (const Variant& variant : plan.pipelines[pipeline].variants) {
    if (variant.target == target && sizes.hold(variant.guards)) {
      return count_launches(variant.steps, sizes);
    }
  }
  return 0;
}

Library::Library(Plan plan, LoadOptions options)
    : Library(std::make_shared<Shared>(std::move(plan), std::move(options))) {}

Library::Library(std::shared_ptr<Shared> shared)
    : shared_(std::move(shared)), state_(std::make_unique<HandleState>()) {}

Library::~Library() = default;

std::unique_ptr<Library> Library::fork() const {
  return std::unique_ptr<Library>(new Library(shared_));
}

const Plan& Library::plan() const { return shared_->plan; }

const std::vector<Module>& Library::modules() const { return shared_->modules; }

const Forecast& Booking::forecast() const { return sizing->forecast; }

void Library::run(const Call& call) {
  const TensorRoles& roles = shared_->roles_of(call.pipeline);
  const Arguments arguments(roles, call.tensors, Purpose::run);
  Instance& instance = shared_->instance(roles, arguments.device(call.device));
  instance.run(call, arguments, *instance.size_up(arguments), *state_);
}

Booking Library::book(const Call& call) {
  const TensorRoles& roles = shared_->roles_of(call.pipeline);
  const Arguments arguments(roles, call.tensors, Purpose::forecast);
  Instance& instance = shared_->instance(roles, arguments.device(call.device));
  return {&instance, instance.size_up(arguments)};
}

void Library::run(const Call& call, const Booking& booking) {
  const Arguments arguments(shared_->roles_of(call.pipeline), call.tensors, Purpose::run);
  booking.instance->run(call, arguments, *booking.sizing, *state_);
}

Forecast Library::forecast(const Call& call) { return book(call).forecast(); }

void Library::set_weights(std::size_t pipeline, std::span<const DLTensor* const> tensors,
                          DLDevice device, Stream stream) {
  const TensorRoles& roles = shared_->roles_of(pipeline);
  const Arguments arguments(roles, tensors, Purpose::set_weights);
  const DLDevice source = arguments.device(device);
  if (source.device_type != kDLCPU && name_of(source) != name_of(canonical(device))) {
    fail(Status::bad_argument, roles.pipeline.name, ": the weights are on ", name_of(source),
         ", but are to be used on ", name_of(device), ". Move them there, or to the CPU.");
  }
  const Module& module = module_of(modules(), pipeline);
  std::vector<std::int64_t> dims(count_weight_dims(roles.pipeline.signature));
  for (const std::uint32_t i : roles.weights) {
    const Held& held = module.held[module.pipelines.at(pipeline).at(i)];
    if (tensors[i] != nullptr || held.tensor->initial || !held.tensor->initial_key.empty())
      continue;
    fail(Status::bad_argument, roles.pipeline.name, ": ", held.label(), " is missing.");
  }
  arguments.solve(dims, 0);
  arguments.check_strides({dims});
  Weights weights;
  for (const std::uint32_t i : roles.weights) {
    if (tensors[i] == nullptr) continue;
    const std::size_t place = module.pipelines.at(pipeline).at(i);
    const Array& value = weights.values[place] = Array::of(*tensors[i]);
    const Tensor& declared = *module.held[place].tensor;
    if (declared.frozen_checksum.empty()) continue;
    Device& context = shared_->module_outside_capture(module, device, stream).device;
    check_not_frozen(module.held[place],
                     snapshot_from(context, value.data, value.shape, declared, stream));
  }
  shared_->expect_calls(module, pipeline, device);
  set_weights(module, weights, device, stream);
}

void Library::load_weights(const Module& module, const std::string& path, Loading loading,
                           DLDevice device, Stream stream) {
  shared_->expect_calls(module, loading.pipeline, device);
  {
    Store& store = shared_->module_on(module, device).store;
    const std::scoped_lock lock(store.mutex);
    loading.present = store.shapes();
  }
  const Checkpoint checkpoint = open_checkpoint(path, module.name());
  set_weights(module, read_weights(module, checkpoint, loading), device, stream);
}

void Library::set_weights(const Module& module, const Weights& weights, DLDevice device,
                          Stream stream) {
  auto& [context, store, instances] = shared_->module_outside_capture(module, device, stream);
  const std::scoped_lock lock(store.mutex);
  std::ranges::for_each(instances, &Instance::forget_weights);
  store.set_weights(weights, stream);
  state_->in(store).set(weights, stream);
  context.synchronize(stream);
  for (Instance* instance : instances) instance->take_weights(stream);
}

void Library::set_state(const Module& module, const Weights& state, DLDevice device,
                        Stream stream) {
  Store& store = shared_->module_outside_capture(module, device, stream).store;
  ModuleState& own = state_->in(store);
  const std::shared_lock weights(store.mutex);
  const std::scoped_lock turn(own.mutex);
  own.set(state, stream);
  store.device().synchronize(stream);
}

void Library::copy_state(Library& other, DLDevice device, Stream stream) {
  if (other.shared_ != shared_) {
    fail(Status::bad_argument, plan().name, ": the two handles were opened separately. ",
         "State can be copied only between a handle and its forks.");
  }
  for (const Module& module : modules()) {
    if (!module.has_state() || &other == this) continue;
    Store& store = shared_->module_outside_capture(module, device, stream).store;
    ModuleState& to = state_->in(store);
    ModuleState& from = other.state_->in(store);
    const std::shared_lock weights(store.mutex);
    const std::scoped_lock turns(to.mutex, from.mutex);
    to.copy_from(from, stream);
    store.device().synchronize(stream);
  }
}

Weights Library::state(const Module& module, DLDevice device, Stream stream) {
  Store& store = shared_->module_outside_capture(module, device, stream).store;
  ModuleState& own = state_->in(store);
  const std::shared_lock weights(store.mutex);
  const std::scoped_lock turn(own.mutex);
  return own.read(stream);
}

void Library::check(DLDevice device, Stream stream) {
  this->device(device).synchronize(stream);
  const std::scoped_lock lock(shared_->mutex);
  for (const auto& [pipeline, instance] : shared_->on_device(device).second.instances) {
    instance.report_deferred();
  }
}

Device& Library::device(DLDevice device) {
  const std::scoped_lock lock(shared_->mutex);
  return *shared_->on_device(device).first;
}

std::size_t Library::target(DLDevice device) {
  const std::scoped_lock lock(shared_->mutex);
  return shared_->on_device(device).second.target;
}

}  // namespace tw::runtime
