// Candidates run in a process of their own, so that one that crashes, hangs or ruins its CUDA
// context costs only itself.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dsl/ir/program.h"
#include "generators/driver/process.h"
#include "schedules/target.h"

namespace tw::driver {

struct WorkerOptions {
  std::vector<std::string> command;  ///< Starts a process that calls `serve`.
  double patience = 0;  ///< Seconds that one plan may take. 0 is 15 on a GPU and 120 on the host.
};

class Worker {
 public:
  struct Answer {
    std::vector<double> seconds;  ///< One for each plan, or none.
    std::string failure;
  };

  /// Returns at once: the process makes its data while the caller compiles.
  Worker(const ir::Program& program, const sched::Target& target, WorkerOptions options);

  /// Checks plans, as runtime::write_plan gives them, and then times them in turns. After a failure
  /// the next call gets a new process. Throws BuildError if the
  /// process cannot get ready.
  [[nodiscard]] Answer measure(const std::vector<std::string>& plans, int rounds);

  /// Known after the first `measure`.
  [[nodiscard]] const std::string& device_name() const { return device_name_; }

 private:
  void start();
  void wait_until_ready();

  WorkerOptions options_;
  std::string job_;
  std::optional<ChildProcess> process_;
  bool ready_ = false;
  std::string device_name_;
};

/// The other side: answers a Worker until it goes away.
void serve(const Channel& parent);

}  // namespace tw::driver
