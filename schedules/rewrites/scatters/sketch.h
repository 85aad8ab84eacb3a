// Lets a method write the Funcs that replace a scatter in the algorithm language itself. A method
// starts from each item's key and value, and ends with one of the `finish` functions.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "dsl/dsl.h"
#include "dsl/front/value.h"
#include "schedules/rewrites/scatters/domain.h"

namespace tw::sched::scatters {

/// Who reports a position that is out of range.
enum class Checking : std::uint8_t { keys, stores };

class Sketch {
 public:
  Sketch(ir::Program& program, const std::string& func, Lanes lanes);

  [[nodiscard]] const ir::Definition& func() const { return func_; }
  [[nodiscard]] const ir::Scatter& scatter() const { return *func_.scatter; }
  [[nodiscard]] const Domain& domain() const { return domain_; }
  /// Whether to compute every place from its items, rather than to store items in their places.
  [[nodiscard]] bool goes_by_place() const;
  [[nodiscard]] Expr size_of(const ir::Index& size) const;
  [[nodiscard]] std::int64_t typical(const ir::Index& size) const;

  /// A name for a helper that nothing else has: y_total, for the scatter y and the role "total".
  [[nodiscard]] std::string name_for(const std::string& role) const;
  [[nodiscard]] Func helper(const std::string& role) const;
  [[nodiscard]] Axis axis(const std::string& name, const ir::Index& extent) const;
  /// The axes over the items of a lane, and over its places.
  [[nodiscard]] const Axis& item() const { return item_; }
  [[nodiscard]] const Axis& place() const { return place_; }
  /// The batch lanes, and then `index`.
  [[nodiscard]] std::vector<Expr> in_batch(const Expr& index) const;
  /// All lanes, with `index` among them where the Func has its places.
  [[nodiscard]] std::vector<Expr> in_lanes(const Expr& index) const;
  /// Read `tensor` at an `index` from data. One that is out of range is harmless, and no error.
  [[nodiscard]] Expr batch_read(const Tensor& tensor, const Expr& index) const;
  [[nodiscard]] Expr lane_read(const Tensor& tensor, const Expr& index) const;

  /// Defines keys(batch, item): the item's place, or the number of places if it is not stored.
  [[nodiscard]] Tensor keys(Checking checking);
  /// Defines values(lanes and item).
  [[nodiscard]] Tensor values();
  /// Merges `term` along `axes` where `counts` holds, by the scatter's combiner unless one is
  /// given.
  [[nodiscard]] Expr merged(const Axes& axes, const Expr& counts, const Expr& term) const;
  [[nodiscard]] Expr merged(const Axes& axes, const Expr& counts, const Expr& term,
                            const ir::Combiner& combiner) const;
  [[nodiscard]] Expr merged(const Expr& a, const Expr& b) const;

  // The arguments of these are over the lanes and one more axis, and hold no reduction.

  /// Makes the Func a plain one: where `is_hit`, place() takes `value`.
  void finish_by_place(const Expr& is_hit, const Expr& value);
  /// Keeps the scatter's positions, but stores item() only if `is_stored`, or if its position is
  /// bad and must be reported. A `value` replaces the scatter's own.
  void finish_by_item(const Expr& is_stored, const std::optional<Expr>& value);
  /// Stores `value` at the place `key` for each item() that `is_stored`.
  void finish_by_key(const Expr& is_stored, const Expr& key, const Expr& value);

 private:
  /// Adds a Func that is written in IR, and returns a handle by which the language can read it.
  Tensor adopt(const std::string& role, const std::vector<Expr>& axes, const ir::Expr& value);
  [[nodiscard]] Axis axis_like(const ir::Symbol& symbol) const;
  [[nodiscard]] ir::Expr at_item(const ir::Expr& value) const;
  /// Puts the helpers that `used` need, and then `func`, in the place of the scatter.
  void install(ir::Definition func, const std::vector<Expr>& used);

  ir::Program& program_;
  ir::Definition func_;
  Domain domain_;
  Axis item_;
  Axis place_;
  std::vector<ir::Definition> adopted_;
  std::vector<std::shared_ptr<const front::Declaration>> handles_;
};

/// Puts `helpers` and then `func` in the place of the Func that has the name of `func`.
void replace_func(ir::Program& program, const std::vector<ir::Definition>& helpers,
                  ir::Definition func);

[[nodiscard]] Expr from_ir(ir::Expr node);
/// The index from 0 to `extent` - 1 that is nearest to `index`.
[[nodiscard]] Expr clamped(const Expr& index, const Expr& extent);
/// An integer Expr as an index, so that the index algebra follows the arithmetic on it.
[[nodiscard]] Expr as_index(const Expr& value);
/// The smaller of i32 and i64 that holds every number from -1 to `most`.
[[nodiscard]] Type counter_for(const ir::Index& most);

}  // namespace tw::sched::scatters
