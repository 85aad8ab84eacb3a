#include "autoscheduler/gpu/memory_bound/memory_bound.h"

#include <algorithm>
#include <ranges>

#include "autoscheduler/gpu/common/outline.h"
#include "autoscheduler/gpu/memory_bound/butterflies.h"
#include "autoscheduler/gpu/memory_bound/cumulative.h"
#include "autoscheduler/gpu/memory_bound/tilings.h"
#include "schedules/apply/apply.h"
#include "schedules/rewrites/rolling/rolling.h"

namespace tw::autoscheduler::gpu {
namespace memory_bound {
namespace {

/// Rows up to this long are held by one block, with room for a few such blocks on a multiprocessor.
constexpr std::int64_t kLongestHeld = 4096;

/// The reductions that can share the loop of `work`, as a maximum can share that of its softmax's
/// sum, and a mean that of its variance.
std::optional<Roll> roll_of(const FusionGroup& kernel, const Work& work) {
  if (work.terms() < 2 || has_cut_reduction(kernel, work)) return {};
  const auto found = sched::rollable(kernel.scheduled->program, work.definition->name);
  if (!found || !found->producers.empty() || found->joined.empty()) return {};
  return Roll{work.definition->name, found->joined};
}

bool is_inside(const FusionGroup& kernel, const Roll& roll) {
  return std::ranges::all_of(roll.joined, [&](const std::string& func) {
    return std::ranges::any_of(kernel.members, [&](const Member& member) {
      return member.work.definition->name == func && !member.is_beside;
    });
  });
}

class Planner {
 public:
  explicit Planner(const FusionGroup& kernel)
      : kernel_(kernel), subject_{kernel}, rows_(subject_.rows), traffic_(subject_.traffic) {
    for (const Member& member : kernel.members) {
      if (roll_ || member.is_beside) continue;
      roll_ = roll_of(kernel, member.work);
      rolled_ = &member.work;
    }
  }

  Offers run() {
    offer_tilings();
    if (has_cut_reduction(kernel_, kernel_.members.back().work)) return std::move(offers_);
    offer_packing();
    offer_parts();
    offer_rows_apart();
    offer_cuts();
    offer_one_pass();
    return std::move(offers_);
  }

 private:
  void offer_tilings() {
    std::vector<Tiling> tilings = held_tilings(subject_);
    std::ranges::move(patch_tilings(subject_), std::back_inserter(tilings));
    std::ranges::move(segment_tilings(subject_), std::back_inserter(tilings));
    std::vector<Tiling> looped = looped_tilings(subject_);
    if (std::vector<Tiling> by_taps = tap_tilings(subject_); !by_taps.empty()) {
      tilings = std::move(by_taps);
      looped.resize(std::min<std::size_t>(looped.size(), 1));
    }
    if (rows_.passes > 1 && rows_.longest <= kLongestHeld / 4 && !tilings.empty()) looped.clear();
    if (!looped.empty()) tilings.push_back(looped.back());
    for (Tiling& tiling : looped) {
      if (roll_ && is_inside(kernel_, *roll_)) tiling.roll = roll_;
      tilings.push_back(std::move(tiling));
    }
    if (tilings.empty()) tilings.push_back({.sides = {{traffic_.in_order()}}});
    offers_.tilings = candidates_of(subject_, tilings);
  }

  /// Repacks a window's weights so that they are contiguous along the axis on which threads lie.
  void offer_packing() {
    const Member& member = kernel_.members.back();
    if (traffic_.sliding.empty() || traffic_.step != 1) return;
    const std::string& axis = member.follows.at(traffic_.fine.back().name);
    for (const Access& read : member.work.reads) {
      const ir::InputTensor* input = ir::find_input(kernel_.scheduled->program, read.tensor);
      const auto reads = reads_of(member.work.values, read.tensor);
      if (input == nullptr || !input->is_weight || read.stride(axis) <= 1 || reads.size() > 1) {
        continue;
      }
      std::vector<int> order = input->storage_order;
      std::ranges::stable_partition(order,
                                    [&](int d) { return !ir::uses(reads[0]->indices[d], axis); });
      if (order == input->storage_order) continue;
      sched::ReorderStorage verb;
      for (const int d : order) verb.axes.push_back(std::to_string(d));
      offers_.packing.push_back({read.tensor, verb});
    }
  }

  /// Steps that cut the reduction of `work` into parts (rfactor), so that each multiprocessor gets
  /// about `blocks` blocks. There are none if it has enough results, or too few terms.
  [[nodiscard]] sched::Steps in_parts(const Work& work, std::int64_t blocks) const {
    const bool has_columns = traffic_.step <= traffic_.line() && traffic_.run < traffic_.line();
    // A thread computes all taps, so a block has much more to do.
    const Axes taps = taps_of(work);
    if (!taps.empty()) blocks /= 2;
    const std::int64_t results = positions(kept_axes(work)) / positions(taps);
    const std::int64_t tiles =
        has_columns ? ceil_div(results * std::max<std::int64_t>(traffic_.step, 1), 256) : results;
    const std::int64_t parts = std::min(blocks * subject_.multiprocessors / tiles,
                                        positions(reduced_axes(work)) / (has_columns ? 64 : 4096));
    // Each segment gets the parts of the whole axis, so their number must be known to be small.
    const bool may_be_quadratic = std::ranges::any_of(work.axes, &Axis::is_segmented) &&
                                  most_positions(kept_axes(work)) > results;
    if (parts < 2 || may_be_quadratic) return {};
    const RowAxes row = row_axes(kernel_, work, reduced_axes(work));
    const Axes& axes =
        !row.outer.empty() && 2 * positions(row.outer) >= parts ? row.outer : row.inner;
    sched::Steps steps;
    Script script(steps, kernel_, work);
    const std::int64_t length = ceil_power(ceil_div(positions(axes), parts));
    script << sched::Rfactor{script.split(script.fuse_reduced(axes), length)};
    if (taps.empty()) return steps;
    Axes order = kept_axes(work);
    std::ranges::stable_partition(
        order, [&](auto& it) { return it.most == 1 || has_axis(taps, it.name); });
    steps.push_back({work.definition->name + "_partial", sched::ReorderStorage{names_of(order)}});
    return steps;
  }

  /// Offers a reduction in two stages, if it has too few results to keep the GPU busy to its end.
  /// Siblings may have a reduction each.
  void offer_parts() {
    const auto siblings = std::ranges::count(kernel_.members, true, &Member::is_beside);
    if (rows_.passes != 1 + siblings || rows_.terms != 0) return;
    sched::Steps steps;
    for (auto member = kernel_.members.begin(); member != kernel_.members.end(); ++member) {
      if (member + 1 != kernel_.members.end() && !member[1].is_beside) continue;
      sched::Steps own = in_parts(member->work, 8);
      append(steps, own.empty() && traffic_.is_large ? in_parts(member->work, 24) : own);
    }
    if (!steps.empty()) offers_.rewrites.push_back(std::move(steps));
  }

  /// A sum over rows of per-row reductions, such as the mean of a cross-entropy loss, cannot be
  /// fused with those reductions. This offers an rfactor with one partial sum for each row, which
  /// can be.
  void offer_rows_apart() {
    const Work& work = kernel_.members.back().work;
    const Axes rows = reduced_axes(work);
    const auto is_by_rows = [&](const Access& read) {
      const ir::Definition* func = ir::find_definition(kernel_.scheduled->program, read.tensor);
      return func != nullptr && func->reduction &&
             std::ranges::any_of(rows, [&](const Axis& a) { return read.stride(a.name) != 0; });
    };
    if (std::ranges::count_if(work.reads, is_by_rows) < 2) return;
    Script script(offers_.regrouping, kernel_, work);
    script << sched::Rfactor{script.split(script.fuse_reduced(rows), 1)};
  }

  /// Offers a kernel for each pass over rows that may be too few to fill the GPU, or too long for a
  /// block to hold. The whole GPU then shares each pass.
  void offer_cuts() {
    const std::int64_t together = traffic_.run > traffic_.vector ? 1 : 2 * traffic_.vector;
    const std::int64_t held = kLongestHeld / together / std::max<std::int64_t>(rows_.terms, 1);
    const bool are_few =
        traffic_.is_large && positions(kernel_.shared) < 2 * together * subject_.multiprocessors;
    if (rows_.longest <= (are_few ? 1 : 8) * held) return;
    // A root that does not traverse the row itself keeps the last reduction in its kernel.
    const bool writes_rows = !unshared_axes(kernel_).empty();
    const bool has_pass = writes_rows || kernel_.members.front().work.terms() > 1;
    double most_terms = 0;
    for (const Member& member : kernel_.members | std::views::drop(1)) {
      const bool is_pass = (has_pass || &member != &kernel_.members[1]) && !member.is_beside &&
                           member.work.terms() > (writes_rows ? 1 : kLongestWindow);
      if (rows_.terms != 0 ? spans_row(kernel_, member) : is_pass) {
        offers_.cuts.push_back(member.work.definition->name);
      }
      most_terms = std::max(most_terms, member.work.terms());
    }
    // Members that only merge a few partial results are no reason to give a whole row to one block.
    const bool only_merges = rows_.terms == 0 && 64 * most_terms < number(rows_.length);
    if (writes_rows && only_merges && !offers_.cuts.empty()) offers_.tilings.clear();
  }

  /// Offers a kernel of their own for reductions that can share one loop, where they would
  /// otherwise be separate kernels that each read the rows.
  void offer_one_pass() {
    if (!roll_ || !traffic_.is_large || (is_inside(kernel_, *roll_) && offers_.cuts.empty()))
      return;
    const sched::Scheduled& before = *kernel_.scheduled;
    const sched::Steps steps = in_parts(*rolled_, 12);
    sched::Steps all = steps;
    for (const auto& [name, func] : before.funcs) {
      const bool is_stored = func.placement != sched::Placement::inlined;
      if (is_stored && !ir::find_definition(before.program, name)->reduction) {
        all.push_back({name, sched::ComputeRoot{}});
      }
    }
    const sched::Scheduled after = sched::apply(before.program, before.target, all);
    const auto is_rolled = [&](const ir::Definition& func) {
      return steps.empty() ? func.name == roll_->leader : !before.funcs.contains(func.name);
    };
    const ir::Definition& leader = *std::ranges::find_if(after.program.definitions, is_rolled);
    const FusionGroup alone = fusion_group_of(after, work_of(after, leader));
    const Subject subject{alone};
    std::vector<Tiling> tilings = looped_tilings(subject);
    // A row that is held whole takes a loop of one iteration.
    for (Tiling& tiling :
         subject.rows.longest <= kLongestHeld / 4 ? held_tilings(subject) : std::vector<Tiling>{}) {
      tiling.along = subject.rows.longest;
      tilings.push_back(std::move(tiling));
    }
    for (Tiling& tiling : tilings) tiling.roll = {leader.name};
    offers_.openings = candidates_of(subject, tilings, steps);
    if (!steps.empty() && !tilings.empty()) {
      store_merges(after, joined(all, candidates_of(subject, {tilings.front()}).front().steps));
    }
  }

  /// `steps` roll the parts of a reduction, which adds a Func to merge the parts of each reduction
  /// that joins. Unless such a Func is placed, it follows the leader's merge into its kernel, where
  /// other kernels cannot read it.
  void store_merges(const sched::Scheduled& unrolled, const sched::Steps& steps) {
    try {
      const sched::Scheduled rolled =
          sched::apply(kernel_.scheduled->program, unrolled.target, steps);
      for (const std::string& func : sched::unscheduled(rolled, steps)) {
        if (unrolled.funcs.contains(func)) continue;
        for (Candidate& opening : offers_.openings)
          opening.steps.push_back({func, sched::ComputeRoot{}});
      }
    } catch (const ScheduleError&) {
      offers_.openings.clear();
    }
  }

  const FusionGroup& kernel_;
  const Subject subject_;
  const Rows& rows_;
  const Traffic& traffic_;
  std::optional<Roll> roll_;
  const Work* rolled_ = nullptr;  ///< The leader of `roll_`.
  Offers offers_;
};

}  // namespace
}  // namespace memory_bound

bool can_fuse_memory_bound(const FusionGroup& kernel) {
  if (has_butterflies(kernel)) return memory_bound::can_hold_butterflies(kernel);
  constexpr std::int64_t kFewestBlocks = 32;
  constexpr double kLittleWork = 65536;
  constexpr std::int64_t kLongestHeld = memory_bound::kLongestHeld;
  if (memory_bound::scans_in_step(kernel)) return true;
  const Work& added = kernel.members.back().work;
  const Work& root = kernel.members.front().work;
  const bool is_little =
      std::max(root.elements() * root.terms(), added.elements() * added.terms()) <= kLittleWork;
  // A tile holds only a member's shared and reduction axes. A member with other axes fits only if
  // those axes form one short row of constant length.
  const Rows rows = rows_of(kernel);
  const auto fits = [&](const Member& member) {
    if (!spans_row(kernel, member)) return true;
    return most_positions(own_axes(kernel, member)) == rows.longest &&
           rows.longest == rows.length && rows.longest <= kLongestHeld && rows.terms <= 16;
  };
  // Only a kernel that scans in step can spread a long row over blocks.
  if (has_cumulative(kernel) && rows.longest > kLongestHeld) return false;
  // For a few short rows, one launch is faster than several launches that each fill the GPU.
  const bool is_brief = rows.longest <= kLongestHeld * 8;
  const bool has_given_blocks = is_begun(kernel.scheduled->funcs.at(root.definition->name));
  return std::ranges::all_of(kernel.members, fits) &&
         (is_little || is_brief || has_given_blocks || positions(kernel.shared) >= kFewestBlocks ||
          unshared_axes(kernel).empty());
}

std::vector<Candidate> tilings_for_column_sums(const FusionGroup& kernel, const Axes& rows,
                                               std::int64_t sums) {
  const memory_bound::Subject subject{kernel};
  return candidates_of(subject, column_sum_tilings(subject, rows, sums));
}

Offers memory_bound_offers(const FusionGroup& kernel) {
  if (has_butterflies(kernel)) return {.tilings = memory_bound::butterfly_tilings(kernel)};
  if (memory_bound::scans_in_step(kernel)) return {memory_bound::scan_tilings(kernel)};
  return memory_bound::Planner(kernel).run();
}

}  // namespace tw::autoscheduler::gpu
