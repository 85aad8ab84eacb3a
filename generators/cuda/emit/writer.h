#pragma once

#include <functional>
#include <string>
#include <vector>

namespace tw::cuda {

/// Indented lines of C++.
class Writer {
 public:
  void line(const std::string& text);
  /// A line that is dropped unless a later one in the same braces mentions `name`.
  void definition(const std::string& name, const std::string& text);
  /// `head {`, what `body` writes, and `}`. A head that starts with "else" joins the last brace,
  /// and one statement with no head needs no braces.
  void braces(const std::string& head, const std::function<void()>& body);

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
