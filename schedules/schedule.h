// The public C++ interface for writing, loading and saving schedules.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "dsl/caller.h"
#include "schedules/step.h"

namespace tw {

class FuncSteps;

/// A schedule says how to run a pipeline. It holds steps that name Funcs and axes, in sections by
/// target and size. docs/schedules.md describes the text form and each verb. Mistakes throw
/// ScheduleError: a syntax error at once, and a mismatch with the pipeline when it is built.
///   Schedule schedule;
///   schedule.section("cpu").func("y").split("i", 8).parallel("i.outer");
class Schedule {
 public:
  /// An empty schedule, which leaves everything to the autoscheduler.
  Schedule() = default;
  /// Internal.
  explicit Schedule(std::vector<sched::Section> sections);

  /// Parses the text form. Errors count their line numbers from `start`.
  [[nodiscard]] static Schedule parse(std::string_view text, const Caller& start = {});
  /// `load` and `save` throw BuildError if the file cannot be read or written.
  [[nodiscard]] static Schedule load(const std::string& path);
  void save(const std::string& path) const;
  [[nodiscard]] std::string to_string() const;

  /// Starts a section, as in `section("sm_80, sm_86: M <= 64")`. In a schedule without sections,
  /// the steps apply to every target.
  Schedule& section(std::string_view header, const Caller& caller = {});
  /// Returns a builder that adds steps on the Func `name` to the last section. The builder must not
  /// outlive this Schedule.
  [[nodiscard]] FuncSteps func(const std::string& name);

  /// Internal.
  [[nodiscard]] const std::vector<sched::Section>& sections() const { return sections_; }

 private:
  friend class FuncSteps;
  std::vector<sched::Section> sections_;
};

/// Adds steps on one Func, with a method for each verb of the text form. Each step records the
/// caller's file and line for error messages.
class FuncSteps {
 public:
  using Name = const std::string&;
  using Names = const std::vector<std::string>&;
  using Count = std::int64_t;

  FuncSteps& split(Name axis, Count factor, const Caller& caller = {});
  FuncSteps& tile(Name a, Name b, Count a_factor, Count b_factor, const Caller& caller = {});
  FuncSteps& tile(Names axes, const std::vector<Count>& factors, const Caller& caller = {});
  FuncSteps& fuse(Names axes, Name into = "", const Caller& caller = {});
  FuncSteps& reorder(Names axes, const Caller& caller = {});
  FuncSteps& unroll(Name axis, Count factor = sched::kWholeAxis, const Caller& caller = {});
  FuncSteps& vectorize(Name axis, Count count = sched::kWholeAxis, const Caller& caller = {});
  FuncSteps& parallel(Name axis, const Caller& caller = {});
  FuncSteps& gpu_blocks(Names axes, const Caller& caller = {});
  FuncSteps& gpu_threads(Name axis, Count count = sched::kWholeAxis, const Caller& caller = {});
  FuncSteps& warps(Name axis, Count count, const Caller& caller = {});
  FuncSteps& cluster(Name axis, Count count, const Caller& caller = {});
  FuncSteps& compute_inline(const Caller& caller = {});
  FuncSteps& compute_root(const Caller& caller = {});
  FuncSteps& compute_at(Name func, Name axis, const Caller& caller = {});
  FuncSteps& compute_with(Name func, Name axis, const Caller& caller = {});
  FuncSteps& store_in(Name memory, const Caller& caller = {});
  FuncSteps& store_root(const Caller& caller = {});
  FuncSteps& save_for_backward(const Caller& caller = {});
  FuncSteps& recompute(const Caller& caller = {});
  FuncSteps& reorder_storage(Names axes, const Caller& caller = {});
  FuncSteps& stage(Name operand, Name axis, Count depth = 1, const Caller& caller = {});
  FuncSteps& repack(Name operand, const Caller& caller = {});
  FuncSteps& tensorize(Name instruction = "", const Caller& caller = {});
  FuncSteps& warp_specialize(Count consumers = 1, bool pingpong = false, const Caller& caller = {});
  FuncSteps& persistent(Count group = 1, const Caller& caller = {});
  FuncSteps& rfactor(Name axis, Name into = "", const Caller& caller = {});
  FuncSteps& rolling(Name axis, const Caller& caller = {});
  FuncSteps& look_back(Count span, const Caller& caller = {});
  FuncSteps& partition(Names axes, Name together = "", const Caller& caller = {});
  FuncSteps& scatter_by(Name method, const Caller& caller = {});
  FuncSteps& clone_in(Names readers, const Caller& caller = {});
  FuncSteps& slabs(Name axis, Count size, const Caller& caller = {});
  /// Returns a builder whose steps apply only where `condition`, such as "K % 8 == 0", holds.
  FuncSteps specialize(std::string_view condition, const Caller& caller = {});

  /// Internal.
  FuncSteps& add(sched::Verb verb, const SourceLocation& where);
  [[nodiscard]] const std::string& name() const { return func_; }

 private:
  friend class Schedule;
  FuncSteps(Schedule& schedule, std::string func);
  sched::Steps& steps();

  Schedule* schedule_;
  std::string func_;
  std::size_t section_;
  /// The positions of the nested Specialize steps that lead to the list which this builder extends.
  std::vector<std::size_t> specializations_;
};

}  // namespace tw
