// The pass specialize_warps: splits a kernel into a producer warpgroup, which loads, and consumer
// warpgroups, which compute. Ring buffers in shared memory connect the two roles.
#include <algorithm>
#include <ranges>

#include "schedules/tile/ir/walk.h"
#include "schedules/tile/passes/passes.h"
#include "schedules/tile/resources/tensor_map.h"

namespace tw::tile {
namespace {

using Kind = Sync::Kind;

/// The bound on a step counter. A block would need a quarter of an hour to take this many steps.
constexpr std::int64_t kMostSteps = 1 << 30;

/// The Stages of one Block that are first read by the same operation, and so share a ring.
struct Handover {
  std::size_t first_use = 0;
  std::size_t last_use = 0;
  int ring = 0;
  /// Set if the data is the same for all tiles of a persistent block and fits in the ring, so that
  /// the ring is filled once and never released. It numbers the slots.
  std::optional<Index> stays;
  Block stages;
};

class Splitter {
 public:
  explicit Splitter(Kernel& kernel) : kernel_(kernel) {
    if (kernel.turn) varying_.push_back(*kernel.turn);
    for_each_op(kernel.body, [&](const Op& op) {
      const auto* let = std::get_if<Let>(&op);
      // A Let hides which loops it depends on, so data counts as varying even if it is not.
      if (let != nullptr && (mentions(op, varying_) || ir::is_data_dependent(let->value)))
        varying_.push_back(let->variable);
    });
  }

  Block counters;  ///< The declarations of the step counters, which both roles need.
  /// The producer's last waits. The consumers of a whole cluster release a multicast ring's slots,
  /// and a block must not exit before those arrivals have reached its shared memory.
  Block last_waits;

  /// Splits `block` into the two roles. `runs` is the number of times that `block` has run before,
  /// from which both roles compute the same ring slot. `total` is that number at the kernel's end.
  Roles split(const Block& block, const Index& runs, const Index& total) {
    const std::vector<Handover> handovers = plan(block, runs);
    for (const Handover& handover : handovers) {
      const Ring& ring = kernel_.rings[handover.ring];
      for (int slot = 0; slot < ring.slots && ring.multicast && !handover.stays; ++slot)
        last_waits.emplace_back(Sync{Kind::await_free, total + slot, handover.ring});
    }
    Roles roles;
    Index step = runs;
    if (!handovers.empty() && runs.terms().size() > 1) {
      step = Symbol::axis(kernel_.names.fresh("step"), range_of(runs).max + 1);
      roles.producer = roles.consumer = {Let{*step.symbol(), runs}};
    }
    for (std::size_t n = 0; n < block.size(); ++n) {
      for (const Handover& handover : handovers) {
        if (handover.first_use == n)
          hand_over(handover, handover.stays.value_or(step), runs, roles);
      }
      distribute(block[n], runs, total, roles);
      for (const Handover& handover : handovers) {
        if (handover.last_use == n && !handover.stays)
          roles.consumer.emplace_back(Sync{Kind::release, step, handover.ring});
      }
    }
    return roles;
  }

 private:
  /// The slot of `stage`, if all its data can stay in shared memory for the whole kernel. Loops
  /// that it does not use reread the same slots. Returns nothing if its data differs between tiles,
  /// or if the schedule gave it too few slots.
  [[nodiscard]] std::optional<Index> slot_to_stay(const Stage& stage, Index runs) const {
    if (!kernel_.turn || !uses(runs, kernel_.turn->name()) || mentions(stage, varying_)) return {};
    for (const Symbol& loop : symbols_of(runs)) {
      if (loop.is_axis() && !mentions(stage, {loop}))
        runs = ir::substitute(runs, {{loop.name(), 0}});
    }
    if (range_of(runs).max >= kernel_.tiles.at(stage.tile).slots) return {};
    return runs;
  }

  std::vector<Handover> plan(const Block& block, const Index& runs) {
    std::vector<Handover> handovers;
    for (const Op& op : block) {
      const auto* stage = std::get_if<Stage>(&op);
      if (stage == nullptr) continue;
      std::vector<std::size_t> uses;
      for (std::size_t n = 0; n < block.size(); ++n) {
        if (effects_of(block[n]).reads.contains(stage->tile)) uses.push_back(n);
      }
      if (uses.empty()) continue;
      // The codes, their scales and the other factor share a ring, which saves two waits a step.
      uses.insert(uses.begin(), start_of_unpacking(block, uses.front()).value_or(uses.front()));
      const std::optional<Index> staying = slot_to_stay(*stage, runs);
      int& slots = kernel_.tiles.at(stage->tile).slots;
      if (staying) slots = static_cast<int>(range_of(*staying).max + 1);
      // A vector is not worth the waits of a ring of its own.
      const bool rides_along = slots > 1 && kernel_.tiles.at(stage->tile).shape.size() == 1;
      auto same = std::ranges::find_if(handovers, [&](const Handover& other) {
        return (other.first_use == uses.front() ||
                (rides_along && other.first_use < uses.front())) &&
               other.stays == staying && kernel_.rings[other.ring].slots == slots;
      });
      if (same == handovers.end()) {
        same = handovers.insert(same,
                                {uses.front(), 0, static_cast<int>(kernel_.rings.size()), staying});
        kernel_.rings.push_back({.slots = slots});
        if (staying) staying_.insert(same->ring);
      }
      same->last_use = std::max(same->last_use, uses.back());
      same->stages.push_back(op);
      add_to_ring(*stage, kernel_.rings[same->ring]);
    }
    return handovers;
  }

  void add_to_ring(const Stage& stage, Ring& ring) const {
    ring.tiles.push_back(stage.tile);
    const auto* copy = std::get_if<Copy>(&stage.body.back());
    if (copy == nullptr) {
      ring.has_stores = true;
    } else if (copy->engine == Engine::async) {
      ring.has_async = true;
    } else {
      const Tile& tile = kernel_.tiles.at(stage.tile);
      ring.tensor_bytes += count(tile.layout->offset) * ir::bytes_of(tile.type);
      ring.multicast = ring.multicast || plan_tensor_load(kernel_, *copy)->multicast;
    }
  }

  void hand_over(const Handover& handover, const Index& step, const Index& runs,
                 Roles& roles) const {
    const Ring& ring = kernel_.rings[handover.ring];
    Block slots;
    for (const std::string& tile : ring.tiles) slots.emplace_back(UseSlot{tile, step % ring.slots});
    Block fill = joined({Sync{Kind::acquire, step, handover.ring}}, joined(slots, handover.stages));
    fill.emplace_back(Sync{Kind::publish, step, handover.ring});
    Conditions is_first;
    for (const Symbol& loop : symbols_of(runs - step)) {
      if (loop.is_axis()) is_first.push_back({loop, 1});
    }
    append(roles.producer, handover.stays ? Block{If{is_first, fill}} : fill);
    roles.consumer.emplace_back(Sync{Kind::await_slot, step, handover.ring});
    append(roles.consumer, slots);
  }

  void distribute(const Op& op, const Index& step, const Index& total, Roles& roles) {
    if (std::holds_alternative<Stage>(op)) return;
    if (std::holds_alternative<Let>(op)) roles.producer.push_back(op);
    const auto* loop = std::get_if<Loop>(&op);
    if (loop == nullptr) {
      roles.consumer.push_back(op);
      return;
    }
    // If the trip count varies, ring positions cannot be computed from loop variables, so a counter
    // tracks them.
    std::optional<Symbol> counter;
    if (loop->variable != kernel_.turn && loop->end != loop->variable.extent() &&
        contains<Stage>(op)) {
      counter = Symbol::axis(kernel_.names.fresh("steps"), kMostSteps);
      counters.emplace_back(Count{*counter, 0});
    }
    Roles inner = split(
        loop->body, (counter ? Index(*counter) : step * loop->variable.extent()) + loop->variable,
        counter ? Index(*counter) : total * loop->end);
    Loop copy = *loop;
    if (contains<Stage>(op)) {
      copy.body = std::move(inner.producer);
      roles.producer.emplace_back(copy);
    }
    copy.body = std::move(inner.consumer);
    if (loop->variable == kernel_.turn && kernel_.teams() > 1) take_turns(copy);
    roles.consumer.emplace_back(std::move(copy));
    if (!counter) return;
    for (Block* role : {&roles.producer, &roles.consumer}) {
      role->emplace_back(Count{*counter, Index(*counter) + loop->end});
    }
  }

  /// Pingpong: gives the consumers alternate tiles, and orders them. An mbarrier's parity tells
  /// only adjacent phases apart, so a consumer must not wait on a ring until the previous consumer
  /// has received all of its own slots. A ring that is filled only once needs no such order.
  void take_turns(Loop& loop) const {
    loop.begin = team_symbol(kernel_);
    loop.step = kernel_.teams();
    const auto waits = [&](const Op& op) {
      return any_within(op, [&](const Op& inner) {
        return is_sync(inner, Kind::await_slot) && !staying_.contains(std::get<Sync>(inner).ring);
      });
    };
    const auto last = std::ranges::find_if(std::views::reverse(loop.body), waits);
    if (last == loop.body.rend()) return;
    const Index turn = loop.variable;
    loop.body.insert(last.base(), If{{{turn + 1, loop.end}}, {Sync{Kind::pass_turn}}});
    loop.body.insert(std::ranges::find_if(loop.body, waits),
                     If{{{0, turn}}, {Sync{Kind::take_turn}}});
  }

  Kernel& kernel_;
  Symbols varying_;        ///< The symbols that change from one output tile to the next.
  std::set<int> staying_;  ///< The rings that are filled only once.
};

}  // namespace

void specialize_warps(Kernel& kernel) {
  if (!kernel.specialization) return;
  Splitter splitter(kernel);
  Roles roles = splitter.split(kernel.body, 0, 1);
  append(roles.producer, splitter.last_waits);
  const Block producer = roles.producer;
  for_each_block(roles.producer, [&](Block& block) {
    std::erase_if(block, [&](const Op& op) {
      const auto* let = std::get_if<Let>(&op);
      return let != nullptr && !let->over.empty() && std::ranges::none_of(producer, [&](auto& it) {
               return mentions(it, {let->variable});
             });
    });
  });
  kernel.body = {
      Roles{joined(splitter.counters, roles.producer), joined(splitter.counters, roles.consumer)}};
}

}  // namespace tw::tile
