// The pass place_barriers: adds the barriers and fences that order accesses to shared tiles.
#include <algorithm>
#include <utility>

#include "schedules/tile/ir/walk.h"
#include "schedules/tile/passes/passes.h"
#include "schedules/tile/resources/shared_memory.h"

namespace tw::tile {
namespace {

using Kind = Sync::Kind;
using Tiles = std::set<std::string>;

bool overlap(const Tiles& a, const Tiles& b) {
  return std::ranges::any_of(a, [&](const std::string& name) { return b.contains(name); });
}

void include(Effects& into, const Effects& more) {
  into.reads.insert(more.reads.begin(), more.reads.end());
  into.writes.insert(more.writes.begin(), more.writes.end());
}

class Placer {
 public:
  explicit Placer(const Kernel& kernel)
      : kernel_(kernel), offsets_(allocate_shared_memory(kernel).tiles) {
    for_each_op(kernel.body, [&](const Op& op) {
      if (const Multiply* multiply = asynchronous(op)) {
        read_by_tensor_cores_.insert({multiply->a.tile, multiply->b.tile});
      }
    });
  }

  /// Inserts barriers into `block`. `pending` holds the shared accesses since the last barrier: on
  /// entry those before the block, and on return those at its end.
  void place(Block& block, Effects& pending) {
    Block placed;
    for (Op& op : block) {
      if (blocks_in(op).empty()) {
        step(op, pending, placed);
      } else {
        descend(op, pending, placed);
      }
      placed.push_back(std::move(op));
    }
    block = std::move(placed);
  }

 private:
  [[nodiscard]] Effects shared_effects(const Op& op) const {
    Effects effects = effects_of(op);
    const auto is_safe = [&](const std::string& name) {
      const auto tile = kernel_.tiles.find(name);
      return tile == kernel_.tiles.end() || tile->second.space != Space::shared ||
             tile->second.slots > 1 || is_in_ring(kernel_, name);
    };
    std::erase_if(effects.reads, is_safe);
    std::erase_if(effects.writes, is_safe);
    return effects;
  }

  /// Whether one of `writes` goes to memory that another tile, one of `earlier`, had before it.
  [[nodiscard]] bool takes_memory_of(const Tiles& writes, const Tiles& earlier) const {
    const auto starts_in = [&](const std::string& a, const std::string& b) {
      const std::int64_t distance = offsets_.at(a) - offsets_.at(b);
      return a != b && distance >= 0 && distance < slot_bytes(kernel_.tiles.at(b));
    };
    return std::ranges::any_of(writes, [&](const std::string& a) {
      return std::ranges::any_of(earlier,
                                 [&](auto& b) { return starts_in(a, b) || starts_in(b, a); });
    });
  }

  void end_phase(Effects& pending, Block& placed) const {
    const bool fenced = !placed.empty() && is_sync(placed.back(), Kind::fence);
    if (!fenced && overlap(pending.writes, read_by_tensor_cores_))
      placed.emplace_back(Sync{Kind::fence});
    pending = {};
  }

  /// The barrier goes before a take_turn. A warpgroup that waited at the barrier while it held the
  /// turn would deadlock with those that wait for the turn.
  void add_barrier(Effects& pending, Block& placed) const {
    const auto last = std::ranges::find_if(placed.rbegin(), placed.rend(), [](const Op& op) {
      return is_sync(op, Kind::take_turn) || is_sync(op, Kind::pass_turn);
    });
    const bool holds_turn = last != placed.rend() && is_sync(*last, Kind::take_turn);
    const auto place = holds_turn ? last.base() - 1 : placed.end();
    const Block in_turn(place, placed.end());
    placed.erase(place, placed.end());
    end_phase(pending, placed);
    placed.emplace_back(Sync{Kind::barrier});
    append(placed, in_turn);
  }

  void step(const Op& op, Effects& pending, Block& placed) {
    if (is_sync(op, Kind::barrier) || is_sync(op, Kind::cluster_barrier))
      end_phase(pending, placed);
    if (is_sync(op, Kind::cluster_meeting)) pending.reads.clear();
    // An asynchronous copy may write at any time until it is waited for.
    if (is_sync(op, Kind::await_copies)) pending.writes.merge(std::exchange(in_flight_, {}));
    // An asynchronous Multiply may read at any time until it is waited for.
    if (is_sync(op, Kind::await_products)) {
      pending.reads.insert(being_multiplied_.begin(), being_multiplied_.end());
      if (std::get<Sync>(op).value == 0) being_multiplied_.clear();
    }
    const Effects effects = shared_effects(op);
    if (asynchronous(op) != nullptr)
      being_multiplied_.insert(effects.reads.begin(), effects.reads.end());
    if (overlap(effects.reads, pending.writes) || overlap(effects.writes, pending.reads) ||
        takes_memory_of(effects.writes, pending.reads)) {
      add_barrier(pending, placed);
    }
    include(pending, effects);
    const auto* copy = std::get_if<Copy>(&op);
    if (copy != nullptr && copy->engine == Engine::async) {
      in_flight_.insert(effects.writes.begin(), effects.writes.end());
    }
  }

  void descend(Op& op, Effects& pending, Block& placed) {
    const bool is_loop = std::holds_alternative<Loop>(op);
    // What was written before a loop needs one barrier, not one in each iteration.
    if (is_loop && overlap(shared_effects(op).reads, pending.writes)) add_barrier(pending, placed);
    const Effects before = pending;
    for (Block* body : blocks_in(op)) {
      Effects inner = before;
      place(*body, inner);
      // A second time, for hazards between one iteration and the next.
      if (is_loop) place(*body, inner);
      // A Stage always runs, so only the accesses that are pending at its end remain. A loop or a
      // branch may be skipped together with its barriers, so the earlier accesses stay pending too.
      if (std::holds_alternative<Stage>(op)) pending = {};
      include(pending, inner);
    }
  }

  const Kernel& kernel_;
  std::map<std::string, std::int64_t> offsets_;
  Tiles read_by_tensor_cores_;
  Tiles in_flight_;
  Tiles being_multiplied_;
};

}  // namespace

void place_barriers(Kernel& kernel) {
  Effects pending;
  Placer(kernel).place(kernel.body, pending);
}

}  // namespace tw::tile
