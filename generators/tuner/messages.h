// The JSON protocol between the tuner and its worker processes. Each request gets one reply:
//   {compile: subject, steps}                             ->  {steps}, then the plan
//   {prepare: subject, sampling_seconds}                  ->  {}
//   {plans: n, race_seconds, hopeless}, then the n plans  ->  {seconds, doubt}
// Any reply may be {failure} instead. A failed `plans` request may also give {culprit}, the index
// of the plan that failed. worker.h explains the fields.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "generators/tuner/worker.h"

namespace tw::tuner {

using Json = nlohmann::json;

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Subject, program, target, given, stand_in)

/// Serialises a message. Invalid UTF-8 is replaced, since an error's text may contain a path in any
/// encoding.
[[nodiscard]] inline std::string text_of(const Json& message) {
  return message.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace tw::tuner
