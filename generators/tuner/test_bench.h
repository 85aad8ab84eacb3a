// Checks and times the candidate builds of one program, with the same runtime as a built library.
#pragma once

#include <cmath>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "generators/tuner/trial_data.h"
#include "runtime/library.h"
#include "schedules/target.h"

namespace tw::tuner {

/// Holds several sets of arguments on the device. Calls rotate through the sets, so that no call
/// finds its tensors in the cache. Each buffer lies between guard bytes, which reveal stray writes.
/// Methods throw runtime::Error.
class TestBench {
 public:
  /// A candidate's plan, loaded and with its weights set.
  struct Contender {
    /// One library for each set of arguments if the program has weights, and otherwise just one. A
    /// library keeps its own copy of the weights, so the libraries must rotate for the weights to
    /// miss the cache too.
    std::vector<std::unique_ptr<runtime::Library>> libraries;
    runtime::Device::Allocation workspace;  ///< The allocation includes the guard bytes.
    std::size_t workspace_bytes = 0;
  };

  /// `data` must outlive the TestBench.
  TestBench(TrialData& data, const sched::Target& target);
  TestBench(const TestBench&) = delete;
  TestBench& operator=(const TestBench&) = delete;
  ~TestBench();

  /// Loads `plan`, whose only pipeline must be the TrialData's program.
  [[nodiscard]] Contender load(const runtime::Plan& plan);

  /// Fills the outputs with kPoison, runs the contender once, and returns what is wrong with its
  /// results, if anything.
  [[nodiscard]] std::optional<std::string> fault_in(const Contender& contender);
  /// Runs the contender once, and returns its results unchecked.
  [[nodiscard]] std::vector<ir::HostTensor> outputs_of(const Contender& contender);

  /// Returns the seconds of one call, from a few batches of calls. Stops after one batch if a call
  /// takes longer than `hopeless` seconds.
  [[nodiscard]] double screen(const Contender& contender, double hopeless = HUGE_VAL);

  /// Returns the seconds of one call of each contender, from an autoscheduler::race that lasts
  /// about `seconds`.
  [[nodiscard]] std::vector<double> race(const std::vector<Contender>& contenders, double seconds);

 private:
  struct ArgumentSet {
    std::vector<DLTensor> tensors;
    std::vector<const DLTensor*> pointers;
  };
  struct Batch {
    int calls = 1;
    double seconds_to_enqueue = 0;
    double seconds_per_call = 0;  ///< A rough estimate from the warm-up.
  };

  [[nodiscard]] ArgumentSet make_set(std::byte* memory);
  void restore_inputs(const ArgumentSet& set);
  void run_once(const Contender& contender);
  [[nodiscard]] ir::HostTensor download(std::size_t output, void* to);
  [[nodiscard]] bool has_guards(void* buffer, std::size_t bytes);
  [[nodiscard]] std::optional<std::string> stray_write_of(const Contender& contender);
  void measure_a_fill();
  [[nodiscard]] runtime::Call call_on(std::size_t set, const Contender& contender) const;
  void enqueue(const Contender& contender);
  void keep_device_busy(double seconds);
  [[nodiscard]] Batch warm_up(const Contender& contender);
  [[nodiscard]] double time(const Contender& contender, Batch& batch);

  bool on_gpu_;
  runtime::Device& device_;
  TrialData& data_;
  std::vector<ir::HostTensor> tensors_;  ///< The layouts of the inputs, and then of the outputs.
  std::vector<std::size_t> results_;     ///< Where each output is in tensors_.
  std::vector<runtime::ScalarValue> scalars_;
  bool has_weights_ = false;
  runtime::Stream stream_ = nullptr;
  std::unique_ptr<runtime::Timer> timer_;
  runtime::Device::Allocation memory_;    ///< One allocation for all the sets of arguments.
  runtime::Device::Allocation download_;  ///< A host buffer that can hold the largest result.
  std::vector<ArgumentSet> sets_;
  std::size_t next_set_ = 0;
  runtime::Device::Allocation scratch_;
  double seconds_per_fill_ = 0;
};

}  // namespace tw::tuner
