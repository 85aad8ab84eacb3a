// Whether a program has a meaning. Everything here throws AlgorithmError if it has none.
#pragma once

#include <string>
#include <vector>

#include "dsl/ir/program.h"

namespace tw::ir {

/// Checks names, ranks, types, scopes and bounds, and adds the requirements that the bounds need.
/// `where` is for mistakes that belong to no one definition.
[[nodiscard]] Program checked(Program program, const SourceLocation& where = {});

/// Drops the requirements that always hold or come twice, and throws on one that never holds.
void settle_requirements(Program& program);

void check_identifier(const std::string& name, const SourceLocation& where);
/// `order` if it is a permutation of `rank` dimensions; row-major if it is empty.
[[nodiscard]] std::vector<int> checked_order(const std::vector<int>& order, std::size_t rank,
                                             const std::string& tensor,
                                             const SourceLocation& where);

}  // namespace tw::ir
