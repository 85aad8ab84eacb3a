#include "schedules/tile/pipeline/stages.h"

#include <algorithm>
#include <limits>
#include <span>
#include <utility>

#include "dsl/transforms/reads.h"
#include "schedules/tile/resources/registers.h"

namespace tw::tile {
namespace {

const auto kIsStart = std::mem_fn(&Step::is_start);
const auto kIsFinish = std::mem_fn(&Step::is_finish);

class Stager {
 public:
  Stager(Kernel& kernel, const Loop& loop, std::int64_t room, Steps& steps)
      : kernel_(kernel), loop_(loop), room_(room), steps_(steps) {
    for (const Step& step : steps) {
      if (step.is_start()) multiplies_.push_back(step.multiply());
      if (!step.is_start()) append(others_, step.ops);
    }
  }

  void run() {
    if (multiplies_.empty()) return;
    const bool is_straight = std::ranges::none_of(steps_, &Step::is_fixed);
    if (is_straight && finish_late()) return;
    start_early();
    const bool in_turn = is_straight && can_take_turns();
    // With one run of Multiplies, taking turns is enough to keep the tensor cores busy.
    if (is_straight && (!in_turn || last_starts(steps_) != first_starts(steps_))) delay_tail();
    postpone_finishes(steps_, [&](const Step& step) {
      return !step.is_start() && (!contains<Copy>(step.ops.front()) || afford(step.effects.writes));
    });
    if (!in_turn) return;
    const auto first = first_starts(steps_);
    first->ops.insert(first->ops.end() - 1, Sync{Sync::Kind::take_turn});
    steps_.insert(std::find_if_not(first, steps_.end(), kIsStart),
                  {.ops = {Sync{Sync::Kind::pass_turn}}, .stage = first->stage});
  }

 private:
  // The first and the last run of adjacent starts.
  static Steps::iterator first_starts(Steps& steps) {
    return std::ranges::find_if(steps, kIsStart);
  }
  static Steps::iterator last_starts(Steps& steps) {
    const auto last = std::find_if(steps.rbegin(), steps.rend(), kIsStart);
    return std::find_if_not(last, steps.rend(), kIsStart).base();
  }

  static void postpone_finishes(Steps& steps, const std::function<bool(const Step&)>& may_pass) {
    for (auto step = steps.begin(); step != steps.end(); ++step) {
      if (step->is_finish()) postpone(step, steps.end(), may_pass);
    }
  }

  /// If the loop only accumulates, finishes its Multiplies once the next iteration's have started.
  /// An operand that the loop loads into registers then needs a second tile.
  bool finish_late() {
    const Effects others = effects_of(others_);
    std::set<std::string> loaded;
    for (const Multiply& multiply : multiplies_) {
      if (others.touches(multiply.into) || is_stored(multiply)) return false;
      if (others.writes.contains(multiply.a.tile)) loaded.insert(multiply.a.tile);
    }
    Steps early;
    Steps late;
    for (const Step& step : steps_) {
      const auto is_in_use = [&](const Step& start) {
        return start.is_start() && conflict(start, step);
      };
      const bool is_late = step.is_finish() || (step.has(Sync::Kind::release) &&
                                                std::ranges::any_of(steps_, is_in_use));
      // The next iteration could not get a slot while this one holds its ring's only one.
      const auto frees_only_slot = [&](const Op& release) {
        return kernel_.rings[std::get<Sync>(release).ring].slots == 1;
      };
      if (is_late && std::ranges::any_of(step.ops, frees_only_slot)) return false;
      (is_late ? late : early).emplace_back(step).stage = is_late ? 1 : 0;
    }
    // ptxas serialises Multiplies whose operands are in flight across the end of a rolled loop.
    if (!loaded.empty() && (!loop_.unrolled || has_irregular_load() || !afford(loaded)))
      return false;
    steps_ = joined(early, late);
    return true;
  }

  /// Starts each Multiply before the earlier ones have finished, if it does not need their results.
  void start_early() {
    const auto peak = [&](const Steps& body) {
      return live_registers(kernel_, {Loop{.variable = loop_.variable, .body = ops_of(body)}});
    };
    Steps early = steps_;
    postpone_finishes(early, kIsStart);
    if (multiplies_.size() > 1 && afford(peak(early) - peak(steps_))) steps_ = early;
  }

  /// Runs the tail of the body an iteration late, behind the start of its head. The head is the
  /// Multiplies whose results the loop reads, such as Q K in attention. The tail is the Multiplies
  /// that only accumulate, such as P V, or else all that follows the head.
  void delay_tail() {
    Steps steps = steps_;
    const std::map<std::string, Tile> tiles = kernel_.tiles;
    postpone(last_starts(steps), steps.end(), [](const Step&) { return true; });
    const bool has_one_run = first_starts(steps) == last_starts(steps);
    const bool ends_in_multiplies = steps.back().is_finish();
    if (has_one_run && !ends_in_multiplies) steps = steps_;

    // The places of the tail, and of its starts and its other steps once it has moved.
    const auto place = [&](auto step) { return step - steps.begin(); };
    auto tail = place(last_starts(steps));
    auto for_starts = place(std::find_if_not(first_starts(steps), steps.end(), kIsStart));
    auto for_others = place(std::find_if_not(steps.begin() + for_starts, steps.end(), kIsFinish));
    std::set<std::string> held;
    if (has_one_run && ends_in_multiplies) for_starts = for_others = 0;
    if (has_one_run && !ends_in_multiplies) {
      held = copy_sums(steps, for_others);
      tail = std::exchange(for_others, for_starts) + std::ssize(held);
    }
    const auto at = [&](std::ptrdiff_t n) { return steps.begin() + n; };
    const auto starts = std::find_if_not(at(tail), steps.end(), kIsStart) - at(tail);
    for (const Step& start : std::span(at(tail), starts)) {
      if (start.multiply().a.format) continue;
      held.insert(start.multiply().a.tile);
      // ptxas removes a plain copy into the operand, and then serialises the Multiplies.
      if (!is_packed_anew(start.multiply().a.tile)) return;
    }
    if (!can_delay(steps, for_others, tail) || !afford(held)) {
      kernel_.tiles = tiles;
      return;
    }
    std::for_each(at(tail), steps.end(), [](Step& step) { step.stage = 1; });
    std::rotate(at(for_others), at(tail), steps.end());
    std::rotate(at(for_starts), at(for_others), at(for_others + starts));
    steps_ = steps;
    if (starts > 0) std::ranges::for_each(held, [&](auto& operand) { compute_aside(operand); });
  }

  /// Where arithmetic writes `operand`, it writes an unpacked tile instead. Only the packing then
  /// has to wait for the Multiply that reads the previous iteration's operand.
  void compute_aside(const std::string& operand) {
    const auto computes = [&](const Op& op) {
      const auto* map = std::get_if<Map>(&op);
      if (map == nullptr || map->to != operand) return false;
      return ir::as<ir::Apply>(unrounded(map->value)) != nullptr;
    };
    const auto step =
        std::ranges::find_if(steps_, [&](auto& s) { return any_within(s.ops, computes); });
    if (step == steps_.end()) return;
    Tile tile = kernel_.tiles.at(operand);
    tile.type = Type::f32;
    tile.packed = false;
    const std::string aside = kernel_.add_tile(operand + "_next", tile);
    for_each_op(step->ops, [&](Op& op) {
      auto* map = std::get_if<Map>(&op);
      if (map != nullptr && map->to == operand)
        *map = {map->domain, aside, ir::make_cast(Type::f32, unrounded(map->value))};
    });
    step->effects = effects_of(step->ops);
    steps_.insert(step + 1, copy_step(aside, operand));
  }

  static Expr unrounded(const Expr& value) {
    const ir::Apply* call = ir::as<ir::Apply>(value);
    const bool rounds = call != nullptr && ir::kind_of(call->op) == ir::OpKind::conversion &&
                        call->args[0]->type == Type::f32;
    return rounds ? call->args[0] : value;
  }

  Step copy_step(const std::string& from, const std::string& to) {
    const Tile& tile = kernel_.tiles.at(from);
    Symbols dims;
    for (const int extent : tile.shape)
      dims.push_back(Symbol::axis(kernel_.names.fresh("position"), extent));
    const Map map{{dims, tile.layout},
                  to,
                  ir::make_cast(kernel_.tiles.at(to).type, read_tile(kernel_, from, dims))};
    return {.ops = {map}, .effects = effects_of(map)};
  }

  /// Inserts at `place` a copy of each accumulator that the later steps read, and makes them read
  /// the copies. The next Multiply is then free to overwrite the accumulator. Returns the copies.
  std::set<std::string> copy_sums(Steps& steps, std::ptrdiff_t place) {
    std::set<std::string> copies;
    for (const Multiply& multiply : multiplies_) {
      const std::string& sums = multiply.into;
      if (!multiply.overwrites) continue;
      const std::string copy = kernel_.add_tile(sums + "_late", kernel_.tiles.at(sums));
      for (Step& step : std::span(steps).subspan(place + copies.size())) {
        if (step.effects.reads.erase(sums) != 0) step.effects.reads.insert(copy);
        for_each_op(step.ops, [&](Op& op) {
          change_exprs(op, [&](const Expr& value) { return ir::with_renamed(value, sums, copy); });
        });
      }
      steps.insert(steps.begin() + place, copy_step(sums, copy));
      copies.insert(copy);
    }
    return copies;
  }

  /// Whether the steps from `tail` on may follow the next iteration's steps before `place`. The
  /// steps in between must not use their rings either, which would by then be at the next slot.
  [[nodiscard]] bool can_delay(const Steps& steps, std::ptrdiff_t place,
                               std::ptrdiff_t tail) const {
    const auto is_private = [&](const std::string& name) {
      return !kernel_.tiles.contains(name) || kernel_.tiles.at(name).space != Space::shared;
    };
    for (const Step& late : std::span(steps).subspan(tail)) {
      Step shared{.effects = late.effects};
      std::erase_if(shared.effects.reads, is_private);
      std::erase_if(shared.effects.writes, is_private);
      for (std::ptrdiff_t n = 0; n < tail; ++n) {
        if (conflict(steps[n], n < place ? late : shared)) return false;
      }
    }
    return true;
  }

  /// Whether the loop rounds pairs of computed values into the 16-bit `operand`.
  [[nodiscard]] bool is_packed_anew(const std::string& operand) const {
    return ir::bytes_of(kernel_.tiles.at(operand).type) == 2 &&
           any_within(others_, [&](const Op& op) {
             const auto* map = std::get_if<Map>(&op);
             return map != nullptr && map->to == operand &&
                    ir::as<ir::Apply>(map->value) != nullptr;
           });
  }

  /// Whether a load divides a sum of its position and the loop's, as over fused taps and channels.
  /// Each of its elements then holds an address of its own in every unrolled iteration.
  [[nodiscard]] bool has_irregular_load() const {
    const ir::Substitution lets = values_at(loop_, loop_.variable);
    return any_within(others_, [&](const Op& op) {
      const auto* copy = std::get_if<Copy>(&op);
      if (copy == nullptr) return false;
      const Index offset = ir::substitute(offset_of(kernel_, copy->from), lets);
      return std::ranges::any_of(offset.terms(), [&](const ir::Term& term) {
        const Index part = ir::index_of(term);
        return ir::uses(part, loop_.variable.name()) &&
               std::ranges::any_of(copy->domain.dims,
                                   [&](auto& dim) { return ir::uses(part, dim.name()); });
      });
    });
  }

  /// Whether the loop itself writes an operand that `multiply` reads from shared memory.
  [[nodiscard]] bool is_stored(const Multiply& multiply) const {
    const std::set<std::string> written = effects_of(others_).writes;
    return written.contains(multiply.b.tile) ||
           (multiply.a.format && written.contains(multiply.a.tile));
  }

  /// Warpgroups that share a tile can start their Multiplies in turn, so that one does arithmetic
  /// while the tensor cores work for another. The barrier for a stored operand would undo that.
  [[nodiscard]] bool can_take_turns() const {
    return kernel_.specialization && kernel_.team > kWarpgroupSize &&
           std::ranges::none_of(multiplies_, [&](auto& multiply) { return is_stored(multiply); });
  }

  /// Takes `registers` out of the room that is left, if it has that many.
  bool afford(std::int64_t registers) {
    if (registers > std::max<std::int64_t>(room_, 0)) return false;
    room_ -= registers;
    return true;
  }

  bool afford(const std::set<std::string>& tiles) {
    std::int64_t registers = 0;
    for (const std::string& tile : tiles) registers += registers_of(kernel_.tiles.at(tile));
    return afford(registers);
  }

  Kernel& kernel_;
  const Loop& loop_;
  std::int64_t room_;
  Steps& steps_;
  std::vector<Multiply> multiplies_;
  Block others_;  ///< All operations but the starts.
};

}  // namespace

void stage_multiplies(Kernel& kernel, const Loop& loop, std::int64_t room, Steps& steps) {
  Stager(kernel, loop, room, steps).run();
}

bool stage_copies(const Kernel& kernel, const Loop& loop, Steps& steps) {
  Step lets, waits, loads, slots, stores;
  int ahead = std::numeric_limits<int>::max();
  Steps rest;
  for (const Step& step : steps) {
    const auto* staged = step.ops.size() == 1 ? std::get_if<Stage>(step.ops.data()) : nullptr;
    const int count = staged != nullptr ? kernel.tiles.at(staged->tile).slots : 1;
    if (count == 1) {
      const bool is_let = step.ops.size() == 1 && std::holds_alternative<Let>(step.ops.front());
      is_let ? append(lets.ops, step.ops) : rest.push_back(step);
      continue;
    }
    ahead = std::min(ahead, count - 1);
    slots.ops.emplace_back(UseSlot{staged->tile, Index(loop.variable) % count});
    Stage stage = *staged;
    if (std::holds_alternative<Store>(stage.body.back())) {
      stores.ops.push_back(stage.body.back());
      stage.body.pop_back();
    }
    if (!stage.body.empty()) loads.ops.emplace_back(std::move(stage));
  }
  if (slots.ops.empty()) return false;
  if (stores.ops.size() < slots.ops.size()) waits.ops = {Sync{Sync::Kind::await_copies, ahead - 1}};
  if (any_within(loop, asynchronous)) waits.ops.emplace_back(Sync{Sync::Kind::fence});
  waits.ops.emplace_back(Sync{Sync::Kind::barrier});
  loads.stage = stores.stage = -ahead;
  steps = joined(joined({lets, waits, loads, slots}, rest), {stores});
  return true;
}

}  // namespace tw::tile
