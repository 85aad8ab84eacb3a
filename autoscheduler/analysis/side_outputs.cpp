#include "autoscheduler/analysis/side_outputs.h"

#include <algorithm>
#include <set>

#include "autoscheduler/analysis/graph.h"
#include "schedules/analysis/butterflies.h"
#include "schedules/analysis/leaves.h"

namespace tw::autoscheduler {
namespace {

using AxisPairs = std::map<std::string, std::string>;

/// Pairs all axes of `root` with all of `other`, such that `ours` and `theirs` are the same
/// element.
std::optional<AxisPairs> paired_axes(const ir::Definition& root, const std::vector<ir::Index>& ours,
                                     const ir::Definition& other,
                                     const std::vector<ir::Index>& theirs) {
  AxisPairs pairs;
  std::vector<ir::Symbol> left = sched::all_axes(other);
  for (std::size_t d = 0; d < ours.size(); ++d) {
    if (ours[d].constant() && ours[d] == theirs[d]) continue;
    const std::optional<ir::Symbol> a = ours[d].symbol();
    const std::optional<ir::Symbol> b = theirs[d].symbol();
    if (!a || !b || !a->is_axis() || std::erase(left, *b) == 0 || a->extent() != b->extent() ||
        !pairs.emplace(a->name(), b->name()).second) {
      return {};
    }
  }
  // An axis of extent 1 is in no index, so any two such axes are a pair.
  for (const ir::Symbol& axis : root.axes) {
    if (pairs.contains(axis.name())) continue;
    if (axis.extent() != 1 || left.empty() || left.front().extent() != 1) return {};
    pairs[axis.name()] = left.front().name();
    left.erase(left.begin());
  }
  return left.empty() ? std::optional(pairs) : std::nullopt;
}

bool is_plain(const Work& work) {
  return work.cumulative.empty() && work.scatter == nullptr && work.definition->carries.empty() &&
         !sched::is_butterfly(*work.definition) &&
         std::ranges::none_of(work.axes, &Axis::is_segmented);
}

}  // namespace

bool SideOutput::reduces(const std::string& root_axis) const {
  return work.axis(axes.at(root_axis)).reduces;
}

bool reduces_columns(const ir::Program& program, const Work& work) {
  constexpr double kLeastTerms = 1 << 16;
  const ir::Definition& func = *work.definition;
  const double points = work.elements() * work.terms();
  if (!ir::reduces_axes(func) || func.reduction->combiner.kind == ir::Combiner::Kind::last ||
      points < kLeastTerms || work.elements() == 1) {
    return false;
  }
  return std::ranges::any_of(work.reads, [&](const Access& read) {
    const auto outermost = std::ranges::max_element(
        work.axes, {}, [&](const Axis& axis) { return read.stride(axis.name); });
    return elements_in(program, read.tensor) == points && !read.is_gathered && outermost->reduces;
  });
}

std::optional<SideOutput> as_side_output(const Work& root, const Work& work) {
  const ir::Definition& main = *root.definition;
  if (main.reduction || !is_plain(root) || !is_plain(work)) return {};
  const ir::Read result{main.name, 0, {main.axes.begin(), main.axes.end()}};
  std::vector<const ir::Read*> held = reads_in(root.values);
  held.push_back(&result);
  std::optional<SideOutput> found;
  std::set<std::string> shared;
  for (const ir::Read* theirs : reads_in(work.values)) {
    bool is_held = false;
    for (const ir::Read* ours : held) {
      if (ours->tensor != theirs->tensor) continue;
      const auto axes = paired_axes(main, ours->indices, *work.definition, theirs->indices);
      if (axes && !found) found = {work, *axes};
      is_held = is_held || (axes && axes == found->axes);
    }
    if (is_held) shared.insert(theirs->tensor);
    if (!is_held && theirs->tensor == main.name) return {};
  }
  if (found) found->shared_tensors = static_cast<int>(shared.size());
  return found;
}

}  // namespace tw::autoscheduler
