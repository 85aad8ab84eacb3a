#pragma once

#include <map>
#include <string>

#include "generators/cpu/loops.h"
#include "generators/cpu/nest.h"

namespace tw::cpu {

/// Adds `result` to the nest with the sweep that computes a Func into it at `indices`, and adds
/// the running totals and staged operands that this takes. Reads of the program's tensors are left
/// as they were written. Returns the scope inside each of the Func's leaves.
///
/// A reduction has a total for each position of the loops inside its outermost reducing loop, and
/// for each of its lanes. Those of a tile of 6 x 16 end up in registers.
std::map<std::string, Scope> add_sweeps(Nest& nest, const sched::Scheduled& scheduled,
                                        const ir::Definition& definition, const FuncLoops& loops,
                                        Array result, const std::vector<ir::Index>& indices);

}  // namespace tw::cpu
