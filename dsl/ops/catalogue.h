// Ready-made algorithms, with no schedules. Tensors come in PyTorch's order and layout.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "dsl/pipeline.h"

namespace tw::ops {

/// What to change of an op's defaults, as text:
///   {{"dtype", "bf16"}, {"M", "1..8192"}, {"K", "768"}, {"stride", "2,1"}}
/// Sizes read as in Pipeline::with_dims.
using Settings = std::map<std::string, std::string>;

/// Throws BuildError, listing the choices, on an unknown op or setting or a bad value.
[[nodiscard]] Pipeline make(const std::string& name, const Settings& settings = {});

struct Setting {
  std::string name;
  std::string default_value;
};

struct Description {
  std::string name;
  std::string summary;            ///< One line.
  std::vector<Setting> settings;  ///< All that it takes, "dtype" included.
};

[[nodiscard]] std::vector<std::string> names();
[[nodiscard]] const std::string& summary_of(const std::string& name);
[[nodiscard]] Description describe(const std::string& name);

}  // namespace tw::ops
