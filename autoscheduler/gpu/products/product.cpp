#include "autoscheduler/gpu/products/product.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "autoscheduler/analysis/graph.h"
#include "schedules/analysis/buffers.h"
#include "schedules/analysis/leaves.h"
#include "schedules/analysis/prepared.h"
#include "schedules/analysis/products.h"
#include "schedules/analysis/quantised.h"
#include "schedules/tile/ir/walk.h"
#include "schedules/tile/lower/contraction.h"
#include "schedules/tile/lower/gathered_operands.h"
#include "schedules/tile/lower/register_operands.h"

namespace tw::autoscheduler::gpu {
namespace {

using ir::Expr;
using ir::Index;
using ir::Symbol;

constexpr int kLeastPeriod = 4;

std::vector<Symbol> symbols_for(const ir::Definition& definition, const Axes& axes) {
  const std::vector<Symbol> all = sched::all_axes(definition);
  std::vector<Symbol> symbols;
  for (const Axis& axis : axes) symbols.push_back(all[tile::position_of(all, axis.name)]);
  return symbols;
}

Index count_of(const std::vector<Symbol>& axes) {
  Index extent = 1;
  for (const Symbol& axis : axes) extent = extent * max(axis.extent(), 1);
  return extent;
}

/// The index along each of `axes` when their fused axis is at `position`.
ir::Substitution unfused(const std::vector<Symbol>& axes, const Index& position) {
  std::vector<std::string> names;
  sched::AxisExtents extents;
  for (const Symbol& axis : axes) {
    names.push_back(axis.name());
    extents[axis.name()] = max(axis.extent(), 1);
  }
  return sched::unfuse(names, extents, position);
}

/// Answers questions about the memory layout of one operand's read.
class Source {
 public:
  Source(const sched::Buffer& buffer, const ir::Read& read)
      : buffer_(buffer), mask_(ir::unproved_bounds(read.indices, buffer.shape)) {
    for (std::size_t d = 0; d < read.indices.size(); ++d)
      offset_ = offset_ + read.indices[d] * buffer.strides[d];
  }

  /// How many elements, up to 16 bytes, are contiguous along the fusion of `axes`.
  [[nodiscard]] int run_along(const std::vector<Symbol>& axes) const {
    const Symbol fused = Symbol::axis("$fused", count_of(axes));
    const ir::Substitution values = unfused(axes, fused);
    return ir::contiguous_run(substitute(offset_, values), ir::substitute(mask_, values), fused,
                              16 / ir::bytes_of(buffer_.type));
  }

  [[nodiscard]] bool is_contiguous(const std::vector<Symbol>& axes) const {
    const Symbol fused = Symbol::axis("$fused", count_of(axes));
    return mask_.empty() &&
           ir::stride_along(substitute(offset_, unfused(axes, fused)), fused) == Index(1);
  }

  /// The alignment of every row in bytes, up to 128. A dynamic stride is assumed to be aligned.
  [[nodiscard]] int alignment() const {
    std::int64_t bytes = 128;
    for (std::size_t d = 0; d < buffer_.strides.size(); ++d) {
      const std::int64_t stride = buffer_.strides[d].constant().value_or(0);
      if (stride > 1 && buffer_.shape[d] != 1)
        bytes = std::gcd(bytes, stride * ir::bytes_of(buffer_.type));
    }
    return static_cast<int>(bytes);
  }

 private:
  const sched::Buffer& buffer_;
  ir::Conditions mask_;
  Index offset_;
};

class Describer {
 public:
  Describer(const sched::Scheduled& scheduled, const Work& work, Product& product)
      : program_(scheduled.program),
        gpu_(scheduled.target.gpu),
        work_(work),
        product_(product),
        buffers_(sched::buffers_of(scheduled)) {}

  void run(const std::array<Expr, 2>& factors) {
    for (std::size_t n = 0; n < 2; ++n) name(factors.at(n), product_.sides.at(n));
    // The phases of a transposed convolution read its weights at indices that look like windows.
    auto& [a, b] = product_.sides;
    if (a.is_window && b.is_window)
      (elements_in(program_, a.operand) < elements_in(program_, b.operand) ? a : b).is_window =
          false;
    const std::size_t lead = rank(product_.sides[1]) > rank(product_.sides[0]) ? 1 : 0;
    order_sum(factors.at(lead), product_.sides.at(lead));
    for (const std::size_t n : {1, 0}) measure(factors.at(n), product_.sides.at(n));
    for (std::size_t n = 0; n < 2 && !a.is_window && !b.is_window; ++n)
      find_codes(factors.at(n), product_.sides.at(n));
  }

 private:
  [[nodiscard]] std::vector<Symbol> symbols(const Axes& axes) const {
    return symbols_for(*work_.definition, axes);
  }

  [[nodiscard]] const sched::Buffer* buffer_of(const Side& side) const {
    const auto buffer = std::ranges::find(buffers_, side.operand, &sched::Buffer::name);
    return buffer == buffers_.end() ? nullptr : &*buffer;
  }

  void name(const Expr& factor, Side& side) const {
    side.bytes = ir::bytes_of(factor->type);
    side.is_plain = !tile::is_computed(factor) && !reads_in({factor}).empty();
    const ir::Read* read = main_read(factor);
    if (read == nullptr) return;
    side.operand = read->tensor;
    side.indices = read->indices;
    if (std::ranges::any_of(read->indices, ir::is_data_dependent))
      side.is_plain = tile::is_copied_by_data(factor);
    side.widens = buffer_of(side) != nullptr && ir::bytes_of(buffer_of(side)->type) < side.bytes;
    if (sched::unpacks(factor, side.operand)) return;
    side.is_window = std::ranges::any_of(read->indices, [&](const Index& index) {
      return mentions_any(index, side.axes) && mentions_any(index, reduced_axes(work_));
    });
  }

  /// The factor's read with the most varying indices: for scaled weights, the weights and not the
  /// scales.
  [[nodiscard]] const ir::Read* main_read(const Expr& factor) const {
    if (const Expr codes = sched::quantised_read(*work_.definition, factor)) {
      const auto* read = ir::as<ir::Read>(codes);
      if (sched::code_of(program_, factor, read->tensor)) return read;
    }
    const std::vector<const ir::Read*> reads = reads_in({factor});
    const auto main = std::ranges::max_element(reads, {}, [](const ir::Read* read) {
      return std::ranges::count_if(read->indices, [](auto& index) { return !index.constant(); });
    });
    return main == reads.end() ? nullptr : *main;
  }

  /// Ranks how costly the operand is to repack: weights are free, and a window costs most. The
  /// reduction axes are ordered to suit the costlier operand.
  [[nodiscard]] int rank(const Side& side) const {
    using Role = sched::Buffer::Role;
    const sched::Buffer* buffer = buffer_of(side);
    if (buffer == nullptr || buffer->role == Role::weight || buffer->role == Role::prepared)
      return 0;
    return side.is_window ? 2 : 1;
  }

  void order_sum(const Expr& factor, const Side& lead) {
    Axes& run = product_.run = reduced_axes(work_);
    if (buffer_of(lead) == nullptr) return;
    const std::vector<Access> reads = accesses_in(program_, factor);
    const Access& access = *std::ranges::find(reads, lead.operand, &Access::tensor);
    run = in_memory_order(run, access);
    product_.sums_positions = lead.is_window && has_taps_in_side(lead);
    if (!lead.is_window || !product_.on_tensor_cores || product_.sums_positions) return;
    find_channels(*main_read(factor), lead);
    auto first = run.begin();
    if (product_.channels.empty()) {
      while (first + 1 != run.end() && positions({first, run.end()}) > kMostGatheredTerms) ++first;
    } else if (run.back().name == product_.channels[0].name && gpu_.has_tensor_copy) {
      // TMA cannot load a K tile that crosses from one tap to the next.
      if (run.back().extent * lead.bytes % 64 != 0) first = run.end() - 1;
    }
    product_.passes = {run.begin(), first};
    run.erase(run.begin(), first);
  }

  /// Whether the windows have far fewer positions along their side's own axes than along K.
  [[nodiscard]] bool has_taps_in_side(const Side& windows) const {
    const auto sliding = [&](Axes axes) {
      std::erase_if(axes, [&](const Axis& axis) {
        return std::ranges::none_of(windows.indices, [&](const Index& index) {
          return ir::uses(index, axis.name) && mentions_any(index, windows.axes) &&
                 mentions_any(index, product_.run);
        });
      });
      return positions(axes);
    };
    const Index& batch = windows.indices.front();
    return !mentions_any(batch, windows.axes) &&
           (mentions_any(batch, product_.run) ? 1 : 4) * sliding(windows.axes) <=
               sliding(product_.run);
  }

  void find_channels(const ir::Read& read, const Side& windows) {
    for (const Axis& axis : product_.run) {
      const auto slides = [&](const Index& index) {
        return ir::uses(index, axis.name) && mentions_any(index, windows.axes);
      };
      // Short rows of weights are not padded, so they must be whole vectors already.
      const std::int64_t bytes = axis.extent * windows.bytes;
      if (std::ranges::none_of(read.indices, slides) &&
          (bytes > 64 || (bytes >= 32 && bytes % 16 == 0)))
        product_.channels = {axis};
    }
  }

  void measure(const Expr& factor, Side& side) const {
    side.contiguous_axes = std::min(side.contiguous_axes, side.axes.size());
    if (buffer_of(side) == nullptr) return;
    const Source source(*buffer_of(side), *main_read(factor));
    const int by_depth = source.run_along(symbols(product_.run));
    while (side.contiguous_axes < side.axes.size() &&
           source.is_contiguous(symbols(last_axes(side.axes, side.contiguous_axes + 1)))) {
      ++side.contiguous_axes;
    }
    const int by_side = side.axes.empty()
                            ? 1
                            : source.run_along(symbols(last_axes(side.axes, side.contiguous_axes)));
    side.along_depth = by_depth >= by_side;
    side.run = std::max(by_depth, by_side);
    side.alignment = source.alignment();
    const std::vector<Access> reads = accesses_in(program_, factor);
    const Access& main = *std::ranges::find(reads, side.operand, &Access::tensor);
    const auto is_as_large = [&](const Access& read) {
      return read.tensor != side.operand && read.strides.size() == main.strides.size() &&
             std::ranges::count(read.strides | std::views::values, kIrregular) == 0;
    };
    const bool converts = side.is_plain ? !side.along_depth && side.bytes == 4
                                        : std::ranges::none_of(reads, is_as_large);
    side.may_use_registers = converts && !side.is_window && gpu_.has_wgmma &&
                             product_.on_tensor_cores &&
                             side.run * ir::bytes_of(buffer_of(side)->type) == 16;
  }

  void find_codes(const Expr& factor, Side& side) const {
    const Expr read = sched::quantised_read(*work_.definition, factor);
    const std::optional<sched::Code> code =
        read && !side.is_plain ? sched::code_of(program_, factor, side.operand) : std::nullopt;
    side.is_quantised = code.has_value();
    if (!code || !product_.on_tensor_cores || side.period != 0 || side.axes.empty()) return;
    const auto picks_rows = [&](const Index& index) {
      return ir::is_data_dependent(index) && mentions_any(index, side.axes);
    };
    if (std::ranges::any_of(side.indices, picks_rows)) return;
    const bool is_repacked = !side.indices.empty() &&
                             mentions_any(side.indices.back(), side.axes) &&
                             mentions_any(side.indices.back(), product_.run);
    const double stored_bits = 8 * ir::bytes_of(read->type) * elements_in(program_, side.operand) /
                               number(positions(side.axes) * product_.depth);
    side.gains_from_repack =
        !is_repacked && sched::is_compact(*code, stored_bits) && code->bits < 8 * side.bytes;
    if (!sched::unpacks(factor, side.operand)) return;
    side.code_bits = code->bits;
    side.may_use_registers = side.along_depth = true;
    side.alignment = sched::kLineBytes;
  }

  const ir::Program& program_;
  const sched::Gpu& gpu_;
  const Work& work_;
  Product& product_;
  std::vector<sched::Buffer> buffers_;
};

/// Whether `vector` is of 16-bit floats, and `matrix` is quantised.
bool is_worth_padding(const Work& work, const Expr& vector, const Expr& matrix) {
  const ir::Apply* cast = ir::as(vector, ir::Op::cast);
  const Type type = (cast != nullptr && vector->type == Type::f32 ? cast->args[0] : vector)->type;
  const Expr codes = sched::quantised_read(*work.definition, matrix);
  return (type == Type::f16 || type == Type::bf16) && codes &&
         sched::code_of({}, matrix, ir::as<ir::Read>(codes)->tensor);
}

/// Sorts the kept axes into M, N and batch by the factors that use them. The factors are swapped if
/// need be, so that the second has the innermost axis.
std::optional<Product> classify(const Work& work, std::array<Expr, 2>& factors) {
  Product result{.depth = positions(reduced_axes(work))};
  std::size_t last_side = 1;
  for (const Axis& axis : kept_axes(work)) {
    const Symbol symbol = symbols_for(*work.definition, {axis}).front();
    std::array used = {sched::depends_on(factors[0], axis.name),
                       sched::depends_on(factors[1], axis.name)};
    for (std::size_t side = 0; side < 2 && used[0] && used[1]; ++side) {
      if (!result.sides.at(side).axes.empty()) continue;
      const std::int64_t period = period_along(factors.at(1 - side), symbol, 1);
      result.sides.at(side).period = period >= kLeastPeriod ? period : 0;
      used.at(1 - side) = result.sides.at(side).period == 0;
    }
    const std::size_t side = used[0] ? 0 : 1;
    if (used[0] == used[1] ||
        (result.sides.at(side).period != 0 && !result.sides.at(side).axes.empty())) {
      result.batch.push_back(axis);
      continue;
    }
    result.sides.at(side).axes.push_back(axis);
    last_side = side;
  }
  if (last_side == 0) {
    std::swap(result.sides[0], result.sides[1]);
    std::swap(factors[0], factors[1]);
  }
  if (most_positions(result.sides[1].axes) == 1) return {};
  const bool has_rows = most_positions(result.sides[0].axes) != 1;
  if (!has_rows && !(result.has_vector() && is_worth_padding(work, factors[0], factors[1])))
    return {};
  return result;
}

/// Whether the sum is long enough to tile. A convolution of types that tensor cores take always is,
/// so that the shallow phases of a transposed convolution can share a kernel with the deep ones.
bool is_deep_enough(const Work& work, const Factors& factors) {
  constexpr double kLeastDepth = 8;
  const auto is_narrow = [](const Expr& factor) {
    const ir::Apply* cast = ir::as(factor, ir::Op::cast);
    const Type type = (cast != nullptr ? cast->args.front() : factor)->type;
    return ir::is_float(type) && type != ir::arithmetic_type(type);
  };
  return work.terms() >= kLeastDepth || (work.definition->reduction->axes.size() > 1 &&
                                         std::ranges::all_of(factors.values, is_narrow));
}

}  // namespace

bool mentions_any(const Index& index, const Axes& axes) {
  return std::ranges::any_of(axes, [&](const Axis& axis) { return ir::uses(index, axis.name); });
}

bool is_awkward(const Product& product, const Side& side) {
  const bool transposes = !side.along_depth && side.bytes != 2 && product.on_tensor_cores;
  return !side.operand.empty() && (transposes || !side.is_plain || side.run * side.bytes < 16);
}

std::int64_t period_along(const Expr& value, const Symbol& axis, int multiple) {
  const std::int64_t extent = axis.extent().constant().value_or(0);
  for (std::int64_t groups = 2; groups * multiple <= extent; ++groups) {
    if (extent % (groups * multiple) != 0) continue;
    const Symbol within = Symbol::axis("$within", extent / groups);
    const Index position = Index(Symbol::axis("$group", groups)) * (extent / groups) + within;
    if (!sched::depends_on(ir::substitute(value, {{axis.name(), position}}), within.name()))
      return extent / groups;
  }
  return 0;
}

std::optional<Factors> factors_of(const Work& work, const sched::Target* target) {
  const auto factors = sched::summed_factors(*work.definition, work.values.front());
  if (!factors) return {};
  const auto matrices = target != nullptr
                            ? tile::matrix_factors(*work.definition, work.values.front(), *target)
                            : std::nullopt;
  if (!matrices) return Factors{*factors};
  constexpr std::int64_t kFloat8Terms = 128;
  const bool is_short = ir::is_float8(matrices->type);
  return Factors{matrices->sides, true,
                 is_short ? std::gcd(matrices->block, kFloat8Terms) : matrices->block};
}

std::optional<Product> product_of(const sched::Scheduled& scheduled, const Work& work) {
  std::optional<Factors> factors = factors_of(work, &scheduled.target);
  if (!factors || !is_deep_enough(work, *factors)) return {};
  std::optional<Product> product = classify(work, factors->values);
  if (!product) return {};
  product->on_tensor_cores = factors->on_tensor_cores;
  product->block = factors->block;
  product->type = factors->values[0]->type;
  Describer(scheduled, work, *product).run(factors->values);
  return product;
}

bool is_product(const Work& work) {
  std::optional<Factors> factors = factors_of(work, nullptr);
  return factors && is_deep_enough(work, *factors) && classify(work, factors->values);
}

}  // namespace tw::autoscheduler::gpu
