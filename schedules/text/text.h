// Parses and prints the text form of schedules. Parsing a printed schedule gives the same sections.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "schedules/step.h"

namespace tw::sched {

/// Version 2 added the verb `partition`. Every earlier version still parses.
inline constexpr int kTextVersion = 2;

/// Parses a whole schedule, whose first line is at `start`. All three parsers throw ScheduleError.
[[nodiscard]] std::vector<Section> parse_sections(std::string_view text,
                                                  const SourceLocation& start);
/// Parses the text between a section header's brackets, and returns a section with no steps.
[[nodiscard]] Section parse_header(std::string_view text, const SourceLocation& where);
[[nodiscard]] SizeTests parse_condition(std::string_view text, const SourceLocation& where);

/// Appends `section`. Throws ScheduleError if `sections` starts with steps that have no header.
void add_section(std::vector<Section>& sections, Section section);
/// Returns the position in `steps` of the Specialize on `func` with this condition, adding it if
/// needed. A condition that is written twice thus collects its steps in one place.
std::size_t find_or_add_specialize(Steps& steps, const std::string& func,
                                   const SizeTests& condition, const SourceLocation& where);

[[nodiscard]] std::string_view sign_of(SizeTest::Kind kind);
[[nodiscard]] std::string to_string(const SizeTests& condition);
[[nodiscard]] std::string to_string(const Step& step);        ///< "y.split(i, 8)"
[[nodiscard]] std::string to_string(const Steps& steps);      ///< Lines of chained calls.
[[nodiscard]] std::string to_string(const Section& section);  ///< The header, then the steps.
/// A whole schedule: the version line, then each section.
[[nodiscard]] std::string to_string(const std::vector<Section>& sections);
/// Wraps a printed schedule in the lines `begin` and `end`, so that a truncated file is detected.
[[nodiscard]] std::string as_file(std::string_view text);

}  // namespace tw::sched
