// Loads the pipelines and schedules that the arguments of a command line name.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "generators/command/parameters.h"
#include "generators/driver/options.h"

namespace tw::command {

/// A pipeline that only Python can load: `name` in a Python file, or a model's file with no `name`.
struct PythonSource {
  std::string file;
  std::string name;
  std::optional<Type> dtype;
  bool trust = false;          ///< Whether a .pt2 file may run code.
  bool trains = false;         ///< Whether a gradient is asked for.
  Parameters::Lookup setting;  ///< Gives the value of one of the function's parameters.
};
using PythonLoader = std::function<driver::Job(const PythonSource&)>;

struct SourceOptions {
  /// Names of catalogue ops, "file.py:name", serialised pipelines or .pt2 files. A generator
  /// program also accepts the names of its exported pipelines, and uses all of them if the list is
  /// empty.
  std::vector<std::string> sources;
  /// Such as "M=1..8192". Each applies to every pipeline that has the dim.
  std::vector<std::string> dims;
  std::vector<std::string> settings;  ///< "stride=2", for catalogue ops and users' functions.
  std::string dtype;
  /// Schedule files. With several pipelines, each file must be named PIPELINE.schedule.
  std::vector<std::string> schedules;
  bool trust = false;  ///< Whether a .pt2 file may run the code that it holds.
  bool gradient = false;
  std::vector<std::string> wrt;  ///< The inputs to differentiate. They imply `gradient`.
};

/// Whether `source` names the folder or the plan of a library.
[[nodiscard]] bool is_built(const std::string& source);

/// Throws BuildError, suggesting the nearest name, unless the catalogue has the op `name`.
void require_op(const std::string& name);

/// Returns a Job for each source and for each pass of its gradient. Throws BuildError if a source
/// cannot be found, or if a dim, setting, gradient or schedule applies to no pipeline.
[[nodiscard]] std::vector<driver::Job> load_jobs(const SourceOptions& options,
                                                 const PythonLoader& python);

}  // namespace tw::command
