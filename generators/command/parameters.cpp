#include "generators/command/parameters.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>

#include "dsl/error.h"

namespace tw {
namespace {

[[noreturn]] void refuse_value(const std::string& name, const std::string& text,
                               std::string_view wanted) {
  throw BuildError(fmt::format("{0}={1}: {0} must be {2}.", name, text, wanted));
}

template <class Number>
Number number_from(const std::string& name, const std::string& text, std::string_view wanted) {
  Number number{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  if (error != std::errc() || stop != end) refuse_value(name, text, wanted);
  return number;
}

}  // namespace

bool Parameters::get(const std::string& name, bool otherwise) const {
  const std::optional<std::string> text = lookup_(name);
  if (!text) return otherwise;
  std::string word = *text;
  for (char& c : word) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (word == "true" || word == "on" || word == "yes" || word == "1") return true;
  if (word == "false" || word == "off" || word == "no" || word == "0") return false;
  refuse_value(name, *text, "true or false");
}

int Parameters::get(const std::string& name, int otherwise) const {
  const std::optional<std::string> text = lookup_(name);
  return text ? number_from<int>(name, *text, "an integer of 32 bits") : otherwise;
}

std::int64_t Parameters::get(const std::string& name, std::int64_t otherwise) const {
  const std::optional<std::string> text = lookup_(name);
  return text ? number_from<std::int64_t>(name, *text, "an integer of 64 bits") : otherwise;
}

double Parameters::get(const std::string& name, double otherwise) const {
  const std::optional<std::string> text = lookup_(name);
  return text ? number_from<double>(name, *text, "a number") : otherwise;
}

Type Parameters::get(const std::string& name, Type otherwise) const {
  const std::optional<std::string> text = lookup_(name);
  return text ? ir::parse_type(*text) : otherwise;
}

std::string Parameters::get(const std::string& name, const std::string& otherwise) const {
  return lookup_(name).value_or(otherwise);
}

std::string Parameters::get(const std::string& name, const char* otherwise) const {
  return lookup_(name).value_or(otherwise);
}

}  // namespace tw
