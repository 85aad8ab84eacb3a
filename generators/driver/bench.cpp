#include "generators/driver/bench.h"

#include <fmt/core.h>

#include "generators/driver/machine.h"
#include "generators/driver/units.h"
#include "runtime/blob.h"

namespace tw::driver {

std::string trial_plan(const Task& task, library::VariantSource source) {
  source.guards.clear();
  const library::PipelineSource pipeline{task.variant.program, {std::move(source)}};
  return runtime::write_plan(
      library::build("trial", {pipeline}, {.jobs = 1, .host_only = true}).plan);
}

std::string check_and_time(const std::string& title, const ir::Program& program,
                           const sched::Target& target, const std::string& plan,
                           const Options& options) {
  Worker worker(program, target, options.worker);
  const Worker::Answer answer = worker.measure({plan}, target.emulated ? 0 : 11);
  const std::string subject = title + sizes_text(program);
  if (!answer.failure.empty()) {
    throw BuildError(fmt::format("{} failed: {}", subject, answer.failure));
  }
  if (target.emulated) return fmt::format("{}: matches the reference.\n", subject);
  return fmt::format("{}: matches the reference, and takes {} on {}.\n", subject,
                     time_text(answer.seconds.front()), worker.device_name());
}

std::string bench(const Job& job, const Options& options) {
  for (const sched::Target& target : options.targets) {
    if (target.emulated || runs_here(target)) continue;
    throw BuildError(fmt::format(
        "this machine has no GPU that runs {}. To check its results, use --target emulate:{}.",
        target.name, target.architecture));
  }
  const auto records = records_of(options);
  std::string text;
  for (const Task& task : tasks_of(job, options.targets)) {
    const Choice choice = choose(task, records);
    for (const std::string& warning : choice.warnings) options.warn(warning);
    text += check_and_time(title_of(task), task.variant.program, task.target,
                           trial_plan(task, choice.source), options);
  }
  return text;
}

}  // namespace tw::driver
