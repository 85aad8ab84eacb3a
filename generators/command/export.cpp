#include "generators/command/export.h"

namespace tw::command {
namespace {

// TILEWRIGHT_EXPORT adds to this list during static initialisation. The list is a local static so
// that it is constructed before its first use.
std::vector<Export>& registry() {
  static std::vector<Export> exported;
  return exported;
}

}  // namespace

bool add_export(const char* name, Pipeline (*function)(), const Caller& caller) {
  registry().push_back({name, caller, [function](const Parameters&) { return function(); }});
  return true;
}

bool add_export(const char* name, Pipeline (*function)(Type), const Caller& caller) {
  const auto make = [function](const Parameters& parameters) {
    return function(parameters.get("dtype", Type::f32));
  };
  registry().push_back({name, caller, make});
  return true;
}

bool add_export(const char* name, Pipeline (*function)(const Parameters&), const Caller& caller) {
  registry().push_back({name, caller, function});
  return true;
}

const std::vector<Export>& exports() { return registry(); }

}  // namespace tw::command
