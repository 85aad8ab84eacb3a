// A tile program: what one thread block of a kernel does, as operations on whole tiles.
//
// The threads that work on one output tile are a team: the whole block, or under warp
// specialization the consumer warpgroups (with pingpong, one each). A team executes each operation
// together. Lowering says only what is computed. The passes then add layouts, copy engines,
// producer and consumer roles, and synchronisation to the same program.
//
// An expression reads only register tiles, and indexes them only by the operation's own dimensions,
// so reading a tile with fewer dimensions broadcasts it. Expressions never touch memory: a Copy
// loads from it and a Store writes to it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "dsl/ir/program.h"
#include "schedules/analysis/buffers.h"
#include "schedules/tile/ir/layout.h"
#include "schedules/tile/ir/matrix.h"
#include "schedules/tile/ir/names.h"

namespace tw::tile {

using ir::Conditions;
using ir::Expr;
using ir::Index;
using ir::Symbol;
using Symbols = std::vector<Symbol>;

enum class Space : std::uint8_t { registers, shared };

struct Tile {
  Type type = Type::f32;
  std::vector<int> shape;
  Space space = Space::registers;
  std::optional<Layout> layout;
  int slots = 1;  ///< For a shared tile: the number of buffers, as in double buffering.
  /// For a register tile: elements keep their storage type, so two f16 values share a register
  /// instead of being widened to f32.
  bool packed = false;
  /// For a shared tile that reuses the memory of another: that tile, and a byte offset into it.
  std::optional<std::pair<std::string, int>> inside;
  /// For a shared tile: it passes a butterfly's results on to other threads. See
  /// schedules/analysis/butterflies.h.
  bool holds_butterfly = false;
};

/// The iteration space of an operation, and which thread takes each of its points.
struct Domain {
  Symbols dims;  ///< Each has a constant extent.
  std::optional<Layout> layout;
};

/// Elements of a global buffer or a shared tile. `mask` is the predicate: where it is false, memory
/// is not touched.
struct Access {
  std::string memory;
  std::vector<Index> indices;
  Conditions mask;
};

/// What moves the data of a Copy or a Store.
enum class Engine : std::uint8_t {
  threads,  ///< Plain loads and stores.
  async,    ///< cp.async.
  tensor,   ///< TMA.
};

/// A load: to[dims] = mask ? from : fill.
struct Copy {
  Domain domain;
  std::string to;
  Access from;
  Expr fill;
  Engine engine = Engine::threads;
  /// If set, `from` is in the shared memory of the cluster's block with this rank.
  std::optional<Index> rank;
};

/// Prefetches into the L2 cache elements that a later Copy will read.
struct Prefetch {
  Domain domain;
  Access from;
};

/// An elementwise computation in registers: to[dims] = value.
struct Map {
  Domain domain;
  std::string to;
  Expr value;
};

/// The thread-local part of a reduction: each thread folds its values into its own partial results,
/// where `mask` holds. The tiles `into` have the leading dimensions of the domain, and the
/// remaining dimensions are reduced.
struct Reduce {
  Domain domain;
  std::vector<std::string> into;
  std::vector<Expr> values;
  ir::Combiner combiner;
  Conditions mask;
};

/// The all-reduce that follows a Reduce into `tiles`: threads combine their partial results, so
/// that each of them ends up with the total.
struct Merge {
  std::vector<std::string> tiles;
  ir::Combiner combiner;
  std::vector<int> lane_masks;  ///< The XOR masks of the warp shuffles, set by expand_merges.
};

/// Where the blocks of a chained Scan publish their totals. See generators/cuda/device/scan.cuh.
struct Lookback {
  std::string buffer;
  Index row;        ///< The number of a row in the buffer, in terms of the Scan's kept dimensions.
  Conditions mask;  ///< False for the rows of the tile that lie outside the tensor.
  Index tile;       ///< How many tiles of the row come before this one.
  Index tiles;      ///< The number of tiles in a row.
};

/// An associative scan of a whole tile: into[dims] = the values up to that position, merged in
/// order. The first `kept` dimensions of the domain number independent rows. The others run along a
/// row, the last of them fastest. A position where `mask` fails counts as the identity.
struct Scan {
  Domain domain;
  int kept = 0;
  std::vector<std::string> into;
  std::vector<Expr> values;
  ir::Combiner combiner;
  Conditions mask;
  bool exclusive = false;
  bool reverse = false;  ///< Each row is scanned from its last position to its first.
  /// In a loop along the rows: the totals of the earlier iterations, to which the Scan adds its
  /// own.
  std::vector<std::string> carries;
  std::optional<Lookback> lookback;
  std::string through;  ///< The shared tile in which warps exchange totals, if they have to.
};

/// Numbers the blocks in the order in which they start, by incrementing element 0 of `buffer`. A
/// block may then wait for those with lower numbers, since they are known to be running.
struct Ticket {
  Symbol variable;
  std::string buffer;
  std::string through;  ///< The shared tile in which one thread passes the number to the others.
};

struct Operand {
  std::string tile;
  /// The format in shared memory. Empty for an operand in registers.
  std::optional<OperandFormat> format;
};

/// into[row, column] += a[row, depth] * b[column, depth], on tensor cores.
struct Multiply {
  std::string into;
  Operand a;
  Operand b;
  MatrixShape shape;
  bool overwrites = false;  ///< Overwrites the accumulator instead of adding to it.
  /// The loads just before this Multiply fetch its codes or its scales.
  bool is_quantised = false;
};

/// Writes `value` to a global buffer or a shared tile.
struct Store {
  Domain domain;
  Access to;
  Expr value;
  Engine engine = Engine::threads;
  /// If not empty, a shared tile in which each warp first rearranges its values so that the writes
  /// coalesce. See resources/fragments.h.
  std::string through;
  /// If set, the integer `value` is merged into memory by this operation, atomically. It is add,
  /// min, max or a bitwise operation, so the order of the merges does not matter.
  std::optional<ir::Op> atomic;
};

/// Sets the call's error flag if `when` holds anywhere.
struct Fail {
  Domain domain;
  Conditions when;
  std::string message;
  /// If not empty, a buffer of one i32 that a failure also sets to 0. See
  /// schedules/rewrites/updates.h.
  std::string clears;
};

struct Op;
using Block = std::vector<Op>;

/// A serial loop. A tile that was written before the loop keeps its value between iterations.
struct Loop {
  Symbol variable;
  Index begin;
  Index end;
  int step = 1;
  bool unrolled = false;
  Block body;
};

/// Names an index. Unlike other operations, a Let may read global buffers directly: a read outside
/// its buffer gives the read's fill, or else 0.
struct Let {
  Symbol variable;
  Index value;
  /// If `value` comes from data: the value that the cost model should expect.
  std::optional<Index> typical;
  /// If not empty, the variable gets the greatest `value` as these symbols run over their extents,
  /// or the least value of its own range if that is greater. Each warp works that out for itself.
  Symbols over;
};

/// Assigns to a mutable counter. The first Count of a variable in a scope also declares it.
struct Count {
  Symbol variable;
  Index value;
};

struct If {
  Conditions when;
  Block body;
  Block otherwise;
};

/// Fills a shared tile from global memory alone. Since it depends on no other tile, it can run
/// iterations ahead (software pipelining) or in a producer warpgroup.
struct Stage {
  std::string tile;
  Block body;
};

/// Selects the slot of a multi-buffered tile that the following operations use.
struct UseSlot {
  std::string tile;
  Index slot;
};

struct Sync {
  enum class Kind : std::uint8_t {
    barrier,          ///< The threads of the team wait for each other.
    cluster_barrier,  ///< All threads of the cluster wait for each other's arrival and writes.
    cluster_meeting,  ///< A cluster barrier that does not wait for writes.
    fence,            ///< Makes ordinary shared writes visible to wgmma and TMA.
    commit_copies,    ///< Closes a group of cp.async copies.
    await_copies,     ///< Waits until at most `value` cp.async groups are in flight.
    await_products,   ///< Waits until at most `value` Multiplies are in flight.
    acquire,          ///< The producer waits until `ring` has a free slot for step `value`.
    publish,          ///< The producer marks the slot as full.
    await_free,       ///< The producer waits for a free slot, but does not fill it.
    await_slot,       ///< A consumer waits until the slot is full.
    release,          ///< A consumer marks the slot as free.
    take_turn,        ///< A consumer warpgroup waits for its turn at the tensor cores.
    pass_turn,        ///< A consumer warpgroup hands the turn to the next one.
    await_previous,   ///< Waits for the previous kernel (programmatic dependent launch).
  };
  Kind kind = Kind::barrier;
  Index value;
  int ring = 0;
  std::vector<std::string> tiles;  ///< The accumulators that are complete after await_products.
};

/// Warp specialization: the first warpgroup runs `producer`, and the others run `consumer`.
struct Roles {
  Block producer;
  Block consumer;
};

struct Op : std::variant<Copy, Prefetch, Map, Reduce, Merge, Scan, Ticket, Multiply, Store, Fail,
                         Loop, Let, Count, If, Stage, UseSlot, Sync, Roles> {
  using variant::variant;
};

/// A ring buffer in shared memory, which the producer fills and the consumers drain slot by slot.
/// Its tiles advance together, and each slot has a "full" and a "free" mbarrier.
struct Ring {
  std::vector<std::string> tiles;
  int slots = 1;
  int tensor_bytes = 0;     ///< The bytes that TMA writes into one slot.
  bool has_async = false;   ///< Some tile is filled by cp.async.
  bool has_stores = false;  ///< Some tile is filled by ordinary stores.
  bool multicast = false;   ///< TMA multicast: the blocks of a cluster fill each other's slots.
};

/// What the schedule's vectorize, gpu_threads, warps and cluster ask of the layouts along one tile
/// dimension. A field of 0 leaves the choice to the compiler.
struct Constraint {
  int vector = 0;
  int threads = 0;
  int warps = 0;
  int cluster = 0;

  [[nodiscard]] bool empty() const { return vector + threads + warps + cluster == 0; }
};

/// The first bytes of a buffer.
struct Prefix {
  std::string buffer;
  std::int64_t bytes = 0;
};

inline constexpr int kRegistersPerMultiprocessor = 65536;
inline constexpr int kMostRegisters = 255;
inline constexpr int kRegisterGranule = 8;

struct Kernel {
  std::string name;  ///< The name of the Func that has gpu_blocks.
  SourceLocation where;
  std::vector<std::string> funcs;
  sched::Target target;
  std::map<std::string, sched::Buffer> buffers;
  std::map<std::string, Tile> tiles;
  std::map<std::string, Constraint> constraints;  ///< Keyed by the name of a tile dimension.
  std::vector<Ring> rings;
  Names names;
  /// What the blocks together prefetch into the L2 cache when they start.
  std::vector<Prefix> prefetched;
  Block body;

  Index work;            ///< The number of output tiles. The tiles of one cluster count as one.
  int team = kWarpSize;  ///< The number of threads that work on one output tile.
  int cluster = 1;
  /// Set if the cluster lies along a block index, not a tile dimension.
  std::optional<Symbol> cluster_axis;
  /// In a persistent kernel, the variable of the loop over a block's tiles.
  std::optional<Symbol> turn;
  std::optional<sched::WarpSpecialization> specialization;

  /// Adds a tile under a new name like `hint`, and returns the name.
  std::string add_tile(const std::string& hint, Tile tile);
  [[nodiscard]] int threads() const;
  /// The most registers that a thread can have, given the size of the block.
  [[nodiscard]] int registers_at_launch() const;
  /// How many teams of a block work on different tiles at once: 1, unless under pingpong.
  [[nodiscard]] int teams() const;
};

// Symbols for a thread's place in the grid. Without clusters, each block counts as a cluster.
[[nodiscard]] Symbol block_symbol(const Kernel& kernel);  ///< The cluster's number in the grid.
[[nodiscard]] Symbol blocks_symbol();                     ///< The number of clusters in the grid.
[[nodiscard]] Symbol rank_symbol(const Kernel& kernel);
[[nodiscard]] Symbol team_symbol(const Kernel& kernel);
[[nodiscard]] Symbol warp_symbol(int team);  ///< The warp's number in a team of `team` threads.
/// The warpgroup's number among the consumers.
[[nodiscard]] Index warpgroup_of(const Kernel& kernel);

[[nodiscard]] int extent_of(const Symbol& dim);
[[nodiscard]] std::vector<int> shape_of(const Symbols& dims);
[[nodiscard]] std::int64_t elements_of(const Symbols& dims);
[[nodiscard]] std::vector<Index> indices_of(const Symbols& dims);
/// Where `name` stands in `dims`, or -1.
[[nodiscard]] int position_of(const Symbols& dims, const std::string& name);
[[nodiscard]] Expr read_tile(const Kernel& kernel, const std::string& tile, const Symbols& dims);

[[nodiscard]] std::string to_string(const Kernel& kernel);

}  // namespace tw::tile
