#pragma once

#include <source_location>
#include <utility>

#include "dsl/error.h"

namespace tw {

/// As a last parameter `const Caller& caller = {}`: the file and line of the call.
struct Caller : SourceLocation {
  Caller(std::source_location call = std::source_location::current())
      : SourceLocation{call.file_name(), static_cast<int>(call.line())} {}
  /// For calls from another language.
  Caller(SourceLocation where) : SourceLocation(std::move(where)) {}
};

}  // namespace tw
