#include "autoscheduler/gpu/memory_bound/traffic.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <ranges>
#include <utility>

#include "dsl/index/analysis.h"
#include "schedules/analysis/leaves.h"
#include "schedules/analysis/prepared.h"

namespace tw::autoscheduler::gpu::memory_bound {
namespace {

/// Neighbours that are further apart than this share no cache line.
constexpr std::int64_t kLongestStep = 32;

/// A member's read from global memory, or the root's store.
struct Stream {
  const Member* member = nullptr;
  const Access* access = nullptr;
  double elements = 0;
};

bool is_unit(const Axis& axis) { return axis.most <= 1; }

/// The distance in elements from the first element that `access` touches to the next one along
/// `axis`. It is 0 if the access does not use the axis, and kIrregular if it depends on data.
std::int64_t step_along(const Access& access, const std::string& axis) {
  if (access.stride(axis) != kIrregular) return std::abs(access.stride(axis));
  ir::Substitution at;
  for (const ir::Symbol& symbol : ir::symbols_of(access.offset)) {
    if (symbol.is_axis()) at[symbol.name()] = 0;
  }
  const ir::Index first = ir::substitute(access.offset, at);
  for (std::int64_t position = 1; position <= kLongestStep; position *= 2) {
    at[axis] = position;
    const ir::Index step = ir::substitute(access.offset, at) - first;
    if (step != 0) return std::abs(step.constant().value_or(kIrregular));
  }
  return kIrregular;
}

/// An upper bound on the number of elements that `read` touches.
double elements_read(const FusionGroup& kernel, const Work& work, const Access& read) {
  double points = 1;
  for (const Axis& axis : work.axes)
    points *= read.stride(axis.name) != 0 ? number(axis.extent) : 1;
  return std::min(points, elements_in(kernel.scheduled->program, read.tensor));
}

/// The reads of at least a quarter as many elements as the largest, which comes first.
std::vector<Stream> large_reads(const FusionGroup& kernel) {
  std::vector<Stream> reads;
  for (const Member& member : kernel.members) {
    for (const Access& read : member.work.reads) {
      const auto makes = [&](const Member& other) {
        return other.work.definition->name == read.tensor;
      };
      if (std::ranges::any_of(kernel.members, makes)) continue;
      reads.push_back({&member, &read, elements_read(kernel, member.work, read)});
    }
  }
  std::ranges::stable_sort(reads, std::greater{}, &Stream::elements);
  const double most = std::max(reads.empty() ? 0 : reads.front().elements,
                               kernel.members.front().work.elements() / 8);
  std::erase_if(reads, [&](const Stream& read) { return 4 * read.elements < most; });
  return reads;
}

/// The step along a shared axis. After a reshape, several shared axes follow one of the member's.
std::int64_t shared_step(const FusionGroup& kernel, const Stream& stream, const Axis& axis) {
  const auto& follows = stream.member->follows;
  std::int64_t step = step_along(*stream.access, follows.at(axis.name));
  for (const Axis& later : std::views::reverse(kernel.shared)) {
    if (later.name == axis.name || step == kIrregular) break;
    if (follows.at(later.name) == follows.at(axis.name)) step *= later.extent;
  }
  return step;
}

/// Whether `access` traverses `outer` and `inner` as it would one fused axis.
bool continues(const Access& access, const std::string& outer, const std::string& inner,
               std::int64_t extent) {
  const std::int64_t stride = access.stride(inner);
  return !access.is_padded && stride != kIrregular && access.stride(outer) == stride * extent;
}

/// Removes and returns the longest suffix of `axes` in which `joins` holds for all neighbours.
Axes take_run(Axes& axes, const std::function<bool(const Axis&, const Axis&)>& joins) {
  auto first = axes.end() - (axes.empty() ? 0 : 1);
  while (first != axes.begin() && joins(first[-1], *first)) --first;
  Axes run(first, axes.end());
  axes.erase(first, axes.end());
  return run;
}

/// The axes along which `read` has a smaller step than along the last of `axes`, the smallest step
/// last. There are none unless the read is nearly contiguous along one of them.
Axes finer_axes(const FusionGroup& kernel, const Stream& read, Axes axes) {
  const auto step = [&](const Axis& axis) { return shared_step(kernel, read, axis); };
  const std::int64_t last = axes.empty() ? 0 : step(axes.back());
  std::erase_if(axes, [&](const Axis& axis) {
    // In im2col, the axis of taps has a smaller step than the axis of windows, but its runs are too
    // short to tile.
    const bool wraps = read.access->stride(read.member->follows.at(axis.name)) == kIrregular;
    return step(axis) == 0 || step(axis) >= last || (wraps && last <= 4);
  });
  std::ranges::stable_sort(axes, std::greater{}, step);
  return axes.empty() || step(axes.back()) > kLongestStep ? Axes{} : axes;
}

/// Whether the result is stored with padding after each row, since its rows are no multiple of 16
/// bytes.
bool pads_rows(const FusionGroup& kernel) {
  const ir::Program& program = kernel.scheduled->program;
  const ir::Definition& root = *kernel.members.front().work.definition;
  return ir::find_output(program, root.name) == nullptr &&
         kernel.members.front().work.scatter == nullptr &&
         kernel.shared.back().extent * result_bytes(kernel) % 16 != 0 &&
         sched::has_padded_rows(program, root);
}

void group_axes(const FusionGroup& kernel, const std::vector<Stream>& reads, Traffic& traffic) {
  Axes axes = kernel.shared;
  std::erase_if(axes, is_unit);
  for (const Stream& read : reads) {
    const Axes finer = finer_axes(kernel, read, axes);
    if (finer.empty()) continue;
    if (!std::exchange(traffic.turns, true)) traffic.fine = finer;
    const std::vector<Access>& all = kernel.members.front().work.reads;
    if (kernel.members.size() == 1 &&
        std::ranges::count(all, read.access->tensor, &Access::tensor) == 1 &&
        std::ranges::none_of(all, &Access::is_gathered)) {
      traffic.turned.push_back(read.access->tensor);
    }
  }
  const auto is_fine = [&](const Axis& axis) { return has_axis(traffic.fine, axis.name); };
  if (traffic.turns) {
    traffic.middle =
        take_run(axes, [&](const Axis& outer, const Axis&) { return !is_fine(outer); });
    std::erase_if(axes, is_fine);
    traffic.coarse = axes;
    return;
  }
  traffic.fine = take_run(axes, [&](const Axis& outer, const Axis& inner) {
    const auto is_joined = [&](const Stream& read) {
      const auto& follows = read.member->follows;
      return follows.at(outer.name) == follows.at(inner.name) ||
             continues(*read.access, follows.at(outer.name), follows.at(inner.name), inner.extent);
    };
    const Work& root = kernel.members.front().work;
    return std::ranges::all_of(reads, is_joined) &&
           (root.scatter == nullptr || root.store.stride(inner.name) != 1 ||
            continues(root.store, outer.name, inner.name, inner.extent)) &&
           !(inner.name == kernel.shared.back().name && pads_rows(kernel));
  });
  traffic.middle = axes;
}

/// Whether neighbours along `axis` share a quarter or more of their `reads`, which are of one
/// tensor.
bool overlaps_along(const Work& work, const std::vector<const ir::Read*>& reads,
                    const std::string& axis) {
  const std::vector<ir::Index>& indices = reads.front()->indices;
  const auto index = std::ranges::find_if(indices, [&](auto& one) { return ir::uses(one, axis); });
  if (index == indices.end()) return work.terms() > 1;
  // An interpolation, or a stencil that is written out, has several reads and no reduction.
  const auto differs = [&](const ir::Read* read) {
    return read->indices[index - indices.begin()] != *index;
  };
  if (reads.size() > 2 && std::ranges::any_of(reads, differs)) return true;
  const Access alone{.offset = *index, .strides = {{axis, kIrregular}}};
  return std::ranges::any_of(reduced_axes(work), [&](const Axis& tap) {
    // An index with a division is a window, as in a transposed convolution, only if it is short.
    const bool is_linear = std::ranges::all_of(index->terms(), [](const ir::Term& term) {
      return term.factors.front().kind == ir::Atom::Kind::symbol;
    });
    return ir::uses(*index, tap.name) && (is_linear || tap.extent <= kLongestWindow) &&
           4 * step_along(alone, axis) <= 3 * tap.extent;
  });
}

/// The widest vector that divides the lead's strides along all axes but those of its `run`.
std::int64_t aligned_elements(const Stream& lead, const std::set<std::string>& run,
                              std::int64_t vector) {
  const Work& work = lead.member->work;
  for (const Axis& axis : work.axes) {
    const std::int64_t step = step_along(*lead.access, axis.name);
    if (!run.contains(axis.name)) {
      vector = std::gcd(vector, step);
    } else if (!axis.is_constant) {
      vector = std::gcd(vector, step * known_factor(work, axis));
    }
  }
  return vector;
}

}  // namespace

Axes Traffic::in_order() const {
  Axes axes = coarse;
  axes.insert(axes.end(), middle.begin(), middle.end());
  axes.insert(axes.end(), fine.begin(), fine.end());
  return axes;
}

bool Traffic::slides_finely() const { return !fine.empty() && has_axis(sliding, fine.back().name); }

Traffic traffic_of(const FusionGroup& kernel) {
  const std::vector<Stream> reads = large_reads(kernel);
  const Member& root = kernel.members.front();
  const Stream lead = reads.empty() ? Stream{&root, &root.work.store} : reads.front();
  const Work& work = lead.member->work;
  Traffic traffic;
  traffic.is_large =
      bytes_moved(kernel) > kLaunchSeconds * kernel.scheduled->target.gpu.bytes_per_second;
  traffic.vector = lead.access->is_short || (reads.empty() && result_bytes(kernel) < 4) ? 8 : 4;
  group_axes(kernel, reads, traffic);
  if (!traffic.fine.empty()) traffic.step = shared_step(kernel, lead, traffic.fine.back());

  Axes row = lead.member == &root ? unshared_axes(kernel) : own_axes(kernel, *lead.member);
  std::ranges::copy(reduced_axes(work), std::back_inserter(row));
  const Axes inner = row_axes(kernel, work, row).inner;
  if (!inner.empty() && step_along(*lead.access, inner.back().name) == 1) {
    traffic.run = positions(inner);
  }
  const std::vector<const ir::Read*> windows = reads_of(work.values, lead.access->tensor);
  for (const Axis& axis : windows.empty() ? Axes{} : traffic.in_order()) {
    if (overlaps_along(work, windows, lead.member->follows.at(axis.name))) {
      traffic.sliding.push_back(axis);
    }
  }
  const bool slides = traffic.slides_finely();
  std::set<std::string> run;
  for (const Axis& axis : traffic.run > 1 || slides ? inner : Axes{}) run.insert(axis.name);
  for (const Axis& axis : traffic.run == 1 || slides ? traffic.fine : Axes{}) {
    run.insert(lead.member->follows.at(axis.name));
  }
  traffic.aligned = aligned_elements(lead, run, traffic.vector);
  return traffic;
}

RowAxes row_axes(const FusionGroup& kernel, const Work& work, Axes axes) {
  const sched::FuncSchedule& given = kernel.scheduled->funcs.at(work.definition->name);
  const auto is_renamed = [&](const Axis& axis) {
    return axis.reduces && sched::find_leaf(given, axis.name) == nullptr;
  };
  if (std::ranges::any_of(axes, is_renamed)) return {{}, axes};
  std::erase_if(axes, is_unit);
  std::vector<const Access*> reads;
  for (const Access& read : work.reads) reads.push_back(&read);
  if (reads.empty() || axes.size() < 2) return {{}, axes};
  const auto elements = [&](const Access* read) { return elements_read(kernel, work, *read); };
  const Access* largest = *std::ranges::max_element(reads, {}, elements);
  std::erase_if(reads, [&](const Access* read) { return 4 * elements(read) < elements(largest); });
  std::ranges::stable_sort(axes, std::greater{}, [&](const Axis& axis) {
    const std::int64_t step = step_along(*largest, axis.name);
    return step == 0 ? kIrregular : step;
  });
  // Of fused axes, a loop's bounds can follow only the outermost.
  std::ranges::stable_partition(axes, &Axis::is_segmented);
  Axes inner = take_run(axes, [&](const Axis& outer, const Axis& next) {
    return std::ranges::all_of(reads, [&](const Access* read) {
      return continues(*read, outer.name, next.name, next.extent);
    });
  });
  return {axes, inner};
}

}  // namespace tw::autoscheduler::gpu::memory_bound
