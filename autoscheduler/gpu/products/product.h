// Describes a Func as a matmul C[M, N] = A[M, K] B[K, N], from the structure of its indices.
//
// The planners call a matmul a *product*, its operands A and B the first and second *side*, and K
// the *depth*. For a convolution, one side is a sliding *window* over the input (implicit GEMM).
#pragma once

#include <array>
#include <optional>

#include "autoscheduler/gpu/common/common.h"

namespace tw::autoscheduler::gpu {

/// If a convolution has few channels, at most this many of its terms are fused into one K axis.
/// Each thread keeps the offsets of a quarter of those terms in registers.
inline constexpr std::int64_t kMostGatheredTerms = 200;

/// One GEMM operand.
struct Side {
  std::string operand;  ///< The tensor's name for a `stage` step. Empty if the side reads none.
  std::vector<ir::Index> indices;  ///< Where the side reads `operand`.
  Axes axes;  ///< The kept axes that only this side uses (M or N), in storage order.
  /// If not 0, the other side uses the last of `axes` too, but only divided by `period`, as in a
  /// grouped convolution. The tile size must then divide `period`.
  std::int64_t period = 0;
  int bytes = 4;            ///< The size of an element.
  int run = 1;              ///< How many elements one vector load brings.
  int alignment = 128;      ///< The alignment of rows in bytes, up to a cache line.
  bool along_depth = true;  ///< Contiguous along K (K-major), rather than along M or N.
  bool is_plain = true;     ///< The side is a single read, with no arithmetic on it.
  bool is_window = false;   ///< An index depends on both a kept axis and a reduction axis.
  bool widens = false;      ///< The tensor has a narrower type, as quantised weights do.
  /// The operand can be staged in its stored form, and be computed on or transposed in registers on
  /// its way to wgmma. Only one side can: see schedules/tile/lower/register_operands.h.
  bool may_use_registers = false;
  /// The side is a matrix of integers or 8-bit floats that it converts, scales or looks up.
  bool is_quantised = false;
  /// If not 0, the side unpacks fields of this many bits: see
  /// schedules/tile/lower/packed_operands.h.
  int code_bits = 0;
  bool gains_from_repack = false;  ///< The verb `repack` would make unpacking cheaper.
  /// How many of the last of `axes` are contiguous in the operand when they are fused.
  std::size_t contiguous_axes = 1;
};

struct Product {
  /// A and B. B has the Func's innermost axis, unless that is a batch axis.
  std::array<Side, 2> sides;
  Axes batch;
  /// The reduction axes. The axes of `run` are fused and tiled, and that K loop runs once for each
  /// position of `passes`. A convolution may have its channels in `run` and its window in `passes`.
  Axes passes;
  Axes run;
  /// For a convolution, its axis of input channels, if they are enough to fill an instruction's K.
  Axes channels;
  std::int64_t depth = 1;  ///< K, the number of terms in each sum.
  /// K runs over the positions of the windows, and M or N over their taps, as in the gradient of a
  /// convolution's weights.
  bool sums_positions = false;
  bool on_tensor_cores = false;
  Type type = Type::f32;  ///< The type of the factors.
  /// If not 0, each step has an accumulator of its own, and the K of a step must divide this
  /// number. See schedules/tile/lower/product_sums.h.
  std::int64_t block = 0;

  /// Whether A is a single row, which is padded for the sake of a quantised B.
  [[nodiscard]] bool has_vector() const { return sides[0].axes.empty(); }

  [[nodiscard]] std::int64_t steps(int terms) const {
    return positions(passes) * ceil_div(positions(run), terms);
  }
};

/// Whether an operand cannot be copied to shared memory in plain 16-byte pieces.
[[nodiscard]] bool is_awkward(const Product& product, const Side& side);

[[nodiscard]] bool mentions_any(const ir::Index& index, const Axes& axes);

[[nodiscard]] inline Axes last_axes(const Axes& axes, std::size_t count) {
  return {axes.end() - static_cast<std::ptrdiff_t>(count), axes.end()};
}

/// The period p such that `value` depends on `axis` only through axis / p. Returns the largest such
/// p that is a multiple of `multiple`, or 0 if there is none.
[[nodiscard]] std::int64_t period_along(const ir::Expr& value, const ir::Symbol& axis,
                                        int multiple);

struct Factors {
  std::array<ir::Expr, 2> values;
  bool on_tensor_cores = false;
  std::int64_t block = 0;  ///< See Product::block.
};
/// The two factors of `work`, if it sums a product. If `target` is not null and its tensor cores
/// can multiply them, the factors have the types that the tensor cores take.
[[nodiscard]] std::optional<Factors> factors_of(const Work& work, const sched::Target* target);

/// Describes `work` as a matmul, if it sums a product in which each factor is reused along an axis
/// of the other. A dot product does not qualify, nor does a matrix-vector product unless its
/// matrix is quantised and its vector is of 16-bit floats.
[[nodiscard]] std::optional<Product> product_of(const sched::Scheduled& scheduled,
                                                const Work& work);

/// Whether product_of would succeed. This test is cheaper, since it does not analyse the operands.
[[nodiscard]] bool is_product(const Work& work);

}  // namespace tw::autoscheduler::gpu
