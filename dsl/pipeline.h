#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "dsl/caller.h"

namespace tw {

namespace ir {
struct Program;
}
class Argument;
class Result;

/// A whole algorithm, checked: what is scheduled and built. Immutable, and cheap to copy.
class Pipeline {
 public:
  /// `arguments` are Inputs, Weights and Scalars, in the order of a call. `results` are Funcs and
  /// updates. Throws AlgorithmError if a definition has no meaning.
  ///   Pipeline("linear", {x, w, b}, {y})
  Pipeline(const std::string& name, const std::vector<Argument>& arguments,
           const std::vector<Result>& results, const Caller& caller = {});
  /// Internal: wraps a program that is checked already.
  explicit Pipeline(ir::Program program);

  /// Throws BuildError if the file is missing, damaged or from a newer Tilewright.
  [[nodiscard]] static Pipeline load(const std::string& path);
  void save(const std::string& path) const;

  /// Fixes or narrows dims, by name. A size reads "768", "1..8192" or, with a divisor and the size
  /// to tune for, "8..8192%8@4096".
  [[nodiscard]] Pipeline with_dims(const std::map<std::string, std::string>& sizes) const;

  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] std::string to_string() const;
  /// Internal.
  [[nodiscard]] const ir::Program& program() const { return *program_; }

 private:
  std::shared_ptr<const ir::Program> program_;
};

}  // namespace tw
