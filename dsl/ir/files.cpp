#include "dsl/ir/files.h"

#include <fmt/core.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <memory>

#include "dsl/error.h"

namespace tw::ir {
namespace {

namespace fs = std::filesystem;

bool has_contents(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) && !fs::is_empty(path, ignored);
}

int write_in_place(const fs::path& path, std::string_view bytes) {
  errno = 0;
  std::ofstream file(path, std::ios::binary);
  file << bytes;
  file.close();
  if (file) return 0;
  return errno == 0 ? EIO : errno;
}

}  // namespace

FileText read_text(const std::string& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"),
                                                             std::fclose);
  if (!file) return {.error = errno};
  std::string text;
  std::array<char, 1U << 16U> block;
  while (std::feof(file.get()) == 0) {
    text.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
    if (std::ferror(file.get()) != 0) return {.error = errno};
    if (text.size() > kMaxTextBytes) return {.error = EFBIG};
  }
  return {std::move(text)};
}

void refuse_a_users_file(const std::string& path, std::string_view kind,
                         const std::function<bool(std::string_view)>& is_ours) {
  if (!has_contents(path)) return;
  std::string start(1024, '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  if (is_ours(start)) return;
  throw BuildError(fmt::format(
      "{} is in the way: it is not {} as Tilewright wrote it. Move it, or choose another name.",
      path, kind));
}

int write_file(const std::string& path, std::string_view bytes) {
  std::error_code error;
  // A rename would replace a pipe or a device, and would hide the bytes from a program that holds
  // an empty temporary file open.
  const bool exists = fs::exists(fs::symlink_status(path, error));
  if (exists && !has_contents(path)) return write_in_place(path, bytes);
  const std::string target = fs::weakly_canonical(path, error);
  if (error) return error.value();
  const std::string draft = fmt::format("{}.{}.part", target, syscall(SYS_gettid));
  int failure = write_in_place(draft, bytes);
  if (const fs::file_status old = fs::status(target, error); fs::exists(old)) {
    fs::permissions(draft, old.permissions(), error);
  }
  if (failure == 0 && std::rename(draft.c_str(), target.c_str()) != 0) failure = errno;
  if (failure != 0) fs::remove(draft, error);
  return failure;
}

}  // namespace tw::ir
