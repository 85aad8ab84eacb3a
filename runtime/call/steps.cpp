#include "runtime/call/steps.h"

#include <algorithm>
#include <atomic>
#include <limits>

#include "runtime/call/parameters.h"
#include "runtime/error.h"
#include "runtime/profile/profile.h"

namespace tw::runtime {
namespace {

constexpr std::int64_t kMaxBlocks = std::numeric_limits<std::int32_t>::max();

std::int64_t buffer_bytes(const Buffer& buffer, const Frame& frame) {
  switch (buffer.home) {
    case Buffer::Home::workspace: return frame.sizes.of(frame.variant->workspace[buffer.position]);
    case Buffer::Home::prepared: return frame.sizes.of(frame.variant->prepared[buffer.position]);
    case Buffer::Home::tensor: break;
  }
  return bytes_of(frame.signature->tensors[buffer.position], frame.sizes);
}

std::vector<Region> regions_of(const KernelLaunch& launch, const Frame& frame) {
  std::vector<Region> regions;
  for_each_buffer(launch, [&](std::uint32_t i) {
    const Buffer& buffer = frame.variant->buffers[i];
    regions.push_back({buffer.name, frame.buffers[i], buffer_bytes(buffer, frame),
                       is_from_weights(*frame.signature, buffer)});
  });
  return regions;
}

// Starts the GPU and CPU kernels of one call.
class Launcher {
 public:
  Launcher(Device& device, const Frame& frame) : frame_(frame), parameters_(device, frame) {}

  void launch(const KernelLaunch& launch, const LoadedKernel& kernel) {
    const std::uint32_t blocks = count_blocks(launch, frame_.sizes);
    if (blocks == 0) return;
    if (const CheckedKernel* checked = kernel.as_checked()) {
      checked->launch_within(regions_of(launch, frame_), blocks, parameters_.of(launch));
    } else {
      kernel.launch(blocks, parameters_.of(launch), frame_.stream);
    }
  }

  void call(const CpuCall& call, CpuEntry entry) {
    if (call.is_undo ? !met_bad_index_ : met_bad_index_ && updates_an_input(call)) return;
    const CpuResult result = run_cpu_kernel(entry, parameters_.of(call));
    if (result.error != nullptr) {
      fail(Status::device_error, "cannot run ", call.entries.front().symbol, ": ", result.error);
    }
    if (result.failure != 0 && call.flag) {
      std::atomic_ref(frame_.flags[call.flag->flag]).store(result.failure);
      met_bad_index_ = true;
    }
  }

 private:
  // The buffers that a kernel writes come last.
  [[nodiscard]] bool updates_an_input(const CpuCall& call) const {
    if (call.buffers.empty()) return false;
    const Buffer& written = frame_.variant->buffers[call.buffers.back().buffer];
    return written.home == Buffer::Home::tensor &&
           frame_.signature->tensors[written.position].role == Tensor::Role::updated;
  }

  const Frame& frame_;
  Parameters parameters_;
  bool met_bad_index_ = false;
};

// Calls `run(i)` for each step that is no Repeat, in the order of execution.
void walk(const std::vector<Step>& steps, Frame& frame, const auto& run) {
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const auto* repeat = std::get_if<Repeat>(&steps[i]);
    if (repeat == nullptr) {
      run(i);
      continue;
    }
    const std::int64_t count = frame.sizes.of(repeat->count);
    for (frame.sizes.iteration = 0; frame.sizes.iteration < count; ++frame.sizes.iteration) {
      for (std::size_t offset = 1; offset <= repeat->steps; ++offset) run(i + offset);
      if (frame.buffers.empty()) continue;  // Steps are only being counted.
      for (const auto& [a, b] : repeat->swaps) std::swap(frame.buffers[a], frame.buffers[b]);
    }
    frame.sizes.iteration = 0;
    i += repeat->steps;
  }
}

}  // namespace

CpuCode::CpuCode(const Plan& plan, std::span<const tw_symbol> linked) : plan_(plan) {
  for (const auto& [name, address] : linked) linked_[name] = reinterpret_cast<CpuEntry>(address);
}

CpuEntry CpuCode::find(const CpuCall& call) {
  const auto entry = std::ranges::find_if(
      call.entries, [](const CpuCall::Entry& each) { return each.level <= cpu_level(); });
  if (entry == call.entries.end()) {
    fail(Status::no_device, plan_.name, " needs a CPU with ", name_of(call.entries.back().level),
         ", but this one has ", name_of(cpu_level()), ". Rebuild it for this machine.");
  }
  if (const auto found = linked_.find(entry->symbol); found != linked_.end()) return found->second;
  const SharedObject& code =
      loaded_.try_emplace(call.image, plan_.images[call.image]).first->second;
  return reinterpret_cast<CpuEntry>(code.symbol(entry->symbol));
}

const LoadedKernel& GpuCode::find(const KernelLaunch& launch) {
  std::unique_ptr<LoadedKernel>& kernel =
      loaded_[{launch.image, launch.symbol, launch.threads, launch.shared_bytes, launch.cluster,
               launch.is_dependent_launch}];
  if (!kernel) kernel = device_.load(plan_.images[launch.image], launch);
  return *kernel;
}

LoadedSteps::LoadedSteps(const std::vector<Step>& steps, GpuCode& gpu_code, CpuCode& cpu_code)
    : steps_(steps), device_(gpu_code.device()), code_(steps.size()) {
  for (std::size_t i = 0; i < steps.size(); ++i) {
    if (const auto* launch = std::get_if<KernelLaunch>(&steps[i])) {
      code_[i].kernel = &gpu_code.find(*launch);
    } else if (const auto* call = std::get_if<CpuCall>(&steps[i])) {
      code_[i].entry = cpu_code.find(*call);
    }
  }
}

void LoadedSteps::run(Frame frame) const {
  Launcher launcher(device_, frame);
  const auto start = [&](std::size_t i) {
    if (const auto* launch = std::get_if<KernelLaunch>(&steps_[i])) {
      launcher.launch(*launch, *code_[i].kernel);
    } else {
      launcher.call(std::get<CpuCall>(steps_[i]), code_[i].entry);
    }
  };
  const auto start_timed = [&](std::size_t i) {
    Profile::time({steps_[i], code_[i].kernel, frame.sizes, device_, frame.stream},
                  [&] { start(i); });
  };
  Profile::any_is_on() ? walk(steps_, frame, start_timed) : walk(steps_, frame, start);
}

void LoadedSteps::run_some(const Frame& frame, std::size_t first, std::size_t count) const {
  Launcher launcher(device_, frame);
  for (std::size_t i = first; i < first + count; ++i) {
    launcher.launch(std::get<KernelLaunch>(steps_[i]), *code_[i].kernel);
  }
}

bool LoadedSteps::has_a_repeat() const {
  return std::ranges::any_of(steps_, [](auto& it) { return std::holds_alternative<Repeat>(it); });
}

std::vector<Launch> LoadedSteps::launches(const Sizes* sizes, std::size_t buffers) const {
  // Each buffer gets a stand-in address that points to its own number, so after the swaps an
  // address tells which buffer it came from.
  std::vector<std::uint32_t> numbers(buffers);
  std::vector<void*> addresses(buffers);
  for (std::uint32_t i = 0; i < buffers; ++i) addresses[i] = &(numbers[i] = i);
  Frame frame{sizes == nullptr ? Sizes{} : *sizes, addresses};
  std::vector<Launch> launches;
  walk(steps_, frame, [&](std::size_t i) {
    const auto& step = std::get<KernelLaunch>(steps_[i]);
    if (sizes != nullptr && count_blocks(step, frame.sizes) == 0) return;
    Launch launch{&step, code_[i].kernel, frame.sizes.iteration};
    for_each_buffer(step, [&](std::uint32_t buffer) {
      launch.buffers.push_back({buffer, *static_cast<std::uint32_t*>(addresses[buffer])});
    });
    launches.push_back(std::move(launch));
  });
  return launches;
}

std::uint32_t count_blocks(const KernelLaunch& launch, const Sizes& sizes) {
  const std::int64_t blocks = sizes.of(launch.blocks);
  if (blocks > kMaxBlocks) {
    fail(Status::bad_argument, "at these sizes kernel ", launch.symbol, " has ", blocks,
         " blocks, but a GPU allows ", kMaxBlocks, ". Schedule it with larger tiles.");
  }
  return static_cast<std::uint32_t>(std::max<std::int64_t>(blocks, 0));
}

std::int64_t count_launches(const std::vector<Step>& steps, const Sizes& sizes) {
  Frame frame{sizes};
  std::int64_t count = 0;
  walk(steps, frame, [&](std::size_t i) {
    const auto* launch = std::get_if<KernelLaunch>(&steps[i]);
    if (launch == nullptr || frame.sizes.of(launch->blocks) > 0) ++count;
  });
  return count;
}

}  // namespace tw::runtime
