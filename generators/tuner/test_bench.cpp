#include "generators/tuner/test_bench.h"

#include <algorithm>
#include <array>
#include <thread>
#include <utility>

#include "autoscheduler/search/race.h"
#include "autoscheduler/search/stopwatch.h"
#include "generators/emulator/device.h"
#include "generators/library/sizes.h"
#include "runtime/call/arguments.h"
#include "runtime/cuda/device.h"

namespace tw::tuner {
namespace {

constexpr std::size_t kMostSets = 32;
constexpr std::size_t kScratchBytes = std::size_t{128} << 20;
constexpr std::size_t kGuardBytes = 4096;
constexpr int kScreeningBatches = 3;
constexpr double kScreeningSeconds = 0.1;
constexpr double kRestForWork = 1.5;
constexpr double kBatchSeconds = 1.5e-3;
// A batch's calls and the fills queued before them must together fit in the NVIDIA driver's queue,
// which holds about a thousand launches.
constexpr double kMostCallsInABatch = 64;
constexpr double kMostFills = 400;

runtime::Device& device_for(bool on_gpu) {
  static runtime::HostDevice host;
  return on_gpu ? runtime::cuda_device(0) : host;
}

ir::HostTensor layout_of(const ir::Definition& output, const ir::Sizes& sizes) {
  ir::HostTensor tensor{.type = output.values.front()->type};
  for (const ir::Symbol& axis : output.axes) {
    tensor.shape.push_back(ir::evaluate(axis.extent(), sizes));
  }
  tensor.strides.resize(tensor.shape.size());
  std::int64_t stride = 1;
  for (std::size_t place = tensor.shape.size(); place-- > 0;) {
    const std::size_t d = output.storage_order.empty() ? place : output.storage_order[place];
    tensor.strides[d] = std::exchange(stride, stride * tensor.shape[d]);
  }
  return tensor;
}

// The bytes to allocate for a buffer with a guard on each side, rounded up so that the next buffer
// is aligned.
std::size_t guarded(std::size_t bytes) { return (bytes / kGuardBytes + 3) * kGuardBytes; }

void* inside_guards(void* room) { return static_cast<std::byte*>(room) + kGuardBytes; }

}  // namespace

TestBench::TestBench(TrialData& data, const sched::Target& target)
    : on_gpu_(target.is_gpu() && !target.emulated),
      device_(device_for(on_gpu_)),
      data_(data),
      tensors_(data_.inputs()),
      has_weights_(std::ranges::any_of(data.program().inputs, &ir::InputTensor::is_weight)),
      stream_(device_.create_stream()),
      timer_(device_.create_timer()) {
  const ir::Program& program = data.program();
  std::size_t largest_result = 1;
  for (const ir::Output& output : program.outputs) {
    if (output.update) {
      results_.push_back(ir::find_input(program, output.update->input) - program.inputs.data());
    } else {
      results_.push_back(tensors_.size());
      tensors_.push_back(
          layout_of(*ir::find_definition(program, output.func), program.typical_sizes));
    }
    largest_result = std::max(largest_result, bytes_in(tensors_[results_.back()]));
  }
  for (const ir::ScalarParameter& scalar : program.scalars) {
    const ir::Constant& value = data_.scalars().at(scalar.name);
    scalars_.push_back({value.real, value.integer});
  }
  download_ = device_.allocate(largest_result, runtime::Device::Memory::mapped);

  std::size_t set_bytes = 0;
  for (const ir::HostTensor& tensor : tensors_) set_bytes += guarded(bytes_in(tensor));
  const std::size_t to_outgrow_cache = 4 * device_.info().l2_bytes / set_bytes + 1;
  const std::size_t sets = on_gpu_ ? std::min(kMostSets, to_outgrow_cache) : 1;
  memory_ = device_.allocate(sets * set_bytes);
  device_.fill(memory_.get(), kPoison, sets * set_bytes, stream_);
  while (sets_.size() < sets) {
    sets_.push_back(make_set(static_cast<std::byte*>(memory_.get()) + sets_.size() * set_bytes));
  }
  if (on_gpu_) measure_a_fill();
}

TestBench::~TestBench() { device_.destroy_stream(stream_); }

void TestBench::measure_a_fill() {
  scratch_ = device_.allocate(kScratchBytes);
  device_.fill(scratch_.get(), 0, kScratchBytes, stream_);
  device_.fill(scratch_.get(), 0, kScratchBytes, stream_);
  timer_->start(stream_);
  device_.fill(scratch_.get(), 0, kScratchBytes, stream_);
  timer_->stop(stream_);
  seconds_per_fill_ = timer_->seconds();
}

TestBench::ArgumentSet TestBench::make_set(std::byte* memory) {
  ArgumentSet set;
  for (ir::HostTensor& tensor : tensors_) {
    set.tensors.push_back({.data = inside_guards(memory),
                           .device = {on_gpu_ ? kDLCUDA : kDLCPU, 0},
                           .ndim = static_cast<int>(tensor.shape.size()),
                           .dtype = runtime::to_dlpack(library::to_runtime(tensor.type)),
                           .shape = tensor.shape.data(),
                           .strides = tensor.strides.data()});
    memory += guarded(bytes_in(tensor));
  }
  for (const DLTensor& tensor : set.tensors) set.pointers.push_back(&tensor);
  restore_inputs(set);
  return set;
}

// Resets the inputs. Each input repeats a short random pattern, so only one period is copied from
// the host, and the rest is made by doubling on the device.
void TestBench::restore_inputs(const ArgumentSet& set) {
  for (std::size_t n = 0; n < data_.inputs().size(); ++n) {
    const ir::HostTensor& input = data_.inputs()[n];
    auto* to = static_cast<std::byte*>(set.tensors[n].data);
    const std::size_t bytes = bytes_in(input);
    std::size_t done = period_of(input);
    device_.copy(to, input.data, done, stream_);
    for (; done < bytes; done *= 2)
      device_.copy(to + done, to, std::min(done, bytes - done), stream_);
  }
}

runtime::Call TestBench::call_on(std::size_t set, const Contender& contender) const {
  return {.tensors = sets_[set].pointers,
          .scalars = scalars_,
          .device = {on_gpu_ ? kDLCUDA : kDLCPU, 0},
          .stream = stream_,
          .workspace = contender.workspace ? inside_guards(contender.workspace.get()) : nullptr,
          .workspace_bytes = contender.workspace_bytes,
          .defer_index_errors = true};
}

TestBench::Contender TestBench::load(const runtime::Plan& plan) {
  Contender contender;
  const runtime::Call call = call_on(0, contender);
  restore_inputs(sets_.front());
  while (contender.libraries.size() < (has_weights_ ? sets_.size() : 1)) {
    auto& library = contender.libraries.emplace_back(std::make_unique<runtime::Library>(
        plan, runtime::LoadOptions{.make_emulator = emulator::make_device}));
    if (has_weights_) library->set_weights(0, call.tensors, call.device, stream_);
  }
  contender.workspace_bytes = contender.libraries.front()->forecast(call).workspace_bytes;
  contender.workspace = device_.allocate(guarded(contender.workspace_bytes));
  return contender;
}

bool TestBench::has_guards(void* buffer, std::size_t bytes) {
  std::array<std::uint8_t, 2 * kGuardBytes> guards{};
  const auto* first = static_cast<const std::byte*>(buffer);
  device_.copy(guards.data(), first - kGuardBytes, kGuardBytes, stream_);
  device_.copy(guards.data() + kGuardBytes, first + bytes, kGuardBytes, stream_);
  device_.synchronize(stream_);
  return std::ranges::all_of(guards, [](std::uint8_t byte) { return byte == kPoison; });
}

std::optional<std::string> TestBench::stray_write_of(const Contender& contender) {
  const ir::Program& program = data_.program();
  for (std::size_t n = 0; n < tensors_.size(); ++n) {
    if (has_guards(sets_.front().tensors[n].data, bytes_in(tensors_[n]))) continue;
    const auto output = std::ranges::find(results_, n) - results_.begin();
    return "it wrote outside " +
           (n < program.inputs.size() ? program.inputs[n].name : program.outputs[output].func);
  }
  if (has_guards(inside_guards(contender.workspace.get()), contender.workspace_bytes)) return {};
  return "it wrote outside its workspace";
}

void TestBench::run_once(const Contender& contender) {
  const ArgumentSet& set = sets_.front();
  restore_inputs(set);
  for (std::size_t n = data_.inputs().size(); n < tensors_.size(); ++n) {
    device_.fill(set.tensors[n].data, kPoison, bytes_in(tensors_[n]), stream_);
  }
  device_.fill(contender.workspace.get(), kPoison, guarded(contender.workspace_bytes), stream_);
  const runtime::Call call = call_on(0, contender);
  contender.libraries.front()->run(call);
  contender.libraries.front()->check(call.device, stream_);
}

ir::HostTensor TestBench::download(std::size_t output, void* to) {
  ir::HostTensor got = tensors_[results_[output]];
  got.data = static_cast<std::byte*>(to);
  device_.copy(to, sets_.front().tensors[results_[output]].data, bytes_in(got), stream_);
  device_.synchronize(stream_);
  return got;
}

std::vector<ir::HostTensor> TestBench::outputs_of(const Contender& contender) {
  run_once(contender);
  std::vector<ir::HostTensor> outputs;
  for (const std::size_t result : results_) {
    const ir::HostTensor room =
        ir::HostTensor::zeros(tensors_[result].type, tensors_[result].shape);
    outputs.push_back(download(outputs.size(), room.data));
    outputs.back().owner = room.owner;
  }
  return outputs;
}

std::optional<std::string> TestBench::fault_in(const Contender& contender) {
  run_once(contender);
  if (auto fault = stray_write_of(contender)) return fault;
  for (std::size_t output = 0; output < results_.size(); ++output) {
    if (auto fault = data_.fault_in(output, download(output, download_.get()))) return fault;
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
  // An untimed call absorbs the cost of evicting what the fills left in the cache.
  if (on_gpu_) enqueue(contender);
  timer_->start(stream_);
  for (int n = 0; n < batch.calls; ++n) enqueue(contender);
  timer_->stop(stream_);
  batch.seconds_to_enqueue = host.seconds();
  return timer_->seconds() / batch.calls;
}

// Runs each library once to load its code, and chooses how many calls make a batch.
TestBench::Batch TestBench::warm_up(const Contender& contender) {
  for (std::size_t n = 0; on_gpu_ && n < contender.libraries.size(); ++n) enqueue(contender);
  Batch single;
  double seconds = time(contender, single);
  // Time again, now that the enqueue time is known and can be hidden.
  if (on_gpu_) seconds = time(contender, single);
  const double calls = std::min(kMostCallsInABatch, std::ceil(kBatchSeconds / (seconds + 1e-9)));
  return {static_cast<int>(calls), calls * single.seconds_to_enqueue, seconds};
}

// Any disturbance makes a batch slower, so the shortest time is the best estimate.
double TestBench::screen(const Contender& contender, double hopeless) {
  const autoscheduler::Stopwatch watch;
  Batch batch = warm_up(contender);
  double least = batch.calls == 1 ? batch.seconds_per_call : time(contender, batch);
  for (int n = 1; n < kScreeningBatches; ++n) {
    if (least > hopeless || watch.seconds() > kScreeningSeconds) break;
    least = std::min(least, time(contender, batch));
  }
  return least;
}

std::vector<double> TestBench::race(const std::vector<Contender>& contenders, double seconds) {
  const autoscheduler::Stopwatch watch;
  std::vector<Batch> batches;
  for (const Contender& contender : contenders) batches.push_back(warm_up(contender));
  // The GPU rests after each batch. A second of short kernels with no rest takes a card to its
  // power limit. There the kernels run about 10% slower than in a real model or a benchmark, and
  // rank differently.
  const auto time_and_rest = [&](std::size_t n) {
    const autoscheduler::Stopwatch busy;
    const double seconds_per_call = time(contenders[n], batches[n]);
    if (on_gpu_ && batches[n].calls > 1) {
      std::this_thread::sleep_for(std::chrono::duration<double>(kRestForWork * busy.seconds()));
    }
    return seconds_per_call;
  };
  return autoscheduler::race(contenders.size(), time_and_rest, seconds - watch.seconds());
}

}  // namespace tw::tuner
