#include "dsl/ir/scatters.h"

#include <algorithm>

namespace tw::ir {
namespace {

/// An axis along which a position moves by `step`, forward or backward.
struct PositionDigit {
  Symbol axis;
  Index step;
};

/// Returns how `position` depends on the axes that are not `known`, if it is linear in all of them.
std::optional<std::vector<PositionDigit>> digits_of(const Index& position,
                                                    const std::set<std::string>& known) {
  std::vector<PositionDigit> digits;
  for (const Symbol& axis : symbols_of(position)) {
    if (!axis.is_axis() || known.contains(axis.name())) continue;
    const std::optional<Index> stride = stride_along(position, axis);
    if (!stride || std::ranges::any_of(symbols_of(*stride), &Symbol::is_axis)) return std::nullopt;
    if (!proves({-1, *stride}) && !proves({*stride, 0})) return std::nullopt;
    digits.push_back({axis, proves({*stride, 0}) ? -*stride : *stride});
  }
  return digits;
}

/// Returns the axis whose step is longer than all that the other axes can add together.
std::optional<Symbol> leading_digit(const std::vector<PositionDigit>& digits) {
  for (const PositionDigit& digit : digits) {
    Index others = 0;
    for (const PositionDigit& other : digits) {
      if (&other != &digit) others = others + other.step * (other.axis.extent() - 1);
    }
    if (proves({others, digit.step})) return digit.axis;
  }
  return std::nullopt;
}

}  // namespace

std::set<std::string> axes_told_apart(const Definition& func) {
  std::set<std::string> known;
  for (const Symbol& axis : func.scatter->axes) {
    if (range_of(axis.extent()).max <= 1) known.insert(axis.name());
  }
  // The offset puts together what the positions take apart, such as n / 8 and n % 8.
  std::vector<Index> positions = func.scatter->positions;
  positions.push_back(flattened(positions, extents_of(func.axes)));
  for (std::size_t before = known.size() + 1; before != known.size();) {
    before = known.size();
    for (const Index& position : positions) {
      const auto digits = digits_of(position, known);
      if (const auto axis = digits ? leading_digit(*digits) : std::nullopt)
        known.insert(axis->name());
    }
  }
  return known;
}

bool has_distinct_positions(const Definition& func) {
  return func.scatter->is_distinct || axes_told_apart(func).size() == func.scatter->axes.size();
}

Combiner bitwise_combiner(Op op, Type type) {
  const int all_ones = type == Type::boolean ? 1 : -1;
  return {.kind = Combiner::Kind::custom,
          .identity = {make_integer(type, op == Op::bit_and ? all_ones : 0)},
          .merged = {make_apply(type, op, {make_variable(type, "a0"), make_variable(type, "b0")})}};
}

Index flattened(const std::vector<Index>& indices, const std::vector<Index>& shape) {
  Index offset = 0;
  for (std::size_t d = 0; d < shape.size(); ++d) offset = offset * shape[d] + indices[d];
  return offset;
}

std::vector<Index> unflattened(Index offset, const std::vector<Index>& shape) {
  std::vector<Index> indices(shape.size());
  for (std::size_t d = shape.size(); d-- > 0 && shape[d] != 0;) {
    indices[d] = d == 0 ? offset : offset % shape[d];
    offset = offset / shape[d];
  }
  return indices;
}

std::vector<Index> extents_of(const std::vector<Symbol>& axes) {
  std::vector<Index> extents;
  extents.reserve(axes.size());
  for (const Symbol& axis : axes) extents.push_back(axis.extent());
  return extents;
}

}  // namespace tw::ir
