// Parameters, from which an exported function reads the choices that are made when it is built.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "dsl/type.h"

namespace tw {

/// The values of PARAMS in CMake, or of --set on the command line. The type of a default decides
/// how a value is read, and a value that does not fit that type is a BuildError.
///   tw::Pipeline blur(const tw::Parameters& parameters) {
///     const int radius = parameters.get("radius", 1);
///     const tw::Type dtype = parameters.get("dtype", tw::f32);  // DTYPE sets this one too.
class Parameters {
 public:
  /// Internal: gives the text of a parameter's value, if the user has set it.
  using Lookup = std::function<std::optional<std::string>(const std::string&)>;

  /// Every parameter has its default.
  Parameters() = default;
  /// Internal.
  explicit Parameters(Lookup lookup) : lookup_(std::move(lookup)) {}

  /// A bool is written as true, on, yes or 1, or as false, off, no or 0, in either case.
  [[nodiscard]] bool get(const std::string& name, bool otherwise) const;
  [[nodiscard]] int get(const std::string& name, int otherwise) const;
  [[nodiscard]] std::int64_t get(const std::string& name, std::int64_t otherwise) const;
  [[nodiscard]] double get(const std::string& name, double otherwise) const;
  [[nodiscard]] Type get(const std::string& name, Type otherwise) const;
  [[nodiscard]] std::string get(const std::string& name, const std::string& otherwise) const;
  [[nodiscard]] std::string get(const std::string& name, const char* otherwise) const;

 private:
  Lookup lookup_ = [](const std::string&) { return std::nullopt; };
};

}  // namespace tw
