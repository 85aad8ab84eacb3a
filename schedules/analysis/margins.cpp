#include "schedules/analysis/margins.h"

#include <algorithm>

namespace tw::sched {
namespace {

using ir::Index;

/// Larger than any size, yet small enough that index arithmetic on it cannot overflow.
constexpr std::int64_t kFar = std::int64_t{1} << 48;

Index clamped(const Index& value, std::int64_t limit) { return min(max(value, -limit), limit); }

/// Clamps the terms of `index` that are loaded from data to +-kFar, which prevents overflow and
/// keeps the sign of `index`. There may be one such term, or the difference of two, as in k < end -
/// start.
std::optional<Index> tamed(const Index& index) {
  Index result = index.offset();
  std::vector<ir::Term> wild;
  for (const ir::Term& term : index.terms()) {
    const Index value = ir::index_of(term);
    const ir::Range range = ir::range_of(value);
    if (ir::is_data_dependent(value) && (range.min < -kFar || range.max > kFar)) {
      wild.push_back(term);
    } else {
      result = result + value;
    }
  }
  const auto scaled = [&](std::size_t n, std::int64_t limit) {
    return clamped(ir::index_of(ir::Term{1, wild[n].factors}), limit) * wild[n].coefficient;
  };
  if (wild.size() < 2) return wild.empty() ? result : result + scaled(0, kFar);
  if (wild.size() > 2 || std::abs(wild[0].coefficient) != 1 || std::abs(wild[1].coefficient) != 1)
    return {};
  return result + clamped(scaled(0, ir::kUnbounded / 2) + scaled(1, ir::kUnbounded / 2), kFar);
}

/// Multiplies out a quotient that moves along `loop`, as the outer one of two fused axes does:
/// f / 7 < n becomes f < 7 * n.
ir::Less multiplied_out(const ir::Less& condition, const ir::Symbol& loop) {
  const Index margin = condition.right - condition.left - 1;
  for (const ir::Term& term : margin.terms()) {
    const ir::Atom& atom = term.factors.front();
    if (atom.kind != ir::Atom::Kind::div || term.factors.size() > 1 ||
        std::abs(term.coefficient) != 1 || !ir::uses(atom.operands[0], loop.name())) {
      continue;
    }
    const Index& dividend = atom.operands[0];
    const Index scaled = (margin - ir::index_of(term)) * atom.operands[1];
    if (ir::range_of(scaled).min <= -ir::kUnbounded || ir::range_of(scaled).max >= ir::kUnbounded)
      break;
    return term.coefficient > 0 ? ir::Less{-1, scaled + dividend}
                                : ir::Less{dividend, scaled + atom.operands[1]};
  }
  return condition;
}

bool is_among(const ir::Symbol& symbol, const std::vector<ir::Symbol>& symbols) {
  return std::ranges::count(symbols, symbol.name(), &ir::Symbol::name) != 0;
}

}  // namespace

std::optional<ir::Interval> margin_of(const ir::Less& condition, const SymbolTest& varies) {
  const std::optional<Index> margin = tamed(condition.right - condition.left - 1);
  return margin ? ir::interval_of(*margin, varies) : std::nullopt;
}

bool data_uses(const Index& index, const ir::Symbol& symbol) {
  bool is_used = false;
  (void)ir::map_opaque(index, [&](const ir::Expr& data) {
    is_used = is_used || is_among(symbol, ir::symbols_of(data));
    return data;
  });
  return is_used;
}

LiveSpan live_span(const ir::Conditions& live, const SpanRequest& request) {
  const ir::Symbol& loop = request.loop;
  LiveSpan span{0, loop.extent(), request.results};
  std::erase_if(span.over, [&](const ir::Symbol& result) {
    return std::ranges::none_of(
        live, [&](const ir::Less& it) { return data_uses(it.right - it.left, result); });
  });
  const auto varies = [&](const ir::Symbol& symbol) {
    return request.is_inside(symbol) && !is_among(symbol, span.over);
  };
  for (const ir::Less& condition : live) {
    const auto margin = margin_of(multiplied_out(condition, loop), varies);
    const auto stride = margin ? ir::stride_along(margin->max, loop) : std::nullopt;
    if (!stride || !stride->constant()) continue;
    const std::int64_t slope = *stride->constant();
    const Index rest = margin->max - *stride * loop;
    if (slope < 0) span.end = min(span.end, rest / -slope + 1);
    if (slope > 0) span.first = max(span.first, ceil_div(-rest, slope));
    if (slope == 0 && request.may_be_ruled_out)
      span.end = min(span.end, min(max(rest + 1, 0), 1) * loop.extent());
  }
  span.first = min(span.first, loop.extent());
  if (span.first == 0 && span.end == loop.extent()) span.over.clear();
  if (span.over.empty()) return span;

  // A result that needs no iteration must not widen the span of its tile.
  ir::Conditions counts = request.wanted;
  std::erase_if(counts, [&](const ir::Less& condition) {
    return std::ranges::any_of(ir::symbols_of(condition.right - condition.left), varies);
  });
  if (span.first != 0) counts.push_back({span.first, span.end});
  const auto if_it_counts = [&](const Index& bound, const Index& otherwise) {
    return Index::opaque(
        ir::make_masked(counts, ir::make_index_value(bound), ir::make_index_value(otherwise)));
  };
  span.end = if_it_counts(max(span.end, 0), 0);
  if (span.first != 0) span.first = if_it_counts(span.first, loop.extent());
  return span;
}

}  // namespace tw::sched
