// Stores the values of a Func at root: in its buffers, in a slice of an input, or at the positions
// of a scatter. See schedules/analysis/stores.h.
#pragma once

#include <string>

#include "generators/cpu/guards.h"

namespace tw::cpu {

/// The tensor that holds the values of `func`, a Func at root.
[[nodiscard]] std::string tensor_written_by(const sched::Scheduled& scheduled,
                                            const std::string& func);

/// Gives `array`, which is named after a Func at root, the buffers and shape of that tensor.
void give_buffers(Array& array, const sched::Scheduled& scheduled, const Buffers& buffers);

/// The last sweep of `func` must store each element at its own position. Redirects that sweep to
/// the Func's destination, and adds the index checks.
void aim_last_sweep(Nest& nest, const sched::Scheduled& scheduled, const ir::Definition& func);

}  // namespace tw::cpu
