#include "generators/tuner/tune.h"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <map>

#include "dsl/ir/text.h"
#include "generators/driver/for_each.h"
#include "generators/driver/machine.h"
#include "generators/driver/recorded.h"
#include "generators/host/files.h"
#include "generators/library/parallel.h"
#include "generators/tuner/remote.h"
#include "generators/tuner/report.h"
#include "generators/tuner/session.h"
#include "schedules/apply/apply.h"

namespace tw::tuner {
namespace {

using autoscheduler::Record;

constexpr std::size_t kMostTroublesShown = 3;

// Checks that the report can be written, so that a bad path fails before the budget is spent.
void check_writable(const std::filesystem::path& report) {
  host::refuse_a_users_file(report, "<title>Tuning of ", "a report");
  std::error_code ignored;
  const bool existed = std::filesystem::exists(report, ignored);
  if (!std::ofstream(report, std::ios::app)) {
    throw BuildError(fmt::format("cannot write the report {}.", report.string()));
  }
  if (!existed) std::filesystem::remove(report, ignored);
}

// Creates the file of records if it is missing. Refuses a file of any other kind, which appending
// records would damage.
void create_records_beside(const std::filesystem::path& report,
                           const std::filesystem::path& records) {
  if (records.extension() != ".jsonl")
    host::refuse_a_users_file(records, "\"device\":", "a file of records");
  autoscheduler::create_records(records);
  if (std::error_code ignored; std::filesystem::equivalent(report, records, ignored)) {
    throw BuildError(fmt::format("{} cannot be both the records and the report.", report.string()));
  }
}

// Says why `target` cannot be measured, or returns "" if it can.
std::string reason_not_to_measure(const sched::Target& target, const TuneOptions& tuning) {
  if (tuning.budget <= 0) return "the budget is 0";
  if (target.emulated) return "the emulator's times mean nothing";
  return tuning.executor || driver::runs_here(target) ? "" : "this machine has no GPU that runs it";
}

std::vector<const DistinctPart*> kernels_to_measure(const Workload& workload,
                                                    const driver::Options& options,
                                                    const TuneOptions& tuning) {
  for (const Whole& whole : workload.wholes) {
    const std::string reason = reason_not_to_measure(whole.task.target, tuning);
    if (whole.division.parts.empty()) {
      options.note(driver::title_of(whole.task) + ": the given schedule leaves nothing to tune.");
    } else if (!reason.empty()) {
      options.warn(
          fmt::format("{}: measured nothing, as {}. The schedule is what a build would choose.",
                      driver::title_of(whole.task), reason));
    }
  }
  std::vector<const DistinctPart*> kernels;
  for (const DistinctPart& kernel : workload.kernels) {
    if (reason_not_to_measure(kernel.task.target, tuning).empty()) kernels.push_back(&kernel);
  }
  return kernels;
}

std::string counted(std::size_t count, const char* thing) {
  return fmt::format("{} {}{}", count, thing, count == 1 ? "" : "s");
}

void announce(const std::vector<const DistinctPart*>& kernels, const std::vector<Record>& records,
              const driver::Options& options, double budget) {
  std::size_t candidates = 0;
  std::size_t recorded = 0;
  for (const DistinctPart* kernel : kernels) {
    candidates += kernel->candidates.size();
    recorded += std::ranges::count(records, kernel->blank.content, &Record::content) != 0 ? 1 : 0;
  }
  options.note(fmt::format(
      "Tuning {} with {}, for at most {:g} s.{}", counted(kernels.size(), "distinct kernel"),
      counted(candidates, "candidate"), budget,
      recorded == 0 ? "" : fmt::format(" Resuming {} from the records.", recorded)));
}

std::vector<Outcome> outcomes_of(const Workload& workload, const std::vector<Record>& records,
                                 const driver::Options& options) {
  std::vector<Outcome> outcomes(workload.kernels.size());
  driver::for_each_in_parallel(outcomes.size(), options.jobs, [&](std::size_t n) {
    outcomes[n] = outcome_of(workload, workload.kernels[n], records);
  });
  return outcomes;
}

sched::Steps assembled(const Whole& whole, const std::vector<sched::Steps>& chosen, int jobs) {
  sched::Steps steps = assemble(whole.division, chosen);
  try {
    static_cast<void>(sched::apply(whole.task.variant.program, whole.task.target, steps));
    return steps;
  } catch (const ScheduleError&) {
    // The parts' steps conflict. driver::choose then plans the pipeline as one part.
    return driver::choose(whole.task, {}, jobs).steps;
  }
}

// Assembles each job's whole schedule from the records. driver::choose would find the same steps,
// but would compile every kernel to do so.
std::vector<Schedule> schedules_of(const Workload& workload, const std::vector<Outcome>& outcomes,
                                   std::size_t jobs, const driver::Options& options) {
  std::map<std::pair<std::string, std::string>, sched::Steps> chosen;
  const auto key_of = [](const driver::Task& task) {
    return std::pair(driver::content_of(task), task.target.name);
  };
  for (const Outcome& outcome : outcomes) {
    if (outcome.record)
      chosen[key_of(outcome.kernel->task)] = driver::steps_in(outcome.record->steps);
  }
  std::vector<std::function<void()>> work;
  for (const Whole& whole : workload.wholes) {
    for (const autoscheduler::Part& part : whole.division.parts) {
      const driver::Task task = task_of(whole.task, part);
      const auto [entry, is_open] = chosen.try_emplace(key_of(task));
      if (is_open)
        work.emplace_back(
            [task, &steps = entry->second] { steps = driver::first_sound_steps(task); });
    }
  }
  library::run_in_parallel(work, options.jobs);

  std::vector<std::vector<sched::Section>> sections(jobs);
  for (const Whole& whole : workload.wholes) {
    std::vector<sched::Steps> steps;
    for (const autoscheduler::Part& part : whole.division.parts) {
      steps.push_back(chosen.at(key_of(task_of(whole.task, part))));
    }
    sections[whole.job].push_back(
        driver::section_of(whole.task, assembled(whole, steps, options.jobs)));
  }
  std::vector<Schedule> schedules;
  for (std::vector<sched::Section>& of_job : sections) schedules.emplace_back(std::move(of_job));
  return schedules;
}

void warn_of_unmeasured(const std::vector<Outcome>& outcomes, const driver::Options& options,
                        const TuneOptions& tuning) {
  int wanted = 0;
  int missing = 0;
  for (const Outcome& outcome : outcomes) {
    if (outcome.uses == 0 || !reason_not_to_measure(outcome.kernel->task.target, tuning).empty())
      continue;
    ++wanted;
    if (!outcome.record) ++missing;
  }
  if (missing == 0) return;
  options.warn(fmt::format(
      "{} of {} kernels were not measured, and have the cost model's choice. {}", missing, wanted,
      options.records.empty() ? "Give a larger budget." : "Tune again to go on."));
}

[[noreturn]] void fail(std::vector<std::string> troubles) {
  const std::size_t count = troubles.size();
  troubles.resize(std::min(count, kMostTroublesShown));
  for (std::string& line : troubles) line = line.substr(0, line.find('\n'));
  if (count > troubles.size())
    troubles.push_back(fmt::format("And {} more.", count - troubles.size()));
  throw BuildError(ir::join(troubles, "\n"));
}

}  // namespace

std::vector<Schedule> tune(const std::vector<driver::Job>& jobs, const driver::Options& options,
                           const TuneOptions& tuning) {
  Progress progress(options, tuning);
  if (!options.records.empty()) create_records_beside(tuning.report, options.records);
  if (!tuning.report.empty()) check_writable(tuning.report);
  std::vector<Record> records = driver::records_of(options);
  Workload workload = workload_of(jobs, records, options);
  const std::vector<const DistinctPart*> kernels = kernels_to_measure(workload, options, tuning);

  std::vector<std::string> troubles;
  if (!kernels.empty()) {
    announce(kernels, records, options, tuning.budget);
    const std::vector<Record> earlier = records;
    const Keep keep = [&](const Record& record) {
      if (!options.records.empty()) append_record(options.records, record);
      records.push_back(record);
    };
    troubles = tuning.executor
                   ? measure_elsewhere(kernels, earlier, tuning.executor, progress, keep)
                   : measure_here(kernels, earlier, options, progress, keep);
    progress.clear();
    divide_again(workload, records, options.jobs);
  }

  const std::vector<Outcome> outcomes = outcomes_of(workload, records, options);
  const std::vector<Total> totals = totals_of(workload, outcomes);
  const std::vector<Schedule> schedules = schedules_of(workload, outcomes, jobs.size(), options);
  if (!tuning.report.empty()) {
    host::write_atomically(tuning.report, report_of({jobs, schedules, outcomes, totals, troubles}));
  }
  if (tuning.finished) tuning.finished(schedules);
  for (const std::string& line : summary_of(outcomes, totals)) options.note(line);
  if (!troubles.empty()) fail(troubles);
  warn_of_unmeasured(outcomes, options, tuning);
  return schedules;
}

}  // namespace tw::tuner
