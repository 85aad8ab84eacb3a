// The pass pipeline_loops: software pipelining, so that copies, tensor cores and arithmetic
// overlap. schedules/tile/pipeline/steps.h explains the method.
#include <algorithm>

#include "schedules/tile/passes/passes.h"
#include "schedules/tile/pipeline/expand.h"
#include "schedules/tile/pipeline/stages.h"
#include "schedules/tile/resources/registers.h"

namespace tw::tile {
namespace {

/// A pipelined loop holds little beside its tiles, so it needs fewer than kSpareRegisters.
constexpr int kLeastSpareRegisters = 22;

/// Lets a Multiply overwrite an accumulator that has just been zeroed, and removes the zeroing.
void overwrite_zeros(Block& block) {
  for (auto op = block.begin(); op != block.end(); ++op) {
    const auto* map = std::get_if<Map>(&*op);
    if (map == nullptr || !is_zero(map->value)) continue;
    const auto next = std::find_if(
        op + 1, block.end(), [&](const Op& later) { return effects_of(later).touches(map->to); });
    if (next == block.end() || asynchronous(*next) == nullptr) continue;
    auto& multiply = std::get<Multiply>(*next);
    multiply.overwrites = multiply.into == map->to;
    if (!multiply.overwrites) continue;
    block.erase(op);
    return overwrite_zeros(block);
  }
}

/// Fuses an unrolled loop of Multiplies with an unrolled loop that is its whole body, such as those
/// over the rows and columns of a filter. The pipeline then drains once, not after each row.
void fuse_unrolled(Kernel& kernel, Op& op) {
  auto* outer = std::get_if<Loop>(&op);
  while (outer != nullptr && outer->unrolled && outer->body.size() == 1) {
    const auto* inner = std::get_if<Loop>(outer->body.data());
    if (inner == nullptr || !inner->unrolled || !any_within(op, asynchronous)) return;
    const Symbol both =
        Symbol::axis(kernel.names.fresh(inner->variable.name()), outer->end * inner->end);
    const Block lets = {Let{outer->variable, both / inner->end},
                        Let{inner->variable, both % inner->end}};
    *outer = {.variable = both,
              .end = both.extent(),
              .unrolled = true,
              .body = joined(lets, inner->body)};
  }
}

bool passes_turn(const Op& op) {
  return any_within(op, [](const Op& inner) { return is_sync(inner, Sync::Kind::pass_turn); });
}

class Pipeliner {
 public:
  /// `room` is the number of registers that pipelining may take.
  Pipeliner(Kernel& kernel, std::int64_t room) : kernel_(kernel), room_(room) {}

  /// The steps of `block`, with its inner loops pipelined.
  Steps steps_of(const Block& block, bool in_loop) {
    Steps steps;
    for (auto op = block.begin(); op != block.end(); ++op) {
      if (const auto* loop = std::get_if<Loop>(&*op)) {
        Expansion inner = pipeline(*loop, in_loop);
        // Under pingpong, the next consumer can queue its Multiplies behind those in flight.
        if (op + 1 != block.end() && passes_turn(op[1])) inner.ops.push_back(*++op);
        steps.push_back({Step::Kind::fixed, joined(inner.ops, inner.drain)});
        continue;
      }
      const auto* stage = std::get_if<Stage>(&*op);
      if (stage != nullptr && !in_loop) kernel_.tiles.at(stage->tile).slots = 1;
      add_steps(kernel_, *op, steps);
      if (is_awaited_at_once(*op) && (op + 1 == block.end() || !is_awaited_at_once(op[1], in_loop)))
        append(steps.back().ops, {Sync{Sync::Kind::commit_copies}, Sync{Sync::Kind::await_copies}});
    }
    return steps;
  }

 private:
  /// Whether `op` is a Stage that cp.async fills, and that cannot run ahead of its readers.
  [[nodiscard]] bool is_awaited_at_once(const Op& op, bool in_loop = true) const {
    const auto* stage = std::get_if<Stage>(&op);
    return stage != nullptr && std::holds_alternative<Copy>(stage->body.back()) &&
           (!in_loop || kernel_.tiles.at(stage->tile).slots == 1);
  }

  Expansion pipeline(const Loop& loop, bool in_loop) {
    Steps steps = steps_of(loop.body, true);
    if (loop.variable != kernel_.turn) stage_multiplies(kernel_, loop, room_, steps);
    const bool copies_early = stage_copies(kernel_, loop, steps);
    Expansion expansion = expand(kernel_, loop, steps);
    // When the outer loop repeats, the prologue overwrites slots that other threads may still read.
    if (copies_early && in_loop) expansion.ops.emplace_back(Sync{Sync::Kind::barrier});
    return expansion;
  }

  Kernel& kernel_;
  std::int64_t room_;
};

}  // namespace

void pipeline_loops(Kernel& kernel) {
  Block& role = kernel.specialization ? std::get<Roles>(kernel.body.front()).consumer : kernel.body;
  for_each_op(role, [&](Op& op) { fuse_unrolled(kernel, op); });
  for_each_block(role, overwrite_zeros);
  // Without warp specialization, other resident blocks hide latency, and need the registers.
  std::int64_t room = 0;
  if (kernel.specialization)
    room = register_limit(kernel) - kLeastSpareRegisters - live_registers(kernel, role);
  role = ops_of(Pipeliner(kernel, room).steps_of(role, false));
  if (kernel.teams() > 1 || std::ranges::none_of(role, passes_turn)) return;
  // The last warpgroup hands out the first turn, and the first warpgroup absorbs the final one.
  const Index group = warpgroup_of(kernel);
  const int groups = kernel.specialization->consumers;
  role.insert(role.begin(), If{{{groups - 2, group}}, {Sync{Sync::Kind::pass_turn}}});
  role.emplace_back(If{{{group, 1}}, {Sync{Sync::Kind::take_turn}}});
}

}  // namespace tw::tile
