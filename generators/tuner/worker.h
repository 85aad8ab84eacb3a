// The parent's side of the tuner's worker processes. Candidates are compiled and run in separate
// processes, so that a candidate that crashes, hangs or corrupts its CUDA context affects no other
// candidate, and so that any work can be killed when the budget ends.
#pragma once

#include <cmath>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "generators/tuner/process.h"

namespace tw::tuner {

/// The program and target that a worker compiles or measures, as text that can be sent to it.
struct Subject {
  std::string program;  ///< The result of ir::serialise.
  std::string target;
  std::string given;  ///< The user's steps.
  /// The steps whose results count as right where the reference interpreter is too slow, if any.
  std::string stand_in;

  friend bool operator==(const Subject&, const Subject&) = default;
};

struct Compiled {
  std::string steps;
  std::string plan;         ///< The result of runtime::write_plan.
  std::string failure;      ///< Why compiling failed, if there is no plan.
  bool is_refused = false;  ///< The failure is a ScheduleError, which is no fault.
};

/// A process that compiles one candidate at a time, while the caller does other things.
class CompilingWorker {
 public:
  explicit CompilingWorker(std::vector<std::string> command) : command_(std::move(command)) {}

  /// Starts compiling `steps`. Empty `steps` mean the baseline, which a build with no records would
  /// choose.
  void start(const Subject& subject, const std::string& steps);
  /// Call `channel` and `finish` only after `start`. If no reply has arrived on the channel,
  /// `finish` kills the process and returns a failure.
  [[nodiscard]] Channel channel() const { return process_->channel(); }
  [[nodiscard]] Compiled finish();

  /// Null if no process is running.
  [[nodiscard]] const ChildProcess* process() const { return process_ ? &*process_ : nullptr; }

 private:
  std::vector<std::string> command_;
  std::optional<ChildProcess> process_;
  std::string steps_;
};

/// A process that checks and times plans on its own random data. After any failure the process is
/// replaced, since a kernel that gave a wrong result may also have corrupted memory.
class MeasuringWorker {
 public:
  struct Request {
    std::vector<std::string> plans;
    double race_seconds = 0;  ///< How long to race the plans. With 0, each plan is only screened.
    double hopeless = HUGE_VAL;  ///< Screening stops early if a call takes more seconds than this.
    double patience = 600;       ///< The seconds after which the worker counts as hung.
  };
  struct Answer {
    /// The time of a call of each plan. Empty after a failure, and for an emulated target.
    std::vector<double> seconds;
    std::string failure;
    std::optional<std::size_t> culprit;  ///< The index of the plan that failed, if known.
    /// Whether earlier candidates should be checked again: this worker had no earlier output to
    /// compare with, or the new output proved an earlier output wrong.
    bool casts_doubt = false;
  };
  /// Called often during a wait. If it returns false, the wait is abandoned and the process is
  /// killed.
  using Waiting = std::function<bool()>;

  explicit MeasuringWorker(
      std::vector<std::string> command, Waiting waiting = [] { return true; })
      : command_(std::move(command)), waiting_(std::move(waiting)) {}

  /// Tells the worker to prepare test data for `subject`. Returns at once, so that the caller can
  /// compile in the meantime.
  void turn_to(const Subject& subject, double sampling_seconds);
  /// Waits until the test data is prepared. Returns false if the wait was abandoned. Throws
  /// BuildError if the worker cannot prepare the data.
  [[nodiscard]] bool wait_until_ready();
  /// Call only after wait_until_ready has returned true. Returns nothing if the wait was abandoned.
  [[nodiscard]] std::optional<Answer> measure(const Request& request);

 private:
  void send_subject();
  [[nodiscard]] bool wait(double patience);

  std::vector<std::string> command_;
  Waiting waiting_;
  std::optional<ChildProcess> process_;
  Subject subject_;
  double sampling_seconds_ = 0;
  int unanswered_ = 0;  ///< How many `prepare` requests still await a reply.
};

}  // namespace tw::tuner
