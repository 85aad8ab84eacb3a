// Walks of the dataflow graph that outline a chain (see chains.h): from a producer to the
// reductions that read it, and from those to the ends of their epilogues.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "autoscheduler/analysis/graph.h"

namespace tw::autoscheduler {

/// Where the walks must stop.
struct Bounds {
  std::function<bool(const std::string&)> is_free;    ///< The Func is in no other kernel.
  std::function<bool(const std::string&)> is_stored;  ///< The Func must be written to memory.
  std::function<bool(const std::string&)> is_shard;
};

/// The Funcs that read a producer, directly or through inlined Funcs.
struct Spread {
  Names reductions;
  /// For each of those, the indices over its own axes at which it reads the producer.
  std::map<std::string, std::vector<ir::Index>> indices;
  /// The pointwise Funcs that read the producer at an index from data, or on its diagonal.
  Names gathers;
};

/// Returns nothing unless `producer` is a reduction that need not be stored, and each of its
/// readers takes it at a single position.
[[nodiscard]] std::optional<Spread> spread_of(const Graph& graph, const ir::Definition& producer,
                                              const Bounds& bounds);

/// Adds to `funcs` their cheap pointwise operands of at least `elements` elements that nothing else
/// reads, such as a mask or a bias that is computed from positions.
void add_cheap_operands(const Graph& graph, const Bounds& bounds, double elements, Names& funcs);

/// Appends to `funcs` the pointwise Funcs after them, up to where the fewest Funcs need storing.
/// Returns the Funcs to store.
[[nodiscard]] Names add_epilogues(const Graph& graph, const Bounds& bounds, Names& funcs);

}  // namespace tw::autoscheduler
