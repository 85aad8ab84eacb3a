#include "autoscheduler/gpu/scans/held_matrices.h"

#include <algorithm>
#include <bit>

#include "autoscheduler/analysis/graph.h"
#include "autoscheduler/analysis/work.h"
#include "autoscheduler/cost/roofline.h"
#include "schedules/analysis/leaves.h"
#include "schedules/tile/ir/program.h"

namespace tw::autoscheduler::gpu {
namespace {

using tile::kWarpSize;

/// A thread's adjacent terms, which it loads from shared memory with one instruction.
constexpr std::int64_t kAdjacentTerms = 4;
/// The registers that a thread needs beside its share of the matrices and of the results.
constexpr std::int64_t kOtherRegisters = 36;
constexpr std::int64_t kMostWarps = 16;
constexpr std::size_t kTilingsOfACluster = 6;

std::int64_t longest(const ir::Symbol& axis) { return ir::range_of(axis.extent()).max; }

std::vector<const ir::Read*> matrices_of(const ScanKernel& kernel, const ScanMember& member) {
  const ir::Symbol* units = units_of(kernel, member);
  const auto& reduction = member.func->reduction;
  if (!reduction || reduction->axes.size() != 1 || units == nullptr || !member.is_in_loop() ||
      reduction->axes.front().name() == kernel.time.name()) {
    return {};
  }
  std::vector<const ir::Read*> reads = reads_in(member.values);
  std::erase_if(reads, [&](const ir::Read* read) {
    const std::vector<ir::Symbol> axes = axes_used_by(*read, *member.func);
    const auto has = [&](const ir::Symbol& axis) {
      return std::ranges::count(axes, axis.name(), &ir::Symbol::name) != 0;
    };
    return kernel.holds(read->tensor) || has(kernel.time) || !has(*units) ||
           !has(reduction->axes.front()) ||
           std::ranges::any_of(read->indices, ir::is_data_dependent) ||
           points_of(axes, kernel.time, member.lanes) < kSmallestMatrix;
  });
  return reads;
}

/// How many units a block takes before it repeats.
std::int64_t units_in_a_round(const HeldTiling& tiling) {
  return tiling.units * (kWarpSize / tiling.sharing) * tiling.warps;
}

/// The most units of any state, which one round of the cluster's blocks should cover.
std::int64_t units_of_states(const ScanKernel& kernel) {
  std::int64_t most = 1;
  for (const ScanMember& member : kernel.members) {
    const ir::Symbol* units = units_of(kernel, member);
    if (member.role == ScanMember::Role::state && units != nullptr) {
      most = std::max(most, longest(*units));
    }
  }
  return most;
}

std::int64_t tiles_of(const ir::Program& program, const ScanKernel& kernel, std::int64_t lanes) {
  const std::set<std::size_t> apart = lanes_of_matrices(kernel);
  std::int64_t single = 1;
  std::int64_t together = 1;
  for (std::size_t n = 0; n < kernel.lanes.size(); ++n) {
    (apart.contains(n) ? single : together) *= typical(program, kernel.lanes[n].extent());
  }
  return single * ceil_div(together, lanes);
}

/// The rough time of one step, or nothing if a thread has too few registers.
std::optional<double> rough_step(const sched::Scheduled& scheduled, const ScanKernel& kernel,
                                 const HeldTiling& tiling) {
  const std::int64_t threads = tiling.warps * kWarpSize;
  const std::int64_t rounds = std::countr_zero(static_cast<std::uint64_t>(tiling.sharing));
  // Each of a multiprocessor's four schedulers has its own warps and registers.
  const std::int64_t busy_threads = ceil_div(tiling.warps, 4) * 4 * kWarpSize;
  Sketch sketch{.tiles =
                    number(tiles_of(scheduled.program, kernel, tiling.lanes) * tiling.cluster)};
  std::int64_t registers = kOtherRegisters;
  for (const ScanMember& member : kernel.members) {
    const std::int64_t matrices = std::ssize(matrices_of(kernel, member));
    if (matrices == 0) continue;
    const std::int64_t units = longest(*units_of(kernel, member));
    const std::int64_t results = points_of(member.func->axes, kernel.time, member.lanes) / units *
                                 ceil_div(units, units_in_a_round(tiling) * tiling.cluster) *
                                 tiling.units;
    const std::int64_t terms = ceil_div(points_of(member.func->reduction->axes, kernel.time, {}),
                                        tiling.sharing * kAdjacentTerms) *
                               kAdjacentTerms;
    const std::int64_t words = ir::bytes_of(member.values.front()->type) == 8 ? 2 : 1;
    if (terms > tile::kMostRegisters) return std::nullopt;
    registers += words * results * (terms * matrices + 2 * tiling.lanes);
    sketch.instructions += number(busy_threads * tiling.lanes * results * (terms + 2 * rounds + 1));
    sketch.shared_bytes += number(threads * tiling.lanes * (terms + results * rounds) * 4);
  }
  if (registers > std::min<std::int64_t>(tile::kRegistersPerMultiprocessor / busy_threads,
                                         tile::kMostRegisters)) {
    return std::nullopt;
  }
  return rough_seconds(sketch, scheduled.target.gpu);
}

/// The best tilings with `lanes` for each cluster of `cluster` blocks, best first.
std::vector<HeldTiling> tilings_with(const sched::Scheduled& scheduled, const ScanKernel& kernel,
                                     std::int64_t cluster, std::int64_t lanes) {
  const std::int64_t share = ceil_div(units_of_states(kernel), cluster);
  const double steps = number(typical(scheduled.program, kernel.time.extent()));
  std::vector<HeldTiling> tilings;
  for (std::int64_t sharing = 1; sharing <= kWarpSize; sharing *= 2) {
    for (std::int64_t units = 1; units <= std::min<std::int64_t>(sharing, 8); units *= 2) {
      HeldTiling tiling{lanes, cluster, ceil_div(share, units * kWarpSize / sharing), sharing,
                        units};
      if (tiling.warps > kMostWarps) continue;
      if (const std::optional<double> seconds = rough_step(scheduled, kernel, tiling)) {
        tiling.rough_seconds = *seconds * steps;
        tilings.push_back(tiling);
      }
    }
  }
  std::ranges::stable_sort(tilings, {}, &HeldTiling::rough_seconds);
  return tilings;
}

}  // namespace

const ir::Symbol* units_of(const ScanKernel& kernel, const ScanMember& member) {
  const ir::Symbol* units = nullptr;
  for (const ir::Symbol& axis : member.func->axes) {
    if (points_of({axis}, kernel.time, member.lanes) == 1) continue;
    if (units == nullptr || longest(axis) >= longest(*units)) units = &axis;
  }
  return units;
}

bool applies_matrix(const ScanKernel& kernel, const ScanMember& member) {
  return !matrices_of(kernel, member).empty();
}

std::set<std::size_t> lanes_of_matrices(const ScanKernel& kernel) {
  std::set<std::size_t> lanes;
  for (const ScanMember& member : kernel.members) {
    for (const ir::Read* matrix : matrices_of(kernel, member)) {
      for (const ir::Symbol& axis : axes_used_by(*matrix, *member.func)) {
        const auto lane = std::ranges::find(member.lanes, axis.name());
        if (lane != member.lanes.end()) lanes.insert(lane - member.lanes.begin());
      }
    }
  }
  return lanes;
}

std::vector<HeldTiling> held_tilings(const sched::Scheduled& scheduled, const ScanKernel& kernel) {
  constexpr std::int64_t kMostLanes = 8;
  const auto applies = [&](const ScanMember& member) { return applies_matrix(kernel, member); };
  if (std::ranges::none_of(kernel.members, applies)) return {};
  const sched::Gpu& gpu = scheduled.target.gpu;
  std::vector<HeldTiling> found;
  // A cluster's barrier costs as much as a large share of a step, so only the two smallest clusters
  // that hold the matrices are tried.
  int sizes = 0;
  for (std::int64_t cluster = 1; cluster <= gpu.max_cluster && sizes < 2; cluster *= 2) {
    // A block takes more lanes only while that saves waves of blocks.
    std::vector<std::vector<HeldTiling>> by_lanes;
    for (std::int64_t lanes = 1; lanes <= kMostLanes; lanes *= 2) {
      std::vector<HeldTiling> tilings = tilings_with(scheduled, kernel, cluster, lanes);
      if (tilings.empty()) break;
      by_lanes.push_back(std::move(tilings));
      const std::int64_t tiles = tiles_of(scheduled.program, kernel, lanes);
      if (2 * tiles * cluster <= gpu.multiprocessors ||
          tiles == tiles_of(scheduled.program, kernel, 2 * lanes)) {
        break;
      }
    }
    sizes += by_lanes.empty() ? 0 : 1;
    for (std::vector<HeldTiling>& tilings : by_lanes) {
      tilings.resize(std::min(tilings.size(), kTilingsOfACluster / by_lanes.size() + 1));
      found.insert(found.end(), tilings.begin(), tilings.end());
    }
  }
  return found;
}

sched::Steps held_steps(const ScanKernel& kernel, const HeldTiling& tiling) {
  sched::Steps steps;
  std::set<std::string> shared;
  for (const ScanMember& member : kernel.members) {
    const std::string& name = member.func->name;
    const ir::Symbol* axis = units_of(kernel, member);
    if (axis == nullptr || !member.is_in_loop()) continue;
    const std::string& units = axis->name();
    if (applies_matrix(kernel, member)) {
      const std::string& terms = member.func->reduction->axes.front().name();
      sched::add_steps(
          steps, name,
          {sched::Vectorize{terms, kAdjacentTerms}, sched::GpuThreads{terms, tiling.sharing},
           sched::Vectorize{units, tiling.units},
           sched::GpuThreads{units, kWarpSize / tiling.sharing},
           sched::Warps{units, tiling.warps}});
      shared.insert(name);
      for (const std::string& read : ir::tensors_read({.values = member.values})) {
        shared.insert(read);
      }
    } else if (!member.func->reduction || member.role == ScanMember::Role::state) {
      sched::add_steps(
          steps, name,
          {sched::Vectorize{units, 1}, sched::GpuThreads{units, units_in_a_round(tiling)}});
    } else {
      continue;
    }
    if (tiling.cluster > 1) steps.push_back({name, sched::Cluster{units, tiling.cluster}});
  }
  for (const std::string& name : shared) {
    const ScanMember* member = kernel.member(name);
    if (member != nullptr ? member->role == ScanMember::Role::step : kernel.holds(name)) {
      steps.push_back({name, sched::StoreIn{sched::Memory::shared}});
    }
  }
  return steps;
}

}  // namespace tw::autoscheduler::gpu
