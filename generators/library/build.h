// Compiles scheduled programs into a library in memory. save.h writes it to a folder.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "generators/cuda/kernel.h"
#include "generators/library/model.h"
#include "runtime/plan/plan.h"
#include "runtime/weights/weights.h"
#include "schedules/scheduled.h"

namespace tw::library {

/// One way to run a pipeline on the target `scheduled.target`.
struct VariantSource {
  ir::Conditions guards;  ///< The conditions on the pipeline's dims under which this variant runs.
  sched::Scheduled scheduled;
  std::string schedule;  ///< Its part of the pipeline's schedule file, section header included.
  /// Kernels that are generated already, or written by hand. They use the buffers of `scheduled`.
  std::optional<std::vector<cuda::KernelSource>> kernels;
};

struct PipelineSource {
  ir::Program program;  ///< The program as the user wrote it, which gives the signature.
  /// The variants for all targets of the library. A call takes the first variant of its target
  /// whose guards hold.
  std::vector<VariantSource> variants;
  std::shared_ptr<const Model> model;                  ///< Null unless the pipeline was imported.
  std::shared_ptr<const runtime::Derivative> pass_of;  ///< Null unless it is one of two passes.
};

struct BuildOptions {
  int jobs = 0;  ///< Kernels compiled at once. 0 is one for each core that the process may use.
  /// Compiles CPU code only for this machine's instruction set, which is quicker, for tests and
  /// tuning.
  bool native_only = false;
};

/// A GPU kernel with the resource figures that ptxas reported. Emulated and PTX targets have no
/// such figures.
struct KernelReport {
  std::string pipeline;
  std::string target;
  int variant = 0;  ///< In PipelineSource::variants.
  std::string name;
  std::vector<std::string> funcs;
  int threads = 0;
  int shared_bytes = 0;
  int registers = 0;
  int spill_bytes = 0;
  /// The performance warnings of ptxas (C75xx), such as that wgmma was serialised.
  std::vector<std::string> warnings;
};

struct Built {
  runtime::Plan plan;  ///< For runtime::Library, or for runtime::write_plan.
  /// The contents of NAME.h, manifest.json, PIPELINE.schedule and source/*, by path in the
  /// library's folder.
  std::map<std::string, std::string> files;
  /// The weights of imported models, with one entry for each module.
  std::vector<runtime::Weights> weights;
  std::vector<std::string> inputs;  ///< Files that the build has read, and a save must keep.
  std::vector<KernelReport> kernels;
  std::vector<std::string> cpu_objects;  ///< Object files, which libNAME.so and .a link directly.
};

/// Converts `target` to its description in a plan. The caller fills in `driver_version`.
[[nodiscard]] runtime::Target to_runtime(const sched::Target& target);

/// Generates and compiles every variant. GPU targets need NVRTC alone; CPU and emulated targets
/// need the host's compiler too. Throws ScheduleError or BuildError.
[[nodiscard]] Built build(const std::string& name, const std::vector<PipelineSource>& pipelines,
                          const BuildOptions& options = {});

}  // namespace tw::library
