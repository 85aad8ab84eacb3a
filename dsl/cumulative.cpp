#include "dsl/cumulative.h"

#include <limits>

#include "dsl/front/reductions.h"
#include "dsl/front/value.h"
#include "dsl/gradient.h"
#include "dsl/ir/number.h"
#include "dsl/maths.h"

namespace tw {
namespace {

/// `values` with the positions of `axis` in reverse order.
Tuple mirrored(Tuple values, const Axis& axis, const Caller& where) {
  const ir::Symbol& along = *axis.value().declaration->symbol;
  const ir::Substitution mirror = {{along.name(), along.extent() - 1 - along}};
  for (Expr& value : values) {
    const ir::Expr node = ir::substitute(front::converted(value, value.type()), mirror);
    value = front::derive(node, {value, axis}, where);
  }
  return values;
}

Tuple scanned(const std::string& word, const Axis& axis, const Tuple& values,
              const ir::Combiner& combiner, const ScanOptions& options, const Caller& where) {
  const Tuple results =
      front::hoist({.word = word,
                    .axes = axis,
                    .values = options.reverse ? mirrored(values, axis, where) : values,
                    .combiner = combiner,
                    .where = where,
                    .cumulative = ir::Cumulative{.exclusive = options.exclusive}});
  return options.reverse ? mirrored(results, axis, where) : results;
}

Expr running_total(const std::string& word, ir::Combiner::Kind kind, const Axis& axis,
                   const Operand& x, const ScanOptions& options) {
  const Expr term = front::widened_term(x);
  const ir::Combiner combiner = ir::make_combiner(kind, ir::arithmetic_type(term.type()));
  return scanned(word, axis, {term}, combiner, options, x.where)[0];
}

Expr running_extreme(const std::string& word, ir::Combiner::Kind kind, const Axis& axis,
                     const Operand& x, const ScanOptions& options) {
  const ir::Combiner combiner = ir::make_combiner(kind, front::ordered_type(x.type()));
  const Expr found = scanned(word, axis, {x}, combiner, options, x.where)[0];
  return x.type() == boolean ? cast(boolean, {found, x.where}) : found;
}

/// Merges pairs (m, s) that stand for s * exp(m), keeping the larger m. Equal maxima are tested for
/// because the difference of two infinities is NaN.
Tuple merge_scaled_sums(const Tuple& a, const Tuple& b) {
  const Expr scale = select(a[0] == b[0], 1, exp(-abs(a[0] - b[0])));
  const Expr peak = maximum(a[0], b[0]);
  // The derivative comes from the symmetric form, which has no kink where the maxima are equal.
  const auto part = [&](const Tuple& pair) {
    return select(pair[0] == -std::numeric_limits<double>::infinity(), 0,
                  pair[1] * exp(pair[0] - peak));
  };
  return {peak, differentiate_as(select(a[0] < b[0], a[1] * scale + b[1], b[1] * scale + a[1]),
                                 part(a) + part(b))};
}

}  // namespace

Expr cumsum(const Axis& axis, const Operand& x, const ScanOptions& options) {
  return running_total("cumsum", ir::Combiner::Kind::sum, axis, x, options);
}

Expr cumprod(const Axis& axis, const Operand& x, const ScanOptions& options) {
  return running_total("cumprod", ir::Combiner::Kind::product, axis, x, options);
}

Expr cummin(const Axis& axis, const Operand& x, const ScanOptions& options) {
  return running_extreme("cummin", ir::Combiner::Kind::min, axis, x, options);
}

Expr cummax(const Axis& axis, const Operand& x, const ScanOptions& options) {
  return running_extreme("cummax", ir::Combiner::Kind::max, axis, x, options);
}

Expr logcumsumexp(const Axis& axis, const Operand& x, const ScanOptions& options) {
  const Type type = x.type() == f64 ? f64 : f32;
  const std::vector identity = {ir::make_constant(type, -std::numeric_limits<double>::infinity()),
                                ir::make_constant(type, 0)};
  const ir::Combiner combiner =
      front::custom_combiner("logcumsumexp", identity, merge_scaled_sums, x.where);
  const Tuple pair = scanned("logcumsumexp", axis, {x, 1}, combiner, options, x.where);
  return Operand(pair[0], x.where) + log({pair[1], x.where});
}

Expr segmented_cumsum(const Axis& axis, const Operand& x, const Operand& starts) {
  if (starts.type() != boolean) {
    throw AlgorithmError(
        "the starts of a segmented_cumsum must be bool. Compare each key with the one before it.",
        starts.where);
  }
  const Expr term = front::widened_term(x);
  const ir::Combiner sums =
      ir::make_combiner(ir::Combiner::Kind::sum, ir::arithmetic_type(term.type()));
  return scanned("cumsum", axis, {term, starts}, ir::segmented(sums), {}, x.where)[0];
}

Tuple associative_scan(const Axis& axis, const Tuple& values, const Tuple& identity,
                       const std::function<Tuple(const Tuple&, const Tuple&)>& merge,
                       const ScanOptions& options, const Caller& caller) {
  const std::string word = "associative_scan";
  const ir::Combiner combiner = front::custom_combiner(
      word, front::identity_for(word, values, identity, caller), merge, caller);
  return scanned("scan", axis, values, combiner, options, caller);
}

}  // namespace tw
