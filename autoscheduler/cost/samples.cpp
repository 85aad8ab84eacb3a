#include "autoscheduler/cost/samples.h"

#include <algorithm>

#include "dsl/ir/expr.h"

namespace tw::autoscheduler {
namespace {

std::int64_t combined(ir::Atom::Kind kind, std::int64_t a, std::int64_t b) {
  using enum ir::Atom::Kind;
  if (kind == min) return std::min(a, b);
  if (kind == max) return std::max(a, b);
  if (b <= 0) return 0;
  const std::int64_t quotient = a / b - (a % b < 0 ? 1 : 0);
  return kind == div ? quotient : a - quotient * b;
}

}  // namespace

void Samples::set(const std::string& symbol, const Values& values) {
  values_.insert_or_assign(symbol, values);
}

Values Samples::of_symbol(const std::string& name) const {
  if (const auto own = values_.find(name); own != values_.end()) return own->second;
  return Values(outer_ != nullptr ? outer_->of_symbol(name)[outer_point_] : 0, points_);
}

Values Samples::of(const ir::Atom& atom) const {
  if (atom.kind == ir::Atom::Kind::symbol) return of_symbol(atom.symbol->name());
  if (atom.kind == ir::Atom::Kind::opaque) {
    constexpr std::int64_t kPrime = 65521;
    Values hash(points_);
    for (const ir::Symbol& symbol : ir::symbols_of(atom.value)) {
      hash = (hash + of_symbol(symbol.name())) % kPrime * std::int64_t{40503} % kPrime;
    }
    return hash + kPrime;
  }
  Values result = of(atom.operands[0]);
  const Values other = of(atom.operands[1]);
  for (std::size_t n = 0; n < points_; ++n) result[n] = combined(atom.kind, result[n], other[n]);
  return result;
}

Values Samples::of(const ir::Index& index) const {
  Values sum(index.offset(), points_);
  for (const ir::Term& term : index.terms()) {
    Values product = of(term.factors.front());
    for (std::size_t n = 1; n < term.factors.size(); ++n) product *= of(term.factors[n]);
    sum += product * term.coefficient;
  }
  return sum;
}

Values Samples::of(const ir::Conditions& conditions) const {
  Values holds(1, points_);
  for (const auto& [left, right] : conditions) {
    if (!ir::is_data_dependent(left) && !ir::is_data_dependent(right)) {
      holds[of(left) >= of(right)] = 0;
    }
  }
  return holds;
}

}  // namespace tw::autoscheduler
