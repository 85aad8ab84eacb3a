#include "schedules/tile/pipeline/stages.h"

#include <algorithm>
#include <limits>

#include "schedules/tile/pipeline/delay.h"
#include "schedules/tile/resources/registers.h"

namespace tw::tile {
namespace {

bool is_load(const Step& step) { return any_within(step.ops, contains<Copy>); }

/// Whether a load in `loop` divides a sum of its position and the loop's, as over fused taps and
/// channels. Once unrolled, each element of each iteration holds its address in a register.
bool has_irregular_load(const Kernel& kernel, const Loop& loop) {
  const ir::Substitution lets = values_at(loop, loop.variable);
  return any_within(loop.body, [&](const Op& op) {
    const auto* copy = std::get_if<Copy>(&op);
    if (copy == nullptr) return false;
    const Index offset = ir::substitute(offset_of(kernel, copy->from), lets);
    return std::ranges::any_of(offset.terms(), [&](const ir::Term& term) {
      const auto is_used = [&](auto& symbol) { return ir::uses(index_of(term), symbol.name()); };
      return is_used(loop.variable) && std::ranges::any_of(copy->domain.dims, is_used);
    });
  });
}

class Stager {
 public:
  Stager(Kernel& kernel, const Loop& loop, std::int64_t room, Steps& steps)
      : kernel_(kernel), loop_(loop), room_(std::max<std::int64_t>(room, 0)), steps_(steps) {
    Block others;
    for (const Step& step : steps) {
      step.is_start() ? multiplies_.push_back(step.multiply()) : append(others, step.ops);
    }
    others_ = effects_of(others);
    is_straight_ = std::ranges::none_of(steps, &Step::is_fixed);
    stores_operand_ = std::ranges::any_of(multiplies_, [&](const Multiply& multiply) {
      return others_.writes.contains(multiply.b.tile) ||
             (multiply.a.format && others_.writes.contains(multiply.a.tile));
    });
  }

  void run() {
    if (multiplies_.empty() || finish_late()) return;
    const std::int64_t most = peak() + room_;
    for (const auto improve :
         {&Stager::start_early, &Stager::delay, &Stager::load_early, &Stager::postpone_finishes}) {
      const Steps before = steps_;
      const std::map<std::string, Tile> tiles = kernel_.tiles;
      (this->*improve)();
      if (peak() <= most) continue;
      steps_ = before;
      kernel_.tiles = tiles;
    }
    if (!takes_turns()) return;
    const auto [first, end] = first_starts(steps_);
    first->ops.insert(first->ops.end() - 1, Sync{Sync::Kind::take_turn});
    steps_.insert(end, {.ops = {Sync{Sync::Kind::pass_turn}}, .stage = first->stage});
  }

 private:
  /// Warpgroups that share a tile can start their Multiplies in turn, so that one does arithmetic
  /// while the tensor cores work for another. An inner loop, or the barrier for an operand that
  /// they store themselves, would bring them back into step. Few columns of activations do not
  /// keep the tensor cores busy, so turns at those would only add their latencies up.
  [[nodiscard]] bool takes_turns() const {
    const auto is_brief = [](const Multiply& multiply) {
      return multiply.is_quantised && multiply.shape.unit_columns < 64;
    };
    return kernel_.specialization && kernel_.team > kWarpgroupSize && is_straight_ &&
           !stores_operand_ && std::ranges::none_of(multiplies_, is_brief);
  }

  /// If the loop only accumulates, finishes its Multiplies once the next iteration's have started.
  /// An operand that the loop loads into registers then needs a second tile.
  bool finish_late() {
    if (!is_straight_ || stores_operand_) return false;
    std::int64_t loaded = 0;  // In registers.
    for (const Multiply& multiply : multiplies_) {
      if (others_.touches(multiply.into)) return false;
      if (others_.writes.contains(multiply.a.tile))
        loaded += registers_of(kernel_.tiles.at(multiply.a.tile));
    }
    Steps early;
    Steps late;
    for (const Step& step : steps_) {
      const auto uses_slot = [&](auto& start) { return start.is_start() && conflict(start, step); };
      const bool is_late = step.is_finish() || (step.has(Sync::Kind::release) &&
                                                std::ranges::any_of(steps_, uses_slot));
      // The next iteration could not get a slot while this one holds its ring's only one.
      const auto frees_only_slot = [&](const Op& release) {
        return kernel_.rings[std::get<Sync>(release).ring].slots == 1;
      };
      if (is_late && std::ranges::any_of(step.ops, frees_only_slot)) return false;
      (is_late ? late : early).emplace_back(step).stage = is_late ? 1 : 0;
    }
    // Warpgroups that take turns already load while another multiplies, with no need to unroll.
    const bool gains = loop_.unrolled ? !has_irregular_load(kernel_, loop_) : !takes_turns();
    if (loaded > room_ || (loaded > 0 && !gains)) return false;
    steps_ = joined(early, late);
    return true;
  }

  /// Starts each Multiply before the earlier ones have finished, if it does not need their results.
  void start_early() {
    for (auto step = steps_.begin(); step != steps_.end(); ++step) {
      if (step->is_finish()) postpone(step, steps_.end(), &Step::is_start);
    }
  }

  void delay() {
    // If all Multiplies start together, taking turns is enough to keep the tensor cores busy.
    const bool together = first_starts(steps_).end() == last_starts(steps_).end();
    if (!is_straight_ || (together && takes_turns())) return;
    const bool has_results = std::ranges::any_of(multiplies_, &Multiply::overwrites);
    (together && has_results ? delay_arithmetic : delay_multiplies)(kernel_, steps_);
  }

  /// Moves loads in front of the first Multiplies, which then hide their latency.
  void load_early() {
    postpone(first_starts(steps_).begin(), steps_.end(),
             [](const Step& step) { return step.stage == 0 && is_load(step); });
  }

  /// Lets arithmetic that does not need a Multiply run before the wait for it. A load does not pass
  /// the Multiply whose result it joins, since it would then hold its registers during the wait.
  void postpone_finishes() {
    for (auto step = steps_.begin(); step != steps_.end(); ++step) {
      if (!step->is_finish()) continue;
      postpone(step, steps_.end(), [is_late = step->stage == 1](const Step& next) {
        return !next.is_start() && (is_late || !is_load(next));
      });
    }
  }

  /// The most registers that the loop's tiles take at once, with the steps in their present order.
  [[nodiscard]] std::int64_t peak() const {
    return live_registers(kernel_, {Loop{.variable = loop_.variable, .body = ops_of(steps_)}});
  }

  Kernel& kernel_;
  const Loop& loop_;
  std::int64_t room_;
  Steps& steps_;
  std::vector<Multiply> multiplies_;
  Effects others_;               ///< The effects of all steps but the starts.
  bool is_straight_ = false;     ///< No step is fixed.
  bool stores_operand_ = false;  ///< The loop writes an operand in shared memory.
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
