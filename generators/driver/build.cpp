#include "generators/driver/build.h"

#include <fmt/core.h>

#include <algorithm>

#include "dsl/ir/text.h"
#include "generators/driver/choose.h"
#include "generators/driver/for_each.h"
#include "generators/library/save.h"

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
  const std::vector<Task> tasks = tasks_of(job, options.targets);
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

}  // namespace

library::Built build(const std::string& name, const std::vector<Job>& jobs,
                     const Options& options) {
  const auto records = records_of(options);
  std::vector<library::PipelineSource> sources;
  sources.reserve(jobs.size());
  std::vector<std::string> unrecorded;
  for (const Job& job : jobs) sources.push_back(complete(job, records, options, unrecorded));
  say_which(std::move(unrecorded), options);
  for (std::size_t n = 0; n < jobs.size(); ++n) sources[n].model = jobs[n].model;
  return library::build(name, sources, {.jobs = options.jobs});
}

void save(const library::Built& built, const std::filesystem::path& folder) {
  library::save_plan(built, folder);
  if (library::has_native_target(built)) library::save_c_libraries(built, folder);
}

}  // namespace tw::driver
