// Builds the sweeps that compute one Func, with its accumulators and packed operands.
#pragma once

#include <map>
#include <string>

#include "generators/cpu/loops.h"
#include "generators/cpu/nest.h"

namespace tw::cpu {

/// Adds the array `result` to the nest, with a sweep that computes a Func into it at `indices`.
/// Also adds the arrays of totals (accumulators) and the staged operands that the Func needs. Reads
/// of the program's tensors are not guarded yet. Returns the scope inside each of the Func's
/// loops, by the name of its axis and by the name of its leaf.
///
/// A reduction has one total for each vector lane and each position of the unreduced loops inside
/// its outermost reducing loop. The totals of a 6 x 16 tile, for example, end up in registers.
std::map<std::string, Scope> add_sweeps(Nest& nest, const sched::Scheduled& scheduled,
                                        const ir::Definition& definition, const FuncLoops& loops,
                                        Array result, const std::vector<ir::Index>& indices);

}  // namespace tw::cpu
