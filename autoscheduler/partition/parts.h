// Cuts a pipeline into parts, each of which can be planned, compiled and measured on its own.
//
// Which tensors are stored, and in what layout, is decided here by rule. cheapest_division.h then
// revises those decisions by their cost. A part is the computation between stored tensors. It is
// one kernel, or a few kernels that might be fused, so its `candidates` differ in their fusion as
// well as in their tiles.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "autoscheduler/analysis/candidate.h"

namespace tw::autoscheduler {

/// Maps a part's tensor names to the pipeline's names, where they differ.
using Renaming = std::map<std::string, std::string>;

struct Part {
  /// A whole program, whose inputs and outputs are the stored tensors around the part. Its tensors
  /// are named func0, input0 and so on, unless the user's steps name them.
  ir::Program program;
  sched::Steps given;  ///< Every candidate for the part starts with these steps.
  /// The sched::kernel_name of the part's first use. A part that is the whole pipeline has the
  /// pipeline's name.
  std::string title;
  std::vector<Renaming> uses;  ///< One for each place where the pipeline has this part.
  /// Funcs that only copy tensors into or out of the part, standing in for the rest of the
  /// pipeline. Their steps are left out of the pipeline's schedule.
  std::vector<std::string> borrowed;
  /// The part runs only when weights change, so its speed hardly matters.
  bool is_prepared = false;
  std::string last_func;  ///< The pipeline's name for the last Func of the first use.
  std::string key;        ///< Parts with equal programs and given steps have equal keys.
  /// Empty unless the part has been planned already, to compare it with a rival.
  std::vector<Candidate> candidates;
};

struct Division {
  sched::Steps given;
  sched::Steps partitions;  ///< Steps that make shards. They come before those of `storage`.
  sched::Steps storage;     ///< Steps that store and lay out the tensors between the parts.
  std::vector<Part> parts;  ///< The distinct parts. Empty if `given` is a complete schedule.
  /// Every use of a part, producers first, as an index into `parts` and one into its `uses`.
  std::vector<std::pair<std::size_t, std::size_t>> order;
  /// Parts of other divisions that are predicted to be almost as fast, and so are worth measuring.
  std::vector<Part> rivals;
};

/// Cuts the pipeline into parts, in time linear in its size. Throws ScheduleError if `given` is
/// illegal.
[[nodiscard]] Division divide(const ir::Program& program, const sched::Target& target,
                              const sched::Steps& given);

/// Cuts a pipeline for a GPU, with no given steps, at the tensors that `storage` stores.
[[nodiscard]] Division divide_at(const ir::Program& program, const sched::Target& target,
                                 sched::Steps partitions, sched::Steps storage);

/// Like `divide`, but keeps the whole pipeline as one part, and chooses only its storage.
[[nodiscard]] Division undivided(const ir::Program& program, const sched::Target& target,
                                 const sched::Steps& given);

/// Returns `given`, followed by the steps that store and lay out tensors.
[[nodiscard]] sched::Steps with_storage_chosen(const ir::Program& program,
                                               const sched::Target& target,
                                               const sched::Steps& given);

/// Translates `steps`, a schedule of `part`, into the pipeline's names for one use of the part. The
/// part's given steps are left out.
[[nodiscard]] sched::Steps steps_at(const Part& part, std::size_t use, const sched::Steps& steps);

/// Builds the pipeline's schedule from `chosen`, which has one whole schedule for each part.
[[nodiscard]] sched::Steps assemble(const Division& division,
                                    const std::vector<sched::Steps>& chosen);

}  // namespace tw::autoscheduler
