#pragma once

#include <string>
#include <vector>

#include "generators/library/build.h"

namespace tw::library {

/// The library described in JSON, for people and tools. docs/formats.md lists the fields.
[[nodiscard]] std::string manifest_of(const runtime::Plan& plan,
                                      const std::vector<KernelReport>& kernels);

}  // namespace tw::library
