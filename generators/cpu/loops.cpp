#include "generators/cpu/loops.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "generators/cpu/indices.h"
#include "schedules/analysis/leaves.h"

namespace tw::cpu {
namespace {

// The most terms that one accumulator may take. In a contraction, starting a new accumulator costs
// about as much as four terms. Other sums are memory-bound, so they can afford short, more accurate
// blocks.
constexpr std::int64_t kProductsPerTotal = 256;
constexpr std::int64_t kTermsPerTotal = 32;
// Limits on the size of a loop body. Beyond them, LLVM takes minutes.
constexpr std::int64_t kMostLanes = 1024;
constexpr std::int64_t kMostUnrolled = 1024;
constexpr std::int64_t kMostElementsInBody = 8192;

/// A loop that has no symbol yet.
struct Draft {
  std::string name;
  std::string leaf;
  Loop::Kind kind = Loop::Kind::serial;
  bool reduces = false;
  bool is_lane = false;
  bool new_total = false;
};

std::int64_t terms_per_total(const ir::Definition& definition) {
  if (!ir::reduces_axes(definition)) return 0;
  const ir::Combiner::Kind kind = definition.reduction->combiner.kind;
  if (kind == ir::Combiner::Kind::custom) return kProductsPerTotal;
  if (kind != ir::Combiner::Kind::sum || !ir::is_float(definition.values[0]->type)) return 0;
  return ir::as(definition.values[0], ir::Op::mul) != nullptr ? kProductsPerTotal : kTermsPerTotal;
}

/// A block size of at most `most`. It divides `extent` if some divisor exceeds a third of `most`.
std::int64_t block_size(const ir::Index& extent, std::int64_t most) {
  for (std::int64_t size = most; 3 * size > most; --size) {
    if (ir::known_factor(extent) % size == 0) return size;
  }
  return most;
}

class LoopBuilder {
 public:
  LoopBuilder(const ir::Definition& definition, const sched::FuncSchedule& schedule,
              const Region& region)
      : definition_(definition), region_(region) {
    for (std::size_t d = 0; d < definition.axes.size(); ++d) {
      extents_[definition.axes[d].name()] = region[d].extent;
    }
    if (definition.reduction) {
      for (const auto& axis : definition.reduction->axes) extents_[axis.name()] = axis.extent();
    }
    for (const sched::AxisRelation& relation : schedule.relations) relate(relation);
    for (const sched::Leaf& leaf : schedule.leaves) add_leaf(leaf);
    cut_long_reduction();
    // Only one loop can be the vector; the lanes of others are unrolled around it.
    if (!lanes_.empty()) lanes_.back().kind = Loop::Kind::vector;
    drafts_.insert(drafts_.end(), lanes_.begin(), lanes_.end());
  }

  FuncLoops finish(std::span<const Loop> shared) {
    FuncLoops result;
    for (const Draft& draft : drafts_) {
      const ir::Index& extent = extents_.at(draft.name);
      Loop loop{ir::Symbol::axis(definition_.name + "$" + draft.name, extent), draft.kind};
      if (ir::range_of(extent).max <= 1) loop.kind = Loop::Kind::serial;
      const bool matches =
          !shared.empty() && !draft.reduces && !draft.is_lane && shared[0].axis.extent() == extent;
      if (matches) loop = shared[0];
      shared = matches ? shared.subspan(1) : std::span<const Loop>();
      positions_[draft.name] = loop.axis;
      result.loops.push_back({loop, draft.leaf, draft.reduces, draft.is_lane, draft.new_total});
    }
    for (const sched::AxisRelation& relation : std::views::reverse(relations_)) {
      std::visit([&](const auto& kind) { undo(kind, result.mask); }, relation);
    }
    place_axes(result);
    return result;
  }

 private:
  void relate(const sched::AxisRelation& relation) {
    relations_.push_back(relation);
    sched::add_extents(extents_, relation);
  }

  /// Makes `draft` the outer part of a split, and returns the inner.
  Draft split(Draft& draft, std::int64_t factor, const char* outer, const char* inner) {
    Draft part{.name = draft.name + inner, .reduces = draft.reduces};
    relate(sched::AxisSplit{draft.name, draft.name + outer, part.name, factor});
    draft.name += outer;
    return part;
  }

  std::int64_t constant_extent(const std::string& name, const sched::Leaf& leaf,
                               const char* verb) const {
    const ir::Index& extent = extents_.at(name);
    if (const auto value = extent.constant()) return std::max<std::int64_t>(*value, 1);
    throw ScheduleError(
        fmt::format("{0}.{1}({2}): its extent here is {3}, which is not a constant. Split {2} and "
                    "{1} the inner part.",
                    definition_.name, verb, leaf.name, ir::to_string(extent)),
        leaf.where);
  }

  void add_leaf(const sched::Leaf& leaf) {
    Draft draft{.name = leaf.name, .leaf = leaf.name, .reduces = leaf.reduces};
    if (leaf.parallel && leaf.reduces) {
      throw ScheduleError(fmt::format("{}.parallel({}): threads cannot share a running total. "
                                      "Give each its own with rfactor.",
                                      definition_.name, leaf.name),
                          leaf.where);
    }
    if (leaf.vector_width != 0) {
      const std::int64_t width = leaf.vector_width == sched::kWholeAxis
                                     ? constant_extent(leaf.name, leaf, "vectorize")
                                     : leaf.vector_width;
      lanes_.push_back(split(draft, width, "$vector", "$lane"));
      lanes_.back().kind = Loop::Kind::unrolled;
      lanes_.back().is_lane = true;
      lane_count_ *= std::min(width, kMostElementsInBody + 1);
    }
    if (leaf.parallel) draft.kind = Loop::Kind::parallel;
    if (leaf.unrolled) {
      draft.kind = Loop::Kind::unrolled;
      copies_ *= std::min(constant_extent(draft.name, leaf, "unroll"), std::int64_t{1} << 32);
    }
    check_body(leaf);
    drafts_.push_back(draft);
  }

  void check_body(const sched::Leaf& leaf) const {
    if (lane_count_ <= kMostLanes && copies_ <= kMostUnrolled &&
        lane_count_ * copies_ <= kMostElementsInBody) {
      return;
    }
    throw ScheduleError(
        fmt::format("{}: with {}, its loop body is {} unrolled copies of {} lanes. The CPU allows "
                    "{} copies, {} lanes and {} elements in all. Split {} first.",
                    definition_.name, leaf.name, copies_, lane_count_, kMostUnrolled, kMostLanes,
                    kMostElementsInBody, leaf.name),
        leaf.where);
  }

  /// Goes outward through the reducing loops, and starts a new accumulator at the loop where the
  /// innermost one would get too many terms. That loop is split if necessary.
  void cut_long_reduction() {
    std::int64_t room = terms_per_total(definition_);
    std::size_t inner = drafts_.size();
    for (std::size_t i = drafts_.size(); room > 0 && i-- > 0;) {
      Draft& draft = drafts_[i];
      if (!draft.reduces) {
        if (inner < drafts_.size() && draft.kind != Loop::Kind::unrolled) return;
        continue;
      }
      const ir::Index extent = extents_.at(draft.name);
      const std::int64_t trips = std::max<std::int64_t>(ir::range_of(extent).max, 1);
      if (trips <= room) {
        room /= trips;
        inner = i;
      } else if (room >= 4 && draft.kind == Loop::Kind::serial) {
        Draft part = split(draft, block_size(extent, room), "$block", "$term");
        part.leaf = std::exchange(draft.leaf, "");
        part.new_total = true;
        drafts_.insert(drafts_.begin() + static_cast<std::ptrdiff_t>(i) + 1, part);
        return;
      } else if (inner < drafts_.size()) {
        drafts_[inner].new_total = true;
        return;
      } else {
        room = 1;
        inner = i;
      }
    }
  }

  void undo(const sched::AxisSplit& split, ir::Conditions& mask) {
    const ir::Index parent = positions_.at(split.outer) * split.factor + positions_.at(split.inner);
    positions_[split.parent] = parent;
    const ir::Index& extent = extents_.at(split.parent);
    if (ir::known_factor(extent) % split.factor != 0) require(mask, {parent, extent});
  }

  void undo(const sched::AxisFuse& fuse, ir::Conditions& /*mask*/) {
    const ir::Index fused = positions_.at(fuse.fused);
    for (const auto& [part, position] : sched::unfuse(fuse.parts, extents_, fused)) {
      positions_[part] = position;
    }
  }

  void place_axes(FuncLoops& result) const {
    for (std::size_t d = 0; d < definition_.axes.size(); ++d) {
      const ir::Symbol& axis = definition_.axes[d];
      const ir::Index position = region_[d].start + positions_.at(axis.name());
      result.axes[axis.name()] = position;
      if (region_[d].start == 0 && region_[d].extent == axis.extent() && !region_[d].end) continue;
      require(result.mask, {-1, position});
      require(result.mask, {position, axis.extent()});
      if (const auto& end = region_[d].end) require(result.mask, {position, *end});
    }
    if (!definition_.reduction) return;
    for (const ir::Symbol& axis : definition_.reduction->axes) {
      result.axes[axis.name()] = positions_.at(axis.name());
    }
  }

  const ir::Definition& definition_;
  const Region& region_;
  std::vector<sched::AxisRelation> relations_;
  std::map<std::string, ir::Index> extents_;
  std::map<std::string, ir::Index> positions_;
  std::vector<Draft> drafts_;
  std::vector<Draft> lanes_;
  std::int64_t lane_count_ = 1;
  std::int64_t copies_ = 1;
};

}  // namespace

FuncLoops loops_of(const ir::Definition& definition, const sched::FuncSchedule& schedule,
                   const Region& region, std::span<const Loop> shared) {
  return LoopBuilder(definition, schedule, region).finish(shared);
}

std::vector<Loop> plain(std::span<const FuncLoop> loops) {
  std::vector<Loop> result;
  for (const FuncLoop& loop : loops) result.push_back(loop.loop);
  return result;
}

}  // namespace tw::cpu
