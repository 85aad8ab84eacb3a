#include "autoscheduler/gpu/memory_bound/tiling.h"

#include <algorithm>
#include <numeric>

#include "autoscheduler/cost/roofline.h"

namespace tw::autoscheduler::gpu::memory_bound {
namespace {

using sched::inner_of;
using Leaves = std::vector<std::string>;

class StepWriter {
 public:
  StepWriter(const Subject& subject, const Tiling& tiling)
      : subject_(subject), kernel_(subject.kernel), tiling_(tiling) {}

  sched::Steps run() {
    const sched::ComputeAt site = tile_root();
    bring_along(kernel_, steps_);
    for (const Member& member : kernel_.members) {
      const std::string& name = member.work.definition->name;
      Script script(steps_, kernel_, member.work);
      if (tiling_.roll && std::ranges::count(tiling_.roll->joined, name) != 0) {
        if (member.is_stored_too) script << site;
        continue;
      }
      const bool is_placed = &member != kernel_.members.data() && !member.is_beside;
      if (is_placed) script << site;
      if (&member == &kernel_.members.back()) stage(script, member, is_placed, site);
      if (spans_row(kernel_, member) || has_cut_reduction(kernel_, member.work)) continue;
      // Threads cannot lie both along the root's own row and along one that it reduces.
      const bool may_share = is_placed || unshared_axes(kernel_).empty();
      const Leaves row = cut_row(script, member.work, reduced_axes(member.work), may_share);
      if (row.size() > 1) script << sched::Reorder{row};
      share_loop(script, member, is_placed);
    }
    return std::move(steps_);
  }

 private:
  sched::ComputeAt tile_root() {
    const Work& work = kernel_.members.front().work;
    Script root(steps_, kernel_, work);
    if (kernel_.grouping) root << *kernel_.grouping;
    for (const Axis& axis : kernel_.shared) {
      const auto has_it = [&](const Side& side) { return has_axis(side.axes, axis.name); };
      if (std::ranges::any_of(tiling_.sides, has_it)) continue;
      (tiling_.patch.contains(axis.name) ? patches_ : blocks_).push_back(axis.name);
    }
    for (const Side& side : tiling_.sides) cut_side(root, side);
    sched::ComputeAt site = root.make_blocks(blocks_);
    const Leaves row = cut_row(root, work, unshared_axes(kernel_), true);
    // With a patch before its threads, a window's results stay in their readers' registers. With
    // the row last, as it is in a reduction, the root reuses what the members have loaded.
    Leaves order = patches_;
    order.insert(order.end(), tiles_.begin(), tiles_.end());
    order.insert(order.end(), row.begin(), row.end());
    const bool is_row_last = row.empty() || (row.size() == 1 && !stores_across_rows(kernel_));
    if (!turns_.empty()) order.insert(order.begin(), site.axis = turns_);
    if (order.size() > 1 && (!patches_.empty() || !is_row_last || !turns_.empty()))
      root << sched::Reorder{order};
    return site;
  }

  void cut_side(Script& root, const Side& side) {
    if (side.axes.empty()) return;
    const std::int64_t vector = side.axes.size() == 1 ? tiling_.patch_along(side.axes.front()) : 1;
    Axes places;
    for (const Axis& axis : side.axes) {
      const std::int64_t results = tiling_.patch_along(axis) / vector;
      places.push_back({results == 1 ? axis.name : root.split(axis.name, results)});
      if (results > 1) patches_.push_back(inner_of(axis.name));
    }
    std::string fused = root.fuse(places);
    if (tiling_.turns > 1 && &side == tiling_.sides.data()) {
      blocks_.push_back(root.split(fused, side.tile * vector * tiling_.turns));
      fused = inner_of(fused);
      turns_ = root.split(fused, side.tile * vector);
    } else if (side.tile * vector == 1) {
      return blocks_.push_back(fused);
    } else {
      blocks_.push_back(root.split(fused, side.tile * vector));
    }
    tiles_.push_back(inner_of(fused));
    if (vector > 1) root << sched::Vectorize{inner_of(fused), vector};
    if (side.threads != 0) root << sched::GpuThreads{inner_of(fused), side.threads};
  }

  void stage(Script& script, const Member& member, bool is_placed, const sched::ComputeAt& site) {
    if (tiling_.staged.empty()) return;
    // A stage step needs a loop of its Func. A block has one position of the first axis, so
    // splitting that axis by 1 gives a loop that runs once.
    const std::string loop =
        is_placed ? script.split(member.follows.at(kernel_.shared.front().name), 1) : site.axis;
    for (const std::string& tensor : tiling_.staged) script << sched::Stage{tensor, loop};
  }

  /// Lets the reduction `member` run in the loop of an earlier one that is like it, so that they
  /// load what they share once. Neither may need the other.
  void share_loop(Script& script, const Member& member, bool is_placed) {
    const auto reads_member = [&](const Member& other) {
      return !reads_of(member.work.values, other.work.definition->name).empty();
    };
    if (row_loop_.empty() || tiling_.roll || std::ranges::any_of(kernel_.members, reads_member))
      return;
    std::vector<std::int64_t> extents = {is_placed ? 1 : 0};
    for (const Axis& axis : member.work.axes) extents.push_back(axis.most);
    const RowAxes row = row_axes(kernel_, member.work, reduced_axes(member.work));
    extents.insert(extents.end(), {most_positions(row.outer), most_positions(row.inner)});
    const auto [first, is_new] = first_loops_.try_emplace(
        extents, sched::ComputeWith{member.work.definition->name, row_loop_});
    if (!is_new) script << first->second;
  }

  /// Gives a row its loops, threads and cluster, and returns its tile dimensions.
  Leaves cut_row(Script& script, const Work& work, const Axes& axes, bool may_share) {
    RowAxes row = row_axes(kernel_, work, axes);
    row_loop_.clear();
    if (row.inner.empty()) return {};
    const bool reduces = axes.front().reduces;
    const bool rolls = reduces && tiling_.roll && tiling_.roll->leader == work.definition->name;
    const std::int64_t whole = most_positions(axes);
    const std::int64_t along = whole > tiling_.along || rolls ? tiling_.along : 0;
    const std::int64_t threads = may_share ? tiling_.row_threads : 0;
    if (reduces && along == 0 && threads == 0 && tiling_.cluster == 1 &&
        unshared_axes(kernel_).empty()) {
      return {};
    }
    // If a loop ran past the end of a group of channels, its members could not follow the group.
    const bool is_in_group = !reduces && kernel_.grouping && along != 0 && row.inner.size() > 1;
    if (is_in_group && row.inner.front().name == inner_of(kernel_.grouping->axis)) {
      row.outer.push_back(row.inner.front());
      row.inner.erase(row.inner.begin());
    }
    std::string outer = row.outer.empty() ? "" : script.fuse(row.outer);
    std::string inner = reduces ? script.fuse_reduced(row.inner) : script.fuse(row.inner);

    if (tiling_.lines != 0) return cut_lines(script, outer, inner);

    std::int64_t width = most_positions(row.inner);
    std::int64_t height = most_positions(row.outer);
    std::string loop;
    if (along != 0 && !outer.empty()) {
      height = std::min(width < along ? std::max<std::int64_t>(along / width, 1) : 1, height);
      if (height > 2 && along < whole && tiling_.patch.empty()) height = floor_power(height);
      loop = script.split(outer, height);
      outer = inner_of(outer);
    }
    if (along != 0 && (outer.empty() || width > along)) {
      width = along;
      loop = script.split(inner, width);
      inner = inner_of(inner);
    }
    if (rolls) script << sched::Rolling{loop};
    row_loop_ = loop;

    const std::int64_t vectors = ceil_div(width, std::gcd(width, subject_.traffic.aligned));
    const std::int64_t across =
        height == 1 || vectors >= threads ? threads : std::gcd(threads, floor_power(vectors));
    if (threads != 0) script << sched::GpuThreads{inner, across};
    if (threads != across) script << sched::GpuThreads{outer, threads / across};
    if (tiling_.cluster > 1 && may_share) {
      script << sched::Cluster{height > vectors ? outer : inner, tiling_.cluster};
    }
    return outer.empty() ? Leaves{inner} : Leaves{outer, inner};
  }

  /// Like cut_row, for Tiling::lines. A row with one dimension is cut into stretches instead.
  Leaves cut_lines(Script& script, const std::string& outer, const std::string& inner) const {
    const std::string stretches = script.split(inner, tiling_.along);
    const std::string& lines = outer.empty() ? stretches : outer;
    script.split(lines, tiling_.lines);
    script << sched::GpuThreads{inner_of(lines), tiling_.lines};
    if (outer.empty()) return {inner_of(lines), inner_of(inner)};
    return {sched::outer_of(outer), stretches, inner_of(outer), inner_of(inner)};
  }

  const Subject& subject_;
  const FusionGroup& kernel_;
  const Tiling& tiling_;
  sched::Steps steps_;
  Leaves blocks_;
  Leaves patches_;
  Leaves tiles_;
  std::string turns_;     ///< The block's loop over tiles, if it has one.
  std::string row_loop_;  ///< The innermost loop that cut_row has made last, if any.
  /// The loop of the first reduction with each placement and extents.
  std::map<std::vector<std::int64_t>, sched::ComputeWith> first_loops_;
};

double rough_seconds_of(const Subject& subject, const Tiling& tiling) {
  const FusionGroup& kernel = subject.kernel;
  const double rows = number(positions(kernel.shared));
  double tiles = rows * tiling.cluster;
  double share = 1 / tiles;  // One tile's part of all the work, counting what it pads.
  for (const Axis& axis : kernel.shared) {
    const auto has_it = [&](const Side& side) { return has_axis(side.axes, axis.name); };
    if (std::ranges::any_of(tiling.sides, has_it)) continue;
    tiles /= number(tiling.patch_along(axis));
    share *= number(tiling.patch_along(axis));
  }
  for (const Side& side : tiling.sides) {
    tiles *= number(ceil_div(tiling.places(side.axes), side.tile)) / number(positions(side.axes));
    share *= number(side.tile);
    for (const Axis& axis : side.axes) share *= number(tiling.patch_along(axis));
  }
  const std::int64_t rolled = tiling.roll ? std::ssize(tiling.roll->joined) : 0;
  const double rereads = tiling.along == 0 ? 0 : number(subject.rows.passes - 1 - rolled);
  const double row_bytes = number(subject.rows.length) * 16 / number(subject.traffic.vector);
  Sketch sketch{.tiles = tiles, .dram_bytes = bytes_moved(kernel) + rereads * rows * row_bytes};
  sketch.l2_bytes = share * sketch.dram_bytes;
  for (const Member& member : kernel.members) {
    // A patch needs fewer loads than its results would need apart.
    const double each = tiling.patch.empty() ? instructions(member.work) : 1;
    sketch.instructions += share * member.work.elements() * member.work.terms() * each;
  }
  return rough_seconds(sketch, kernel.scheduled->target.gpu);
}

}  // namespace

std::int64_t Tiling::patch_along(const Axis& axis) const {
  const auto found = patch.find(axis.name);
  return found != patch.end() ? found->second : 1;
}

std::int64_t Tiling::places(const Axes& axes) const {
  std::int64_t count = 1;
  for (const Axis& axis : axes) count *= ceil_div(axis.extent, patch_along(axis));
  return count;
}

std::vector<Candidate> candidates_of(const Subject& subject, const std::vector<Tiling>& tilings,
                                     const sched::Steps& before) {
  std::vector<Candidate> candidates;
  for (auto tiling = tilings.begin(); tiling != tilings.end(); ++tiling) {
    if (std::find(tilings.begin(), tiling, *tiling) != tiling) continue;
    candidates.push_back(
        {joined(before, StepWriter(subject, *tiling).run()), rough_seconds_of(subject, *tiling)});
  }
  return candidates;
}

}  // namespace tw::autoscheduler::gpu::memory_bound
