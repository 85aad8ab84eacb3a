// A schedule as data. docs/schedules.md gives each verb's meaning. Lists of axes run from outermost
// to innermost.
//   Steps steps;
//   add_steps(steps, "y", {Tile{{"i", "j"}, {128, 128}}, GpuBlocks{{"i.outer", "j.outer"}}});
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "dsl/error.h"
#include "schedules/scheduled.h"

namespace tw::sched {

struct Step;
using Steps = std::vector<Step>;

/// `M <= 64`, or for `multiple_of`, `K % 8 == 0`.
struct SizeTest {
  enum class Kind : std::uint8_t { less, at_most, equal, at_least, greater, multiple_of };
  std::string dim;
  Kind kind = Kind::at_most;
  std::int64_t value = 0;

  friend bool operator==(const SizeTest&, const SizeTest&) = default;
};
using SizeTests = std::vector<SizeTest>;  ///< A conjunction: all tests must hold.

struct Split {
  std::string axis;
  std::int64_t factor = 1;
};
struct Tile {
  std::vector<std::string> axes;
  std::vector<std::int64_t> factors;
};
struct Fuse {
  std::vector<std::string> axes;
  std::string into;  ///< The new axis's name. If empty, it is fused_name(axes).
};
struct Reorder {
  std::vector<std::string> axes;
};
struct Unroll {
  std::string axis;
  std::int64_t factor = kWholeAxis;
};
struct Vectorize {
  std::string axis;
  std::int64_t count = kWholeAxis;
};
struct Parallel {
  std::string axis;
};
/// With no axes, the kernel is one block, whose index is a new axis named `block`.
struct GpuBlocks {
  std::vector<std::string> axes;
};
struct GpuThreads {
  std::string axis;
  std::int64_t count = kWholeAxis;
};
struct Warps {
  std::string axis;
  std::int64_t count = 1;
};
struct Cluster {
  std::string axis;
  std::int64_t count = 1;
};
struct ComputeInline {};
struct ComputeRoot {};
struct ComputeAt {
  std::string func;
  std::string axis;
};
struct ComputeWith {
  std::string func;
  std::string axis;
};
struct StoreIn {
  Memory memory = Memory::automatic;
};
/// Keeps a Func that compute_at places in global memory too, for later kernels or the caller.
struct StoreRoot {};
/// These two decide what a gradient pair keeps between its passes. A build ignores them.
struct SaveForBackward {};
struct Recompute {};
/// On an input w, `axes` are dimension numbers ("1", "0"), and the step creates the copy w_packed.
struct ReorderStorage {
  std::vector<std::string> axes;
};
/// If `axis` is kRoot, the step creates a copy at root named FUNC_OPERAND.
struct Stage {
  std::string operand;
  std::string axis;
  std::int64_t depth = 1;
};
inline constexpr const char* kRoot = "root";
/// Creates FUNC_OPERAND, which holds a quantised factor's codes in the order that the target reads.
struct Repack {
  std::string operand;
};
struct Tensorize {
  std::string instruction;  ///< "wgmma", "mma", or empty for the best that fits.
};
struct WarpSpecialize {
  std::int64_t consumers = 1;
  bool pingpong = false;
};
struct Persistent {
  std::int64_t group = 1;
};
struct Rfactor {
  std::string axis;
  std::string into;  ///< The new Func's name. If empty, it is FUNC_partial.
};
struct Rolling {
  std::string axis;
};
/// Chains a cumulative Func across blocks, each of which takes `span` positions of its axis.
struct LookBack {
  std::int64_t span = 1;
};
struct Partition {
  std::vector<std::string> axes;
  std::string together;  ///< If not empty, an axis whose phases all stay in one shard.
};
/// How a scatter is computed. docs/schedules.md describes each method.
enum class ScatterMethod : std::uint8_t { direct, atomic, sorted, pairwise, one_hot };
struct ScatterBy {
  ScatterMethod method = ScatterMethod::direct;
};
struct CloneIn {
  std::vector<std::string> readers;
};
/// Computes a Func and its readers for `size` positions of `axis` at a time.
struct Slabs {
  std::string axis;
  std::int64_t size = 1;
};
/// `variants` (schedules/variants.h) expands every Specialize, so sched::apply never sees one.
struct Specialize {
  SizeTests condition;
  Steps steps;
};

using Verb =
    std::variant<Split, Tile, Fuse, Reorder, Unroll, Vectorize, Parallel, GpuBlocks, GpuThreads,
                 Warps, Cluster, ComputeInline, ComputeRoot, ComputeAt, ComputeWith, StoreIn,
                 StoreRoot, SaveForBackward, Recompute, ReorderStorage, Stage, Tensorize,
                 WarpSpecialize, Persistent, Rfactor, Rolling, LookBack, Partition, ScatterBy,
                 Repack, CloneIn, Slabs, Specialize>;

struct Step {
  std::string func;
  Verb verb;
  SourceLocation where;
};

/// `[sm_80, sm_86: M <= 64]` and the steps below it.
struct Section {
  /// Empty if the text has no section headers, in which case the steps apply to every target.
  std::vector<std::string> architectures;
  SizeTests condition;
  Steps steps;
  SourceLocation where;
};

void add_steps(Steps& steps, const std::string& func, const std::vector<Verb>& verbs);

/// Whether `step` is a save_for_backward or a recompute.
[[nodiscard]] bool decides_saving(const Step& step);

[[nodiscard]] std::string outer_of(const std::string& axis);  ///< "i.outer"
[[nodiscard]] std::string inner_of(const std::string& axis);  ///< "i.inner"
/// Replaces dots by underscores, as in "k_outer" for "k.outer". rfactor names its new axes this
/// way.
[[nodiscard]] std::string plain_name(std::string axis);
/// Returns the default name of a fused axis: "i_outer_j" for i.outer and j.
[[nodiscard]] std::string fused_name(const std::vector<std::string>& axes);

}  // namespace tw::sched
