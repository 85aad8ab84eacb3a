// The checks of synchronisation. Each follows the operations in the order in which they may run.
#include <algorithm>
#include <utility>

#include "schedules/tile/resources/early_loads.h"
#include "schedules/tile/resources/shared_memory.h"
#include "schedules/tile/verify/checks.h"

namespace tw::tile::checks {
namespace {

using Kind = Sync::Kind;

/// What may have happened to a tile, and has not been ordered by a wait or a barrier since.
enum class Event : std::uint8_t { read, written, in_flight };
using Unordered = std::set<std::pair<Event, std::string>>;

/// Calls `step` on each simple operation, with the set of what any path to it may have left.
template <class State, class Transfer>
void follow_paths(const Block& block, State& state, const Transfer& step) {
  for (const Op& op : block) {
    const std::vector<const Block*> bodies = blocks_in(op);
    if (bodies.empty()) {
      step(op, state);
      continue;
    }
    const auto* branch = std::get_if<If>(&op);
    const bool is_loop = std::holds_alternative<Loop>(op);
    const bool may_skip =
        is_loop || (branch != nullptr && !branch->when.empty() && bodies.size() == 1);
    State after = may_skip ? state : State{};
    for (const Block* body : bodies) {
      State inner = state;
      follow_paths(*body, inner, step);
      if (is_loop) follow_paths(*body, inner, step);  // With what the iteration before has left.
      after.merge(inner);
    }
    state = std::move(after);
  }
}

void forget(Unordered& state, Event event) {
  std::erase_if(state, [&](const auto& entry) { return entry.first == event; });
}

/// The ring that holds `tile`, or -1.
int ring_of(const Kernel& kernel, const std::string& tile) {
  for (int ring = 0; ring < std::ssize(kernel.rings); ++ring) {
    if (std::ranges::count(kernel.rings[ring].tiles, tile) != 0) return ring;
  }
  return -1;
}

/// The Sync of `op`, if it is one of `kinds`, which are all about a ring.
const Sync* ring_sync(const Kernel& kernel, const Op& op, std::initializer_list<Kind> kinds) {
  const auto* sync = std::get_if<Sync>(&op);
  if (sync == nullptr || std::ranges::count(kinds, sync->kind) == 0) return nullptr;
  require(sync->ring >= 0 && sync->ring < std::ssize(kernel.rings), op, "there is no such ring");
  return sync;
}

/// Gives the rings that the producer acquires at more steps than they have slots.
std::set<int> check_producer(const Kernel& kernel, const Block& producer) {
  std::set<int> refilled;
  int filling = -1;
  for_each_op(producer, [&](const Op& op) {
    require(!std::holds_alternative<Multiply>(op) &&
                ring_sync(kernel, op, {Kind::await_slot, Kind::release}) == nullptr,
            op, "the producer does a consumer's work");
    if (const Sync* acquire = ring_sync(kernel, op, {Kind::acquire})) {
      require(filling < 0, op, "ring {} has not been published", filling);
      filling = acquire->ring;
      if (range_of(acquire->value).max >= kernel.rings[filling].slots) refilled.insert(filling);
    } else if (const Sync* publish = ring_sync(kernel, op, {Kind::publish})) {
      require(std::exchange(filling, -1) == publish->ring, op, "the ring has not been acquired");
    } else if (const auto* stage = std::get_if<Stage>(&op)) {
      require(filling >= 0 && filling == ring_of(kernel, stage->tile), op,
              "the ring of {} has not been acquired", stage->tile);
    }
  });
  if (filling >= 0) throw Flaw(fmt::format("ring {} has not been published", filling));
  return refilled;
}

/// Gives the rings that the consumers release.
std::set<int> check_consumers(const Kernel& kernel, const Block& consumer) {
  std::set<int> awaited;
  std::set<int> released;
  for_each_op(consumer, [&](const Op& op) {
    require(!std::holds_alternative<Stage>(op) &&
                ring_sync(kernel, op, {Kind::acquire, Kind::publish, Kind::await_free}) == nullptr,
            op, "a consumer does the producer's work");
    if (const Sync* wait = ring_sync(kernel, op, {Kind::await_slot})) awaited.insert(wait->ring);
    if (const Sync* release = ring_sync(kernel, op, {Kind::release})) {
      require(awaited.contains(release->ring), op, "the ring has not been waited for");
      released.insert(release->ring);
    }
    if (!blocks_in(op).empty()) return;
    for (const std::string& name : effects_of(op).reads) {
      const int ring = ring_of(kernel, name);
      require(ring < 0 || awaited.contains(ring), op, "the ring of {} has not been waited for",
              name);
    }
  });
  return released;
}

/// Checks that no operand in registers is overwritten while its Multiply may still read it.
void check_register_operands(const Kernel& kernel) {
  // Each operand of a Multiply in flight, with the number of Multiplies that have started since.
  using Operands = std::set<std::pair<std::int64_t, std::string>>;
  Operands state;
  follow_paths(kernel.body, state, [](const Op& op, Operands& in_flight) {
    if (const Multiply* multiply = asynchronous(op)) {
      for (const auto& [later, tile] : std::exchange(in_flight, {}))
        in_flight.emplace(later + 1, tile);
      if (!multiply->a.format) in_flight.emplace(0, multiply->a.tile);
    } else if (is_sync(op, Kind::await_products)) {
      in_flight.erase(in_flight.lower_bound({std::get<Sync>(op).value.offset(), ""}),
                      in_flight.end());
    }
    for (const auto& [later, tile] : in_flight) {
      require(!effects_of(op).writes.contains(tile), op, "a Multiply may still read {}", tile);
    }
  });
}

void check_first_access(const Kernel& kernel, const Block& role) {
  bool has_waited = false;
  for_each_op(role, [&](const Op& op) {
    has_waited = has_waited || is_sync(op, Kind::await_previous);
    if (has_waited || !blocks_in(op).empty()) return;
    const Effects effects = effects_of(op);
    for (const auto& [name, buffer] : kernel.buffers) {
      require(!effects.touches(name) || is_constant_during_call(kernel, name), op,
              "{} is touched before the previous kernel has ended", name);
    }
  });
}

}  // namespace

void roles(const Kernel& kernel) {
  if (!kernel.specialization) return;
  const auto* both = kernel.body.size() == 1 ? std::get_if<Roles>(&kernel.body.front()) : nullptr;
  if (both == nullptr) throw Flaw("some operations belong to neither the producer nor a consumer");
  const std::set<int> refilled = check_producer(kernel, both->producer);
  const std::set<int> released = check_consumers(kernel, both->consumer);
  for (const int ring : refilled) {
    if (!released.contains(ring)) throw Flaw(fmt::format("ring {} is never released", ring));
  }
}

void products_awaited(const Kernel& kernel) {
  Unordered state;
  follow_paths(kernel.body, state, [](const Op& op, Unordered& unordered) {
    if (const auto* multiply = std::get_if<Multiply>(&op)) {
      if (multiply->shape.instruction->asynchronous) {
        unordered.emplace(Event::in_flight, multiply->into);
      }
    } else if (is_sync(op, Kind::await_products)) {
      for (const std::string& sums : std::get<Sync>(op).tiles) {
        unordered.erase({Event::in_flight, sums});
      }
    } else if (!unordered.empty()) {
      const Effects effects = effects_of(op);
      for (const auto& [event, sums] : unordered) {
        require(!effects.touches(sums), op, "the Multiply into {} has not been waited for", sums);
      }
    }
  });
  check_register_operands(kernel);
}

void barriers(const Kernel& kernel) {
  const auto needs_barriers = [&](const std::string& name) {
    const auto tile = kernel.tiles.find(name);
    return tile != kernel.tiles.end() && tile->second.space == Space::shared &&
           tile->second.slots == 1 && !is_in_ring(kernel, name);
  };
  Unordered state;
  follow_paths(kernel.body, state, [&](const Op& op, Unordered& unordered) {
    const bool is_barrier = is_sync(op, Kind::barrier) || is_sync(op, Kind::cluster_barrier);
    if (is_barrier) forget(unordered, Event::written);
    if (is_barrier || is_sync(op, Kind::cluster_meeting)) forget(unordered, Event::read);
    if (is_sync(op, Kind::await_copies)) {
      // A thread waits only for its own copies, so other threads still need a barrier to see them.
      for (const auto& [event, name] : Unordered(unordered)) {
        if (event == Event::in_flight) unordered.emplace(Event::written, name);
      }
      forget(unordered, Event::in_flight);
    }
    const Effects effects = effects_of(op);
    for (const std::string& name : effects.reads) {
      if (!needs_barriers(name)) continue;
      require(!unordered.contains({Event::in_flight, name}), op,
              "the copy into {} has not been waited for", name);
      require(!unordered.contains({Event::written, name}), op,
              "no barrier separates this read of {} from a write", name);
      unordered.emplace(Event::read, name);
    }
    for (const std::string& name : effects.writes) {
      if (!needs_barriers(name)) continue;
      require(!unordered.contains({Event::read, name}), op,
              "no barrier separates this write to {} from a read", name);
      unordered.emplace(std::holds_alternative<Copy>(op) ? Event::in_flight : Event::written, name);
    }
  });
}

void previous_kernel_awaited(const Kernel& kernel) {
  if (!kernel.target.gpu.has_dependent_launch) return;
  if (!kernel.specialization) return check_first_access(kernel, kernel.body);
  for (const Block* role : blocks_in(kernel.body.front())) check_first_access(kernel, *role);
}

}  // namespace tw::tile::checks
