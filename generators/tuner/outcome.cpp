#include "generators/tuner/outcome.h"

#include <fmt/core.h>

#include <algorithm>

#include "generators/driver/recorded.h"
#include "generators/driver/units.h"
#include "generators/host/system.h"
#include "schedules/apply/apply.h"
#include "schedules/text/text.h"

namespace tw::tuner {
namespace {

using autoscheduler::Record;

// A CPU does not report its peak rates. These rates are for a 3 GHz core with two 512-bit FMA units
// and its data in its own cache. They are optimistic, so that the floor errs on the low side.
constexpr double kFlopsOfACore = 192e9;
constexpr double kBytesOfACore = 48e9;

std::string in_users_names(const DistinctPart& kernel, const std::string& steps) {
  return sched::to_string(steps_at(kernel.part, 0, driver::steps_in(steps)));
}

// The part's roofline floor. Only the part's inputs and outputs count as memory traffic, since no
// choice of fusion can avoid them.
autoscheduler::Limit floor_of(const DistinctPart& kernel, const std::string& steps) {
  const sched::Target& target = kernel.task.target;
  const sched::Variant& variant = kernel.task.variant;
  const sched::Scheduled scheduled = sched::apply(variant.program, target, driver::steps_in(steps));
  std::vector<std::string> funcs;
  std::vector<std::string> reads;
  std::vector<std::string> writes;
  for (const ir::Definition& func : scheduled.program.definitions) funcs.push_back(func.name);
  for (const ir::InputTensor& input : variant.program.inputs) reads.push_back(input.name);
  for (const ir::Output& output : variant.program.outputs) writes.push_back(output.func);
  const double cores = host::resources().cores;
  const sched::Gpu cpu{.bytes_per_second = cores * kBytesOfACore,
                       .scalar_flops = cores * kFlopsOfACore};
  return limits_on(autoscheduler::demand_of(
                       {scheduled, sched::buffers_of(scheduled), funcs, reads, writes}),
                   target.is_gpu() ? target.gpu : cpu)
      .front();
}

Outcome::Attempt attempt_of(const DistinctPart& kernel, const autoscheduler::Trial& trial) {
  const auto steps =
      std::ranges::find(kernel.candidates, trial.candidate, autoscheduler::candidate_id);
  if (steps == kernel.candidates.end()) return {trial};
  const std::size_t position = steps - kernel.candidates.begin();
  return {trial, in_users_names(kernel, *steps), position + 1, kernel.predicted[position]};
}

std::string gain_text(double before, double after) {
  return fmt::format("{} before, {} after ({:.2f}x)", driver::time_text(before),
                     driver::time_text(after), before / after);
}

std::string line_of(const Outcome& outcome) {
  if (!outcome.record) return "not measured";
  const double after = outcome.record->seconds;
  const auto failed = std::ranges::count_if(
      outcome.attempts, [](const Outcome::Attempt& it) { return !it.trial.seconds; });
  return fmt::format(
      "{}; {} of {} candidates tried{}",
      outcome.before ? gain_text(*outcome.before, after) : driver::time_text(after) + " after",
      outcome.attempts.size(), std::max(outcome.attempts.size(), outcome.kernel->candidates.size()),
      failed > 0 ? fmt::format(", {} failed", failed) : "");
}

}  // namespace

Outcome outcome_of(const Workload& workload, const DistinctPart& kernel,
                   const std::vector<Record>& records) {
  Outcome outcome{&kernel};
  for (const DistinctPart::Use& use : kernel.uses) outcome.uses += use.is_rival ? 0 : use.count;
  const driver::Task& whole = workload.wholes[kernel.uses.front().whole].task;
  const Record* chosen = driver::look_up(whole, kernel.part, records).record;
  if (chosen == nullptr) return outcome;
  outcome.record = *chosen;
  outcome.floor = floor_of(kernel, chosen->steps);
  outcome.steps_after = in_users_names(kernel, outcome.record->steps);
  std::vector<Record> alike;
  std::ranges::copy_if(records, std::back_inserter(alike), [&](const Record& it) {
    return std::tie(it.content, it.target, it.device) ==
           std::tie(chosen->content, chosen->target, chosen->device);
  });
  for (const autoscheduler::Trial& trial : trials_in(alike)) {
    outcome.attempts.push_back(attempt_of(kernel, trial));
    if (trial.candidate != outcome.record->baseline) continue;
    outcome.before = trial.seconds;
    outcome.steps_before = outcome.attempts.back().steps;
  }
  return outcome;
}

std::vector<Total> totals_of(const Workload& workload, const std::vector<Outcome>& outcomes) {
  std::vector<Total> totals;
  for (const Whole& whole : workload.wholes) totals.push_back({driver::title_of(whole.task)});
  for (const Outcome& outcome : outcomes) {
    if (!outcome.record) continue;
    for (const auto& [whole, count, is_rival] : outcome.kernel->uses) {
      if (is_rival) continue;
      const double after = outcome.record->seconds;
      totals[whole].kernels += count;
      totals[whole].before += static_cast<double>(count) * outcome.before.value_or(after);
      totals[whole].after += static_cast<double>(count) * after;
    }
  }
  std::erase_if(totals, [](const Total& total) { return total.kernels == 0; });
  return totals;
}

std::vector<std::string> summary_of(const std::vector<Outcome>& outcomes,
                                    const std::vector<Total>& totals) {
  std::vector<std::string> lines;
  for (const Outcome& outcome : outcomes) {
    std::string uses = outcome.uses == 0 ? ", with a storage that is not used" : "";
    if (outcome.uses > 1) uses = fmt::format(", used {} times", outcome.uses);
    lines.push_back(fmt::format("{}{}: {}", outcome.kernel->title, uses, line_of(outcome)));
  }
  for (const Total& total : totals) {
    if (total.kernels == 1) continue;
    lines.push_back(fmt::format("{}, the sum of {} kernels: {}", total.title, total.kernels,
                                gain_text(total.before, total.after)));
  }
  return lines;
}

}  // namespace tw::tuner
