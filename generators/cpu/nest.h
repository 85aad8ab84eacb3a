// The CPU back end's intermediate form. A Nest is one kernel: a set of arrays, each filled by one
// or more sweeps (loop nests around one assignment). Regions, masks and bounds guards, which need
// Tilewright's index algebra, are already explicit in it. A Nest then maps one to one onto Halide,
// where an array is a Func and a sweep is an update over an RDom.
//
// With y = relu(dot) in tiles of 6 x 16 and dot computed at y's j.outer:
//
//   y        for i.outer, j.outer, i.inner, j.inner, where in range:  y[..] = max(dot[..], 0)
//   dot      at j.outer, 6 x 16    for i, j, where in range:          dot[i, j] = dot$1[i, j]
//   dot$1    at j.outer, 6 x 16    for i, j:                          dot$1[i, j] = 0
//                                  for k, i, j:                       dot$1[i, j] += a[..] * b[..]
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "schedules/analysis/buffers.h"
#include "schedules/scheduled.h"

namespace tw::cpu {

struct Loop {
  enum class Kind : std::uint8_t { serial, parallel, unrolled, vector };
  ir::Symbol axis;
  Kind kind = Kind::serial;
};

/// `for loops: if mask: array[indices] = values`. With a combiner, the values are instead combined
/// with the array's current element, as in `+=`.
struct Sweep {
  std::vector<Loop> loops;  ///< From the outermost.
  ir::Conditions mask;
  std::vector<ir::Index> indices;
  std::vector<ir::Expr> values;
  std::optional<ir::Combiner> combiner;
  /// In a recurrence: the indices of the previous step's element, which the combiner reads as a0.
  std::vector<ir::Index> previous;
  /// The inputs to prefetch, each with its distance in iterations of the loop around the vector
  /// loop.
  std::map<std::string, ir::Index> prefetches;
  /// Elements of inputs that a later iteration will gather. Their indices may be out of range.
  std::vector<ir::Read> gathered_later;
};

/// A compute_at site: the body of `loop` in the last sweep of `array`.
struct Place {
  std::string array;
  std::string loop;
};

/// A Place, or the kernel's top level, with the loops that enclose it.
struct Scope {
  std::optional<Place> place;
  std::vector<ir::Symbol> loops;
};

struct Array {
  std::string name;
  Scope scope;  ///< The array is made anew in each iteration of these loops.
  std::vector<Type> types;
  std::vector<ir::Index> shape;        ///< The last dimension is contiguous, unless it has buffers.
  std::vector<sched::Buffer> buffers;  ///< For a result of the kernel: one for each type.
  std::vector<Sweep> sweeps;
  std::optional<Place> with;  ///< compute_with: the last sweep shares loops down to this place.
  sched::Memory memory = sched::Memory::automatic;
};

/// A pseudo-tensor for reporting errors. Reading it at index n gives 0, and sets the error flag to
/// n unless n is 0.
inline constexpr const char* kReportFailure = "$report_failure";

/// In a finished Nest, every read is in range wherever its sweep's mask holds, and none is padded.
struct Nest {
  std::map<std::string, Array> arrays;
  std::map<std::string, sched::Buffer> inputs;  ///< The buffers that the kernel reads.
  std::vector<std::string> failures;
  std::vector<std::string> funcs;  ///< Producers first.
  SourceLocation where;
};

}  // namespace tw::cpu
