// Recompute or store: decides which Funcs of a whole pipeline are written to memory.
//
// A walk from the outputs back to the inputs finds where each Func is read, looking through inlined
// Funcs. Each stored Func starts a *home*: the Func itself, and the reductions and butterflies that
// only it needs. A home usually becomes one kernel. A Func is stored if it
//   - depends on a reduction, and is needed by several homes or reread by a later reduction;
//   - maps the results of a butterfly, and is needed by several homes or by a long reduction;
//   - is a table (schedules/analysis/tables.h);
//   - costs more to recompute at each read than to store and load; or
//   - does arithmetic on weights alone, which is then done once, when the weights are set.
// A view is never stored. On a GPU, an output that a single home reads joins that home.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "autoscheduler/analysis/chains.h"
#include "autoscheduler/storage/uses.h"
#include "schedules/step.h"

namespace tw::autoscheduler {

struct Storage {
  /// For each Func that is not inlined, the Func that started its home.
  std::map<std::string, std::string> homes;
  std::map<std::string, std::vector<Use>> uses;

  /// Whether `func` is read from a home other than its own.
  [[nodiscard]] bool is_exported(const std::string& func) const;
};

/// A scan and the Funcs that its kernel may take in. They share a home, whatever the rules say.
struct ScanHome {
  Names funcs;                 ///< Producers first.
  std::set<std::string> kept;  ///< The copies of per-step values that other homes read.
};

/// How readily Funcs are stored. The rules see no tiles, so they can err either way.
enum class Storing : std::uint8_t {
  by_rule,
  more,       ///< A store counts as cheaper, and a norm's result is stored before a pool.
  less,       ///< A norm, or a map of stored tensors, is recomputed unless a matmul reads it.
  as_placed,  ///< No inlined Func is stored. The result only finds the homes and the uses.
};

/// Decides what to store. `scheduled` is the result of the user's steps `given`, and every
/// placement that those steps make or rely on is kept.
[[nodiscard]] Storage choose_storage(const sched::Scheduled& scheduled, const Graph& graph,
                                     const sched::Steps& given, const std::vector<Chain>& chains,
                                     Storing storing, const std::vector<ScanHome>& scans = {});

}  // namespace tw::autoscheduler
