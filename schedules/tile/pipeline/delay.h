// Runs the tail of a loop's body an iteration late, behind the start of the body's head. The head
// is the first Multiplies, if the loop reads their results, as attention reads Q K.
#pragma once

#include "schedules/tile/pipeline/steps.h"

namespace tw::tile {

// Each function leaves `steps` as they are if dependences forbid the delay. No step may be fixed.

/// Delays the last Multiplies, such as P V, which then run beside the next iteration's arithmetic.
void delay_multiplies(Kernel& kernel, Steps& steps);

/// Delays all that follows the head, such as a row reduction, which then runs beside the next
/// iteration's head. The delayed steps read a copy of each accumulator.
void delay_arithmetic(Kernel& kernel, Steps& steps);

}  // namespace tw::tile
