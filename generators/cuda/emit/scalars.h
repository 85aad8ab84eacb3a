// Indices, conditions and expressions as C++.
#pragma once

#include <string>
#include <vector>

#include "generators/cuda/emit/context.h"

namespace tw::cuda {

/// In 32 bits if its range allows.
[[nodiscard]] std::string print(Context& context, const ir::Index& index);
[[nodiscard]] std::string print(Context& context, const ir::Conditions& conditions);
/// `base + index`, or `base` alone for 0.
[[nodiscard]] std::string print_sum(Context& context, const std::string& base,
                                    const ir::Index& index);

/// The values at the element in hand, each in its arithmetic type. Writes a line for each part
/// that they use more than once.
[[nodiscard]] std::vector<std::string> print(Context& context, const std::vector<ir::Expr>& values);
[[nodiscard]] std::string print(Context& context, const ir::Expr& value);
/// Which of its tile's registers `read` means at the element in hand.
[[nodiscard]] std::string print_register(Context& context, const ir::Read& read);
/// For a value that is about to be rounded to `type` anyway.
[[nodiscard]] std::string print_unrounded(Context& context, const ir::Expr& value, Type type);

}  // namespace tw::cuda
