// The members of Func and Element that spell a scatter. front/scatter.h gives them their meaning.
#include "dsl/front/scatter.h"

#include <fmt/core.h>

#include "dsl/front/reductions.h"
#include "dsl/maths.h"
#include "dsl/tensor.h"

namespace tw {

Func Func::with(const std::function<void(front::ScatterOptions&)>& change) const {
  front::ScatterOptions options = scatter_ ? *scatter_ : front::ScatterOptions{};
  change(options);
  Func func = *this;
  func.scatter_ = std::make_shared<const front::ScatterOptions>(std::move(options));
  return func;
}

Func Func::where(const Operand& condition) const {
  if (condition.type() != boolean) {
    throw AlgorithmError(
        fmt::format("where needs a bool condition, but {} is {}. Compare it: != 0.",
                    condition.to_string(), ir::name_of(condition.type())),
        condition.where);
  }
  return with([&](front::ScatterOptions& options) {
    options.condition = options.condition ? condition & *options.condition : Expr(condition);
  });
}

Func Func::over(const std::vector<Axis>& axes) const {
  return with([&](front::ScatterOptions& options) { options.domain = axes; });
}

Func Func::distinct() const {
  return with([](front::ScatterOptions& options) { options.is_distinct = true; });
}

Func Func::merging(const Operand& identity,
                   const std::function<Expr(const Expr&, const Expr&)>& merge) const {
  const Caller& caller = identity.where;
  if (!front::number_of(identity)) {
    throw AlgorithmError(
        fmt::format("the identity of merging must be a literal, not {}.", identity.to_string()),
        caller);
  }
  const ir::Combiner combiner = front::custom_combiner(
      "merging", {cast(ir::arithmetic_type(type(caller)), identity).value().node},
      [&](const Tuple& a, const Tuple& b) { return Tuple{merge(a[0], b[0])}; }, caller);
  return with([&](front::ScatterOptions& options) { options.combiner = combiner; });
}

Element& Element::operator+=(const Operand& value) {
  return *this = Operand(*this, caller_) + value;
}
Element& Element::operator-=(const Operand& value) {
  return *this = Operand(*this, caller_) - value;
}
Element& Element::operator*=(const Operand& value) {
  return *this = Operand(*this, caller_) * value;
}
Element& Element::operator&=(const Operand& value) {
  return *this = Operand(*this, caller_) & value;
}
Element& Element::operator|=(const Operand& value) {
  return *this = Operand(*this, caller_) | value;
}
Element& Element::operator^=(const Operand& value) {
  return *this = Operand(*this, caller_) ^ value;
}

}  // namespace tw
