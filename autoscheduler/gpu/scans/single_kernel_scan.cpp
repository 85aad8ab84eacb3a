#include "autoscheduler/gpu/scans/single_kernel_scan.h"

#include <algorithm>
#include <ranges>

#include "autoscheduler/analysis/work.h"
#include "autoscheduler/gpu/scans/scan_kernel.h"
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

/// A tensor of which a member reads a new slice in each time step.
struct StepInput {
  std::string reader;
  std::string tensor;
  std::int64_t bytes = 0;  ///< The size of the slice for one time step of one lane.
  bool runs_along_time = false;
};

class Writer {
 public:
  Writer(const sched::Scheduled& scheduled, const ir::Scan& scan, ScanKernel kernel)
      : scheduled_(scheduled),
        time_(scan.time),
        owner_(scan.states.front()),
        kernel_(std::move(kernel)) {
    for (const ScanMember& member : kernel_.members) {
      elements_ = std::max(elements_, kept(member));
      points_ = std::max(points_, points(member));
      if (member.role != Role::around && member.role != Role::result) find_step_inputs(member);
    }
  }

  [[nodiscard]] bool fits() const { return elements_ <= kMostElements && points_ <= kMostPoints; }

  [[nodiscard]] bool has_product() const {
    return std::ranges::any_of(kernel_.members, [&](auto& member) { return is_product(member); });
  }

  /// Writes one schedule. With `stages`, the step inputs are prefetched into shared memory.
  Steps write(bool tensorizes, bool stages) {
    steps_.clear();
    tensorizes_ = tensorizes;
    tile_ = tensorizes ? kMatrixRows : lanes_in_a_block();
    chunk_ = stages ? steps_in_a_chunk() : 1;
    const auto result = std::ranges::find(kernel_.members, Role::result, &ScanMember::role);
    const ScanMember& root = result != kernel_.members.end() ? *result : member_named(owner_);
    const Names blocks = split_lanes(root);
    add(root, sched::GpuBlocks{blocks});
    block_ = {root.func->name, blocks.empty() ? "block" : blocks.front()};
    if (points_ == 1 && !blocks.empty() && tile_ > 1) {
      add(root, sched::GpuThreads{sched::inner_of(lanes_of(root))});
    }
    unrolled_ = points_ == 1 && chunk_ >= 2 * kUnrolledSteps;
    for (const ScanMember& member : kernel_.members) place(member, root.role == Role::result);
    for (const StepInput& input : chunk_ > 1 ? step_inputs_ : std::vector<StepInput>{}) {
      if (tensorizes && is_product(member_named(input.reader))) continue;
      steps_.push_back(
          {input.reader, sched::Stage{input.tensor, sched::outer_of(time_.name()), kDepth}});
    }
    std::ranges::stable_sort(steps_, {}, [&](const sched::Step& step) {
      return std::pair(step.func != root.func->name, &member_named(step.func));
    });
    return steps_;
  }

 private:
  [[nodiscard]] const ScanMember& member_named(const std::string& name) const {
    return *std::ranges::find(kernel_.members, name,
                              [](auto& member) { return member.func->name; });
  }

  [[nodiscard]] std::int64_t kept(const ScanMember& member) const {
    return points_of(member.func->axes, time_, member.lanes);
  }

  [[nodiscard]] std::int64_t points(const ScanMember& member) const {
    return points_of(sched::all_axes(*member.func), time_, member.lanes);
  }

  [[nodiscard]] bool is_product(const ScanMember& member) const {
    return member.role == Role::step && member.func->reduction && !kernel_.lanes.empty() &&
           member.func->reduction->combiner.kind == ir::Combiner::Kind::sum &&
           kept(member) >= kMatrixRows && points(member) >= kept(member) * kMatrixRows &&
           tile::matrix_factors(*member.func, member.values.front(), scheduled_.target);
  }

  /// The inlined Func through which `member` reads `tensor`, or `tensor` if there is none.
  [[nodiscard]] std::string view_of(const std::string& tensor, const ScanMember& member) const {
    for (const std::string& operand : ir::tensors_read(*member.func)) {
      const ir::Definition* func = ir::find_definition(scheduled_.program, operand);
      if (func != nullptr && scheduled_.funcs.at(operand).placement == sched::Placement::inlined &&
          ir::tensors_read(*func) == Names{tensor}) {
        return operand;
      }
    }
    return tensor;
  }

  void find_step_inputs(const ScanMember& member) {
    for (const std::string& tensor : ir::tensors_read({.values = member.values})) {
      const ir::Definition* func = ir::find_definition(scheduled_.program, tensor);
      const auto is_it = [&](const ScanMember& other) { return other.func == func; };
      if (func != nullptr &&
          (!func->carries.empty() || std::ranges::any_of(kernel_.members, is_it)))
        continue;
      const std::vector<const ir::Read*> reads = reads_of(member.values, tensor);
      const std::vector<ir::Index>& at = reads.front()->indices;
      const auto is_plain = [&](const ir::Index& index) {
        const auto stride = ir::stride_along(index, time_);
        return !ir::is_data_dependent(index) && stride &&
               (stride == 0 || stride == 1 || stride == -1);
      };
      const auto moves = [&](const ir::Index& index) { return ir::uses(index, time_.name()); };
      if (reads.size() > 1 || !std::ranges::all_of(at, is_plain) ||
          std::ranges::count_if(at, moves) != 1)
        continue;
      std::vector<ir::Symbol> used = sched::all_axes(*member.func);
      std::erase_if(used, [&](const ir::Symbol& axis) {
        return std::ranges::none_of(at, [&](auto& index) { return ir::uses(index, axis.name()); });
      });
      const Type type = func != nullptr ? func->values[reads.front()->component]->type
                                        : ir::find_input(scheduled_.program, tensor)->type;
      const int last = func != nullptr
                           ? func->storage_order.back()
                           : ir::find_input(scheduled_.program, tensor)->storage_order.back();
      // If one index combines a lane with time, the bounding box of a chunk would span all time
      // steps. So the view that separates the two is staged, rather than the tensor.
      const bool is_cut = ir::symbols_of(*std::ranges::find_if(at, moves)).size() > 1 &&
                          view_of(tensor, member) != tensor;
      step_inputs_.push_back({member.func->name, is_cut ? view_of(tensor, member) : tensor,
                              points_of(used, time_, member.lanes) * ir::bytes_of(type),
                              moves(at[last])});
    }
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

  static std::string lanes_of(const ScanMember& member) { return sched::fused_name(member.lanes); }

  /// Splits the lanes into tiles, moves the loop over tiles outermost, and returns that loop.
  /// Returns nothing if there are no lanes.
  Names split_lanes(const ScanMember& member) {
    if (member.lanes.empty()) return {};
    const std::string lanes = lanes_of(member);
    if (member.lanes.size() > 1) add(member, sched::Fuse{member.lanes});
    add(member, sched::Split{lanes, tile_});
    Names order = {sched::outer_of(lanes)};
    for (const ir::Symbol& axis : member.func->axes) {
      if (axis.name() == member.lanes.back()) break;
      if (std::ranges::count(member.lanes, axis.name()) == 0) order.push_back(axis.name());
    }
    if (order.size() > 1) add(member, sched::Reorder{order});
    return {order.front()};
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
    if (member.role == Role::step && reduced.size() == 1 && tile_ == 1 &&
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
  std::int64_t elements_ = 1;  ///< The most elements that any member keeps for one lane.
  std::int64_t points_ = 1;    ///< The most points that any member computes for one lane.
  std::vector<StepInput> step_inputs_;
  bool tensorizes_ = false;
  std::int64_t tile_ = 1;
  std::int64_t chunk_ = 1;
  /// A time step of one point is latency-bound, so the loop is unrolled to issue its loads early.
  bool unrolled_ = false;
  sched::ComputeAt block_;
  Steps steps_;
};

}  // namespace

std::vector<Steps> single_kernel_plans(const sched::Scheduled& scheduled, const ir::Scan& scan,
                                       const std::set<std::string>& fixed) {
  std::vector<Steps> plans;
  // The unfused kernel is the fallback, in case the fused kernel cannot be lowered.
  for (const bool fuses : {true, false}) {
    std::optional<ScanKernel> kernel = scan_kernel(scheduled, scan, fixed, fuses);
    if (!kernel) continue;
    Writer writer(scheduled, scan, std::move(*kernel));
    if (!writer.fits()) continue;
    if (fuses && writer.has_product()) plans.push_back(writer.write(true, true));
    plans.push_back(writer.write(false, fuses));
  }
  return plans;
}

Steps keep_steps(const sched::Scheduled& scheduled, const ir::Scan& scan, const Steps& given,
                 const std::set<std::string>& fixed) {
  const std::optional<ScanKernel> kernel = scan_kernel(scheduled, scan, fixed, false);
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
