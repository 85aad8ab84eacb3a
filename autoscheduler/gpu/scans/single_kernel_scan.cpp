#include "autoscheduler/gpu/scans/single_kernel_scan.h"

#include <algorithm>
#include <ranges>

#include "autoscheduler/analysis/work.h"
#include "autoscheduler/gpu/scans/held_matrices.h"
#include "autoscheduler/gpu/scans/step_inputs.h"
#include "schedules/analysis/leaves.h"
#include "schedules/tile/lower/contraction.h"

namespace tw::autoscheduler::gpu {
namespace {

using Names = std::vector<std::string>;
using Role = ScanMember::Role;
using sched::Steps;

constexpr std::int64_t kWarp = 32;
constexpr std::int64_t kMostThreads = 256;
constexpr std::int64_t kPointsPerThread = 8;
/// The most elements that a member may keep, and the most points that it may compute, for one lane
/// in one time step. With more points, a block takes longer over a step than a launch would.
constexpr std::int64_t kMostElements = 4096;
constexpr std::int64_t kMostPoints = 65536;
/// A reduction with more points than this in a block runs as a loop rather than as one tile.
constexpr std::int64_t kMostHeldPoints = 16384;
constexpr std::int64_t kMatrixRows = 16;
constexpr std::int64_t kStagedBytes = 16384;
constexpr std::int64_t kLongestChunk = 128;
constexpr std::int64_t kDepth = 3;
constexpr std::int64_t kUnrolledSteps = 16;
/// When time is the contiguous axis, the lanes of a block conflict in the same shared-memory banks,
/// so a block takes few lanes.
constexpr std::int64_t kMostLanesAlongTime = 8;

class Writer {
 public:
  Writer(const sched::Scheduled& scheduled, const ir::Scan& scan, ScanKernel kernel)
      : scheduled_(scheduled),
        time_(scan.time),
        owner_(scan.states.front()),
        kernel_(std::move(kernel)),
        step_inputs_(step_inputs_of(scheduled, kernel_)),
        apart_(lanes_of_matrices(kernel_)) {
    for (const ScanMember& member : kernel_.members) {
      elements_ = std::max(elements_, kept(member));
      points_ = std::max(points_, points(member));
    }
  }

  [[nodiscard]] bool fits() const { return elements_ <= kMostElements && points_ <= kMostPoints; }

  /// Whether a block could take the members that hold no matrix.
  [[nodiscard]] bool fits_beside_matrices() const {
    return elements_ <= kMostElements && std::ranges::all_of(kernel_.members, [&](auto& member) {
             return points(member) <= kMostPoints || applies_matrix(kernel_, member);
           });
  }

  [[nodiscard]] bool has_product() const {
    return std::ranges::any_of(kernel_.members, [&](auto& member) { return is_product(member); });
  }

  /// Writes a schedule for one block. With `stages`, the step inputs are prefetched.
  Steps write(bool tensorizes, bool stages) {
    tensorizes_ = tensorizes;
    held_.reset();
    tile_ = tensorizes ? kMatrixRows : lanes_in_a_block();
    chunk_ = stages ? steps_in_a_chunk() : 1;
    return all_steps();
  }

  Steps write(const HeldTiling& tiling) {
    tensorizes_ = false;
    held_ = tiling;
    tile_ = tiling.lanes;
    chunk_ = steps_in_a_chunk();
    return all_steps();
  }

 private:
  Steps all_steps() {
    steps_.clear();
    const auto result = std::ranges::find(kernel_.members, Role::result, &ScanMember::role);
    const ScanMember& root = result != kernel_.members.end() ? *result : *kernel_.member(owner_);
    const Names blocks = split_lanes(root);
    add(root, sched::GpuBlocks{blocks});
    block_ = {root.func->name, blocks.empty() ? "block" : blocks.back()};
    if (points_ == 1 && !blocks.empty() && tile_ > 1) {
      add(root, sched::GpuThreads{sched::inner_of(sched::fused_name(root.lanes))});
    }
    unrolled_ = points_ == 1 && chunk_ >= 2 * kUnrolledSteps;
    for (const ScanMember& member : kernel_.members) place(member, root.role == Role::result);
    if (held_) append(steps_, held_steps(kernel_, *held_));
    const std::string chunks = chunk_ > 1 ? sched::outer_of(time_.name()) : time_.name();
    for (const StepInput& input : chunk_ > 1 || held_ ? step_inputs_ : std::vector<StepInput>{}) {
      if (tensorizes_ && is_product(*kernel_.member(input.reader))) continue;
      steps_.push_back({input.reader, sched::Stage{input.tensor, chunks, kDepth}});
    }
    std::ranges::stable_sort(steps_, {}, [&](const sched::Step& step) {
      return std::pair(step.func != root.func->name,
                       ir::find_definition(scheduled_.program, step.func));
    });
    return steps_;
  }

  [[nodiscard]] std::int64_t kept(const ScanMember& member) const {
    return points_of(member.func->axes, time_, member.lanes);
  }

  [[nodiscard]] std::int64_t points(const ScanMember& member) const {
    return points_of(sched::all_axes(*member.func), time_, member.lanes);
  }

  [[nodiscard]] bool is_product(const ScanMember& member) const {
    return member.role == Role::step && member.func->reduction &&
           kernel_.lanes.size() > apart_.size() &&
           member.func->reduction->combiner.kind == ir::Combiner::Kind::sum &&
           kept(member) >= kMatrixRows && points(member) >= kept(member) * kMatrixRows &&
           tile::matrix_factors(*member.func, member.values.front(), scheduled_.target);
  }

  /// How many lanes a block takes. Time steps are serial, so a scan is latency-bound, and blocks
  /// stay small until every multiprocessor has work.
  [[nodiscard]] std::int64_t lanes_in_a_block() const {
    std::int64_t lanes = 1;
    for (const ir::Symbol& lane : kernel_.lanes)
      lanes *= typical(scheduled_.program, lane.extent());
    const std::int64_t plenty = floor_power(lanes / (2 * scheduled_.target.gpu.multiprocessors));
    const std::int64_t tile =
        std::clamp(plenty, floor_power(kWarp / points_), floor_power(4 * kWarp / points_));
    if (points_ == 1 && plenty < kWarp &&
        std::ranges::any_of(step_inputs_, &StepInput::runs_along_time)) {
      return std::min(plenty, kMostLanesAlongTime);
    }
    return std::min(tile, ceil_power(points_of(kernel_.lanes, time_, {})));
  }

  [[nodiscard]] std::int64_t steps_in_a_chunk() const {
    std::int64_t bytes = 0;
    for (const StepInput& input : step_inputs_) bytes += input.bytes * tile_;
    const std::int64_t length = ir::range_of(time_.extent()).max;
    // Nothing hides the load of the first chunk, so even a short scan is cut into several chunks.
    const std::int64_t longest =
        std::max(ceil_power(typical(scheduled_.program, time_.extent()) / 8), kWarp);
    if (bytes == 0 || length < 2) return 1;
    return std::min(
        {floor_power(kStagedBytes / bytes), kLongestChunk, longest, ceil_power(length)});
  }

  void add(const ScanMember& member, const sched::Verb& verb) {
    steps_.push_back({member.func->name, verb});
  }

  /// The member's lanes of which a block takes one position, and those of which it takes a tile.
  [[nodiscard]] std::pair<Names, Names> lanes_of(const ScanMember& member) const {
    std::pair<Names, Names> lanes;
    for (std::size_t n = 0; n < member.lanes.size(); ++n) {
      (apart_.contains(n) ? lanes.first : lanes.second).push_back(member.lanes[n]);
    }
    return lanes;
  }

  /// Splits the lanes into tiles, moves the loops over tiles outermost, and returns those loops.
  Names split_lanes(const ScanMember& member) {
    auto [blocks, tiled] = lanes_of(member);
    if (tiled.size() > 1) add(member, sched::Fuse{tiled});
    if (!tiled.empty()) {
      add(member, sched::Split{sched::fused_name(tiled), tile_});
      blocks.push_back(sched::outer_of(sched::fused_name(tiled)));
    }
    Names order = blocks;
    for (const ir::Symbol& axis : member.func->axes) {
      if (blocks.empty() || (apart_.empty() && axis.name() == tiled.back())) break;
      if (std::ranges::count(member.lanes, axis.name()) == 0) order.push_back(axis.name());
    }
    if (!apart_.empty() && !tiled.empty()) {
      order.insert(order.begin() + std::ssize(blocks), sched::inner_of(sched::fused_name(tiled)));
    }
    if (order.size() > 1) add(member, sched::Reorder{order});
    return blocks;
  }

  void place(const ScanMember& member, bool has_result) {
    const std::string in_chunk = chunk_ > 1 ? sched::inner_of(time_.name()) : time_.name();
    const std::string step = unrolled_ ? sched::inner_of(in_chunk) : in_chunk;
    const bool is_owner = member.func->name == owner_;
    if (member.role == Role::around || (is_owner && has_result)) add(member, block_);
    if (member.role == Role::step) add(member, sched::ComputeAt{owner_, step});
    if (member.role == Role::state || member.role == Role::follower) {
      if (!is_owner && !has_result) split_lanes(member);
      if (chunk_ > 1) add(member, sched::Split{time_.name(), chunk_});
      if (unrolled_) add(member, sched::Unroll{in_chunk, kUnrolledSteps});
      if (!is_owner) add(member, sched::ComputeWith{owner_, step});
    }
    if (held_ && applies_matrix(kernel_, member)) return;
    if (member.func->reduction && member.role != Role::state) reduce(member);
  }

  void reduce(const ScanMember& member) {
    Names reduced;
    for (const ir::Symbol& axis : member.func->reduction->axes) reduced.push_back(axis.name());
    const std::string terms = sched::fused_name(reduced);
    const bool loops = points(member) * tile_ > kMostHeldPoints;
    if (reduced.size() > 1 && (loops || tensorizes_)) add(member, sched::Fuse{reduced});
    if (tensorizes_ && is_product(member)) return add(member, sched::Tensorize{"mma"});
    if (loops) {
      return add(member,
                 sched::Split{terms, floor_power(kMostHeldPoints / 2 / tile_ / kept(member))});
    }
    if (member.role == Role::step && reduced.size() == 1 && tile_ == 1 && !held_ &&
        points(member) == points_) {
      share_terms_within_warps(member, terms);
    }
  }

  /// When there are more threads than results, keeps the threads that reduce one result within a
  /// warp, so that the reduction uses shuffles and needs no barrier.
  void share_terms_within_warps(const ScanMember& member, const std::string& terms) {
    const std::int64_t threads =
        std::clamp(ceil_power(points_ / kPointsPerThread), kWarp, kMostThreads);
    const std::int64_t sharing = std::min(threads / ceil_power(kept(member)), kWarp);
    const auto holds_all = [&](const ir::Symbol& axis) {
      return points_of({axis}, time_, member.lanes) == kept(member);
    };
    const auto axis = std::ranges::find_if(member.func->axes, holds_all);
    if (sharing < 2 || kept(member) == 1 || axis == member.func->axes.end()) return;
    add(member, sched::GpuThreads{terms, sharing});
    add(member, sched::GpuThreads{axis->name(), kWarp / sharing});
    if (threads > kWarp) add(member, sched::Warps{axis->name(), threads / kWarp});
  }

  const sched::Scheduled& scheduled_;
  ir::Symbol time_;
  std::string owner_;
  ScanKernel kernel_;
  std::vector<StepInput> step_inputs_;
  std::set<std::size_t> apart_;  ///< The lanes of which a block takes one position.
  std::int64_t elements_ = 1;    ///< The most elements that any member keeps for one lane.
  std::int64_t points_ = 1;      ///< The most points that any member computes for one lane.
  bool tensorizes_ = false;
  std::optional<HeldTiling> held_;
  std::int64_t tile_ = 1;
  std::int64_t chunk_ = 1;
  /// A time step of one point is latency-bound, so the loop is unrolled to issue its loads early.
  bool unrolled_ = false;
  sched::ComputeAt block_;
  Steps steps_;
};

}  // namespace

std::vector<Candidate> single_kernel_plans(const sched::Scheduled& scheduled, const ir::Scan& scan,
                                           const Pins& pins, bool fuses) {
  const std::optional<ScanKernel> kernel = scan_kernel(scheduled, scan, pins, fuses);
  if (!kernel) return {};
  Writer writer(scheduled, scan, *kernel);
  std::vector<Candidate> plans;
  if (writer.fits_beside_matrices()) {
    for (const HeldTiling& tiling : held_tilings(scheduled, *kernel)) {
      plans.push_back({writer.write(tiling), tiling.rough_seconds});
    }
  }
  const double rough = plans.empty() ? 0 : plans.front().predicted_seconds;
  if (writer.fits() && writer.has_product()) plans.push_back({writer.write(true, fuses), rough});
  if (writer.fits()) plans.push_back({writer.write(false, fuses), rough});
  return plans;
}

Steps keep_steps(const sched::Scheduled& scheduled, const ir::Scan& scan, const Steps& given,
                 const std::set<std::string>& fixed) {
  const std::optional<ScanKernel> kernel = scan_kernel(scheduled, scan, {fixed}, false);
  if (!kernel || !scheduled.target.is_gpu()) return {};
  const sched::FuncSchedule& first = scheduled.funcs.at(scan.states.front());
  const std::string owner = first.with ? first.with->func : scan.states.front();
  const std::vector<sched::Leaf>& leaves = scheduled.funcs.at(owner).leaves;
  const auto step = std::ranges::find(std::views::reverse(leaves), true, &sched::Leaf::reduces);
  Steps steps;
  for (const ScanMember& member : kernel->members) {
    if (member.role != Role::follower || step == leaves.rend()) continue;
    for (const sched::Step& own : given) {
      const sched::Verb& verb = own.verb;
      const auto* unroll = std::get_if<sched::Unroll>(&verb);
      if (own.func == owner &&
          (holds_alternative<sched::Split>(verb) || holds_alternative<sched::Tile>(verb) ||
           holds_alternative<sched::Fuse>(verb) ||
           (unroll != nullptr && unroll->factor != sched::kWholeAxis))) {
        steps.push_back({member.func->name, verb});
      }
    }
    steps.push_back({member.func->name, sched::ComputeWith{owner, step->name}});
  }
  return steps;
}

}  // namespace tw::autoscheduler::gpu
