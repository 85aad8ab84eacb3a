// The pass dependent_launch: adds the wait that programmatic dependent launch needs, and chooses
// what to load, and what to prefetch into the L2 cache, while the previous kernel finishes.
#include <algorithm>

#include "schedules/tile/ir/walk.h"
#include "schedules/tile/passes/passes.h"
#include "schedules/tile/resources/early_loads.h"
#include "schedules/tile/resources/registers.h"

namespace tw::tile {
namespace {

using Role = sched::Buffer::Role;

/// Whether the kernel's blocks, all together, read the whole buffer through `access`.
bool sweeps(const Access& access, const sched::Buffer& buffer) {
  for (std::size_t d = 0; d < access.indices.size(); ++d) {
    const ir::Range range = ir::range_of(access.indices[d]);
    if (ir::is_data_dependent(access.indices[d]) || range.min > 0 ||
        range.max < ir::range_of(buffer.shape[d]).max - 1) {
      return false;
    }
  }
  return true;
}

/// The buffers of constant size that the kernel reads whole and that no kernel has just written,
/// such as weights. The L2 cache is unlikely to hold these. The smallest come first.
std::vector<Prefix> cold_buffers(const Kernel& kernel) {
  std::vector<Prefix> cold;
  bool has_waited = false;
  for_each_op(kernel.body, [&](const Op& op) {
    has_waited = has_waited || is_sync(op, Sync::Kind::await_previous);
    const auto* copy = std::get_if<Copy>(&op);
    if (!has_waited || copy == nullptr || !kernel.buffers.contains(copy->from.memory)) return;
    const sched::Buffer& buffer = kernel.buffers.at(copy->from.memory);
    if (buffer.role == Role::workspace || buffer.role == Role::output ||
        !buffer.elements.constant() || !sweeps(copy->from, buffer) ||
        std::ranges::count(cold, buffer.name, &Prefix::buffer) != 0) {
      return;
    }
    cold.push_back({buffer.name, *buffer.elements.constant() * ir::bytes_of(buffer.type)});
  });
  std::ranges::stable_sort(cold, {}, &Prefix::bytes);
  return cold;
}

/// Measured on an H100: prefetching more than a tenth of the L2 cache delays the kernel's first
/// loads. So does prefetching the start of a much larger buffer, unless the blocks run in many
/// waves, of which the first reads that start.
void choose_prefetches(Kernel& kernel) {
  constexpr int kGranule = 16;
  constexpr std::int64_t kManyBlocks = 8;
  const sched::Gpu& gpu = kernel.target.gpu;
  const bool has_waves = range_of(kernel.work).min > kManyBlocks * gpu.multiprocessors;
  std::int64_t room = gpu.l2_bytes / 10;
  for (Prefix prefix : cold_buffers(kernel)) {
    if (prefix.bytes > 2 * room && !has_waves) break;
    prefix.bytes = std::min(prefix.bytes, room) / kGranule * kGranule;
    if (prefix.bytes > 0) kernel.prefetched.push_back(prefix);
    room -= prefix.bytes;
  }
}

/// Whether `op` only computes an index and loads nothing. A loop's length, for one, may be loaded.
bool is_arithmetic(const Op& op) {
  const auto* let = std::get_if<Let>(&op);
  return let != nullptr ? !ir::is_data_dependent(let->value) : std::holds_alternative<Count>(op);
}

/// Inserts the wait for the previous kernel after the index arithmetic that finds the first tile,
/// so that this arithmetic overlaps the previous kernel.
void await_previous(const Kernel& kernel, Block& block) {
  const auto first = std::ranges::find_if_not(block, is_arithmetic);
  const Sync wait{Sync::Kind::await_previous};
  auto* loop = first != block.end() ? std::get_if<Loop>(&*first) : nullptr;
  if (loop == nullptr || loop->variable != kernel.turn) {
    block.insert(first, wait);
    return;
  }
  loop->body.insert(std::ranges::find_if_not(loop->body, is_arithmetic),
                    If{{{loop->variable, loop->step}}, {wait}});
}

/// Whether `op` loads into registers a tile of weights that no other block loads, as a
/// matrix-vector product does, and needs none of the `later` Lets for that.
bool streams_weights(const Kernel& kernel, const Op& op, const Symbols& later) {
  const auto* copy = std::get_if<Copy>(&op);
  if (copy == nullptr || !is_constant_during_call(kernel, copy->from.memory) ||
      kernel.tiles.at(copy->to).space != Space::registers || !register_reads(op).empty() ||
      mentions(op, later)) {
    return false;
  }
  const Index loaded = kernel.work * elements_of(copy->domain.dims);
  return ir::proves({loaded, 2 * kernel.buffers.at(copy->from.memory).elements});
}

/// Moves the loads of streamed weights above the wait, as far as registers allow. The blocks start
/// as those of earlier kernels end, so DRAM stays busy from one kernel to the next.
void load_weights_early(Kernel& kernel) {
  constexpr std::int64_t kMostEarlyRegisters = 64;
  Block& body = kernel.body;
  auto wait = std::ranges::find_if(
      body, [](const Op& op) { return is_sync(op, Sync::Kind::await_previous); });
  std::int64_t room = std::min(
      kMostEarlyRegisters, register_limit(kernel) - kSpareRegisters - live_registers(kernel, body));
  Symbols later;
  for (auto op = wait; op != body.end(); ++op) {
    if (const auto* let = std::get_if<Let>(&*op)) later.push_back(let->variable);
    if (const auto* ticket = std::get_if<Ticket>(&*op)) later.push_back(ticket->variable);
    if (!streams_weights(kernel, *op, later)) continue;
    const std::string& tile = std::get<Copy>(*op).to;
    const auto uses_tile = [&](const Op& other) { return effects_of(other).touches(tile); };
    const std::int64_t registers = registers_of(kernel.tiles.at(tile));
    if (registers > room || std::any_of(wait, op, uses_tile)) continue;
    room -= registers;
    std::rotate(wait++, op, op + 1);
  }
}

}  // namespace

void dependent_launch(Kernel& kernel) {
  if (!kernel.target.gpu.has_dependent_launch) return;
  if (kernel.specialization) {
    auto& roles = std::get<Roles>(kernel.body.front());
    await_previous(kernel, roles.producer);
    await_previous(kernel, roles.consumer);
  } else {
    await_previous(kernel, kernel.body);
    load_weights_early(kernel);
  }
  choose_prefetches(kernel);
}

}  // namespace tw::tile
