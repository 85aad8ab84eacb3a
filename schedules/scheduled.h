// Scheduled: a program with one list of steps applied and checked. The CPU and GPU back ends both
// start from it. Every list of axes runs from outermost to innermost.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "dsl/ir/program.h"
#include "schedules/target.h"

namespace tw::sched {

/// A split: parent = factor * outer + inner. Positions past the parent's extent are masked.
struct AxisSplit {
  std::string parent;
  std::string outer;
  std::string inner;
  std::int64_t factor = 1;
};

/// A fuse: `fused` enumerates all combinations of `parts`, with the last part varying fastest.
/// Either all parts are reducing axes, or none is.
struct AxisFuse {
  std::vector<std::string> parts;
  std::string fused;
};

using AxisRelation = std::variant<AxisSplit, AxisFuse>;

/// An axis that remains after all splits and fuses.
struct Leaf {
  /// On a GPU a leaf is a block index, a loop or a tile dimension, whose positions the block's
  /// threads compute together. On the CPU every leaf is a loop.
  ///
  /// On a GPU the loops are the outer part of a split, an unrolled axis, both parts of a split
  /// loop, and a fuse that includes a loop. A layout constraint (vectorize, gpu_threads, warps or
  /// cluster) turns a loop into a tile dimension.
  enum class Kind : std::uint8_t { tile, loop, block };

  std::string name;
  Kind kind = Kind::tile;
  bool reduces = false;
  bool parallel = false;
  bool unrolled = false;
  // Layout constraints. 0 means none, and kWholeAxis means the axis's whole extent.
  int vector_width = 0;  ///< The consecutive positions that one thread or CPU vector holds.
  int threads = 0;
  int warps = 0;
  int cluster = 0;       ///< The cluster's size in blocks along this block index or tile dimension.
  SourceLocation where;  ///< The last step that created or changed this leaf.
};
inline constexpr int kWholeAxis = -1;

/// A place in a loop nest: the body of the loop over `axis`, which is a leaf of `func`. On a GPU
/// the leaf is a block index or a loop, and all block indices of a kernel name the same place.
struct Site {
  std::string func;
  std::string axis;
};

enum class Placement : std::uint8_t { inlined, root, at };
enum class Memory : std::uint8_t { automatic, registers, shared, stack, heap };

/// A `stage` step: in each iteration of the loop `axis`, the part of `operand` that the Func reads
/// is copied to a local buffer (shared memory on a GPU) with `depth` slots. The operand is an input
/// or a Func that is read directly or through inlined Funcs.
struct Staging {
  std::string operand;
  std::string axis;
  int depth = 1;
  SourceLocation where;
};

struct Tensorization {
  std::string instruction;  ///< "wgmma", "mma", or empty for the best that fits.
  SourceLocation where;
};

struct WarpSpecialization {
  int consumers = 1;  ///< The number of consumer warpgroups.
  bool pingpong = false;
  SourceLocation where;
};

struct Persistence {
  /// The tile order's group size, for L2 locality: this many positions of the second-to-last block
  /// index are visited together.
  int group = 1;
  SourceLocation where;
};

/// Marks a reduction that `rolling` has fused into one loop with others, as in an online softmax.
///
/// All reductions of the loop are placed at one site, and have only their reducing loops, which are
/// identical. A Func that is placed inside those loops reads the running results, which include the
/// current tile:
///   for j.outer:
///     before = peak;  peak = max(peak, tile of a)
///     total = total * exp(before - peak) + sum of the tile of exp(a - peak)
struct Roll {
  std::string leader;   ///< The reduction that owns the shared loops. Sites in them use its name.
  std::string follows;  ///< The running maximum whose changes `repair` compensates for, if any.
  /// The factor that rescales the running result before each tile: exp(before - peak) above. It is
  /// an expression over the Func's own axes. It reads component 0 of `follows` for the current
  /// maximum, and component kBefore for the maximum one tile earlier.
  ir::Expr repair;
  /// Set on the leader, over its pure and reducing axes. Where these conditions fail, no term
  /// changes the result of any reduction in the loop, so such tiles can be skipped.
  ir::Conditions live;
};
inline constexpr int kBefore = 1;

/// A `look_back` step. Each block of a cumulative Func publishes the total of its tile, and merges
/// the totals of the tiles before it.
struct Chaining {
  /// The Func whose buffer holds the totals. Its own kernel only clears that buffer.
  std::string totals;
  std::int64_t span = 1;  ///< The positions of the cumulative axis in one tile.
  SourceLocation where;
};

struct FuncSchedule {
  /// By default, outputs and reductions are at root and other Funcs are inlined. A reduction is
  /// never inlined, and an output is always at root. If a Func is placed `at` a site, all its
  /// consumers lie inside that site.
  Placement placement = Placement::inlined;
  Site site;
  /// Set by compute_with: this Func shares another's loops, from the outermost down to this site.
  /// The loops are matched by position and have equal extents. Both Funcs have the same placement,
  /// and neither depends on the other. The other Func has no `with` of its own, and on a GPU it
  /// holds the steps that apply to the whole kernel.
  std::optional<Site> with;
  Memory memory = Memory::automatic;
  /// Set by store_root. Even if the Func is placed `at` a site, it has a buffer, to which its tiles
  /// are written, and its consumers may be in later kernels.
  bool is_stored_too = false;
  std::vector<AxisRelation> relations;  ///< The splits and fuses, in the order of their steps.
  std::vector<Leaf> leaves;             ///< Initially the Func's pure axes, then its reducing axes.
  std::vector<Staging> stagings;
  std::optional<Tensorization> tensorization;
  std::optional<WarpSpecialization> specialization;
  std::optional<Persistence> persistence;
  std::optional<Chaining> chaining;
  /// On the CPU one tuple reduction does all the rolling, so only Roll::live is used.
  std::optional<Roll> roll;
  /// Set on every Func of a multi-launch scan, to the name of the scan's first state. The runtime
  /// launches the kernels of these Funcs once for each step.
  std::string multi_launch_state;
  /// Set by `partition`, and on every scatter. The Func has a buffer but no kernel, since other
  /// Funcs fill that buffer: its shards, and then a scatter's writes.
  bool is_partitioned = false;
  /// Set on the writes of a scatter, to the scatter's name. The Func has no buffer. Its values say
  /// what to store in the scatter's buffer, and where. See schedules/analysis/stores.h.
  std::string writes_into;
  /// The Func cannot join its readers' kernels, since it must run before a write in place.
  bool stays_at_root = false;
  /// The Func writes into an input, and its kernel runs after every kernel that checks an index.
  /// See schedules/rewrites/updates.h.
  bool follows_checks = false;
  /// For errors: the step that placed the Func, or else its first step, or else its definition.
  SourceLocation where;
};

/// A Func at root that has no buffer, and is stored through a view of the partitioned Func `whole`.
/// The odd elements of y(i) are the shard y_shard1(i) with the index 2 * i + 1. A whole may itself
/// be a shard of another Func. A tensor that a scatter overwrites is a shard of that scatter, and a
/// scatter that updates an input in place is a shard of that input.
struct Shard {
  std::string whole;
  /// Where each element goes, in terms of the shard's axes. Those outside `whole` are not stored.
  std::vector<ir::Index> indices;
};

struct Scheduled {
  /// The program after the steps that rewrite it, such as rfactor, staging at root and repacking
  /// weights. Inlined Funcs still have their definitions. A Func that updates an input reads that
  /// input only at the element that it writes, if at all, and comes after every other reader.
  ir::Program program;
  Target target;
  std::map<std::string, FuncSchedule> funcs;  ///< One for each definition.
  std::map<std::string, Shard> shards;
};

/// Returns the values of `definition` with every inlined Func substituted into them.
[[nodiscard]] std::vector<ir::Expr> inlined_values(const Scheduled& scheduled,
                                                   const ir::Definition& definition);

}  // namespace tw::sched
