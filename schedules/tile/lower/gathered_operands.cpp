#include "schedules/tile/lower/gathered_operands.h"

#include <algorithm>
#include <limits>

#include "dsl/transforms/guards.h"
#include "schedules/analysis/segments.h"
#include "schedules/tile/ir/walk.h"
#include "schedules/tile/lower/scalar_reads.h"

namespace tw::tile {
namespace {

/// Removes the selects from around a read, and appends their conditions to `nonzero`. Returns null
/// if what is left is no read that is 0 outside its tensor.
Expr unmasked_read(Expr value, Conditions& nonzero) {
  for (;;) {
    const ir::Apply* select = ir::as(value, ir::Op::select);
    if (select != nullptr && is_zero(select->args[2])) {
      append(nonzero, sched::as_conditions(select->args[0]));
      value = ir::assuming(value, select->args[0]);
    } else if (const Expr whole = before_tf32(value); whole != value) {
      value = whole;
    } else {
      const auto* read = ir::as<ir::Read>(value);
      return read != nullptr && (!read->fill || is_zero(read->fill)) ? value : nullptr;
    }
  }
}

/// `index` with all of its gathers padded, so that loading it checks none of them again.
Index unchecked(const Index& index) {
  return *as_index(ir::rewrite(ir::make_index_value(index), [](const Expr& node) {
    const auto* read = ir::as<ir::Read>(node);
    if (read == nullptr || read->fill) return node;
    return ir::make_read(node->type,
                         {read->tensor, 0, read->indices, ir::make_constant(node->type, 0)});
  }));
}

/// The badness of the gathers of `operand`, if it is a factor that as_plain_copy copies, and they
/// choose whole rows or columns of sums that are computed once for each tile. Otherwise empty.
std::vector<std::pair<Index, Expr>> bad_rows_of(const Nest& nest, const StagedOperand& operand,
                                                const Kernel& kernel) {
  const bool is_factor = nest.product && &operand - nest.staged.data() < 2;
  if (!is_factor || !nest.around.empty() || !ir::is_float(nest.product->type)) return {};
  const Expr direct = for_any_thread(operand.value, kernel);
  if (!direct || !is_copied_by_data(direct)) return {};
  Symbols reducing = nest.iteration.reduced;
  for (const Level& loop : nest.iteration.loops) {
    if (loop.leaf->reduces) reducing.push_back(loop.variable);
  }
  auto gathers = badness_of(direct, nest.iteration.dims, nest.wanted, kernel);
  const auto is_by_rows = [&](const auto& gather) {
    const auto is_used = [&](const Symbol& it) { return ir::uses(gather.first, it.name()); };
    return std::ranges::any_of(nest.iteration.dims, is_used) &&
           std::ranges::none_of(reducing, is_used);
  };
  if (!std::ranges::all_of(gathers, is_by_rows)) gathers.clear();
  return gathers;
}

class UniformParts {
 public:
  UniformParts(const StagedOperand& operand, Kernel& kernel, Builder& builder)
      : operand_(operand), kernel_(kernel), builder_(builder) {}

  /// Whether `index` comes from data, and is the same over the tile. A multicast is planned from
  /// the indices that use the cluster's block index, so a Let must not hide that one.
  [[nodiscard]] bool is_uniform(const Index& index) const {
    const auto is_used = [&](const Symbol& symbol) { return ir::uses(index, symbol.name()); };
    return ir::is_data_dependent(index) && std::ranges::none_of(operand_.dims, is_used) &&
           !(kernel_.cluster_axis && is_used(*kernel_.cluster_axis));
  }

  /// Replaces the uniform terms of an index into a dimension of `extent` by a Let. Where one of the
  /// uniform conditions `inside` fails, the index is negative, so that the copy gives zeros.
  Index in_index(const Index& index, const Index& extent, const Conditions& inside) {
    const Index part = uniform_part(index).value_or(0);
    if (part == 0 && inside.empty()) return index;
    const ir::Range rest = ir::range_of(index - part);
    const std::int64_t unit = std::max<std::int64_t>(ir::known_factor(part), 1);
    const Index lowest = Index(-rest.max - 1) / unit;
    const Index highest = ir::ceil_div(ir::range_of(extent).max - rest.min, unit);
    const Index value = Index::opaque(
        ir::make_masked(inside, ir::make_index_value(part / unit), ir::make_index_value(lowest)));
    return index - part + unit * named(value, lowest, highest, part % max(extent, 1) / unit);
  }

  ir::Less in_condition(const ir::Less& condition) {
    const Index margin = condition.right - condition.left - 1;
    const Index part = uniform_part(margin).value_or(0);
    if (part == 0) return condition;
    const ir::Range rest = ir::range_of(margin - part);
    return {-1, margin - part + named(part, -rest.max - 1, -rest.min, -rest.min)};
  }

  /// The sum of the uniform terms of `index`. Returns nothing if the other terms have no bound.
  [[nodiscard]] std::optional<Index> uniform_part(const Index& index) const {
    constexpr std::int64_t kFarthest = std::int64_t{1} << 40;
    Index part;
    for (const ir::Term& term : index.terms()) {
      if (is_uniform(ir::index_of(term))) part = part + ir::index_of(term);
    }
    const ir::Range rest = ir::range_of(index - part);
    return rest.min > -kFarthest && rest.max < kFarthest ? std::optional(part) : std::nullopt;
  }

 private:
  /// Beyond `lowest` and `highest` a value decides nothing more, so clamping it there is exact. It
  /// then fits the 32 bits of a TMA coordinate.
  Index named(const Index& value, const Index& lowest, const Index& highest, const Index& typical) {
    return builder_.let(operand_.name + "_at", min(max(value, lowest), highest), typical);
  }

  const StagedOperand& operand_;
  Kernel& kernel_;
  Builder& builder_;
};

}  // namespace

bool is_copied_by_data(const Expr& value) {
  Conditions masks;
  const Expr read = unmasked_read(value, masks);
  const auto from_data = [](const ir::Less& it) {
    return ir::is_data_dependent(it.right - it.left);
  };
  return read && (std::ranges::any_of(ir::indices_of(read), ir::is_data_dependent) ||
                  std::ranges::any_of(masks, from_data));
}

StagedOperand as_plain_copy(const Nest& nest, const StagedOperand& given, const Conditions& wanted,
                            Kernel& kernel, Builder& builder) {
  const Expr direct = for_any_thread(given.value, kernel);
  if (!direct || !is_copied_by_data(direct)) return given;
  if (bad_rows_of(nest, given, kernel).empty())
    check_gathers(direct, given.dims, joined(wanted, given.nonzero), kernel, builder);

  StagedOperand operand = given;
  Conditions masks;
  const Expr node = unmasked_read(direct, masks);
  ir::Read read = *ir::as<ir::Read>(node);
  UniformParts parts(operand, kernel, builder);
  Conditions uniform;
  for (const ir::Less& mask : masks) {
    const bool is_folded = !read.indices.empty() && parts.is_uniform(mask.right - mask.left) &&
                           parts.uniform_part(read.indices.front()).has_value();
    (is_folded ? uniform : operand.nonzero).push_back(mask);
  }
  for (ir::Less& mask : operand.nonzero) {
    mask = parts.in_condition(mask);
    mask = {unchecked(mask.left), unchecked(mask.right)};
  }
  const std::vector<Index>& shape = kernel.buffers.at(read.tensor).shape;
  for (std::size_t d = 0; d < shape.size(); ++d) {
    read.indices[d] =
        unchecked(parts.in_index(read.indices[d], shape[d], d == 0 ? uniform : Conditions{}));
  }
  read.fill = ir::make_constant(node->type, 0);
  operand.value = ir::make_read(node->type, read, node->where);
  return operand;
}

Expr first_sums(const Nest& nest, const Kernel& kernel, Builder& builder) {
  const Expr& zero = nest.definition->reduction->combiner.identity.front();
  Index failures;
  for (const StagedOperand& operand : nest.staged) {
    for (const auto& [badness, gather] : bad_rows_of(nest, operand, kernel)) {
      const Expr value = ir::make_index_value(unchecked(badness));
      const Index is_bad = *as_index(builder.load(value, nest.iteration.dims, {}));
      builder.check({{is_bad, 1}}, nest.iteration.dims, {}, bad_index_message(gather));
      failures = failures + is_bad;
    }
  }
  if (failures == 0) return zero;
  const Expr nan = ir::make_constant(zero->type, std::numeric_limits<double>::quiet_NaN());
  return ir::make_masked({{0, failures}}, nan, zero);
}

}  // namespace tw::tile
