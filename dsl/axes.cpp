// The axes of a reduction, and the parts of them that `between` and `where` choose.
#include <fmt/core.h>

#include "dsl/front/value.h"
#include "dsl/ir/number.h"
#include "dsl/reduce.h"

namespace tw {

Axes::Axes(std::initializer_list<Axes> parts) {
  for (const Axes& part : parts) {
    list.insert(list.end(), part.list.begin(), part.list.end());
    segments.insert(segments.end(), part.segments.begin(), part.segments.end());
    conditions.insert(conditions.end(), part.conditions.begin(), part.conditions.end());
  }
}

Axes Axes::where(const Operand& condition) const {
  if (condition.type() != boolean) {
    throw AlgorithmError(fmt::format("where takes a condition, but {} is {}. Compare it with 0.",
                                     condition.to_string(), ir::name_of(condition.type())),
                         condition.where);
  }
  Axes fewer = *this;
  fewer.conditions.push_back(condition);
  return fewer;
}

Axes Axis::where(const Operand& condition) const { return Axes(*this).where(condition); }

Axes Axis::between(const Operand& start, const Operand& end) const {
  for (const Operand& bound : {start, end}) {
    if (!ir::uses(front::to_index(bound, bound.where), name())) continue;
    throw AlgorithmError(fmt::format("{0}.between has the bound {1}, which depends on {0} itself. "
                                     "Write {0}.where(...) instead.",
                                     name(), bound.to_string()),
                         bound.where);
  }
  Axes segment(*this);
  segment.segments.push_back({*this, start, end});
  return segment;
}

}  // namespace tw
