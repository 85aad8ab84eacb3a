// Pipeline, the public handle to a complete algorithm.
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

/// A complete, checked algorithm, which is the unit that is scheduled and built. A Pipeline is
/// immutable and cheap to copy.
class Pipeline {
 public:
  /// `arguments` are the Inputs, Weights and Scalars, in the order in which a call passes them.
  /// `results` are Funcs and in-place updates. Throws AlgorithmError if a definition is invalid.
  ///   Pipeline("linear", {x, w, b}, {y})
  Pipeline(const std::string& name, const std::vector<Argument>& arguments,
           const std::vector<Result>& results, const Caller& caller = {});
  /// Internal: wraps a program that is checked already.
  explicit Pipeline(ir::Program program);

  /// Throws BuildError if the file is missing, damaged or from a newer Tilewright.
  [[nodiscard]] static Pipeline load(const std::string& path);
  void save(const std::string& path) const;

  /// Returns a copy in which the named dims are fixed or narrowed. A size is written "768",
  /// "1..8192" or, with a divisor and the size to tune for, "8..8192%8@4096".
  [[nodiscard]] Pipeline with_dims(const std::map<std::string, std::string>& sizes) const;

  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] std::string to_string() const;
  /// Internal: the IR that the compiler works on.
  [[nodiscard]] const ir::Program& program() const { return *program_; }
  /// Internal: the program with its rules for gradients, such as stop_gradient. It is what is
  /// saved, spliced and differentiated.
  [[nodiscard]] const ir::Program& annotated() const { return *annotated_; }

 private:
  std::shared_ptr<const ir::Program> annotated_;
  std::shared_ptr<const ir::Program> program_;
};

}  // namespace tw
