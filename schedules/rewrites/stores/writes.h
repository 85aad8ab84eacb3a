// Splits a scatter into the Funcs that have its kernels, and helps other rewrites to add Funcs.
#pragma once

#include <string>
#include <vector>

#include "schedules/analysis/stores.h"
#include "schedules/rewrites/stores/plan.h"

namespace tw::sched {

[[nodiscard]] inline std::string writes_of(const std::string& scatter) {
  return scatter + "_writes";
}

/// Moves the scatter's values, positions and condition into the tuple NAME_writes, which the
/// scatter then reads. So the program keeps its meaning.
void split_off_writes(ir::Program& program, const std::string& scatter, StorePlan& plan);
/// Moves the scatter's initial value into the shard NAME_initial. A permutation needs none.
void split_off_initial(ir::Program& program, const std::string& scatter, StorePlan& plan);

/// Records that `tensor` fills the whole buffer of `whole`, and gives it the same storage order.
void store_inside(ir::Program& program, const std::string& tensor, const std::string& whole,
                  StorePlan& plan);

/// The tensor of which `func` is an exact copy, seen through other such copies, or else "". Of a
/// scatter, this looks only at the initial value.
[[nodiscard]] std::string source_of(const ir::Program& program, const ir::Definition& func);

/// The Func `name`, which must exist. Adding a Func invalidates the reference.
[[nodiscard]] ir::Definition& func_named(ir::Program& program, const std::string& name);

/// Moves `value`, an expression in the Func `reader`, into a new Func before `reader` that is named
/// after `name` and has the axes that `value` uses. Returns a read of the new Func.
[[nodiscard]] ir::Expr computed_before(ir::Program& program, const std::string& reader,
                                       const std::string& name, const ir::Expr& value);

}  // namespace tw::sched
