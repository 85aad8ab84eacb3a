#include "generators/library/build.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <set>

#include "generators/cpu/compile.h"
#include "generators/cuda/nvrtc.h"
#include "generators/cuda/parameter_space.h"
#include "generators/emulator/compile.h"
#include "generators/library/c_functions.h"
#include "generators/library/c_source.h"
#include "generators/library/derivatives.h"
#include "generators/library/held_tensors.h"
#include "generators/library/link.h"
#include "generators/library/manifest.h"
#include "generators/library/parallel.h"
#include "generators/library/signature.h"
#include "generators/library/variant.h"
#include "runtime/plan/validate.h"
#include "schedules/text/text.h"

namespace tw::library {
namespace {

// One variant on its way through the build.
struct Job {
  const VariantSource& source;
  std::size_t pipeline = 0;
  int position = 0;  // Among the variants of its pipeline.
  std::uint32_t target = 0;
  std::vector<cuda::KernelSource> kernels;
  std::vector<std::uint32_t> images;  // The image of each of `kernels`.
  cpu::Compiled cpu;
};

void check_names(const std::string& name, const std::vector<PipelineSource>& pipelines) {
  const auto check = [](const char* what, const std::string& word) {
    if (is_identifier(word)) return;
    throw BuildError(
        fmt::format("the {} name '{}' must be a C identifier: letters, digits and "
                    "underscores, with no digit first.",
                    what, word));
  };
  check("library", name);
  if (name == "tw") throw BuildError("the library name 'tw' is the runtime's own. Give another.");
  if (pipelines.empty()) throw BuildError(fmt::format("library {} has no pipeline.", name));
  std::set<std::string> seen;
  for (const PipelineSource& pipeline : pipelines) {
    check("pipeline", pipeline.program.name);
    if (!seen.insert(pipeline.program.name).second) {
      throw BuildError(fmt::format("library {} has two pipelines named {}. Rename one.", name,
                                   pipeline.program.name));
    }
  }
}

// Callers see one layout of each tensor, whichever variant runs.
void check_layouts(const ir::Program& declared, const sched::Scheduled& scheduled) {
  for (const ir::Output& output : declared.outputs) {
    const ir::Definition& wanted = *ir::find_definition(declared, output.func);
    const ir::Definition* actual = ir::find_definition(scheduled.program, output.func);
    if (output.update || actual->storage_order == wanted.storage_order) continue;
    throw ScheduleError(
        fmt::format("the schedule changes the storage order of the output {}, which "
                    "callers see. Declare that order in the algorithm.",
                    output.func),
        scheduled.funcs.at(output.func).where);
  }
}

class Builder {
 public:
  Builder(const std::string& name, const std::vector<PipelineSource>& pipelines,
          const BuildOptions& options)
      : sources_(pipelines), options_(options) {
    plan().name = name;
    plan().compiler = TILEWRIGHT_VERSION;
    for (const PipelineSource& pipeline : pipelines) add_pipeline(pipeline);
  }

  Built finish() && {
    run_in_parallel(tasks_, options_.jobs);
    collect_images();
    for (const Job& job : jobs_) {
      plan_variant(job);
      record(job);
    }
    attach_derivatives(sources_, plan());
    built_.weights = attach_models(sources_, plan());
    if (const char* flaw = runtime::find_flaw(plan())) {
      throw ir::InternalError(fmt::format("the launch plan has {}", flaw));
    }
    for (const runtime::Pipeline& pipeline : plan().pipelines) {
      std::string& text = built_.files[pipeline.name + ".schedule"];
      text = sched::as_file(text);
    }
    built_.files[plan().name + ".h"] = c_header(plan());
    built_.files["manifest.json"] = manifest_of(plan(), built_.kernels);
    return std::move(built_);
  }

 private:
  runtime::Plan& plan() { return built_.plan; }

  void add_pipeline(const PipelineSource& pipeline) {
    if (pipeline.variants.empty()) {
      throw BuildError(fmt::format("{} has no target to be built for.", pipeline.program.name));
    }
    plan().pipelines.push_back({pipeline.program.name, make_signature(pipeline.program)});
    int position = 0;
    for (const VariantSource& source : pipeline.variants) {
      check_layouts(pipeline.program, source.scheduled);
      const sched::Target& target = source.scheduled.target;
      Job& job = jobs_.emplace_back(
          Job{source, plan().pipelines.size() - 1, position++, add_target(target)});
      target.is_gpu() ? queue_gpu(job) : queue_cpu(job);
    }
  }

  std::uint32_t add_target(const sched::Target& target) {
    auto& targets = plan().targets;
    auto found = std::ranges::find(targets, target.name, &runtime::Target::name);
    if (found == targets.end()) found = targets.insert(found, to_runtime(target));
    return static_cast<std::uint32_t>(found - targets.begin());
  }

  void queue_gpu(Job& job) {
    const VariantSource& source = job.source;
    job.kernels = source.kernels ? *source.kernels : cuda::generate_kernels(source.scheduled);
    for (const cuda::KernelSource& kernel : job.kernels) {
      const auto [entry, is_new] = image_of_.try_emplace(
          {job.target, kernel.source}, static_cast<std::uint32_t>(binaries_.size()));
      job.images.push_back(entry->second);
      if (!is_new) continue;
      tasks_.emplace_back(
          [&kernel, &target = source.scheduled.target, &binary = binaries_.emplace_back()] {
            binary = target.emulated ? cuda::Binary{emulator::compile(kernel, target)}
                                     : cuda::compile(kernel.source, target);
          });
    }
  }

  void queue_cpu(Job& job) {
    const cpu::Options options{.prefix = fmt::format("{}_{}", pipeline_name(job), jobs_.size() - 1),
                               .native_only = options_.native_only,
                               .steps = job.source.schedule};
    std::ranges::move(cpu::start_compiling(job.source.scheduled, options, job.cpu),
                      std::back_inserter(tasks_));
  }

  // All CPU code is one image, after those of the GPU kernels.
  void collect_images() {
    for (cuda::Binary& binary : binaries_) plan().images.push_back(std::move(binary.image));
    for (Job& job : jobs_) {
      for (cpu::ObjectFile& file : job.cpu.objects)
        built_.cpu_objects.push_back(std::move(file.bytes));
    }
    if (!built_.cpu_objects.empty()) plan().images.push_back(link_cpu_image(built_.cpu_objects));
  }

  void plan_variant(const Job& job) {
    runtime::Pipeline& pipeline = plan().pipelines[job.pipeline];
    VariantPlanner planner(pipeline.signature, job.source.scheduled);
    for (std::size_t i = 0; i < job.kernels.size(); ++i) {
      planner.add(job.kernels[i], job.images[i]);
      std::int32_t& needed = plan().targets[job.target].driver_version;
      needed = std::max({needed, binaries_[job.images[i]].driver_version,
                         cuda::driver_version_for_parameters(job.kernels[i])});
    }
    for (const cpu::CompiledKernel& kernel : job.cpu.kernels) {
      planner.add(kernel, static_cast<std::uint32_t>(binaries_.size()));
    }
    pipeline.variants.push_back(std::move(planner).finish(job.target, job.source.guards));
  }

  void record(const Job& job) {
    record_schedule(job);
    const std::string& target = job.source.scheduled.target.name;
    std::string folder = fmt::format("source/{}/{}.{}", pipeline_name(job), job.position, target);
    std::ranges::replace(folder, ':', '_');
    for (const cpu::CompiledKernel& kernel : job.cpu.kernels) {
      if (kernel.source.empty()) continue;
      built_.files[fmt::format("{}/{}.stmt", folder, kernel.name)] = kernel.source;
    }
    for (std::size_t i = 0; i < job.kernels.size(); ++i) {
      const cuda::KernelSource& kernel = job.kernels[i];
      const cuda::AssemblerReport& report = binaries_[job.images[i]].report;
      built_.files[fmt::format("{}/{}.cu", folder, kernel.name)] = kernel.source;
      built_.kernels.push_back({pipeline_name(job), target, job.position, kernel.name, kernel.funcs,
                                kernel.threads, kernel.shared_bytes, report.registers,
                                report.spill_bytes, report.performance_warnings});
    }
  }

  // Targets of one architecture share a section, which is written once.
  void record_schedule(const Job& job) {
    std::string& file = built_.files[pipeline_name(job) + ".schedule"];
    if (file.empty()) file = sched::to_string(std::vector<sched::Section>{});  // The version line.
    const std::string& part = job.source.schedule;
    if (part.empty() || !sections_.emplace(job.pipeline, part).second) return;
    file += fmt::format("\n{}{}", part, part.ends_with('\n') ? "" : "\n");
  }

  const std::string& pipeline_name(const Job& job) { return plan().pipelines[job.pipeline].name; }

  const std::vector<PipelineSource>& sources_;
  const BuildOptions& options_;
  Built built_;
  std::deque<Job> jobs_;
  std::deque<cuda::Binary> binaries_;
  std::map<std::pair<std::uint32_t, std::string_view>, std::uint32_t> image_of_;  // By source.
  std::set<std::pair<std::size_t, std::string_view>> sections_;
  std::vector<std::function<void()>> tasks_;
};

}  // namespace

runtime::Target to_runtime(const sched::Target& target) {
  using Kind = runtime::Target::Kind;
  if (!target.is_gpu()) return {.name = target.name, .kind = Kind::cpu};
  const std::string& code = target.compiled_for;
  const Kind native = code.starts_with("compute_") ? Kind::ptx : Kind::cubin;
  return {.name = target.name,
          .kind = target.emulated ? Kind::emulated : native,
          .capability = std::stoi(code.substr(code.find('_') + 1)),
          .exact = code.ends_with('a'),
          .multiprocessors = target.gpu.multiprocessors};
}

Built build(const std::string& name, const std::vector<PipelineSource>& pipelines,
            const BuildOptions& options) {
  check_names(name, pipelines);
  return Builder(name, pipelines, options).finish();
}

}  // namespace tw::library
