#include "dsl/error.h"

#include <fmt/core.h>

namespace tw {

Error::Error(const std::string& message, const SourceLocation& where)
    : std::runtime_error(where.file.empty()
                             ? message
                             : fmt::format("{}:{}: {}", where.file, where.line, message)) {}

namespace ir {

InternalError::InternalError(const std::string& message, std::source_location where)
    : std::logic_error(fmt::format("internal error at {}:{}: {}. This is a bug in Tilewright.",
                                   where.file_name(), where.line(), message)) {}

void expect(bool holds, const char* what, std::source_location where) {
  if (!holds) throw InternalError(fmt::format("expected that {}", what), where);
}

}  // namespace ir
}  // namespace tw
