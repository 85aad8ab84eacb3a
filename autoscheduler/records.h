// Tuning records: the winner of each search, one JSON object a line, in a file fit to commit.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "dsl/ir/program.h"

namespace tw::autoscheduler {

inline constexpr int kRecordVersion = 1;

struct Record {
  std::string pipeline;  ///< Its name, for people.
  std::string content;   ///< See content_key.
  std::map<std::string, std::int64_t> sizes;
  std::string target;
  std::string device;  ///< That it was measured on.
  double seconds = 0;
  std::string steps;  ///< All of them, the user's own included, as text.
};

/// Differs if the algorithm, its types, its sizes or the steps that the user gave do. It does not
/// depend on where they were written.
[[nodiscard]] std::string content_key(const ir::Program& program, const std::string& given_steps);

/// Skips each line that is damaged or of another version, and calls `warn` for it. Throws
/// BuildError if the file cannot be read.
[[nodiscard]] std::vector<Record> read_records(const std::filesystem::path& file,
                                               const std::function<void(const std::string&)>& warn);

/// Makes the file, empty, unless it is there. Throws BuildError if it cannot be written.
void create_records(const std::filesystem::path& file);

/// Adds a line. Several processes may do so at once. Throws BuildError.
void append_record(const std::filesystem::path& file, const Record& record);

}  // namespace tw::autoscheduler
