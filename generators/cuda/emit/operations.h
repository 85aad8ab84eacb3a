// Each emit() prints one operation of a tile program, independently of the operations around it.
#pragma once

#include "generators/cuda/emit/context.h"
#include "schedules/tile/resources/pairs.h"
#include "schedules/tile/resources/tensor_map.h"

namespace tw::cuda {

void emit(Context& context, const tile::Copy& copy);
void emit(Context& context, const tile::Store& store);
void emit(Context& context, const tile::Prefetch& prefetch);
void emit(Context& context, const tile::Map& map);
void emit(Context& context, const tile::Reduce& reduce);
void emit(Context& context, const tile::Merge& merge);
void emit(Context& context, const tile::Scan& scan);
void emit(Context& context, const tile::Ticket& ticket);
void emit(Context& context, const tile::Fail& fail);
void emit(Context& context, const tile::Let& let);
void emit(Context& context, const tile::Multiply& multiply);
void emit(Context& context, const tile::Sync& sync);
void emit_atomic(Context& context, const tile::Store& store);
void emit_in_pairs(Context& context, const tile::Map& map, const tile::Pair& pair);

/// Assigns `values` to `places` simultaneously, through temporaries, since each value may read any
/// of the places.
void assign(Context& context, const std::vector<ir::Expr>& places,
            const std::vector<ir::Expr>& values);

/// The address of the "full" or the "free" mbarrier of the slot that `ring` uses for `step`.
[[nodiscard]] std::string full_barrier(Context& context, int ring, const ir::Index& step);
[[nodiscard]] std::string free_barrier(Context& context, int ring, const ir::Index& step);
/// Prints the start of a kernel with ring buffers: one thread initialises their mbarriers and
/// prefetches the tensor maps, and the others wait for it.
void emit_ring_setup(Context& context);

/// The predicate that selects the one producer thread that issues TMA instructions.
[[nodiscard]] ir::Conditions drives_tma(const Context& context);
/// `indices` with `at` substituted, separated by commas, as 32-bit values.
[[nodiscard]] std::string print_coordinates(Context& context, const std::vector<ir::Index>& indices,
                                            const ir::Substitution& at);

}  // namespace tw::cuda
