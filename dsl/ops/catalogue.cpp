#include "dsl/ops/catalogue.h"

#include <fmt/core.h>

#include <algorithm>

#include "dsl/ir/text.h"
#include "dsl/ops/choices.h"

namespace tw::ops {
namespace {

const std::vector<Entry>& entries() {
  static const std::vector<Entry> all = [] {
    std::vector<Entry> gathered;
    for (const auto family :
         {matrix_entries, quantised_entries, convolution_entries, pooling_entries, norm_entries,
          softmax_entries, attention_entries, activation_entries, reduction_entries,
          ordering_entries, movement_entries, signal_entries, scan_entries, segment_entries}) {
      std::ranges::move(family(), std::back_inserter(gathered));
    }
    return gathered;
  }();
  return all;
}

const Entry& entry_named(const std::string& name) {
  const auto found = std::ranges::find(entries(), name, &Entry::name);
  if (found != entries().end()) return *found;
  throw BuildError(fmt::format("the catalogue has no op '{}'. `tilewright ops` lists them.", name));
}

Pipeline define(const Entry& entry, Choices& choices, const Settings& settings) {
  try {
    return entry.define(choices);
  } catch (const AlgorithmError& error) {
    // The error's file and line lie inside the catalogue, so the user's settings replace them.
    const std::string_view located = error.what();
    const std::string_view problem = located.substr(located.find(": ") + 2);
    const std::string given =
        ir::join(settings, [](const auto& s) { return s.first + "=" + s.second; }, " ");
    throw BuildError(fmt::format("{} has no meaning with {}: {}", entry.name, given, problem));
  }
}

}  // namespace

Pipeline make(const std::string& name, const Settings& settings) {
  Choices choices(name, settings);
  Pipeline pipeline = define(entry_named(name), choices, settings);
  for (const auto& [setting, value] : settings) {
    if (std::ranges::find(choices.asked(), setting, &Setting::name) != choices.asked().end())
      continue;
    throw BuildError(
        fmt::format("{} has no setting '{}'. It takes {}.", name, setting,
                    ir::join(choices.asked(), [](const Setting& s) { return s.name; })));
  }
  return pipeline;
}

std::vector<std::string> names() {
  std::vector<std::string> all;
  for (const Entry& entry : entries()) all.push_back(entry.name);
  return all;
}

const std::string& summary_of(const std::string& name) { return entry_named(name).summary; }

Description describe(const std::string& name) {
  const Entry& entry = entry_named(name);
  Choices choices(name, {});
  entry.define(choices);
  return {name, entry.summary, choices.asked()};
}

}  // namespace tw::ops
