#include "dsl/ops/choices.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "dsl/ir/parse_number.h"
#include "dsl/ir/sizes.h"
#include "dsl/ir/text.h"

namespace tw::ops {

Choices::Choices(std::string op, Settings given) : op_(std::move(op)), given_(std::move(given)) {}

std::string Choices::text(const std::string& name, const std::string& fallback) {
  if (std::ranges::find(asked_, name, &Setting::name) == asked_.end())
    asked_.push_back({name, fallback});
  return given_.emplace(name, fallback).first->second;
}

void Choices::refuse(const std::string& name, const std::string& wanted) const {
  throw BuildError(fmt::format("{}: {} must be {}, not '{}'.", op_, name, wanted, given_.at(name)));
}

Precision Choices::precision(const std::vector<std::string>& others) {
  std::vector<std::string> types = {"f32", "f16", "bf16", "tf32"};
  types.insert(types.end(), others.begin(), others.end());
  const Type type = ir::parse_type(one_of("dtype", types));
  return type == tf32 ? Precision{f32, true} : Precision{type};
}

Expr Choices::size(const std::string& name, std::int64_t fallback, std::int64_t multiple_of) {
  fallback = (fallback + multiple_of - 1) / multiple_of * multiple_of;
  const auto [size, typical] =
      ir::parse_dim(name, text(name, std::to_string(fallback)), fallback, multiple_of);
  const std::optional<ir::Symbol> dim = size.symbol();
  if (!dim) return typical;
  return Dim(name, {dim->range().min, dim->range().max, dim->multiple_of(), typical});
}

std::int64_t Choices::integer(const std::string& name, std::int64_t fallback, std::int64_t least) {
  return integers(name, {fallback}, least, 1).front();
}

Integers Choices::integers(const std::string& name, const Integers& fallback, std::int64_t least,
                           std::size_t count) {
  const std::string list =
      text(name, ir::join(fallback, [](std::int64_t n) { return std::to_string(n); }, ","));
  const std::string wanted = fmt::format("{} of at least {}",
                                         count == 1   ? "an integer"
                                         : count == 0 ? "a list of integers"
                                                      : fmt::format("1 or {} integers", count),
                                         least);
  Integers numbers;
  for (const auto item : std::views::split(list, ',')) {
    const auto number = ir::parse_number<std::int32_t>({item.begin(), item.end()});
    if (!number || *number < least) refuse(name, wanted);
    numbers.push_back(*number);
  }
  if (count > 1 && numbers.size() == 1) numbers = Integers(count, numbers.front());
  if (numbers.empty() || (count > 0 && numbers.size() != count)) refuse(name, wanted);
  return numbers;
}

double Choices::real(const std::string& name, double fallback) {
  const auto number = ir::parse_number<double>(text(name, fmt::format("{}", fallback)));
  if (!number) refuse(name, "a number");
  return *number;
}

bool Choices::flag(const std::string& name, bool fallback) {
  const std::string word = text(name, fallback ? "true" : "false");
  if (word == "true" || word == "1") return true;
  if (word != "false" && word != "0") refuse(name, "true or false");
  return false;
}

std::string Choices::one_of(const std::string& name, const std::vector<std::string>& words) {
  std::string word = text(name, words.front());
  if (std::ranges::find(words, word) == words.end()) refuse(name, "one of " + ir::join(words));
  return word;
}

bool Choices::is(const std::string& name, const std::string& word) {
  if (!given_.contains(name) || given_.at(name) != word) return false;
  return text(name, word) == word;
}

}  // namespace tw::ops
