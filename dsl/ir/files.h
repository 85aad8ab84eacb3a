#pragma once

#include <string>
#include <string_view>

namespace tw::ir {

/// Far above any pipeline or schedule: a model of 1,000 layers takes a few megabytes.
inline constexpr std::size_t kMaxTextBytes = std::size_t{128} << 20;

struct FileText {
  std::string text;
  int error = 0;  ///< An errno. EFBIG if there is more than kMaxTextBytes.
};

/// Reads a file or a pipe, and stops early on one that has no end.
[[nodiscard]] FileText read_text(const std::string& path);

/// A plain file is replaced whole or not at all, also if the disk is full. Gives an errno, or 0.
[[nodiscard]] int write_file(const std::string& path, std::string_view bytes);

}  // namespace tw::ir
