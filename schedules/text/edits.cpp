#include "schedules/text/edits.h"

#include <sstream>
#include <string>

#include "dsl/error.h"
#include "schedules/text/text.h"

namespace tw::sched {
namespace {

// autoscheduler/commentary.cpp describes a kernel as in "# y(i < M): f32 from x", and
// generators/command/tuned_schedule.cpp adds a checksum.
bool is_generated_comment(std::string_view line) {
  const auto has = [&](std::string_view part) { return line.find(part) != std::string_view::npos; };
  const bool describes_a_func = has("(): ") || (has(" < ") && has("): "));
  return line.starts_with("# ") &&
         (describes_a_func || line.ends_with(", continued") ||
          line == "# No kernel needs these steps" || line.starts_with("# Written by tilewright"));
}

std::string without_layout(std::string_view file) {
  std::istringstream lines{std::string(file)};
  std::string text;
  for (std::string line; std::getline(lines, line);) {
    if (line.ends_with('\r')) line.pop_back();
    if (!is_generated_comment(line) && !line.starts_with("version ")) text += line;
  }
  std::erase(text, ' ');
  return text;
}

}  // namespace

bool looks_unedited(std::string_view file) {
  if (!file.starts_with("begin")) return false;
  try {
    return without_layout(file) == without_layout(as_file(to_string(parse_sections(file, {}))));
  } catch (const ScheduleError&) {
    return false;
  }
}

}  // namespace tw::sched
