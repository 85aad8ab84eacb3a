// Checks that a tile program is sound, so that a faulty pass is named before its code runs.
//
// Every tile program, from lowering on, keeps these rules:
//   - An operation names only the kernel's tiles and buffers, each in the right space and with
//     the right rank, shape and type. No operation writes a weight.
//   - A symbol is a dimension of its operation, or is bound by a Loop, Let or Count in scope.
//   - A tile is written before it is read, and a register tile does not outlive its loop.
// Passes add the Invariants below.
#pragma once

#include <set>
#include <string_view>

#include "schedules/tile/ir/program.h"

namespace tw::tile {

enum class Invariant : std::uint8_t {
  /// Every shared tile has a layout that covers its shape.
  shared_layouts,
  /// Under warp specialisation, only the producer stages and only the consumers multiply. The
  /// producer fills a ring's tiles between an acquire and a publish, and the consumers read them
  /// only after waiting for that ring. They release each ring that the producer fills again.
  roles,
  /// Every operation has a layout that covers its points with the threads of its role. It reads
  /// and writes only register tiles whose elements lie in those same threads.
  layouts,
  /// Only a Multiply touches the sums of an asynchronous Multiply until these are waited for,
  /// and nothing overwrites its operand in registers.
  products_awaited,
  /// A barrier separates each write to a shared tile from each read, and a cp.async copy is waited
  /// for before that. This leaves out the tiles with slots, which a ring or a pipeline orders.
  barriers,
  /// In a dependent launch, no access to global memory precedes the wait for the previous kernel.
  previous_kernel_awaited,
};
using Invariants = std::set<Invariant>;

/// Throws InternalError unless `kernel` keeps the rules above and all of `invariants`. The message
/// names the broken rule, the operation and `last_pass`, and ends with the program.
void verify(const Kernel& kernel, const Invariants& invariants, std::string_view last_pass);

}  // namespace tw::tile
