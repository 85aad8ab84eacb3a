#include "generators/command/profile.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <deque>
#include <random>

#include "dsl/ir/number.h"
#include "generators/driver/machine.h"
#include "generators/driver/status_line.h"
#include "generators/emulator/device.h"
#include "generators/host/files.h"
#include "generators/host/system.h"
#include "runtime/call/arguments.h"
#include "runtime/cuda/device.h"
#include "runtime/library.h"
#include "runtime/plan/blob.h"
#include "runtime/profile/profile_text.h"

namespace tw::command {
namespace {

namespace fs = std::filesystem;
using Role = runtime::Tensor::Role;

constexpr int kUsualCalls = 20;
constexpr std::size_t kPeriod = 100'003;  // A large tensor repeats this many random elements.

// Makes a tensor's contents. Integers are 0, the only index that is always valid. Weight matrices
// are scaled by 1 / sqrt(fan-in) so that a deep model's values stay finite. One-dimensional tensors
// are positive, since they may be the variances of a batch norm.
std::vector<std::byte> random_bytes(const runtime::Tensor& spec, const DLTensor& tensor) {
  std::vector<std::byte> bytes(runtime::bytes_of(tensor));
  const Type type = ir::parse_type(runtime::name_of(spec.type));
  const std::size_t width = ir::bytes_of(type);
  if (bytes.empty() || !ir::is_float(type)) return bytes;
  const bool is_matrix = spec.role == Role::weight && tensor.ndim > 1;
  const std::size_t row = is_matrix ? bytes.size() / width / tensor.shape[0] : 1;
  const double highest = 1 / std::sqrt(static_cast<double>(row));
  std::uniform_real_distribution values(tensor.ndim > 1 ? -highest : 0.5, highest);
  std::mt19937_64 random(bytes.size());
  const std::size_t period = std::min(bytes.size(), kPeriod * width);
  for (std::size_t at = 0; at < period; at += width) {
    ir::store_real(type, &bytes[at], values(random));
  }
  for (std::size_t at = period; at < bytes.size(); at += period) {
    std::copy_n(bytes.data(), std::min(period, bytes.size() - at), &bytes[at]);
  }
  return bytes;
}

std::vector<std::int64_t> typical_dims(const runtime::Signature& signature) {
  std::vector<std::int64_t> dims;
  for (const runtime::Dim& dim : signature.dims) dims.push_back(dim.typical);
  return dims;
}

double bytes_of_tensors(const runtime::Signature& signature) {
  const std::vector<std::int64_t> dims = typical_dims(signature);
  const runtime::Sizes sizes{dims};
  double total = 0;
  for (const runtime::Tensor& spec : signature.tensors) {
    double bytes = ir::bytes_of(ir::parse_type(runtime::name_of(spec.type)));
    for (const std::int64_t extent : sizes.of(spec.shape)) bytes *= static_cast<double>(extent);
    total += bytes;
  }
  return total;
}

// Random arguments for one pipeline at its typical sizes, allocated on `device`.
class RandomArguments {
 public:
  RandomArguments(const runtime::Signature& signature, runtime::Device& device, DLDevice where)
      : scalars(signature.scalars.size(), {.real = 1}) {
    const std::vector<std::int64_t> dims = typical_dims(signature);
    const runtime::Sizes sizes{dims};
    for (const runtime::Tensor& spec : signature.tensors) {
      Held& held = held_.emplace_back(Held{sizes.of(spec.shape), sizes.of(spec.strides)});
      held.tensor = {.device = where,
                     .ndim = static_cast<int>(held.shape.size()),
                     .dtype = runtime::to_dlpack(spec.type),
                     .shape = held.shape.data(),
                     .strides = held.strides.data()};
      const std::vector<std::byte> bytes = random_bytes(spec, held.tensor);
      held.memory = device.allocate(bytes.size());
      held.tensor.data = held.memory.get();
      device.copy(held.tensor.data, bytes.data(), bytes.size(), nullptr);
      device.synchronize(nullptr);
      tensors.push_back(&held.tensor);
    }
  }

  std::vector<const DLTensor*> tensors;
  std::vector<runtime::ScalarValue> scalars;

 private:
  struct Held {
    std::vector<std::int64_t> shape;
    std::vector<std::int64_t> strides;
    runtime::Device::Allocation memory;
    DLTensor tensor{.device = {kDLCPU, 0}};
  };
  std::deque<Held> held_;
};

bool is_on_gpu(const runtime::Target& target) {
  return target.kind == runtime::Target::Kind::cubin || target.kind == runtime::Target::Kind::ptx;
}

// Profiles `calls` calls of each pipeline. Uses the GPU if the machine has one and the plan has GPU
// code, and otherwise the CPU.
void run(const runtime::Plan& plan, const std::string& target, int calls,
         runtime::Profile& profile) {
  const auto has = [&](bool on_gpu) {
    return std::ranges::any_of(plan.targets, [&](const runtime::Target& each) {
      return is_on_gpu(each) == on_gpu && (target.empty() || target == each.name);
    });
  };
  const bool on_gpu = has(true) && (runtime::cuda_device_count() > 0 || !has(false));
  const DLDevice where{on_gpu ? kDLCUDA : kDLCPU, 0};
  runtime::Library library(plan, {.make_emulator = emulator::make_device, .target = target});
  const bool is_emulated =
      plan.targets[library.target(where)].kind == runtime::Target::Kind::emulated;
  if (calls == 0) calls = is_emulated ? 1 : kUsualCalls;
  for (std::size_t n = 0; n < plan.pipelines.size(); ++n) {
    const runtime::Signature& signature = plan.pipelines[n].signature;
    if (!on_gpu) driver::require_memory(plan.pipelines[n].name, bytes_of_tensors(signature));
    const RandomArguments arguments(signature, library.device(where), where);
    if (std::ranges::count(signature.tensors, Role::weight, &runtime::Tensor::role) > 0) {
      library.set_weights(n, arguments.tensors, where);
    }
    const runtime::Call call{
        .pipeline = n, .tensors = arguments.tensors, .scalars = arguments.scalars, .device = where};
    // A warm-up call faults in the memory and raises the clock speed.
    if (!is_emulated) library.run(call);
    profile.start();
    for (int i = 0; i < calls; ++i) library.run(call);
    profile.stop();
    library.device(where).synchronize(nullptr);
  }
}

runtime::Plan read_built(fs::path path) {
  if (fs::is_directory(path)) {
    std::vector<fs::path> plans(fs::directory_iterator(path), {});
    std::erase_if(plans, [](const fs::path& file) { return file.extension() != ".plan"; });
    if (plans.size() != 1) {
      throw BuildError(fmt::format("{} holds {} .plan files. Give the path of one.", path.string(),
                                   plans.size()));
    }
    path = plans.front();
  }
  if (!fs::is_regular_file(path)) throw BuildError("there is no file " + path.string() + ".");
  return runtime::read_plan(host::read_file(path), path.string());
}

// Applies a --dim argument to a built plan: "M=512" makes 512 the typical size of every dim M.
void choose_size(runtime::Plan& plan, const std::string& word) {
  const std::string name = word.substr(0, word.find('='));
  const char* end = word.data() + word.size();
  std::int64_t size = -1;
  const bool is_number =
      std::from_chars(std::min(end, &word[name.size()] + 1), end, size).ptr == end;
  bool found = false;
  for (runtime::Pipeline& pipeline : plan.pipelines) {
    for (runtime::Dim& dim : pipeline.signature.dims) {
      if (dim.name != name) continue;
      if (!is_number || size < dim.min || size > dim.max) {
        throw BuildError(
            fmt::format("--dim {}: give one size from {} to {}, which {} was built for.", word,
                        dim.min, dim.max, plan.name));
      }
      dim.typical = size;
      found = true;
    }
  }
  if (!found) throw BuildError(fmt::format("--dim {}: {} has no dim {}.", word, plan.name, name));
}

void run_built(const SourceOptions& sources, const driver::Options& options,
               const ProfileOptions& how, runtime::Profile& profile) {
  if (sources.sources.size() > 1 || !sources.dtype.empty() || !sources.settings.empty() ||
      !sources.schedules.empty() || sources.gradient || !sources.wrt.empty() ||
      !options.records.empty()) {
    throw BuildError(fmt::format("{} is built already. Name it alone, with only --dim or --target.",
                                 sources.sources.front()));
  }
  runtime::Plan plan = read_built(sources.sources.front());
  for (const std::string& word : sources.dims) choose_size(plan, word);
  if (!how.targets_are_given) {
    run(plan, "", how.calls, profile);
    return;
  }
  for (const sched::Target& target : options.targets) run(plan, target.name, how.calls, profile);
}

void build_and_run(const std::vector<driver::Job>& jobs, driver::Options options,
                   const ProfileOptions& how, runtime::Profile& profile) {
  driver::require_hardware(options.targets);
  options.note = driver::Options{}.note;
  const runtime::Plan plan =
      driver::build_with_progress(jobs.front().pipeline.name(), jobs, options).plan;
  for (const sched::Target& target : options.targets) run(plan, target.name, how.calls, profile);
}

}  // namespace

std::string profile(const SourceOptions& sources, const PythonLoader& python,
                    const driver::Options& options, const ProfileOptions& how) {
  host::refuse_a_users_file(how.trace, "{\"traceEvents\": [\n", "a trace");
  runtime::Profile profile;
  if (!sources.sources.empty() && is_built(sources.sources.front())) {
    run_built(sources, options, how, profile);
  } else {
    build_and_run(load_jobs(sources, python), options, how, profile);
  }
  const runtime::Timings timings =
      how.by_kernel ? grouped_by_kernel(profile.timings()) : profile.timings();
  if (!how.trace.empty()) host::write_atomically(how.trace, runtime::chrome_trace_of(timings));
  return runtime::table_of(timings);
}

}  // namespace tw::command
