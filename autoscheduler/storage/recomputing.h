// Keeps out of memory a large product whose readers cannot share one loop.
//
// In attention's backward pass, dQ reduces the scores along the keys, and dK and dV along the
// queries. With `clone_in`, each group of readers gets a product of its own, and becomes a chain.
// If the readers are too wide for a chain, as those of a vocabulary's logits are, `slabs` stores
// the product one part at a time.
#pragma once

#include "schedules/variants.h"

namespace tw::autoscheduler {

/// Chooses those steps, applies them to the variant's program, and adds them to its `methods`. It
/// leaves alone the Funcs that the variant's own steps name.
void choose_recomputing(sched::Variant& variant, const sched::Target& target);

}  // namespace tw::autoscheduler
