#include "generators/driver/choose.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <set>

#include "autoscheduler/commentary.h"
#include "autoscheduler/partition/candidates.h"
#include "autoscheduler/partition/cheapest_division.h"
#include "autoscheduler/partition/variants.h"
#include "generators/cuda/generate.h"
#include "generators/cuda/nvrtc.h"
#include "generators/driver/for_each.h"
#include "generators/driver/recorded.h"
#include "generators/driver/status_line.h"
#include "schedules/analysis/kernel_name.h"
#include "schedules/apply/apply.h"
#include "schedules/rewrites/multi_launch_scan.h"
#include "schedules/text/text.h"

namespace tw::driver {
namespace {

using Origin = Choice::Origin;

// The most candidates of one part that a build compiles in search of one with no spills. Lowering a
// candidate takes milliseconds, but compiling it takes about a second.
constexpr int kMostCompiled = 6;
// A candidate that spills is still better than one that is predicted to take this many times as
// long.
constexpr double kWorstSpill = 10;

tile::ForEach on_threads(int jobs) {
  return [jobs](std::size_t count, const auto& run) { for_each_in_parallel(count, jobs, run); };
}

library::VariantSource lower_on(int jobs, const Task& task, const sched::Steps& steps) {
  library::VariantSource source{
      .guards = task.variant.guards,
      .scheduled = sched::with_repeats(sched::apply(task.variant.program, task.target, steps)),
      .schedule = sched::to_string(section_of(task, steps))};
  if (task.target.is_gpu())
    source.kernels = cuda::generate_kernels(source.scheduled, on_threads(jobs));
  return source;
}

struct Complaints {
  std::vector<std::string> lines;
  std::set<std::string> funcs;  ///< The Funcs of the kernels that `lines` are about.
};

// Compiles the kernels, and collects the register spills and performance warnings of ptxas.
Complaints complaints_about(const Task& task, const library::VariantSource& source, int jobs) {
  Complaints complaints;
  if (!source.kernels || task.target.emulated) return complaints;
  std::map<std::string, std::size_t> numbers;  // Equal kernels have one symbol.
  std::vector<const cuda::KernelSource*> distinct;
  for (const cuda::KernelSource& kernel : *source.kernels) {
    if (numbers.emplace(kernel.name, distinct.size()).second) distinct.push_back(&kernel);
  }
  std::vector<std::vector<std::string>> lines(distinct.size());
  for_each_with_progress("compiling kernels", distinct.size(), jobs, [&](std::size_t n) {
    const cuda::AssemblerReport report = cuda::compile(distinct[n]->source, task.target).report;
    const std::string subject =
        fmt::format("{}: kernel {}", title_of(task),
                    sched::kernel_name(source.scheduled.program, distinct[n]->funcs));
    if (report.spill_bytes > 0) {
      lines[n].push_back(
          fmt::format("{} spills {} bytes of registers. Smaller tiles or more warps would help.",
                      subject, report.spill_bytes));
    }
    for (const std::string& warning : report.performance_warnings) {
      lines[n].push_back(fmt::format("{}: {}", subject, warning));
    }
  });
  for (const auto& some : lines)
    complaints.lines.insert(complaints.lines.end(), some.begin(), some.end());
  for (const cuda::KernelSource& kernel : *source.kernels) {
    if (lines[numbers.at(kernel.name)].empty()) continue;
    complaints.funcs.insert(kernel.funcs.begin(), kernel.funcs.end());
  }
  return complaints;
}

/// The candidate schedules of one part, in the order in which a build tries them, and which of them
/// is the current choice. A part with a tuning record has only the recorded candidate.
class Contender {
 public:
  Contender(Task task, const autoscheduler::Part& part, const Lookup& recorded, int jobs)
      : task_(std::move(task)) {
    if (recorded.record != nullptr) {
      candidates_ = {{steps_in(recorded.record->steps), recorded.record->seconds}};
      origin_ = Origin::record;
      return;
    }
    unrecorded_ = fmt::format("{}: {}", title_of(task_), recorded.instead);
    candidates_ = candidates_of(part, task_.target, jobs);
    // If no candidate lowers, the first one's error is thrown. Every candidate starts with the
    // user's steps, so if those are at fault, that error is about them.
    if (!find_from(0)) (void)lower(task_, steps());
  }

  [[nodiscard]] const sched::Steps& steps() const { return candidates_[rank_].steps; }
  [[nodiscard]] const autoscheduler::Candidate& candidate() const { return candidates_[rank_]; }
  [[nodiscard]] Origin origin() const { return origin_; }
  [[nodiscard]] const std::string& unrecorded() const { return unrecorded_; }

  /// Advances to the next candidate that compiles with no complaint from ptxas. If none is found,
  /// keeps the current candidate and returns false.
  bool move_on() {
    const std::size_t first = rank_;
    while (++compiled_ < kMostCompiled) {
      const std::optional<library::VariantSource> source = find_from(next_to_try());
      if (!source ||
          candidate().predicted_seconds > kWorstSpill * candidates_[first].predicted_seconds)
        break;
      if (complaints_about(task_, *source, 1).lines.empty()) return true;
    }
    compiled_ = kMostCompiled;
    rank_ = first;
    return false;
  }

 private:
  /// After two spills, a candidate that needs as many registers would probably spill too. So this
  /// skips to a lighter one, unless that is predicted to be far slower.
  [[nodiscard]] std::size_t next_to_try() const {
    const std::size_t next = rank_ + 1;
    for (std::size_t rank = next; compiled_ >= 2 && rank < candidates_.size(); ++rank) {
      const autoscheduler::Candidate& other = candidates_[rank];
      if (other.predicted_seconds > 2 * candidates_[next].predicted_seconds) break;
      if (other.register_pressure < candidate().register_pressure) return rank;
    }
    return next;
  }

  std::optional<library::VariantSource> find_from(std::size_t rank) {
    for (; rank < candidates_.size(); ++rank) {
      try {
        library::VariantSource source = lower(task_, candidates_[rank].steps);
        rank_ = rank;
        return source;
      } catch (const ScheduleError&) {
        continue;
      }
    }
    return std::nullopt;
  }

  Task task_;
  std::vector<autoscheduler::Candidate> candidates_;
  Origin origin_ = Origin::model;
  std::string unrecorded_;
  std::size_t rank_ = 0;
  int compiled_ = 0;
};

// Completes a task's schedule. The Chooser assembles the current candidate of every part, compiles
// the result, and replaces the candidates that ptxas complains about until none can be improved.
class Chooser {
 public:
  Chooser(const Task& task, const autoscheduler::Division& division,
          const std::vector<autoscheduler::Record>& records, int jobs)
      : task_(task), division_(division), jobs_(jobs), contenders_(division.parts.size()) {
    for_each_with_progress("choosing schedules", contenders_.size(), jobs, [&](std::size_t n) {
      const autoscheduler::Part& part = division.parts[n];
      contenders_[n].emplace(task_of(task, part), part, look_up(task, part, records), jobs);
    });
  }

  Choice run() {
    while (true) {
      StatusLine::begin("generating code");
      Choice choice = assembled();
      const Complaints complaints = complaints_about(task_, choice.source, jobs_);
      if (replace_those_with(complaints.funcs)) continue;
      choice.warnings.insert(choice.warnings.end(), complaints.lines.begin(),
                             complaints.lines.end());
      StatusLine::begin("compiling and linking");  // The stage that follows in a build.
      return choice;
    }
  }

 private:
  [[nodiscard]] Choice assembled() const {
    Choice choice{contenders_.empty() ? Origin::user : Origin::record};
    std::vector<sched::Steps> chosen;
    for (const autoscheduler::Part& part : division_.parts) {
      const Contender& contender = *contenders_[chosen.size()];
      chosen.push_back(contender.steps());
      choice.parts.push_back({part.title, contender.origin(), contender.steps()});
      if (contender.origin() == Origin::record || part.is_prepared) continue;
      choice.origin = Origin::model;
      choice.unrecorded.push_back(contender.unrecorded());
    }
    for (const auto& [part, use] : division_.order) add_timings(part, use, choice.timings);
    choice.steps = autoscheduler::assemble(division_, chosen);
    choice.source = lower_on(jobs_, task_, choice.steps);
    choice.source.schedule =
        autoscheduler::with_comments(section_of(task_, choice.steps), choice.source.scheduled);
    return choice;
  }

  void add_timings(std::size_t n, std::size_t use, std::vector<Choice::Timing>& timings) const {
    const autoscheduler::Part& part = division_.parts[n];
    const autoscheduler::Candidate& chosen = contenders_[n]->candidate();
    const auto add = [&](double seconds, bool is_measured, const sched::Steps& steps) {
      Choice::Timing& timing = timings.emplace_back(Choice::Timing{seconds, is_measured});
      for (const sched::Step& step : steps) timing.funcs.insert(step.func);
    };
    if (contenders_[n]->origin() == Origin::record) {
      // A record's time covers the whole part, including any kernels that the user scheduled. The
      // Funcs of those kernels already have the pipeline's names.
      add(chosen.predicted_seconds, true,
          part.uses[use].empty() ? chosen.steps : steps_at(part, use, chosen.steps));
    }
    for (const auto& [funcs, seconds] : chosen.kernel_times) {
      // steps_at skips the given steps, and renames the Funcs of the steps that follow them.
      sched::Steps steps = part.given;
      for (const std::string& func : funcs) steps.push_back({func});
      add(seconds, false, steps_at(part, use, steps));
    }
  }

  bool replace_those_with(const std::set<std::string>& funcs) {
    std::atomic<bool> changed = false;
    for_each_in_parallel(funcs.empty() ? 0 : contenders_.size(), jobs_, [&](std::size_t n) {
      const auto is_faulty = [&](const sched::Step& step) { return funcs.contains(step.func); };
      const sched::Steps steps = steps_at(division_.parts[n], 0, contenders_[n]->steps());
      if (std::ranges::any_of(steps, is_faulty) && contenders_[n]->move_on()) changed = true;
    });
    return changed;
  }

  const Task& task_;
  const autoscheduler::Division& division_;
  int jobs_;
  std::vector<std::optional<Contender>> contenders_;
};

}  // namespace

std::vector<Task> tasks_of(const Job& job, const std::vector<sched::Target>& targets, int jobs) {
  const auto for_each = [&](std::size_t count, const auto& run) {
    for_each_in_parallel(count, jobs, run);
  };
  std::vector<Task> tasks;
  for (const sched::Target& target : targets) {
    for (sched::Variant& variant :
         autoscheduler::variants(job.pipeline.program(), job.schedule, target, for_each)) {
      tasks.push_back({target, std::move(variant)});
    }
  }
  return tasks;
}

Task task_of(const Task& whole, const autoscheduler::Part& part) {
  return {whole.target,
          {.condition = whole.variant.condition, .program = part.program, .steps = part.given},
          part.title};
}

std::string title_of(const Task& task) {
  const sched::SizeTests& condition = task.variant.condition;
  return fmt::format("{} for {}{}", task.part.empty() ? task.variant.program.name : task.part,
                     task.target.name,
                     condition.empty() ? "" : " where " + sched::to_string(condition));
}

std::string content_of(const Task& task) {
  return autoscheduler::content_key(task.variant.program, sched::to_string(task.variant.steps));
}

sched::Section section_of(const Task& task, const sched::Steps& steps) {
  return {{task.target.architecture},
          task.variant.condition,
          autoscheduler::joined(task.variant.methods, steps)};
}

library::VariantSource lower(const Task& task, const sched::Steps& steps) {
  return lower_on(1, task, steps);
}

std::vector<autoscheduler::Record> records_of(const Options& options) {
  if (options.records.empty()) return {};
  return autoscheduler::read_records(options.records, options.warn);
}

std::string_view describe(Origin origin) {
  if (origin == Origin::user) return "as given";
  return origin == Origin::record ? "from the records" : "the cost model's choice";
}

autoscheduler::Division division_of(const Task& task,
                                    const std::vector<autoscheduler::Record>& records, int jobs) {
  const auto recorded = [&](const autoscheduler::Part& part) {
    const autoscheduler::Record* record = look_up(task, part, records).record;
    return record != nullptr ? std::optional(record->seconds) : std::nullopt;
  };
  StatusLine::begin("choosing layouts");
  return autoscheduler::cheapest_division(task.variant.program, task.target, task.variant.steps,
                                          recorded, on_threads(jobs));
}

std::vector<autoscheduler::Candidate> candidates_of(const autoscheduler::Part& part,
                                                    const sched::Target& target, int jobs) {
  if (!part.candidates.empty()) return part.candidates;
  return autoscheduler::candidates(part.program, target, part.given, on_threads(jobs));
}

Choice choose(const Task& task, const std::vector<autoscheduler::Record>& records, int jobs) {
  const sched::Variant& variant = task.variant;
  const autoscheduler::Division division = division_of(task, records, jobs);
  try {
    return Chooser(task, division, records, jobs).run();
  } catch (const ScheduleError&) {
    if (division.parts.empty()) throw;
    // Schedules that are legal for each part alone may conflict when combined, for example if a
    // step creates a Func whose name another part uses. Plan the pipeline as one part instead.
    const auto whole = autoscheduler::undivided(variant.program, task.target, variant.steps);
    return Chooser(task, whole, records, jobs).run();
  }
}

sched::Steps first_sound_steps(const Task& part) {
  const sched::Variant& variant = part.variant;
  const autoscheduler::Division alone{.given = variant.steps,
                                      .parts = {{variant.program,
                                                 variant.steps,
                                                 variant.program.name,
                                                 {autoscheduler::Renaming{}}}},
                                      .order = {{0, 0}}};
  return Chooser(part, alone, {}, 1).run().parts.front().steps;
}

}  // namespace tw::driver
