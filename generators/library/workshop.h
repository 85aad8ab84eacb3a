#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace tw::library {

/// A temporary folder in which the host's tools run. They see only short relative names, so no
/// path of the user's is ever quoted. Methods throw BuildError.
class Workshop {
 public:
  /// `product` is for messages: what is being made.
  explicit Workshop(std::string product);
  ~Workshop();
  Workshop(const Workshop&) = delete;
  Workshop& operator=(const Workshop&) = delete;

  /// TILEWRIGHT_CC, else "cc".
  [[nodiscard]] static std::string c_compiler();

  void put(const std::string& name, std::string_view bytes) const;
  [[nodiscard]] std::string get(const std::string& name) const;
  /// Finds the program on PATH, and runs it without a shell.
  void run(std::vector<std::string> command) const;

 private:
  std::string product_;
  std::filesystem::path folder_;
};

/// Makes the folders above `path`. Readers see the old file or the whole new one, and a program
/// that has the old one mapped keeps running.
void write_atomically(const std::filesystem::path& path, std::string_view bytes);

}  // namespace tw::library
