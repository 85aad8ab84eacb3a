#include "generators/driver/explain.h"

#include <fmt/core.h>

#include <algorithm>

#include "autoscheduler/commentary.h"
#include "dsl/ir/text.h"
#include "generators/driver/for_each.h"
#include "generators/driver/kernel_detail.h"
#include "generators/driver/loop_nest.h"
#include "generators/driver/passes.h"
#include "generators/driver/status_line.h"
#include "generators/driver/units.h"
#include "schedules/analysis/buffers.h"
#include "schedules/text/spelling.h"
#include "schedules/text/text.h"
#include "schedules/tile/ir/print.h"
#include "schedules/tile/lower/lower.h"
#include "schedules/tile/passes/pass_list.h"

namespace tw::driver {
namespace {

/// With more distinct kernels than this, the detail would bury the table, so it is shown only on
/// request.
constexpr std::size_t kMostKernelsInDetail = 4;

/// A line with the total size of the intermediate tensors in global memory, at the typical sizes.
std::string workspace_text(const sched::Scheduled& scheduled) {
  std::int64_t bytes = 0;
  for (const sched::Buffer& buffer : sched::buffers_of(scheduled)) {
    if (buffer.role != sched::Buffer::Role::workspace) continue;
    bytes +=
        ir::evaluate(buffer.elements, scheduled.program.typical_sizes) * ir::bytes_of(buffer.type);
  }
  return fmt::format("Workspace: at most {} bytes\n", bytes);
}

void check_request(const ExplainOptions& shown, const Options& options) {
  if (shown.detail == false && (shown.source || !shown.kernel.empty() || !shown.after.empty())) {
    throw BuildError(
        "a kernel, a pass and the source are part of the detail, which is turned off.");
  }
  if (shown.after.empty()) return;
  std::vector<std::string> names = {std::string(tile::kLowering)};
  for (const tile::Pass& pass : tile::passes()) names.emplace_back(pass.name);
  names.emplace_back(kAllPasses);
  if (std::ranges::count(names, shown.after) == 0) {
    throw BuildError(fmt::format("there is no pass '{}'. {}", shown.after,
                                 sched::suggest(shown.after, names, "passes")));
  }
  if (std::ranges::none_of(options.targets, &sched::Target::is_gpu)) {
    throw BuildError("only a GPU's kernels go through passes. Give a target such as sm_90a.");
  }
}

/// The schedule and kernels that a build would produce for one task.
struct Explained {
  Task task;
  Choice choice;
  cpu::Compiled cpu;
  std::vector<DistinctKernel> kernels;
};

class Explainer {
 public:
  Explainer(const Job& job, const Options& options, const ExplainOptions& shown)
      : job_(job), options_(options), shown_(shown) {
    const auto records = records_of(options);
    for (const Task& task : tasks_of(job, options.targets, options.jobs)) {
      Explained& it = all_.emplace_back(Explained{task, choose(task, records, options.jobs)});
      if (!task.target.is_gpu()) {
        const cpu::Tasks compiling =
            cpu::start_compiling(it.choice.source.scheduled, {.native_only = true}, it.cpu);
        if (shown.source) library::run_in_parallel(compiling, options.jobs);
      }
      it.kernels = distinct_kernels(it.choice, it.cpu.kernels);
      every_kernel_.insert(every_kernel_.end(), it.kernels.begin(), it.kernels.end());
    }
  }

  std::string text() {
    std::string text;
    for (const Explained& it : all_) text += overview(it) + "\n";
    text += table_legend(every_kernel_);
    if (!shows_detail()) {
      return text +
             "For more, give kernel=NAME or detail=True, or in the command --kernel or --detail.\n";
    }
    if (shown_.kernel.empty()) text += under_heading("\nAlgorithm", job_.pipeline.to_string());
    const std::set<std::string> wanted = wanted_names();
    for (const Explained& it : all_) text += detail(it, wanted);
    if (programs_.empty()) return text;
    return text + under_heading("\nNotation of tile programs", tile::legend_for(programs_));
  }

  [[nodiscard]] bool has_the_kernel() const {
    return shown_.kernel.empty() || !wanted_names().empty();
  }

  /// Adds a name for each distinct kernel, unless `names` has it.
  void list_kernels(std::vector<std::string>& names) const {
    for (const DistinctKernel& kernel : every_kernel_) {
      const std::string& name = kernel.names.front();
      if (std::ranges::count(names, name) == 0) names.push_back(name);
    }
  }

 private:
  [[nodiscard]] bool shows_detail() const {
    const auto is_small = [](const Explained& it) {
      return it.kernels.size() <= kMostKernelsInDetail;
    };
    return shown_.detail.value_or(shown_.source || !shown_.kernel.empty() ||
                                  !shown_.after.empty() || std::ranges::all_of(all_, is_small));
  }

  [[nodiscard]] std::set<std::string> wanted_names() const {
    std::set<std::string> wanted;
    for (const DistinctKernel& kernel : every_kernel_) {
      for (const std::string& name : kernel.names) {
        if (name == shown_.kernel) return {name};
        if (name.find(shown_.kernel) != std::string::npos) wanted.insert(name);
      }
    }
    return wanted;
  }

  [[nodiscard]] std::string overview(const Explained& it) const {
    std::string text = under_heading(
        fmt::format("Kernels of {}{}", title_of(it.task), sizes_text(it.task.variant.program)),
        kernel_table(it.kernels) + workspace_text(it.choice.source.scheduled));
    if (!options_.records.empty() && !it.choice.unrecorded.empty()) {
      text += under_heading("\nNot from the records", ir::join(it.choice.unrecorded, "\n"));
    }
    if (it.choice.warnings.empty()) return text;
    return text + under_heading("\nWarnings", ir::join(it.choice.warnings, "\n"));
  }

  std::string detail(const Explained& it, const std::set<std::string>& wanted) {
    const library::VariantSource& source = it.choice.source;
    std::string text;
    if (shown_.kernel.empty()) {
      text +=
          under_heading(fmt::format("\nSchedule, {}", describe(it.choice.origin)), source.schedule);
      text += under_heading("\nLoop nest", loop_nest(source.scheduled));
    }
    std::vector<tile::Kernel> lowered;
    if (source.kernels && !shown_.after.empty()) {
      lowered = tile::lower(source.scheduled, [&](std::size_t count, const auto& run) {
        for_each_in_parallel(count, options_.jobs, run);
      });
    }
    for (const DistinctKernel& kernel : it.kernels) {
      if (std::ranges::none_of(kernel.names, [&](auto& name) { return wanted.contains(name); })) {
        continue;
      }
      text += under_heading("\nKernel " + kernel.names.front(), kernel_text(it, kernel, lowered));
    }
    if (text.empty()) return text;
    return fmt::format("\n== {}{}\n{}", title_of(it.task), sizes_text(it.task.variant.program),
                       text);
  }

  std::string kernel_text(const Explained& it, const DistinctKernel& kernel,
                          const std::vector<tile::Kernel>& lowered) {
    const library::VariantSource& source = it.choice.source;
    const cuda::KernelSource* gpu = source.kernels ? &(*source.kernels)[kernel.position] : nullptr;
    std::string text = work_facts(kernel);
    if (gpu != nullptr) text += resource_facts(*gpu, source.scheduled);
    if (!shown_.kernel.empty()) {
      text += under_heading("steps", sched::to_string(autoscheduler::steps_of_kernel(
                                         kernel.funcs.back(), it.choice.steps, source.scheduled)));
      text += under_heading("loop nest", loop_nest(source.scheduled, kernel.funcs.back()));
    }
    if (gpu != nullptr) {
      const std::string programs = shown_.after.empty()
                                       ? under_heading("tile program", gpu->tile_program)
                                       : programs_after(shown_.after, lowered[kernel.position]);
      programs_ += programs;
      text += programs;
    }
    if (!shown_.source) return text;
    return text + under_heading("source", gpu != nullptr ? gpu->source
                                                         : it.cpu.kernels[kernel.position].source);
  }

  const Job& job_;
  const Options& options_;
  const ExplainOptions& shown_;
  std::vector<Explained> all_;
  std::vector<DistinctKernel> every_kernel_;  ///< The distinct kernels of every task.
  std::string programs_;                      ///< The tile programs that have been shown.
};

}  // namespace

std::string explain(const std::vector<Job>& jobs, const Options& options,
                    const ExplainOptions& shown) {
  check_request(shown, options);
  std::vector<std::string> texts;
  std::vector<std::string> kernels;
  for (const Job& job : jobs) {
    const StatusLine line("Explaining " + job.pipeline.name());
    const Options making_room = StatusLine::making_room(options);
    Explainer explainer(job, making_room, shown);
    explainer.list_kernels(kernels);
    if (explainer.has_the_kernel()) texts.push_back(explainer.text());
  }
  if (!texts.empty()) return ir::join(texts, "\n");
  throw BuildError(fmt::format("{} has no kernel '{}'. {}", name_of(jobs.front()), shown.kernel,
                               sched::suggest(shown.kernel, kernels, "kernels")));
}

}  // namespace tw::driver
