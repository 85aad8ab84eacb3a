// Verbs as they are spelt: a name and arguments. The text form and Python both go through this.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "schedules/step.h"

namespace tw::sched {

struct CallArgument {
  std::string keyword;  ///< Empty if the argument is given by position.
  std::string text;
};

struct Call {
  std::string verb;
  std::vector<CallArgument> arguments;
};

/// Throws ScheduleError on a wrong verb, keyword or kind of argument. Not for `specialize`, whose
/// argument is a condition.
[[nodiscard]] Verb to_verb(const Call& call, const SourceLocation& where);
/// "split(i, 8)". Leaves out arguments that have their default value, and a Specialize's steps.
[[nodiscard]] std::string to_string(const Verb& verb);

[[nodiscard]] std::vector<std::string> verb_names();
/// "split(axis, n)", for one of verb_names().
[[nodiscard]] std::string_view usage_of(std::string_view verb);
[[nodiscard]] std::string_view name_of(Memory memory);

}  // namespace tw::sched
