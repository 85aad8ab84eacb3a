// A thread's walk over its elements of a tile, and their addresses.
#pragma once

#include <functional>
#include <string>

#include "generators/cuda/emit/context.h"

namespace tw::cuda {

/// Writes an unrolled loop of `count` rounds, or for one round just `body`. Rounds are numbered by
/// a variable named like `name`.
void unrolled(Context& context, const std::string& name, int count,
              const std::function<void(const ir::Index&)>& body);

/// Takes in hand the element that this thread holds in register `number`, and names its
/// coordinates as the dimensions are named.
void take_element(Context& context, const tile::Domain& domain, const ir::Index& number);

/// Calls `body` with the first of each `width` registers in hand, inside braces of its own.
void for_each_vector(Context& context, const tile::Domain& domain, int width,
                     const std::function<void(const ir::Index&)>& body);

/// Computes `value` for `width` registers from `first`, and returns them as a Packed of `type`.
[[nodiscard]] std::string compute_packed(Context& context, const tile::Domain& domain,
                                         const ir::Expr& value, Type type, const ir::Index& first,
                                         int width);

/// Calls `body` with `access`, or in two branches if most tiles can do without part of its mask.
void for_interior_and_edge(Context& context, const tile::Access& access, const tile::Domain& domain,
                           const std::function<void(const tile::Access&)>& body);

/// Fails for elements that the layout has room for but the tile does not.
[[nodiscard]] ir::Conditions within_tile(const tile::Domain& domain);
/// Holds in one of the threads that have the same elements, in a block or in the whole cluster.
[[nodiscard]] ir::Conditions is_first_replica(const Context& context, const tile::Layout& layout,
                                              bool in_cluster);
/// `if (when) statement`, or the statement alone.
[[nodiscard]] std::string guarded(Context& context, const ir::Conditions& when,
                                  const std::string& statement);

/// How many bytes into a shared tile its current slot starts.
[[nodiscard]] ir::Index slot_start(const Context& context, const std::string& tile);

/// Of the element at `offset` in the tile's current slot.
[[nodiscard]] std::string shared_address(Context& context, const std::string& tile,
                                         const ir::Index& offset, bool swizzled = true);
/// A pointer into a buffer, or a shared address, for the element in hand.
[[nodiscard]] std::string address_of(Context& context, const tile::Access& access);

}  // namespace tw::cuda
