// The methods of scatter_by. Each function rewrites the scatter of the Func `func` in `program`.
#pragma once

#include <string>

#include "schedules/step.h"

namespace tw::sched::scatters {

/// Leaves the scatter to the back end. A sum of 16-bit floats is made in a copy of f32.
void store_directly(ir::Program& program, const std::string& func);

/// Whether the order of the values cannot matter, so that integer atomics can stand for the
/// scatter.
[[nodiscard]] bool suits_atomics(const ir::Definition& func);
/// Merges the values as integers. An assignment first finds the last item of each place.
void merge_atomically(ir::Program& program, const std::string& func);

/// Sorts the items by place, and merges each run of equal places.
void sort_by_place(ir::Program& program, const std::string& func, bool on_gpu);

/// Compares each item with every other item.
void compare_pairs(ir::Program& program, const std::string& func);

/// Compares each item with every place, which leaves an ordinary reduction.
void compare_with_places(ir::Program& program, const std::string& func);

/// The method that the sizes, the type and the combiner of `func` favour on `target`.
[[nodiscard]] ScatterMethod default_method(const ir::Program& program, const ir::Definition& func,
                                           const Target& target);

}  // namespace tw::sched::scatters
