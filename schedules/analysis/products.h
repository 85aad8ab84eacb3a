// Recognises a sum of products, and sorts its axes into the classes of a matmul.
//
// In y(b, i, j) = sum(k: x(b, i, k) * w(b, k, j)), the first factor owns i and the second owns j.
// Those are a matmul's M and N. Both factors use b, so it is a batch axis.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "dsl/ir/program.h"

namespace tw::sched {

using FactorPair = std::array<ir::Expr, 2>;

/// The factors of `summand`, if `func` is a sum and `summand`, its term, is a product. The term may
/// have other Funcs inlined into it.
[[nodiscard]] std::optional<FactorPair> summed_factors(const ir::Definition& func,
                                                       const ir::Expr& summand);

/// Whether `value` depends on `axis`, through a read, a mask or an index that is used as a number.
[[nodiscard]] bool depends_on(const ir::Expr& value, const std::string& axis);

/// The only factor that depends on `axis`. A batch axis has no owner. Nor has an axis of extent 1,
/// since it vanishes from the indices.
[[nodiscard]] std::optional<std::size_t> owner_of(const FactorPair& factors,
                                                  const std::string& axis);

}  // namespace tw::sched
