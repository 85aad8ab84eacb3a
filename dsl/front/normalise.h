#pragma once

#include <memory>
#include <string>
#include <vector>

#include "dsl/front/value.h"

namespace tw::front {

struct Wanted {
  std::shared_ptr<const Declaration> func;
  std::shared_ptr<const Declaration> updated;  ///< May be null.
  std::vector<Expr> offsets;
};

/// Gathers what `results` depend on, producers first, and names the Funcs that have no name. The
/// names and the order follow from the definitions alone. The program is not checked yet.
[[nodiscard]] ir::Program normalise(
    const std::string& name, const std::vector<std::shared_ptr<const Declaration>>& arguments,
    const std::vector<Wanted>& results, const SourceLocation& where);

}  // namespace tw::front
