// The inputs and options that building, tuning, explaining and timing have in common.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "dsl/pipeline.h"
#include "generators/library/model.h"
#include "schedules/schedule.h"
#include "schedules/target.h"

namespace tw::runtime {
struct Derivative;
}  // namespace tw::runtime

namespace tw::driver {

/// Asks for the two passes of a pipeline's gradient. See passes.h.
struct GradientRequest {
  std::vector<std::string> wrt;  ///< If empty, every float input and weight that can have one.
  std::vector<std::string> of;   ///< If empty, every result that depends on `wrt` differentiably.
  std::vector<std::string> recomputed;  ///< Funcs that must not be saved.
  bool keeps_pipeline = true;  ///< Whether the pipeline itself is built too, for inference.
  Schedule forward;
  Schedule backward;
};

/// A pipeline, with as much of a schedule as the user wrote.
struct Job {
  Pipeline pipeline;
  Schedule schedule;
  /// The weights and calling convention of an imported model. Null for any other pipeline.
  std::shared_ptr<const library::Model> model;
  /// `with_passes` replaces a job that has a request by jobs that have none.
  std::optional<GradientRequest> gradient;
  std::shared_ptr<const runtime::Derivative>
      pass_of;  ///< Null unless the job is one of two passes.
};

/// Receives one line of output, on the caller's thread. The callback may throw to stop the work.
using Print = std::function<void(const std::string&)>;

struct Options {
  std::vector<sched::Target> targets;
  std::filesystem::path records;  ///< The file of tuning records, or empty for none.
  bool require_records = false;   ///< A build fails if a kernel has no record that fits.
  int jobs = 0;                   ///< The most compilations to run at once. 0 sets no limit.
  /// The command that starts a worker process, which calls tuner::serve.
  std::vector<std::string> worker;
  Print note = [](const std::string&) {};
  Print warn = [](const std::string&) {};
};

}  // namespace tw::driver
