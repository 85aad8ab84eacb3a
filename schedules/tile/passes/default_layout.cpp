#include "schedules/tile/passes/default_layout.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "schedules/tile/ir/walk.h"
#include "schedules/tile/resources/vectors.h"

namespace tw::tile {
namespace {

/// How one dimension is divided among vector elements, threads, warps and blocks, finest first.
struct Share {
  int dim = 0;
  int extent = 1;
  int vector = 1;
  int threads = 1;
  int warps = 1;
  int blocks = 1;
  bool open = true;  ///< The schedule has not fixed `threads`, so it may still grow.

  [[nodiscard]] int repeats() const {
    const int round = vector * threads * warps * blocks;
    return (extent + round - 1) / round;
  }
};

/// The accesses with at least half as many elements as the largest, those to global memory first.
std::vector<Traffic> heaviest(const Kernel& kernel, std::vector<Traffic> traffic) {
  std::int64_t most = 0;
  for (const Traffic& each : traffic) most = std::max(most, elements_of(each.dims));
  std::erase_if(traffic, [&](const Traffic& each) { return 2 * elements_of(each.dims) < most; });
  std::ranges::stable_partition(
      traffic, [&](const Traffic& each) { return kernel.buffers.contains(each.access.memory); });
  return traffic;
}

/// Orders the dimensions by their claim on threads. Spreading a reduced dimension over threads
/// costs shuffles, so reduced dimensions come last. The exception is a dimension along which the
/// largest access is contiguous, if that access reads each element once.
std::vector<Share> in_order(const Kernel& kernel, const LayoutRequest& request,
                            const std::vector<Traffic>& traffic) {
  std::vector<Share> shares;
  for (int dim = static_cast<int>(request.dims.size()); dim-- > 0;) {
    shares.push_back({dim, extent_of(request.dims[dim])});
  }
  const auto is_kept = [&](const Share& share) { return std::cmp_less(share.dim, request.kept); };
  std::ranges::stable_partition(shares, is_kept);
  if (traffic.empty() || traffic.front().dims.size() < request.dims.size()) return shares;
  const Index offset = offset_of(kernel, traffic.front().access);
  std::ranges::stable_sort(shares, {}, [&](const Share& share) {
    const std::int64_t distance = distance_along(offset, request.dims[share.dim]);
    return distance == 0 ? std::numeric_limits<std::int64_t>::max() : distance;
  });
  if (!shares.empty()) std::stable_partition(shares.begin() + 1, shares.end(), is_kept);
  return shares;
}

void choose_vectors(const Kernel& kernel, const LayoutRequest& request,
                    const std::vector<Traffic>& traffic, std::vector<Share>& shares) {
  std::int64_t each = elements_of(request.dims) / request.threads;
  for (const Traffic& one : traffic) {
    const Vector vector = contiguous_vector(
        kernel, interior_of(kernel, one.access, request.dims).access, request.dims);
    if (vector.width == 1) continue;
    Share& share = *std::ranges::find(shares, vector.dim, &Share::dim);
    // Vectors along a second dimension give each thread a 2-D patch, but must not idle any thread.
    const bool first = std::ranges::all_of(shares, [](const Share& s) { return s.vector == 1; });
    while (share.vector < vector.width && (first || each >= 2)) {
      share.vector *= 2;
      each /= 2;
    }
  }
}

/// Applies the schedule's constraints to `shares`, and returns the factor of threads not yet used.
int apply_constraints(const LayoutRequest& request, std::vector<Share>& shares) {
  int left = request.threads;
  for (Share& share : shares) {
    const Constraint& constraint = request.constraints[share.dim];
    share.threads = std::max(constraint.threads, 1);
    share.warps = std::max(constraint.warps, 1);
    share.blocks = std::max(constraint.cluster, 1);
    share.open = constraint.threads == 0;
    while (share.vector > 1 && share.vector * share.threads * share.warps > share.extent) {
      share.vector /= 2;
    }
    if (constraint.vector != 0) share.vector = constraint.vector;
    ir::expect(left % (share.threads * share.warps) == 0, "the team meets every constraint");
    left /= share.threads * share.warps;
  }
  return left;
}

/// Spreads the `left` factor of threads over the open dimensions, and returns the factor left idle.
int deal_threads(std::vector<Share>& shares, int left) {
  // The first round pads a dimension by at most an eighth once it has 4 threads. The second accepts
  // any padding that still lowers the work per thread.
  for (const bool may_waste : {false, true}) {
    for (Share& share : shares) {
      for (int factor = 2; share.open && factor <= left;) {
        const int before = share.repeats();
        const int after = (before + factor - 1) / factor;
        const int used = share.vector * share.threads * factor * share.warps * share.blocks * after;
        const bool wastes = 8 * used > 9 * share.extent && share.threads >= 4;
        if (left % factor != 0 || before == 1 || (wastes && !may_waste)) {
          ++factor;
          continue;
        }
        share.threads *= factor;
        left /= factor;
      }
    }
  }
  return left;
}

/// Changes `layout` so that each warp holds consecutive positions of `dim`: a thread's repeats move
/// below the warps. A scan then needs only one total from each warp.
void give_warps_whole_runs(Layout& layout, int dim) {
  const auto repeats = std::ranges::find_if(
      layout.offset, [&](const Digit& digit) { return digit.dim == dim && digit.stride > 1; });
  if (repeats == layout.offset.end() || layout.block.dim == dim) return;
  Digits thread;
  for (Digit digit : layout.thread) {
    const int below = count(thread);
    if (digit.dim == dim) {
      const int lanes = kWarpSize % below == 0 ? std::gcd(digit.size, kWarpSize / below) : 1;
      thread.push_back({lanes, dim, digit.stride});
      digit = {digit.size / lanes, dim, digit.stride * lanes};
      if (digit.size > 1) repeats->stride = std::min(repeats->stride, digit.stride);
      if (digit.stride >= repeats->stride) digit.stride *= repeats->size;
    }
    thread.push_back(digit);
  }
  layout.thread = simplified(thread);
  layout.offset = simplified(layout.offset);
}

}  // namespace

Layout default_layout(const Kernel& kernel, const LayoutRequest& request) {
  const std::vector<Traffic> traffic = heaviest(kernel, request.traffic);
  std::vector<Share> shares = in_order(kernel, request, traffic);
  choose_vectors(kernel, request, traffic, shares);
  const int idle = deal_threads(shares, apply_constraints(request, shares));

  Layout layout;
  for (const Share& share : shares) {
    layout.offset.push_back({share.vector, share.dim, 1});
    layout.thread.push_back({share.threads, share.dim, share.vector});
  }
  layout.thread.push_back({.size = idle});
  for (const Share& share : shares) {
    const int round = share.vector * share.threads * share.warps;
    layout.thread.push_back({share.warps, share.dim, share.vector * share.threads});
    // The blocks of a cluster are interleaved, so that in each only the last repeat can be partial.
    if (share.blocks > 1) layout.block = {share.blocks, share.dim, round};
    layout.offset.push_back({share.repeats(), share.dim, round * share.blocks});
  }
  layout.offset = simplified(layout.offset);
  layout.thread = simplified(layout.thread);
  if (request.scans && request.kept < request.dims.size())
    give_warps_whole_runs(layout, static_cast<int>(request.kept));
  return layout;
}

}  // namespace tw::tile
