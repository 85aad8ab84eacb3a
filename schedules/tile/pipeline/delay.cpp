#include "schedules/tile/pipeline/delay.h"

#include <algorithm>

#include "dsl/transforms/reads.h"

namespace tw::tile {
namespace {

/// Whether the steps from `tail` on may follow the next iteration's steps before `place`. The steps
/// in between must not use their rings either, which would by then be at the next slot.
bool can_delay(const Kernel& kernel, const Steps& steps, Steps::iterator place,
               Steps::iterator tail) {
  const auto is_private = [&](const std::string& name) {
    return !kernel.tiles.contains(name) || kernel.tiles.at(name).space != Space::shared;
  };
  for (auto late = tail; late != steps.end(); ++late) {
    Step shared{.effects = late->effects};
    std::erase_if(shared.effects.reads, is_private);
    std::erase_if(shared.effects.writes, is_private);
    for (auto early = steps.begin(); early != tail; ++early) {
      if (conflict(*early, early < place ? *late : shared)) return false;
    }
  }
  return true;
}

/// A step that copies one register tile to another of the same layout.
Step copy_step(Kernel& kernel, const std::string& from, const std::string& to) {
  const Tile& tile = kernel.tiles.at(to);
  Symbols dims;
  for (const int extent : tile.shape)
    dims.push_back(Symbol::axis(kernel.names.fresh("position"), extent));
  const Map map{{dims, tile.layout}, to, ir::make_cast(tile.type, read_tile(kernel, from, dims))};
  return {.ops = {map}, .effects = effects_of(map)};
}

/// The float32 value that `op` rounds into the 16-bit tile `operand`. Null if it does anything
/// else.
Expr rounded_into(const Op& op, const std::string& operand) {
  const auto* map = std::get_if<Map>(&op);
  if (map == nullptr || map->to != operand || ir::bytes_of(map->value->type) != 2) return nullptr;
  const auto* call = ir::as<ir::Apply>(map->value);
  if (call == nullptr) return nullptr;
  const bool converts = ir::kind_of(call->op) == ir::OpKind::conversion;
  if (converts) return call->args[0]->type == Type::f32 ? call->args[0] : nullptr;
  return ir::make_cast(Type::f32, map->value);
}

/// Where arithmetic writes `operand`, makes it write a float32 tile, which a new step then rounds.
/// Only the rounding has to wait for the Multiply that reads the previous iteration's operand.
void compute_aside(Kernel& kernel, const std::string& operand, Steps& steps) {
  const auto step = std::ranges::find_if(steps, [&](const Step& each) {
    return any_within(each.ops, [&](const Op& op) {
      const Expr value = rounded_into(op, operand);
      return value && ir::as<ir::Apply>(value) != nullptr;
    });
  });
  if (step == steps.end()) return;
  const Tile& packed = kernel.tiles.at(operand);
  const std::string aside =
      kernel.add_tile(operand + "_next", {.shape = packed.shape, .layout = packed.layout});
  for_each_op(step->ops, [&](Op& op) {
    auto* map = std::get_if<Map>(&op);
    if (map == nullptr || map->to != operand) return;
    const Expr value = rounded_into(op, operand);
    *map = {map->domain, aside, value ? value : ir::make_cast(Type::f32, map->value)};
  });
  step->effects = effects_of(step->ops);
  steps.insert(step + 1, copy_step(kernel, aside, operand));
}

}  // namespace

void delay_multiplies(Kernel& kernel, Steps& steps) {
  Steps moved = steps;
  postpone(last_starts(moved).begin(), moved.end(), [](const Step&) { return true; });
  const auto [tail, tail_started] = last_starts(moved);
  auto head_started = first_starts(moved).end();
  auto head_finished =
      std::ranges::find(head_started, moved.end(), head_started[-1].sums, &Step::sums) + 1;
  if (head_started == tail_started) head_started = head_finished = moved.begin();

  const Block ops = ops_of(moved);
  std::set<std::string> operands;
  for (const Step& start : last_starts(moved)) {
    const Operand& a = start.multiply().a;
    if (a.format) continue;
    // ptxas would remove a plain copy into the operand, and then serialise the Multiplies.
    if (!any_within(ops, [&](const Op& op) { return rounded_into(op, a.tile) != nullptr; })) return;
    operands.insert(a.tile);
  }
  if (!can_delay(kernel, moved, head_finished, tail)) return;
  std::for_each(tail, moved.end(), [](Step& step) { step.stage = 1; });
  // Multiplies finish in the order in which they start.
  std::rotate(head_finished, tail, moved.end());
  std::rotate(head_started, head_finished, head_finished + (tail_started - tail));
  for (const std::string& operand : operands) compute_aside(kernel, operand, moved);
  steps = moved;
}

void delay_arithmetic(Kernel& kernel, Steps& steps) {
  Steps moved = steps;
  const auto head_started = first_starts(moved).end();
  const auto tail = std::stable_partition(head_started, moved.end(), std::mem_fn(&Step::is_finish));
  std::set<std::string> results;
  for (const Step& start : first_starts(moved)) {
    for (auto step = tail; step != moved.end() && start.multiply().overwrites; ++step) {
      if (step->effects.reads.erase(start.sums) != 0) results.insert(start.sums);
    }
  }
  if (!can_delay(kernel, moved, tail, tail)) return;
  Steps copies;
  for (const std::string& sums : results) {
    const std::string copy = kernel.add_tile(sums + "_late", kernel.tiles.at(sums));
    copies.push_back(copy_step(kernel, sums, copy));
    for (auto step = tail; step != moved.end(); ++step) {
      step->effects.reads.insert(copy);
      for_each_op(step->ops, [&](Op& op) {
        change_exprs(op, [&](const Expr& value) { return ir::with_renamed(value, sums, copy); });
      });
    }
  }
  std::for_each(tail, moved.end(), [](Step& step) { step.stage = 1; });
  std::rotate(head_started, tail, moved.end());
  steps = joined(moved, copies);
}

}  // namespace tw::tile
