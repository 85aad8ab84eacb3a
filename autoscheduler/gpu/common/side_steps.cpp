#include "autoscheduler/gpu/common/side_steps.h"

#include <algorithm>

namespace tw::autoscheduler::gpu {
namespace {

/// Repeats the root's splits and fuses on a side output. For a sum over i, whose kernel has
///   y.split(i, 64).gpu_blocks(i.outer).split(i.inner, 4)
/// the steps are
///   s.split(i, 64).split(i.inner, 4).rfactor(i.outer)
///   s_partial.reorder(i_outer, i_inner_outer, j, i_inner_inner).compute_with(y, i.inner.outer)
class Follower {
 public:
  Follower(const Work& root, const SideOutput& side)
      : root_(root.definition->name), name_(side.work.definition->name) {
    for (const ir::Symbol& axis : root.definition->axes) {
      leaves_.push_back({axis.name(), side.axes.at(axis.name()), side.reduces(axis.name())});
    }
  }

  bool follow(const sched::Verb& verb) {
    if (const auto* one = std::get_if<sched::Split>(&verb)) split(one->axis, one->factor);
    if (const auto* tile = std::get_if<sched::Tile>(&verb)) {
      for (std::size_t n = 0; n < tile->axes.size(); ++n) split(tile->axes[n], tile->factors[n]);
    }
    if (const auto* grid = std::get_if<sched::GpuBlocks>(&verb)) blocks_ = grid->axes;
    if (const auto* threads = std::get_if<sched::GpuThreads>(&verb))
      leaf(threads->axis)->threads = threads->count;
    if (const auto* vector = std::get_if<sched::Vectorize>(&verb))
      leaf(vector->axis)->vector = vector->count;
    if (const auto* cluster = std::get_if<sched::Cluster>(&verb))
      return std::ranges::count(blocks_, cluster->axis) != 0;
    const auto* fused = std::get_if<sched::Fuse>(&verb);
    return fused == nullptr || fuse(fused->axes);
  }

  bool write(sched::Steps& steps) {
    std::vector<Leaf> shared;
    for (const std::string& block : blocks_) {
      shared.push_back(*leaf(block));
      leaves_.erase(leaf(block));
    }
    const auto parts = std::ranges::count(shared, true, &Leaf::reduces);
    const bool reduces = std::ranges::count(leaves_, true, &Leaf::reduces) != 0;
    if (shared.empty() || parts != (reduces ? 1 : 0)) return false;
    if (reduces) {
      reducing_.emplace_back(sched::Rfactor{std::ranges::find(shared, true, &Leaf::reduces)->own});
    }
    std::ranges::copy_if(leaves_, std::back_inserter(shared), &Leaf::is_loop);
    std::erase_if(leaves_, [](const Leaf& each) { return each.is_loop; });
    sched::Reorder order;
    for (const Leaf& each : shared) order.axes.push_back(each.final_name());
    for (const Leaf& each : leaves_) {
      order.axes.push_back(each.final_name());
      if (each.vector != 0) pure_.emplace_back(sched::Vectorize{each.final_name(), each.vector});
      if (each.threads != 0) pure_.emplace_back(sched::GpuThreads{each.final_name(), each.threads});
    }
    if (order.axes.size() > 1) pure_.emplace_back(order);
    pure_.emplace_back(sched::ComputeWith{root_, shared.back().root});
    sched::add_steps(steps, name_, reducing_);
    sched::add_steps(steps, reduces ? name_ + "_partial" : name_, pure_);
    return true;
  }

 private:
  struct Leaf {
    std::string root;  ///< The axis's name in the root.
    std::string own;   ///< The axis's name in the side output.
    bool reduces = false;
    bool is_loop = false;
    std::int64_t threads = 0;
    std::int64_t vector = 0;

    /// rfactor renames the reducing axes.
    [[nodiscard]] std::string final_name() const { return reduces ? sched::plain_name(own) : own; }
  };

  std::vector<Leaf>::iterator leaf(const std::string& axis) {
    return std::ranges::find(leaves_, axis, &Leaf::root);
  }

  void split(const std::string& axis, std::int64_t factor) {
    const Leaf whole = *leaf(axis);
    (whole.reduces ? reducing_ : pure_).emplace_back(sched::Split{whole.own, factor});
    const auto inner = leaf(axis);
    *inner = {sched::inner_of(axis), sched::inner_of(whole.own), whole.reduces, whole.is_loop};
    leaves_.insert(inner, {sched::outer_of(axis), sched::outer_of(whole.own), whole.reduces, true});
  }

  bool fuse(const std::vector<std::string>& axes) {
    Leaf fused = *leaf(axes.back());
    std::vector<std::string> parts;
    for (const std::string& axis : axes) {
      if (leaf(axis)->reduces != fused.reduces) return false;
      parts.push_back(leaf(axis)->own);
      if (axis != axes.back()) leaves_.erase(leaf(axis));
    }
    (fused.reduces ? reducing_ : pure_).emplace_back(sched::Fuse{parts});
    fused.root = sched::fused_name(axes);
    fused.own = sched::fused_name(parts);
    *leaf(axes.back()) = fused;
    return true;
  }

  const std::string& root_;
  const std::string& name_;
  std::vector<Leaf> leaves_;
  std::vector<std::string> blocks_;
  std::vector<sched::Verb> reducing_;  ///< The verbs up to the rfactor.
  std::vector<sched::Verb> pure_;      ///< The verbs after the rfactor, if there is one.
};

}  // namespace

bool add_side_outputs(const FusionGroup& kernel, const std::vector<SideOutput>& sides,
                      sched::Steps& tiling) {
  const Work& root = kernel.members.front().work;
  sched::Steps added;
  for (const SideOutput& side : sides) {
    Follower follower(root, side);
    const auto follows = [&](const sched::Step& step) {
      return step.func != root.definition->name || follower.follow(step.verb);
    };
    if (!std::ranges::all_of(tiling, follows) || !follower.write(added)) return false;
  }
  append(tiling, added);
  return true;
}

}  // namespace tw::autoscheduler::gpu
