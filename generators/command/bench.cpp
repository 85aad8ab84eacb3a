#include "generators/command/bench.h"

#include <fmt/core.h>

#include <algorithm>

#include "generators/driver/machine.h"
#include "generators/driver/status_line.h"
#include "generators/driver/units.h"
#include "generators/tuner/serve.h"

namespace tw::command {

namespace {

constexpr double kSamplingSeconds = 0.5;
constexpr double kTimingSeconds = 1;

}  // namespace

std::string check_and_time(const std::string& title, const ir::Program& program,
                           const sched::Target& target, const std::string& plan,
                           const driver::Options& options) {
  tuner::MeasuringWorker worker(options.worker);
  worker.turn_to(tuner::subject_of({target, {.program = program}}), kSamplingSeconds);
  ir::expect(worker.wait_until_ready(), "nothing cuts this wait short");
  const auto answer = *worker.measure({.plans = {plan}, .race_seconds = kTimingSeconds});
  const std::string subject = title + driver::sizes_text(program);
  if (!answer.failure.empty()) {
    throw BuildError(fmt::format("{} failed: {}", subject, answer.failure));
  }
  if (target.emulated) return fmt::format("{}: matches the reference.\n", subject);
  return fmt::format("{}: matches the reference, and takes {} on {}.\n", subject,
                     driver::time_text(answer.seconds.front()), driver::device_name(target));
}

std::string bench(const driver::Job& job, const driver::Options& options) {
  driver::require_hardware(options.targets);
  const auto records = driver::records_of(options);
  std::string text;
  for (const driver::Task& task : driver::tasks_of(job, options.targets, options.jobs)) {
    const driver::Choice choice = [&] {
      const driver::StatusLine line("Building " + driver::title_of(task));
      return driver::choose(task, records);
    }();
    for (const std::string& warning : choice.warnings) options.warn(warning);
    if (!options.records.empty()) std::ranges::for_each(choice.unrecorded, options.warn);
    text += check_and_time(driver::title_of(task), task.variant.program, task.target,
                           tuner::trial_plan(task, choice.source), options);
  }
  return text;
}

}  // namespace tw::command
