// Collects the lines of generated C++, and drops the definitions that nothing uses.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace tw::cuda {

/// Indented lines of C++.
class Writer {
 public:
  void line(const std::string& text);
  /// Adds a line that defines `name`. It is dropped unless a later line in its scope uses `name`.
  void definition(const std::string& name, const std::string& text);
  /// Prints `head {`, the lines that `body` adds, and `}`. A head that starts with "else" continues
  /// the previous closing brace. With an empty head, a single statement gets no braces. `tail`
  /// follows the closing brace.
  void braces(const std::string& head, const std::function<void()>& body,
              const std::string& tail = "");

  [[nodiscard]] std::string text() const;

 private:
  struct Line {
    std::string text;
    std::string defines;
  };
  void drop_unused(std::size_t first);

  std::vector<Line> lines_;
  std::string indent_;
};

}  // namespace tw::cuda
