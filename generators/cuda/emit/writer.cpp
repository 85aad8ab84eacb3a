#include "generators/cuda/emit/writer.h"

#include <algorithm>
#include <cctype>
#include <string_view>

namespace tw::cuda {
namespace {

bool mentions(std::string_view text, const std::string& name) {
  text = text.substr(0, text.find("//"));
  const auto is_word = [&](std::size_t at) {
    return at < text.size() &&
           (std::isalnum(static_cast<unsigned char>(text[at])) != 0 || text[at] == '_');
  };
  for (auto at = text.find(name); at != std::string::npos; at = text.find(name, at + 1)) {
    if (!is_word(at - 1) && !is_word(at + name.size())) return true;
  }
  return false;
}

}  // namespace

void Writer::line(const std::string& text) {
  lines_.push_back({text.empty() || text.front() == '#' ? text : indent_ + text, ""});
}

void Writer::definition(const std::string& name, const std::string& text) {
  lines_.push_back({indent_ + text, name});
}

void Writer::braces(const std::string& head, const std::function<void()>& body,
                    const std::string& tail) {
  if (head.starts_with("else")) {
    lines_.back().text += " " + head + " {";
  } else {
    line(head.empty() ? "{" : head + " {");
  }
  const std::size_t first = lines_.size();
  indent_ += "  ";
  body();
  indent_.resize(indent_.size() - 2);
  drop_unused(first);
  if (!head.empty() || lines_.size() != first + 1) {
    line("}" + tail);
    return;
  }
  lines_.erase(lines_.end() - 2);
  lines_.back().text.erase(0, 2);
}

void Writer::drop_unused(std::size_t first) {
  const std::size_t depth = indent_.size() + 2;
  const auto indent_of = [](const Line& line) { return line.text.find_first_not_of(' '); };
  for (std::size_t n = lines_.size(); n-- > first;) {
    const std::string& name = lines_[n].defines;
    if (name.empty() || indent_of(lines_[n]) != depth) continue;
    bool used = false;
    std::size_t hidden_from = std::string::npos;  // The indent of a definition that shadows `name`.
    for (std::size_t later = n + 1; later < lines_.size() && !used; ++later) {
      const Line& line = lines_[later];
      if (line.text.starts_with('#')) continue;
      if (indent_of(line) < hidden_from) hidden_from = std::string::npos;
      if (line.defines == name) hidden_from = std::min(hidden_from, indent_of(line));
      used = hidden_from == std::string::npos && mentions(line.text, name);
    }
    if (!used) lines_.erase(lines_.begin() + static_cast<std::ptrdiff_t>(n));
  }
}

std::string Writer::text() const {
  std::string all;
  for (const Line& line : lines_) all += line.text + "\n";
  return all;
}

}  // namespace tw::cuda
