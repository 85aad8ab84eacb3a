#include "generators/driver/build.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "dsl/ir/text.h"
#include "generators/driver/choose.h"
#include "generators/driver/for_each.h"
#include "generators/library/sharing.h"

namespace tw::driver {
namespace {

constexpr std::size_t kMostKernelsInAnError = 7;

std::string_view origin_of(const Choice& choice) {
  const bool has_records =
      std::ranges::count(choice.parts, Choice::Origin::record, &Choice::OfPart::origin) != 0;
  return has_records && !choice.unrecorded.empty() ? "partly from the records"
                                                   : describe(choice.origin);
}

library::PipelineSource complete(const Job& job, const std::vector<autoscheduler::Record>& records,
                                 const Options& options, std::vector<std::string>& unrecorded) {
  const std::vector<Task> tasks = tasks_of(job, options.targets, options.jobs);
  std::vector<Choice> choices(tasks.size());
  for_each_in_parallel(tasks.size(), options.jobs, [&](std::size_t n) {
    choices[n] = choose(tasks[n], records, options.jobs);
  });
  library::PipelineSource source{job.pipeline.program()};
  for (std::size_t n = 0; n < tasks.size(); ++n) {
    options.note(fmt::format("{}: the schedule is {}.", title_of(tasks[n]), origin_of(choices[n])));
    std::ranges::move(choices[n].unrecorded, std::back_inserter(unrecorded));
    for (const std::string& warning : choices[n].warnings) options.warn(warning);
    source.variants.push_back(std::move(choices[n].source));
  }
  return source;
}

// Reports the kernels that have no usable record, as warnings or, if records are required, as an
// error.
void say_which(std::vector<std::string> unrecorded, const Options& options) {
  const std::size_t count = unrecorded.size();
  const bool is_all_in_the_error = options.require_records && count <= kMostKernelsInAnError;
  if (!options.records.empty() && !is_all_in_the_error)
    std::ranges::for_each(unrecorded, options.warn);
  if (!options.require_records || count == 0) return;
  unrecorded.resize(std::min(count, kMostKernelsInAnError));
  if (count > unrecorded.size())
    unrecorded.push_back(fmt::format("and {} more", count - unrecorded.size()));
  const std::string file = options.records.empty() ? "there is no file of them"
                                                   : options.records.string() + " lacks some";
  throw BuildError(
      fmt::format("records are required, but {}:\n  {}\nRun `tilewright tune` with the "
                  "same sizes and target, and with --records.",
                  file, ir::join(unrecorded, "\n  ")));
}

// The files that the jobs' schedules were read from, found from each step's source location.
std::vector<std::string> schedule_files(const std::vector<Job>& jobs) {
  std::set<std::string> files;
  for (const Job& job : jobs) {
    for (const sched::Section& section : job.schedule.sections()) {
      files.insert(section.where.file);
      for (const sched::Step& step : section.steps) files.insert(step.where.file);
    }
  }
  return {files.begin(), files.end()};
}

}  // namespace

library::Built build(const std::string& name, const std::vector<Job>& jobs,
                     const Options& options) {
  const auto records = records_of(options);
  std::vector<library::PipelineSource> sources;
  sources.reserve(jobs.size());
  std::vector<std::string> unrecorded;
  std::vector<library::Sharing::Member> members;
  for (const Job& job : jobs) members.push_back({&job.pipeline.program(), job.model.get()});
  const library::Sharing sharing(members);
  for (std::size_t n = 0; n < jobs.size(); ++n) {
    Job job = jobs[n];
    if (auto program = sharing.program_to_schedule(n)) job.pipeline = Pipeline(std::move(*program));
    library::PipelineSource& source =
        sources.emplace_back(complete(job, records, options, unrecorded));
    source.program = jobs[n].pipeline.program();
    source.model = job.model;
    source.pass_of = job.pass_of;
  }
  say_which(std::move(unrecorded), options);
  library::Built built = library::build(name, sources, {.jobs = options.jobs});
  built.inputs = schedule_files(jobs);
  return built;
}

}  // namespace tw::driver
