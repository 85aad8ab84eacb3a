// Rewrites in-place updates so that they are free of races, and so that a failed call changes no
// input.
//
// A call fails if a gather index is out of range, or if an update's slice does not fit its input.
// So each update writes new values only if every update's slice fits. In a pipeline that checks
// gather indices, the updates also run last, as plain copies. On a GPU those copies read a flag,
// which the first kernel sets and a bad index clears. On the CPU the runtime skips them after an
// error.
#pragma once

#include <set>
#include <string>

#include "dsl/ir/program.h"
#include "schedules/analysis/stores.h"

namespace tw::sched {

/// The name of the scalar Func that holds the flag: 1 until a gather index is out of range.
inline constexpr const char* kIndicesAreValid = "tilewright_indices_are_valid";

/// Whether the pipeline has both in-place updates and gather indices to check. If so, no other Func
/// may share an update's kernel.
[[nodiscard]] bool updates_wait_for_checks(const ir::Program& program);

/// Splits each unsafe update u into an ordinary Func u and a new output u_write, which copies it
/// into the input. An update is unsafe if other Funcs read it, if it reads an updated input
/// anywhere but at the element that it writes, or if it must wait for index checks. Returns the
/// Funcs that must be at root: each such u, the saved offsets and the flag.
std::set<std::string> isolate_updates(ir::Program& program, bool on_gpu,
                                      const std::set<std::string>& never_inlined);

}  // namespace tw::sched
