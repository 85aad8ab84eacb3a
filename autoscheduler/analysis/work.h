// What the planners know of a Func: its axes and their extents, and the strides of its accesses.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "schedules/scheduled.h"

namespace tw::autoscheduler {

/// An axis of a Func. The planners call an axis *kept* if it is not a reduction axis.
struct Axis {
  std::string name;
  std::int64_t extent = 1;  ///< The extent at the program's typical sizes, and at least 1.
  bool is_constant = true;
  bool reduces = false;
  std::int64_t most = 1;  ///< The extent at the largest allowed sizes.
  /// Whether data chooses a segment of this reduction axis. `extent` is then a segment's length.
  bool is_segmented = false;
};

/// A read or a store.
struct Access {
  std::string tensor;
  ir::Index offset;  ///< The position in the tensor at the typical sizes, in elements.
  /// The stride in elements along each axis that the access uses, or kIrregular if it varies.
  std::map<std::string, std::int64_t> strides;
  bool is_padded = false;    ///< The read may fall outside the tensor, and then gives a fill value.
  bool is_short = false;     ///< The element type is narrower than 32 bits, as f16 is.
  bool is_gathered = false;  ///< An index is loaded from a tensor, as in an embedding lookup.

  [[nodiscard]] std::int64_t stride(const std::string& axis) const;
};
inline constexpr std::int64_t kIrregular = std::int64_t{1} << 40;

/// A Func with all inlined Funcs substituted.
struct Work {
  const ir::Definition* definition = nullptr;
  std::vector<ir::Expr> values;
  /// The kept axes in storage order, then the reduction axes. On the CPU, the axes along which a
  /// scatter's values may collide count as reduction axes, since they too must run serially.
  std::vector<Axis> axes;
  std::vector<Access> reads;
  Access store;
  std::string cumulative;  ///< The kept axis along which the Func is cumulative, if any.
  const ir::Definition* scatter = nullptr;  ///< Set if the Func is the writes of this scatter.

  [[nodiscard]] const Axis& axis(const std::string& name) const;
  [[nodiscard]] double elements() const;
  [[nodiscard]] double terms() const;  ///< How many terms are reduced into each element.
};

[[nodiscard]] Work work_of(const sched::Scheduled& scheduled, const ir::Definition& definition);
/// Returns `work` with the kept axis `axis` split into an outer axis and an inner axis of extent
/// `factor`. The new axes have the names that the `split` verb would give them.
[[nodiscard]] Work with_split(const ir::Program& program, Work work, const std::string& axis,
                              std::int64_t factor);
/// Estimates the GPU instructions that compute `values`, not counting loads and type conversions.
[[nodiscard]] double arithmetic_in(const std::vector<ir::Expr>& values);
/// The distinct reads in `value`, an expression of a Func's axes.
[[nodiscard]] std::vector<Access> accesses_in(const ir::Program& program, const ir::Expr& value);
[[nodiscard]] std::int64_t typical(const ir::Program& program, const ir::Index& size);
/// The number of elements in `tensor` at the typical sizes, and at least 1.
[[nodiscard]] double elements_in(const ir::Program& program, const std::string& tensor);

[[nodiscard]] inline double number(std::int64_t value) { return static_cast<double>(value); }
/// These two round down and up to a power of two. An argument below 1 gives 1.
[[nodiscard]] std::int64_t floor_power(std::int64_t at_most);
[[nodiscard]] std::int64_t ceil_power(std::int64_t at_least);
[[nodiscard]] inline std::int64_t ceil_div(std::int64_t extent, std::int64_t size) {
  return (extent + size - 1) / size;
}

[[nodiscard]] std::vector<const ir::Read*> reads_of(const std::vector<ir::Expr>& values,
                                                    const std::string& tensor);

}  // namespace tw::autoscheduler
