#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "dsl/error.h"

namespace tw::sched {

struct Token {
  enum class Kind : std::uint8_t { name, number, sign, end };
  Kind kind = Kind::end;
  std::string text;
  int line = 0;
};

/// Drops a byte order mark, comments and all white space. The last token is an `end`. Throws
/// ScheduleError on a character that no schedule has.
[[nodiscard]] std::vector<Token> tokens_of(std::string_view text, const SourceLocation& start);

}  // namespace tw::sched
