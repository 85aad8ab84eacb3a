#include "dsl/gradient/algebra/concatenations.h"

#include <algorithm>
#include <ranges>

#include "dsl/gradient/algebra/monomials.h"
#include "dsl/transforms/algebra.h"
#include "dsl/transforms/editing.h"

namespace tw::ir::algebra {
namespace {

/// A read that counts only at the positions from `first` up to `end`.
struct Slice {
  Read read;
  std::int64_t first = 0;
  std::int64_t end = 0;
};

/// `term` as a slice along `axis`, if it is a read of a Func under masks that only bound that axis.
std::optional<Slice> as_slice(const Program& program, const Monomial& term, const Symbol& axis) {
  const Read* read = term.powers.size() == 1 ? as<Read>(term.powers[0].first) : nullptr;
  const Definition* part = read != nullptr ? find_definition(program, read->tensor) : nullptr;
  if (part == nullptr || part->values.size() > 1 || read->fill || term.scale != 1 ||
      term.powers[0].second != 1 || std::ranges::any_of(read->indices, is_data_dependent)) {
    return {};
  }
  std::vector<Index> margins;
  for (const Expr& mask : term.masks) {
    const Conditions tests = implied_by(mask, true);
    if (tests.size() != 1 || implied_by(mask, false).size() != 1) return {};
    margins.push_back(tests[0].right - tests[0].left);
    if (is_data_dependent(margins.back()) || symbols_of(margins.back()) != std::vector{axis})
      return {};
  }
  std::optional<Slice> slice;
  for (std::int64_t n = 0; n < axis.extent().offset(); ++n) {
    const auto holds = [&](const Index& margin) {
      return evaluate(margin, {{axis.name(), n}}) > 0;
    };
    if (!std::ranges::all_of(margins, holds)) continue;
    if (!slice) slice = {*read, n, n};
    if (slice->end++ != n) return {};
  }
  return slice;
}

/// The `terms` in their order along `axis`, or nothing unless each position has exactly one.
std::vector<Slice> tiling(const Program& program, const Polynomial& terms, const Symbol& axis) {
  constexpr std::int64_t kLongestAxis = 1 << 17;
  if (axis.extent().constant().value_or(kLongestAxis) >= kLongestAxis) return {};
  std::vector<Slice> slices;
  for (const Monomial& term : terms) {
    std::optional<Slice> slice = as_slice(program, term, axis);
    if (!slice) return {};
    slices.push_back(std::move(*slice));
  }
  std::ranges::sort(slices, {}, &Slice::first);
  std::int64_t end = 0;
  for (const Slice& slice : slices) {
    if (slice.first != std::exchange(end, slice.end)) return {};
  }
  return axis.extent() == end ? slices : std::vector<Slice>{};
}

}  // namespace

void concatenate_slices(Program& joint, const std::set<std::string>& backward) {
  std::vector<Definition> definitions;
  for (Definition func : joint.definitions) {
    const Apply* rounding = as(func.values[0], Op::narrow);
    const bool may_apply = backward.contains(func.name) && !func.reduction && !func.scatter &&
                           func.values.size() == 1 && rounding != nullptr &&
                           as(rounding->args[0], Op::add) != nullptr;
    const Polynomial terms =
        may_apply ? expanded(rounding->args[0], [](const Expr&) { return true; }) : Polynomial{};
    for (const Symbol& axis : terms.size() > 1 ? func.axes : std::vector<Symbol>{}) {
      const Type type = func.values[0]->type;
      Expr whole;
      const std::vector<Slice> slices = tiling(joint, terms, axis);
      for (const Slice& slice : std::views::reverse(slices)) {
        const Definition& part = *find_definition(joint, slice.read.tensor);
        Expr own = read_of(part, slice.read.indices);
        if (own->type != type) {
          Definition rounded = define(
              unused_name(joint, func.name + "_part" + std::to_string(&slice - slices.data())),
              part.axes, {make_apply(type, Op::narrow, {read_at(part.name, own->type, part.axes)})},
              func.where);
          own = read_of(definitions.emplace_back(std::move(rounded)), slice.read.indices);
        }
        whole = whole ? make_masked({{axis, slice.end}}, own, whole) : own;
      }
      if (!whole) continue;
      func.values = {whole};
      break;
    }
    definitions.push_back(std::move(func));
  }
  joint.definitions = std::move(definitions);
}

}  // namespace tw::ir::algebra
