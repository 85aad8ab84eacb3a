// TILEWRIGHT_EXPORT, with which C++ source registers its pipelines for tilewright_add_library.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "dsl/pipeline.h"
#include "dsl/type.h"
#include "generators/command/parameters.h"

/// Puts the pipeline that `function` returns into the library. The function takes nothing, or the
/// Type that DTYPE names, which is f32 by default, or the Parameters that PARAMS sets.
///   tw::Pipeline scale(tw::Type dtype) { ... }
///   TILEWRIGHT_EXPORT(scale);
#define TILEWRIGHT_EXPORT(function)                                  \
  [[maybe_unused]] static const bool tilewright_exports_##function = \
      ::tw::command::add_export(#function, function)

namespace tw::command {

/// A registered pipeline function.
struct Export {
  std::string name;
  SourceLocation where;  ///< The line of the TILEWRIGHT_EXPORT.
  std::function<Pipeline(const Parameters&)> make;
};

bool add_export(const char* name, Pipeline (*function)(), const Caller& caller = {});
bool add_export(const char* name, Pipeline (*function)(Type), const Caller& caller = {});
bool add_export(const char* name, Pipeline (*function)(const Parameters&),
                const Caller& caller = {});
[[nodiscard]] const std::vector<Export>& exports();

}  // namespace tw::command
