// Recognises tables, such as the twiddle factors of an FFT.
#pragma once

#include "dsl/ir/program.h"

namespace tw::sched {

/// Whether `func` reads no tensor, and computes an elementary function in f64. Such a value costs
/// far more to compute than to load, on any target.
[[nodiscard]] bool is_table(const ir::Definition& func);

}  // namespace tw::sched
