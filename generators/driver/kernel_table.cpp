#include "generators/driver/kernel_table.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "autoscheduler/cost/model.h"
#include "autoscheduler/cost/pricing.h"
#include "generators/driver/units.h"
#include "schedules/analysis/kernel_name.h"
#include "schedules/rewrites/multi_launch_scan.h"

namespace tw::driver {
namespace {

/// The machine that the CPU's cost model predicts for: 8 cores at 3 GHz, each of which can do two
/// 256-bit FMAs and move 32 bytes in a cycle.
sched::Gpu nominal_cpu() {
  return {.bytes_per_second = 8 * 3e9 * 32, .scalar_flops = 8 * 3e9 * 32};
}

const std::string& symbol_of(const cuda::KernelSource& kernel) { return kernel.name; }
const std::string& symbol_of(const cpu::CompiledKernel& kernel) {
  return kernel.entries.front().symbol;
}

std::int64_t launches_of(const sched::Scheduled& scheduled, const std::string& func) {
  const std::string& state = scheduled.funcs.at(func).multi_launch_state;
  if (state.empty()) return 1;
  return ir::evaluate(sched::repeat_of(scheduled, state).count, scheduled.program.typical_sizes);
}

/// Returns an entry for every kernel, before equal kernels are merged.
std::vector<DistinctKernel> each_kernel(const sched::Scheduled& scheduled, const auto& kernels) {
  const std::vector<sched::Buffer> buffers = sched::buffers_of(scheduled);
  std::set<std::string> prepared;
  for (const sched::Buffer& buffer : buffers) {
    if (buffer.role == sched::Buffer::Role::prepared) prepared.insert(buffer.name);
  }
  const sched::Gpu rates = scheduled.target.is_gpu() ? scheduled.target.gpu : nominal_cpu();
  std::vector<DistinctKernel> all;
  for (const auto& kernel : kernels) {
    const autoscheduler::Demand work =
        autoscheduler::demand_of({scheduled, buffers, kernel.funcs, kernel.reads, kernel.writes});
    all.push_back({.position = all.size(),
                   .names = {sched::kernel_name(scheduled.program, kernel.funcs)},
                   .funcs = kernel.funcs,
                   .is_prepared = std::ranges::all_of(
                       kernel.writes, [&](auto& buffer) { return prepared.contains(buffer); }),
                   .launches = launches_of(scheduled, kernel.funcs.back()),
                   .work = work,
                   .limits = limits_on(work, rates)});
  }
  return all;
}

/// Divides the time of `timing` among the kernels that it covers, in proportion to their floors.
void share_out(const Choice::Timing& timing, std::vector<DistinctKernel>& kernels) {
  std::vector<DistinctKernel*> members;
  double floor = 0;
  for (DistinctKernel& kernel : kernels) {
    const auto is_timed = [&](const std::string& func) { return timing.funcs.contains(func); };
    if (kernel.is_prepared || std::ranges::none_of(kernel.funcs, is_timed)) continue;
    // The cost model's time omits the repeated launches of a multi-launch scan, so it is not shown.
    if (kernel.launches != 1 && !timing.is_measured) return;
    members.push_back(&kernel);
    floor += static_cast<double>(kernel.launches) * kernel.limits.front().seconds;
  }
  for (DistinctKernel* kernel : members) {
    kernel->seconds = floor > 0 ? timing.seconds * kernel->limits.front().seconds / floor : 0;
    kernel->is_measured = timing.is_measured;
    kernel->is_share = members.size() > 1;
  }
}

/// On a GPU the cost model has a time for any kernel, whoever scheduled it.
void predict(const sched::Scheduled& scheduled, DistinctKernel& kernel) {
  const sched::Gpu& gpu = scheduled.target.gpu;
  if (!scheduled.target.is_gpu() || kernel.is_measured || kernel.is_prepared) return;
  const ir::Definition& root = *ir::find_definition(scheduled.program, kernel.funcs.back());
  kernel.seconds =
      seconds_of(autoscheduler::usage_of(scheduled, root), gpu, autoscheduler::constants_for(gpu));
  kernel.is_share = false;
}

std::vector<DistinctKernel> distinct_among(const Choice& choice, const auto& kernels) {
  std::vector<DistinctKernel> all = each_kernel(choice.source.scheduled, kernels);
  for (const Choice::Timing& timing : choice.timings) share_out(timing, all);
  std::vector<DistinctKernel> distinct;
  std::map<std::tuple<std::string, bool, double>, std::size_t> rows;
  for (DistinctKernel& kernel : all) {
    const auto [row, is_new] = rows.try_emplace(
        {symbol_of(kernels[kernel.position]), kernel.is_prepared, kernel.work.bytes},
        distinct.size());
    if (is_new) {
      distinct.push_back(std::move(kernel));
    } else {
      distinct[row->second].names.push_back(kernel.names.front());
      distinct[row->second].launches += kernel.launches;
    }
  }
  for (DistinctKernel& kernel : distinct) predict(choice.source.scheduled, kernel);
  return distinct;
}

std::string predicted_text(const DistinctKernel& kernel) {
  if (kernel.seconds == 0) return kernel.is_prepared ? "" : "-";
  return (kernel.is_share ? "~" : "") + time_text(kernel.seconds) + (kernel.is_measured ? "*" : "");
}

runtime::Row row_of(const DistinctKernel& kernel) {
  const autoscheduler::Limit& floor = kernel.limits.front();
  return {kernel.names.front(), std::to_string(kernel.launches), predicted_text(kernel),
          time_text(floor.seconds), floor.resource};
}

runtime::Row total_row(const std::vector<DistinctKernel>& kernels) {
  std::int64_t launches = 0;
  double seconds = 0;
  double floor = 0;
  bool is_whole = true;
  for (const DistinctKernel& kernel : kernels) {
    if (kernel.is_prepared) continue;
    launches += kernel.launches;
    seconds += static_cast<double>(kernel.launches) * kernel.seconds;
    floor += static_cast<double>(kernel.launches) * kernel.limits.front().seconds;
    is_whole = is_whole && kernel.seconds > 0;
  }
  const std::string predicted = seconds == 0 ? "-" : (is_whole ? "" : "> ") + time_text(seconds);
  return {"One call", std::to_string(launches), predicted, time_text(floor), ""};
}

}  // namespace

std::vector<DistinctKernel> distinct_kernels(const Choice& choice,
                                             const std::vector<cpu::CompiledKernel>& cpu_kernels) {
  return choice.source.kernels ? distinct_among(choice, *choice.source.kernels)
                               : distinct_among(choice, cpu_kernels);
}

std::string kernel_table(const std::vector<DistinctKernel>& kernels) {
  std::vector<runtime::Row> rows = {{"Kernel", "Launches", "Predicted", "Floor", "Bottleneck"}};
  std::vector<runtime::Row> preparing;
  for (const DistinctKernel& kernel : kernels) {
    (kernel.is_prepared ? preparing : rows).push_back(row_of(kernel));
  }
  rows.push_back(total_row(kernels));
  if (!preparing.empty()) rows.push_back({"When weights are set:", "", "", "", ""});
  for (runtime::Row& row : preparing) {
    row.front().insert(0, "  ");
    rows.push_back(std::move(row));
  }
  return runtime::aligned(rows);
}

std::string table_legend(const std::vector<DistinctKernel>& kernels) {
  std::string text =
      "Equal kernels share a row. Times are for one launch, and the floor is the roofline bound.\n";
  const auto add_if = [&](const auto& test, const char* line) {
    if (std::ranges::any_of(kernels, test)) text += line;
  };
  add_if([](auto& kernel) { return kernel.seconds > 0 && kernel.is_measured; },
         "A time with * was measured by the tuner. The cost model predicts the others.\n");
  add_if(
      [](auto& kernel) { return kernel.seconds > 0 && kernel.is_share; },
      "A time with ~ is a share, by floors, of the time of kernels that were planned together.\n");
  add_if(
      [](auto& kernel) { return kernel.seconds == 0 && !kernel.is_prepared; },
      "The cost model has no time for a kernel with -, such as one that was scheduled by hand.\n");
  return text;
}

}  // namespace tw::driver
