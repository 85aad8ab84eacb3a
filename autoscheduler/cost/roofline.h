// The roofline model: the bytes and arithmetic that a kernel cannot avoid, and the least time that
// a GPU needs for them.
#pragma once

#include <string>
#include <vector>

#include "schedules/analysis/buffers.h"

namespace tw::autoscheduler {

/// Describes one kernel by the Funcs that it computes and the buffers that it uses.
struct KernelWork {
  const sched::Scheduled& scheduled;
  const std::vector<sched::Buffer>& buffers;  ///< Every buffer of the program.
  const std::vector<std::string>& funcs;
  const std::vector<std::string>& reads;  ///< `reads` and `writes` hold names of buffers.
  const std::vector<std::string>& writes;
};

/// A count that depends on the sizes: `factor` times the product of `extents`. A matmul has {2, {M,
/// N, K}} FLOPs.
struct Count {
  double factor = 0;
  std::vector<ir::Index> extents;
};

/// A kernel's least work as a formula of the sizes, assuming that every element is read once and
/// every Func is computed once. Each list stands for the sum of its Counts.
struct Counts {
  std::vector<Count> bytes;
  std::vector<Count> tensor_flops;
  std::vector<Count> scalar_flops;
  Type tensor_operands = Type::f16;
};

[[nodiscard]] Counts counts_of(const KernelWork& kernel);

/// A kernel's Counts, evaluated at the typical sizes.
struct Demand {
  double bytes = 0;
  double tensor_flops = 0;
  double scalar_flops = 0;
  Type tensor_operands = Type::f16;
};

[[nodiscard]] Demand demand_of(const KernelWork& kernel);

/// The peak rate of the tensor cores in FLOP/s, for operands of the type `operands`.
[[nodiscard]] double tensor_rate(const sched::Gpu& gpu, Type operands);

/// The least time that a kernel needs of one resource: memory, tensor cores or scalar arithmetic.
struct Limit {
  std::string resource;
  double seconds = 0;
};

/// Returns a Limit for each resource that `demand` uses, the longest first. The first is therefore
/// the kernel's bottleneck, and its time is the kernel's floor.
[[nodiscard]] std::vector<Limit> limits_on(const Demand& demand, const sched::Gpu& gpu);

/// A rough account of one way to tile a kernel, which a planner can give without lowering it.
struct Sketch {
  double tiles = 1;         ///< The number of output tiles. Each runs on one multiprocessor.
  double dram_bytes = 0;    ///< For the whole kernel. The other amounts are for one tile.
  double l2_bytes = 0;      ///< What the tile loads and stores, with its overlap and its padding.
  double shared_bytes = 0;  ///< What it reads from shared memory or from the L1 cache.
  double tensor_flops = 0;
  double instructions = 0;  ///< Summed over its threads.
  Type tensor_operands = Type::f16;
};

/// The time of a kernel whose tiles run in whole waves, each at the pace of its busiest resource.
/// It only decides which tilings are worth lowering, so that the cost model can price them.
[[nodiscard]] double rough_seconds(const Sketch& sketch, const sched::Gpu& gpu);

}  // namespace tw::autoscheduler
