#include "generators/driver/test_bench.h"

#include <algorithm>
#include <cmath>

#include "autoscheduler/stopwatch.h"
#include "generators/emulator/device.h"
#include "generators/library/sizes.h"
#include "runtime/arguments.h"
#include "runtime/cuda_device.h"

namespace tw::driver {
namespace {

constexpr std::size_t kMostSets = 32;
constexpr std::size_t kScratchBytes = std::size_t{128} << 20;
constexpr double kBatchSeconds = 1.5e-3;
// With the fills before them, these must fit the driver's queue of about a thousand launches.
constexpr double kMostCallsInABatch = 64;
constexpr double kMostFills = 400;

runtime::Device& device_for(bool on_gpu) {
  static runtime::HostDevice host;
  return on_gpu ? runtime::cuda_device(0) : host;
}

ir::HostTensor room_for(const ir::Definition& output, const ir::Sizes& sizes) {
  std::vector<std::int64_t> shape;
  shape.reserve(output.axes.size());
  for (const ir::Symbol& axis : output.axes) shape.push_back(ir::evaluate(axis.extent(), sizes));
  return ir::HostTensor::zeros(output.values.front()->type, shape, output.storage_order);
}

std::size_t sets_to_outgrow(std::size_t cache_bytes, const std::vector<ir::HostTensor>& tensors) {
  std::size_t bytes = 1;
  for (const ir::HostTensor& tensor : tensors) bytes += bytes_in(tensor);
  return std::min(kMostSets, 4 * cache_bytes / bytes + 1);
}

}  // namespace

TestBench::TestBench(const ir::Program& program, const sched::Target& target)
    : on_gpu_(target.is_gpu() && !target.emulated),
      device_(device_for(on_gpu_)),
      data_(program, program.typical_sizes),
      tensors_(data_.inputs()),
      has_weights_(std::ranges::any_of(program.inputs, &ir::InputTensor::is_weight)),
      stream_(device_.create_stream()),
      timer_(device_.create_timer()) {
  for (const ir::Output& output : program.outputs) {
    if (output.update) {
      results_.push_back(ir::find_input(program, output.update->input) - program.inputs.data());
    } else {
      results_.push_back(tensors_.size());
      tensors_.push_back(
          room_for(*ir::find_definition(program, output.func), program.typical_sizes));
    }
  }
  for (const ir::ScalarParameter& scalar : program.scalars) {
    const ir::Constant& value = data_.scalars().at(scalar.name);
    scalars_.push_back({value.real, value.integer});
  }
  const std::size_t sets = on_gpu_ ? sets_to_outgrow(device_.info().l2_bytes, tensors_) : 1;
  while (sets_.size() < sets) sets_.push_back(make_set());
  if (on_gpu_) {
    scratch_ = device_.allocate(kScratchBytes);
    device_.fill(scratch_.get(), 0, kScratchBytes, stream_);
    device_.fill(scratch_.get(), 0, kScratchBytes, stream_);
    timer_->start(stream_);
    device_.fill(scratch_.get(), 0, kScratchBytes, stream_);
    timer_->stop(stream_);
    seconds_per_fill_ = timer_->seconds();
  }
}

TestBench::~TestBench() { device_.destroy_stream(stream_); }

TestBench::ArgumentSet TestBench::make_set() {
  ArgumentSet set;
  for (ir::HostTensor& tensor : tensors_) {
    const std::size_t position = set.tensors.size();
    void* address = set.memory.emplace_back(device_.allocate(bytes_in(tensor))).get();
    if (position < data_.inputs().size()) {
      device_.copy(address, tensor.data, bytes_in(tensor), stream_);
    }
    set.tensors.push_back({.data = address,
                           .device = {on_gpu_ ? kDLCUDA : kDLCPU, 0},
                           .ndim = static_cast<int>(tensor.shape.size()),
                           .dtype = runtime::to_dlpack(library::to_runtime(tensor.type)),
                           .shape = tensor.shape.data(),
                           .strides = tensor.strides.data()});
  }
  for (const DLTensor& tensor : set.tensors) set.pointers.push_back(&tensor);
  return set;
}

runtime::Call TestBench::call_on(std::size_t set, const Contender& contender) const {
  return {.tensors = sets_[set].pointers,
          .scalars = scalars_,
          .device = {on_gpu_ ? kDLCUDA : kDLCPU, 0},
          .stream = stream_,
          .workspace = contender.workspace.get(),
          .workspace_bytes = contender.workspace_bytes,
          .defer_index_errors = true};
}

TestBench::Contender TestBench::load(const runtime::Plan& plan) {
  Contender contender;
  const runtime::Call call = call_on(0, contender);
  while (contender.libraries.size() < (has_weights_ ? sets_.size() : 1)) {
    auto& library = contender.libraries.emplace_back(std::make_unique<runtime::Library>(
        plan, runtime::LoadOptions{.make_emulator = emulator::make_device}));
    if (has_weights_) library->set_weights(0, call.tensors, call.device, stream_);
  }
  contender.workspace_bytes = contender.libraries.front()->forecast(call).workspace_bytes;
  contender.workspace = device_.allocate(contender.workspace_bytes);
  return contender;
}

std::optional<std::string> TestBench::fault_in(const Contender& contender) {
  const ArgumentSet& set = sets_.front();
  const std::size_t inputs = data_.inputs().size();
  for (const std::size_t result : results_) {
    const ir::HostTensor& tensor = tensors_[result];
    if (result < inputs) {
      device_.copy(set.tensors[result].data, tensor.data, bytes_in(tensor), stream_);
    } else {
      device_.fill(set.tensors[result].data, kPoison, bytes_in(tensor), stream_);
    }
  }
  device_.fill(contender.workspace.get(), kPoison, contender.workspace_bytes, stream_);
  const runtime::Call call = call_on(0, contender);
  contender.libraries.front()->run(call);
  contender.libraries.front()->check(call.device, stream_);

  for (std::size_t output = 0; output < results_.size(); ++output) {
    const std::size_t result = results_[output];
    ir::HostTensor got = tensors_[result];
    std::vector<std::byte> updated(result < inputs ? bytes_in(got) : 0);
    if (result < inputs) got.data = updated.data();  // The input must stay as it was drawn.
    device_.copy(got.data, set.tensors[result].data, bytes_in(got), stream_);
    device_.synchronize(stream_);
    if (auto fault = data_.fault_in(output, got)) return fault;
  }
  return std::nullopt;
}

void TestBench::enqueue(const Contender& contender) {
  next_set_ = (next_set_ + 1) % sets_.size();
  contender.libraries[next_set_ % contender.libraries.size()]->run(call_on(next_set_, contender));
}

void TestBench::keep_device_busy(double seconds) {
  const int fills = static_cast<int>(std::min(kMostFills, seconds / seconds_per_fill_ + 1));
  for (int n = 0; n < fills; ++n) device_.fill(scratch_.get(), 0, kScratchBytes, stream_);
}

// The host may take longer to launch a kernel than the GPU takes to run it. So the GPU is kept busy
// until the whole batch is in its queue, and the timer sees the calls back to back.
double TestBench::time(const Contender& contender, Batch& batch) {
  if (on_gpu_) keep_device_busy(1.5 * batch.seconds_to_enqueue);
  const autoscheduler::Stopwatch host;
  if (on_gpu_) enqueue(contender);  // This one pays for what the fills left in the cache.
  timer_->start(stream_);
  for (int n = 0; n < batch.calls; ++n) enqueue(contender);
  timer_->stop(stream_);
  batch.seconds_to_enqueue = host.seconds();
  return timer_->seconds() / batch.calls;
}

// Loads the code of every library, and sizes a batch.
TestBench::Batch TestBench::warm_up(const Contender& contender) {
  for (std::size_t n = 0; n < contender.libraries.size(); ++n) enqueue(contender);
  Batch single;
  double seconds = time(contender, single);
  if (on_gpu_) seconds = time(contender, single);  // Now with a head start.
  const double calls = std::min(kMostCallsInABatch, std::ceil(kBatchSeconds / (seconds + 1e-9)));
  return {static_cast<int>(calls), calls * single.seconds_to_enqueue};
}

std::vector<double> TestBench::seconds_per_call(const std::vector<Contender>& contenders,
                                                int rounds) {
  if (rounds == 0) return {};
  std::vector<Batch> batches;
  batches.reserve(contenders.size());
  for (const Contender& contender : contenders) batches.push_back(warm_up(contender));
  std::vector<std::vector<double>> times(contenders.size());
  for (int round = 0; round < rounds; ++round) {
    for (std::size_t n = 0; n < contenders.size(); ++n) {
      times[n].push_back(time(contenders[n], batches[n]));
    }
  }
  std::vector<double> medians;
  for (std::vector<double>& seen : times) {
    std::ranges::sort(seen);
    medians.push_back(seen[seen.size() / 2]);
  }
  return medians;
}

}  // namespace tw::driver
