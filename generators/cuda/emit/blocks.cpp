#include "generators/cuda/emit/blocks.h"

#include <fmt/core.h>

#include "generators/cuda/emit/elements.h"
#include "generators/cuda/emit/operations.h"
#include "generators/cuda/emit/scalars.h"
#include "schedules/tile/ir/walk.h"
#include "schedules/tile/resources/registers.h"

namespace tw::cuda {
namespace {

using namespace tile;

void emit_block(Context& context, const Block& block);

/// Declares the register tiles that `op` is the first to write. A tile that is written in a loop is
/// declared inside the loop. One written in an If is declared before it, since software pipelining
/// loads a tile in one If and stores it in a later one.
void declare_registers(Context& context, const Op& op) {
  if (contains<Loop>(op) || std::holds_alternative<Roles>(op)) return;
  for (const std::string& name : effects_of(op).writes) {
    const auto found = context.kernel.tiles.find(name);
    if (found == context.kernel.tiles.end() || found->second.space != Space::registers ||
        !context.locals.insert(name).second) {
      continue;
    }
    const Tile& tile = found->second;
    const int registers = count(tile.layout->offset);
    const std::string& id = context.ids.of(name);
    context.out.line(tile.packed ? fmt::format("Packed<{}, {}> {} = {{}};", storage_name(tile.type),
                                               registers, id)
                                 : fmt::format("{} {}[{}];", value_name(tile.type), id, registers));
  }
}

void emit_loop(Context& context, const Loop& loop) {
  const std::string& id = context.ids.of(loop.variable.name());
  context.out.line(loop.unrolled ? "#pragma unroll" : "#pragma unroll 1");
  context.out.braces(
      fmt::format("for ({0} {1} = {2}; {1} < {3}; {4})", value_name(index_type(loop.end)), id,
                  print(context, loop.begin), print(context, loop.end),
                  loop.step == 1 ? "++" + id : fmt::format("{} += {}", id, loop.step)),
      [&] { emit_block(context, loop.body); });
}

/// Prints `block` for the threads of one role, which start at warp `first_warp`.
void emit_team(Context& context, const Block& block, int first_warp) {
  const tile::Kernel& kernel = context.kernel;
  const int warps = context.team() / kWarpSize;
  const std::string warp =
      first_warp == 0 ? "u32(warp_index())" : fmt::format("u32(warp_index() - {})", first_warp);
  define(context, context.warp(), fmt::format("{} % {}", warp, warps));
  const bool has_teams = kernel.teams() > 1 && !context.in_producer;
  if (has_teams) define(context, team_symbol(kernel), fmt::format("{} / {}", warp, warps));
  std::multimap<std::int64_t, std::string> by_address;
  for (const auto& [name, start] : context.shared.tiles) by_address.emplace(start, name);
  for (const auto& [start, name] : by_address) {
    const Tile& tile = kernel.tiles.at(name);
    const bool per_team = has_teams && !is_in_ring(kernel, name);
    const Index offset =
        start + (per_team ? Index(team_symbol(kernel)) * slot_bytes(tile) * tile.slots : 0);
    const std::string& id = context.ids.of(name);
    context.out.definition(
        id, fmt::format("const u32 {} = {};", id, print_sum(context, "shared_base()", offset)));
  }
  if (context.in_producer && has_lone_producer(kernel)) {
    context.out.braces(
        fmt::format("if ({} == 0 && elect_one())", print(context, Index(context.warp()))),
        [&] { emit_block(context, block); });
    return;
  }
  emit_block(context, block);
  const auto stores_by_tma = [](const Op& op) {
    const auto* store = std::get_if<Store>(&op);
    return store != nullptr && store->engine == Engine::tensor;
  };
  // The block must not exit while TMA stores are still reading its shared memory.
  if (any_within(block, stores_by_tma)) context.out.line("tma_store_wait_read<0>();");
}

void emit_roles(Context& context, const Roles& roles) {
  constexpr int kProducerWarps = kWarpgroupSize / kWarpSize;
  const std::optional<RegisterTrade> trade = register_trade(context.kernel);
  context.out.braces(fmt::format("if (warp_index() < {})", kProducerWarps), [&] {
    context.out.line("// The producer.");
    if (trade) context.out.line(fmt::format("registers_shrink<{}>();", trade->producer));
    context.in_producer = true;
    emit_team(context, roles.producer, 0);
    context.in_producer = false;
  });
  context.out.braces("else", [&] {
    context.out.line("// The consumers.");
    if (trade) context.out.line(fmt::format("registers_grow<{}>();", trade->consumer));
    emit_team(context, roles.consumer, kProducerWarps);
  });
}

void emit_block(Context& context, const Block& block) {
  const std::set<std::string> outer = context.locals;
  for (const Op& op : block) {
    declare_registers(context, op);
    match(
        op, [&](const Loop& loop) { emit_loop(context, loop); },
        [&](const Count& count) {
          const bool is_new = context.locals.insert(count.variable.name()).second;
          context.out.line(fmt::format("{}{} = {};", is_new ? "int " : "",
                                       context.ids.of(count.variable.name()),
                                       print(context, count.value)));
        },
        [&](const If& branch) {
          Conditions when = branch.when;
          std::erase_if(when, [](const ir::Less& test) { return ir::proves(test); });
          context.out.braces(when.empty() ? "" : fmt::format("if ({})", print(context, when)),
                             [&] { emit_block(context, branch.body); });
          if (when.empty() || branch.otherwise.empty()) return;
          context.out.braces("else", [&] { emit_block(context, branch.otherwise); });
        },
        [&](const Stage& stage) { emit_block(context, stage.body); },
        [&](const UseSlot& use) { context.slots[use.tile] = use.slot; },
        [&](const Roles& roles) { emit_roles(context, roles); },
        [&](const auto& simple) { emit(context, simple); });
  }
  context.locals = outer;
}

}  // namespace

void define(Context& context, const Symbol& symbol, const std::string& value) {
  const std::string& id = context.ids.of(symbol.name());
  context.out.definition(
      id, fmt::format("const {} {} = {};", value_name(index_type(symbol)), id, value));
}

void emit_body(Context& context) {
  if (context.kernel.specialization) {
    emit_block(context, context.kernel.body);
  } else {
    emit_team(context, context.kernel.body, 0);
  }
}

}  // namespace tw::cuda
