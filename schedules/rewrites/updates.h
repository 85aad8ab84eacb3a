// Makes in-place updates free of races, and keeps a failed call from changing any input.
//
// A call fails if an index from data is out of range, or if an update's slice does not fit its
// input. So every write into an input has guards: that all slices fit, and that the indices which
// come straight from inputs are valid (stores/index_checks.h).
//
// An index that the pipeline computes, such as an argmax, is checked only where it is used. In a
// pipeline with such an index, slices are written last. On a GPU their kernels read a flag, which
// the first kernel sets and a bad index clears. On the CPU the runtime skips them after an error.
// A scatter cannot wait, since other kernels may read it. It saves the elements that it overwrites,
// and a last kernel puts them back if the call has failed.
#pragma once

#include <set>
#include <string>

#include "schedules/rewrites/stores/index_checks.h"

namespace tw::sched {

/// The name of the scalar Func that holds the flag: 1 until an index is out of range.
inline constexpr const char* kIndicesAreValid = "tilewright_indices_are_valid";

/// Gives each update its guards, and splits each unsafe update u into an ordinary Func u and a new
/// output u_write, which copies it into the input. A slice is unsafe if other Funcs read it, if it
/// reads an updated input anywhere but at the element that it writes, or if its kernel might check
/// a computed index. A scatter is unsafe unless it overwrites its input.
void protect_inputs(ir::Program& program, const IndexChecks& checks, bool on_gpu,
                    const std::set<std::string>& never_inlined, StorePlan& plan);

}  // namespace tw::sched
