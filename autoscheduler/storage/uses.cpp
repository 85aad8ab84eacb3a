#include "autoscheduler/storage/uses.h"

#include <algorithm>
#include <set>

#include "autoscheduler/analysis/graph.h"
#include "schedules/analysis/products.h"

namespace tw::autoscheduler {

bool sums_product(const ir::Definition& func) {
  return sched::summed_factors(func, func.values.front()).has_value();
}

bool sums_over_batch(const ir::Definition& func) {
  if (!sums_product(func)) return false;
  const std::vector<const ir::Read*> reads = reads_in(func.values);
  for (std::size_t d = 0;; ++d) {
    const auto has_it = [&](const ir::Read* read) { return d < read->indices.size(); };
    if (reads.size() < 2 || !std::ranges::all_of(reads, has_it)) return false;
    // A batch of one has no axis, so the next dimension decides.
    if (std::ranges::all_of(reads, [&](auto* read) { return read->indices[d] == 0; })) continue;
    return std::ranges::all_of(reads, [&](const ir::Read* read) {
      return std::ranges::any_of(func.reduction->axes, [&](auto& axis) {
        return ir::uses(read->indices[d], axis.name());
      });
    });
  }
}

bool is_window(const Use& use) {
  if (!use.reader->reduction) return false;
  return std::ranges::any_of(use.indices, [&](const ir::Index& index) {
    std::int64_t taps = 1;
    for (const ir::Symbol& axis : use.reader->reduction->axes) {
      if (ir::uses(index, axis.name())) taps = std::max(taps, axis.range().max + 1);
    }
    return std::ranges::any_of(use.reader->axes, [&](const ir::Symbol& axis) {
      const std::optional<ir::Index> stride = ir::stride_along(index, axis);
      return ir::uses(index, axis.name()) && taps > 1 &&
             (stride ? std::abs(stride->constant().value_or(taps)) < taps : taps <= 16);
    });
  });
}

bool uses_axis(const Use& use, const ir::Symbol& axis) {
  return std::ranges::any_of(use.indices,
                             [&](auto& index) { return ir::uses(index, axis.name()); });
}

bool is_reread(const Use& use) {
  const auto is_ignored = [&](const ir::Symbol& axis) {
    return axis.extent() != 1 && !uses_axis(use, axis);
  };
  const auto is_used = [&](const ir::Symbol& axis) { return uses_axis(use, axis); };
  return use.reader->reduction && std::ranges::any_of(use.reader->reduction->axes, is_used) &&
         (is_window(use) || std::ranges::any_of(use.reader->axes, is_ignored));
}

bool is_factor(const Use& use) { return sums_product(*use.reader) && is_reread(use); }

bool is_matrix(const Use& use) {
  const auto is_used = [&](const ir::Symbol& axis) { return uses_axis(use, axis); };
  return sums_product(*use.reader) && std::ranges::any_of(use.reader->axes, is_used) &&
         std::ranges::any_of(use.reader->reduction->axes, is_used);
}

bool is_multiplied_vector(const ir::Definition& func, const std::vector<Use>& uses) {
  constexpr std::int64_t kLongest = 8192;
  const auto is_long = [](const ir::Symbol& axis) { return axis.extent() != 1; };
  const auto is_whole = [](const Use& use) {
    const auto is_used = [&](const ir::Symbol& axis) { return uses_axis(use, axis); };
    return is_factor(use) && std::ranges::none_of(use.reader->axes, is_used);
  };
  return !func.reduction && std::ranges::count_if(func.axes, is_long) == 1 &&
         std::ranges::find_if(func.axes, is_long)->range().max < kLongest && !uses.empty() &&
         !has_several_homes(uses) && std::ranges::all_of(uses, is_whole);
}

bool has_several_homes(const std::vector<Use>& uses) {
  return std::ranges::any_of(uses, [&](const Use& use) { return use.home != uses.front().home; });
}

std::size_t count_readers(const std::vector<Use>& uses) {
  std::set<const ir::Definition*> readers;
  for (const Use& use : uses) readers.insert(use.reader);
  return readers.size();
}

}  // namespace tw::autoscheduler
