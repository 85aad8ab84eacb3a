#include "autoscheduler/gpu/products/product_boxes.h"

#include <algorithm>
#include <numeric>

namespace tw::autoscheduler::gpu {
namespace {

constexpr int kStep = 32;
constexpr int kPatchWidth = 16;
// The largest K. Each thread keeps a box offset for a quarter of the terms.
constexpr std::int64_t kLongestSum = 320;
constexpr std::int64_t kLargestBox = 8192;

// These costs were fitted on an H100, and are in cycles of one multiprocessor.
constexpr double kCyclesPerFragmentElement = 0.05;
constexpr double kCyclesPerBoxElement = 0.8;
constexpr double kCyclesPerResult = 0.11;
constexpr double kCostWithoutProducer = 1.35;

/// How many input elements the windows of one 2D tile of results cover.
double box_elements(const Contraction& contraction, const Tiling& tiling) {
  const Work& work = contraction.member->work;
  const Side& side = contraction.product.sides[0];
  ir::Substitution patch;
  for (const ir::Symbol& axis : work.definition->axes) patch[axis.name()] = 0;
  for (const auto& [theirs, own] : contraction.member->follows) {
    if (theirs == side.axes.back().name) patch[own] = ir::Symbol::axis(own, tiling.patch);
    if (theirs == side.axes.end()[-2].name)
      patch[own] = ir::Symbol::axis(own, tiling.tile[0] / tiling.patch);
  }
  double elements = 1;
  for (const ir::Index& index : reads_of(work.values, side.operand).front()->indices) {
    const ir::Range range = ir::range_of(ir::substitute(index, patch));
    elements *= static_cast<double>(range.max) - static_cast<double>(range.min) + 1;
  }
  return elements;
}

double seconds_of(const ProductProblem& problem, const Tiling& tiling, double box) {
  const Product& product = problem.product;
  const sched::Gpu& gpu = problem.gpu;
  const auto terms = static_cast<double>(tiling.tile[0] * ceil_div(product.depth, kStep) * kStep);
  const double multiplying = 2 * terms * std::max(tiling.tile[1], 32) / gpu.tensor_flops *
                             gpu.multiprocessors * kCyclesPerSecond;
  const double consuming = terms * kCyclesPerFragmentElement + multiplying +
                           tiling.tile[0] * tiling.tile[1] * kCyclesPerResult;
  const double cycles = std::max(consuming, box * kCyclesPerBoxElement) *
                        (tiling.specialized ? 1 : kCostWithoutProducer);
  const std::int64_t tiles =
      tiling.tiles_along(product, 0) * tiling.tiles_along(product, 1) * positions(product.batch);
  const auto rounds = static_cast<double>(ceil_div(tiles, gpu.multiprocessors));
  return kLaunchSeconds +
         std::max(rounds * cycles / kCyclesPerSecond, problem.bytes / gpu.bytes_per_second);
}

}  // namespace

Contraction with_windows_first(Contraction contraction) {
  std::array<Side, 2>& sides = contraction.product.sides;
  if (sides[1].is_window) std::swap(sides[0], sides[1]);
  return contraction;
}

bool suits_boxes(const Product& product) {
  const Side& windows = product.sides[0];
  const Side& other = product.sides[1];
  const bool is_narrow =
      windows.run * windows.bytes < 8 || (other.period != 0 && other.period < 16);
  return product.on_tensor_cores && windows.is_window && windows.is_plain &&
         windows.axes.size() > 1 && is_narrow && windows.period == 0 && !other.is_window &&
         !other.operand.empty() && other.operand != windows.operand && product.depth <= kLongestSum;
}

std::vector<Tiling> box_tilings(const FusionGroup& kernel, const Contraction& contraction,
                                ProductProblem problem) {
  const Work& work = contraction.member->work;
  const sched::FuncSchedule& sum = kernel.scheduled->funcs.at(work.definition->name);
  const Product& product = problem.product = contraction.product;
  if (!suits_boxes(product) || problem.products > 1 || problem.whole_columns != 0 ||
      problem.given.is_begun || problem.given.depth != 0 ||
      std::ranges::count(sum.leaves, true, &sched::Leaf::reduces) != 1) {
    return {};
  }
  const std::int64_t all_columns = positions(product.sides[1].axes);
  const std::int64_t period = product.sides[1].period;
  const auto columns =
      static_cast<int>(period != 0 ? std::gcd(period, 128)
                                   : ceil_div(all_columns, 32 * ceil_div(all_columns, 128)) * 32);
  const auto steps = static_cast<int>(ceil_div(product.depth, kStep));
  std::vector<Tiling> tilings;
  for (const int rows : {256, 128}) {
    for (const bool specialized : {true, false}) {
      Tiling tiling{.tile = {rows, columns},
                    .patch = kPatchWidth,
                    .depth = kStep,
                    .slots = specialized ? 2 * steps : std::min(steps, 3),
                    .warps = specialized ? 8 : rows / 32,
                    .specialized = specialized,
                    .box_slots = specialized ? 3 : 1};
      const double box = box_elements(contraction, tiling);
      if ((specialized && !problem.gpu.has_warp_specialization) || box > kLargestBox) continue;
      tiling.seconds = seconds_of(problem, tiling, box);
      tilings.push_back(tiling);
    }
  }
  return tilings;
}

}  // namespace tw::autoscheduler::gpu
