#include "generators/driver/choose.h"

#include <fmt/core.h>

#include <exception>

#include "autoscheduler/candidates.h"
#include "autoscheduler/variants.h"
#include "generators/cuda/nvrtc.h"
#include "schedules/apply.h"
#include "schedules/text.h"

namespace tw::driver {
namespace {

using Origin = Choice::Origin;

// Lowering takes milliseconds, and compiling about a second.
constexpr int kMostCompiled = 6;

// What ptxas holds against the kernels.
std::vector<std::string> complaints_about(const Task& task, const library::VariantSource& source) {
  std::vector<std::string> complaints;
  if (!source.kernels || task.target.emulated) return complaints;
  for (const cuda::Kernel& kernel : *source.kernels) {
    const cuda::AssemblerReport report = cuda::compile(kernel.source, task.target).report;
    const std::string subject = fmt::format("{}: kernel {}", title_of(task), kernel.name);
    if (report.spill_bytes > 0) {
      complaints.push_back(
          fmt::format("{} spills {} bytes of registers. Smaller tiles or more warps would help.",
                      subject, report.spill_bytes));
    }
    for (const std::string& warning : report.performance_warnings) {
      complaints.push_back(fmt::format("{}: {}", subject, warning));
    }
  }
  return complaints;
}

Choice take(const Task& task, const sched::Steps& steps, Origin origin) {
  Choice choice{origin, steps, lower(task, steps)};
  choice.warnings = complaints_about(task, choice.source);
  return choice;
}

// If no candidate lowers, the first one's error stands. It is the user's own, if theirs is at
// fault, since every candidate starts with their steps.
Choice first_sound_candidate(const Task& task) {
  std::exception_ptr first_error;
  std::optional<Choice> first_lowered;
  int compiled = 0;
  for (const auto& candidate :
       autoscheduler::candidates(task.variant.program, task.target, task.variant.steps)) {
    try {
      Choice choice = take(task, candidate.steps, Origin::model);
      if (choice.warnings.empty()) return choice;
      if (!first_lowered) first_lowered = std::move(choice);
      if (++compiled == kMostCompiled) break;
    } catch (const ScheduleError&) {
      if (!first_error) first_error = std::current_exception();
    }
  }
  if (!first_lowered) std::rethrow_exception(first_error);
  return *first_lowered;
}

std::string_view architecture_in(std::string_view target) {
  target.remove_prefix(target.find(':') + 1);
  return target.substr(0, target.find('@'));
}

}  // namespace

std::vector<Task> tasks_of(const Job& job, const std::vector<sched::Target>& targets) {
  std::vector<Task> tasks;
  for (const sched::Target& target : targets) {
    for (sched::Variant& variant :
         autoscheduler::variants(job.pipeline.program(), job.schedule, target)) {
      tasks.push_back({target, std::move(variant)});
    }
  }
  return tasks;
}

std::string title_of(const Task& task) {
  const sched::SizeTests& condition = task.variant.condition;
  return fmt::format("{} for {}{}", task.variant.program.name, task.target.name,
                     condition.empty() ? "" : " where " + sched::to_string(condition));
}

std::string content_of(const Task& task) {
  return autoscheduler::content_key(task.variant.program, sched::to_string(task.variant.steps));
}

sched::Section section_of(const Task& task, const sched::Steps& steps) {
  return {{task.target.architecture}, task.variant.condition, steps};
}

library::VariantSource lower(const Task& task, const sched::Steps& steps) {
  library::VariantSource source{.guards = task.variant.guards,
                                .scheduled = sched::apply(task.variant.program, task.target, steps),
                                .schedule = sched::to_string(section_of(task, steps))};
  if (task.target.is_gpu()) source.kernels = cuda::generate_kernels(source.scheduled);
  return source;
}

std::vector<autoscheduler::Record> records_of(const Options& options) {
  if (options.records.empty()) return {};
  return autoscheduler::read_records(options.records, options.warn);
}

std::optional<sched::Steps> recorded_steps(const Task& task,
                                           const std::vector<autoscheduler::Record>& records) {
  if (records.empty()) return std::nullopt;
  const std::string content = content_of(task);
  const autoscheduler::Record* best = nullptr;
  for (const autoscheduler::Record& record : records) {
    if (record.content != content) continue;
    if (architecture_in(record.target) != architecture_in(task.target.name)) continue;
    const bool has_own = best != nullptr && best->target == task.target.name;
    if (record.target == task.target.name || !has_own) best = &record;
  }
  if (best == nullptr) return std::nullopt;
  const auto sections = sched::parse_sections(best->steps, {"its steps", 1});
  return sections.empty() ? sched::Steps{} : sections.front().steps;
}

std::string_view describe(Origin origin) {
  if (origin == Origin::user) return "as given";
  return origin == Origin::record ? "from the records" : "the cost model's choice";
}

Choice choose(const Task& task, const std::vector<autoscheduler::Record>& records) {
  const sched::Steps& given = task.variant.steps;
  if (sched::unscheduled(sched::apply(task.variant.program, task.target, given), given).empty()) {
    return take(task, given, Origin::user);
  }
  std::string stale;
  try {
    if (const auto steps = recorded_steps(task, records)) return take(task, *steps, Origin::record);
  } catch (const ScheduleError& error) {
    stale =
        fmt::format("{}: its record is stale, so tune again ({})", title_of(task), error.what());
  }
  Choice choice = first_sound_candidate(task);
  if (!stale.empty()) choice.warnings.push_back(stale);
  return choice;
}

}  // namespace tw::driver
