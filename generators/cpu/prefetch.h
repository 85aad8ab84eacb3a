#pragma once

#include "generators/cpu/nest.h"

namespace tw::cpu {

/// A kernel that goes over each row several times leaves memory idle during all passes but the
/// first. This makes a later pass fetch the next task's row meanwhile. Runs after reads are
/// guarded.
void add_prefetches(Nest& nest);

}  // namespace tw::cpu
