#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace tw::ir {

/// Nothing, unless all of `text` is a number that the type can hold.
template <class Number>
[[nodiscard]] std::optional<Number> parse_number(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return number;
}

}  // namespace tw::ir
