// The method that serves every scatter: a stable sort of the items by place, after which the items
// of one place are a *run*, and are merged in their own order.
//
// One thread merges a run of up to 64 items. A longer run is cut at the multiples of 64, and each
// *piece* is merged beforehand, in parallel. Pieces are cut likewise, level by level:
//   items    . . 5 5 5 | 5 5 5 5 | 5 5 7 7     (with pieces of 4)
//   pieces             |    a    | b           total(5) = its first three items, a and b
#include "schedules/rewrites/scatters/methods.h"
#include "schedules/rewrites/scatters/radix.h"

namespace tw::sched::scatters {
namespace {

constexpr std::int64_t kPiece = 64;

/// The positions of a run in the sorted order.
struct Run {
  Expr start;
  Expr end;
};

Expr in_units_of(std::int64_t span, const Expr& position) { return (position + (span - 1)) / span; }

class Runs {
 public:
  Runs(Sketch& sketch, bool on_gpu)
      : sketch_(sketch),
        items_(sketch.domain().items),
        sorted_(sorted_keys(sketch, sketch.keys(Checking::keys), on_gpu)),
        values_(sketch.values()) {}

  void assign() {
    const Axis& item = sketch_.item();
    const Expr next = sketch_.batch_read(sorted_.values, item + 1);
    const Expr is_last = (item == item.extent() - 1) | (next != key_at(item));
    sketch_.finish_by_key(is_last & is_stored(item), key_at(item), value_at(item));
  }

  /// Looks up the run of each place.
  void merge_by_place() {
    const Axis slot = sketch_.axis("slot", sketch_.domain().places + 2);
    const Func starts = sketch_.helper("starts");
    starts(sketch_.in_batch(slot)) = first_with_key(slot);
    const auto run_of = [&](const Expr& place) {
      return Run{sketch_.batch_read(starts, place), sketch_.batch_read(starts, place + 1)};
    };
    add_pieces([&](const Expr& item) { return run_of(as_index(key_at(item))); });
    const Run run = run_of(sketch_.place());
    sketch_.finish_by_place(run.start < run.end, total_of(sketch_.place(), run));
  }

  /// Looks up the run of each item, and lets the run's first item store its total.
  void merge_by_item() {
    const Axis& item = sketch_.item();
    const Func starts = sketch_.helper("starts");
    const Func ends = sketch_.helper("ends");
    starts(sketch_.in_batch(item)) = first_with_key(key_at(item));
    ends(sketch_.in_batch(item)) = first_with_key(as_index(key_at(item)) + 1);
    const auto run_of = [&](const Expr& at) {
      return Run{sketch_.batch_read(starts, at), sketch_.batch_read(ends, at)};
    };
    add_pieces(run_of);
    const Run run = run_of(item);
    const Expr is_first = (run.start == item) & is_stored(item);
    sketch_.finish_by_key(is_first, key_at(item),
                          total_of(item, {run.start, select(is_first, run.end, run.start)}));
  }

 private:
  [[nodiscard]] Expr key_at(const Expr& item) const {
    return sketch_.batch_read(sorted_.values, item);
  }
  [[nodiscard]] Expr is_stored(const Expr& item) const {
    return key_at(item) < sketch_.place().extent();
  }
  [[nodiscard]] Expr value_at(const Expr& item) const {
    return sketch_.lane_read(values_, sketch_.batch_read(sorted_.indices, item));
  }
  [[nodiscard]] Expr first_with_key(const Expr& key) const {
    const Axis probe = sketch_.axis("probe", items_);
    return bisect(probe, sorted_.values(sketch_.in_batch(probe)) >= key);
  }

  /// Merges `count` items, or pieces of `level`, from `first` on. There are at most `most`.
  [[nodiscard]] Expr merged(std::size_t level, const Expr& first, const Expr& count,
                            const ir::Index& most) const {
    const Axis term = sketch_.axis("term", most);
    const Expr at = first + term;
    return sketch_.merged(term, term < as_index(count),
                          level == 0 ? value_at(at) : sketch_.lane_read(pieces_[level - 1], at));
  }

  /// Adds levels until a piece of the next would hold the items of any likely call.
  void add_pieces(const std::function<Run(const Expr&)>& run_at) {
    const std::int64_t likely =
        std::min(ir::range_of(items_).max, kPiece * sketch_.typical(items_));
    for (std::int64_t span = kPiece; 2 * span < likely; span *= kPiece) {
      const Axis piece = sketch_.axis("piece", ir::ceil_div(items_, span));
      const Run run = run_at(span * piece);
      const Expr is_cut = (run.end - run.start > span) & is_stored(span * piece);
      const Expr left = in_units_of(span / kPiece, as_index(run.end)) - kPiece * piece;
      const Func total = sketch_.helper("pieces" + std::to_string(pieces_.size() + 1));
      total(sketch_.in_lanes(piece)) =
          merged(pieces_.size(), kPiece * piece, select(is_cut, left, 0), kPiece);
      pieces_.push_back(total);
    }
  }

  /// Merges the items that come before the run's first piece, and so on for each level.
  [[nodiscard]] Expr total_of(const Axis& axis, const Run& run) const {
    const Expr length = run.end - run.start;
    std::optional<Expr> total;
    std::int64_t span = 1;
    for (std::size_t level = 0; level <= pieces_.size(); ++level, span *= kPiece) {
      const bool is_top = level == pieces_.size();
      const Expr first = in_units_of(span, as_index(run.start));
      Expr end = in_units_of(span, as_index(run.end));
      if (!is_top) end = select(length > span * kPiece, in_units_of(kPiece, first) * kPiece, end);
      if (level > 0) end = select(length > span, end, first);
      const Func part = sketch_.helper("total" + std::to_string(level));
      part(sketch_.in_lanes(axis)) =
          merged(level, first, end - first, is_top ? ir::ceil_div(items_, span) : kPiece);
      const Expr value = part(sketch_.in_lanes(axis));
      total = total ? sketch_.merged(*total, value) : value;
    }
    return *total;
  }

  Sketch& sketch_;
  ir::Index items_;
  Sorted sorted_;
  Tensor values_;
  std::vector<Func> pieces_;  ///< The totals of the pieces of each level, from level 1 on.
};

}  // namespace

void sort_by_place(ir::Program& program, const std::string& func, bool on_gpu) {
  Sketch sketch(program, func, Lanes::shifted);
  // A scatter onto a constant, such as an embedding's gradient, writes every place in any case.
  constexpr std::int64_t kMostPlacesPerItem = 16;
  const Domain& domain = sketch.domain();
  const bool fills = ir::as<ir::Constant>(ir::find_definition(program, func)->values[0]) != nullptr;
  const bool by_place =
      sketch.goes_by_place() ||
      (fills && domain.lanes_are_whole &&
       sketch.typical(domain.places) <= kMostPlacesPerItem * sketch.typical(domain.items));
  Runs runs(sketch, on_gpu);
  if (!sketch.scatter().combiner) return runs.assign();
  return by_place ? runs.merge_by_place() : runs.merge_by_item();
}

}  // namespace tw::sched::scatters
