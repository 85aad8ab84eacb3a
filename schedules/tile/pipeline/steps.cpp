#include "schedules/tile/pipeline/steps.h"

#include <algorithm>

namespace tw::tile {
namespace {

void absorb(Step& into, const Step& more) {
  append(into.ops, more.ops);
  into.effects.reads.insert(more.effects.reads.begin(), more.effects.reads.end());
  into.effects.writes.insert(more.effects.writes.begin(), more.effects.writes.end());
}

/// Whether two steps must stay in order. Multiplies finish in the order in which they start, and
/// the producer fills rings in the order in which the consumers wait for them.
bool keep_order(const Step& a, const Step& b) {
  const auto queues = [](auto& step) {
    return step.is_start() || step.has(Sync::Kind::await_slot);
  };
  return a.is_fixed() || b.is_fixed() || (a.is_finish() && b.is_finish()) ||
         (queues(a) && queues(b)) || conflict(a, b);
}

}  // namespace

bool Step::has(Sync::Kind sync) const {
  return std::ranges::any_of(ops, [&](const Op& op) { return is_sync(op, sync); });
}

void add_steps(const Kernel& kernel, const Op& op, Steps& steps) {
  Step step{.ops = {op}, .effects = effects_of(op)};
  const bool releases = step.has(Sync::Kind::release);
  if (releases || step.has(Sync::Kind::await_slot)) {
    const Ring& ring = kernel.rings[std::get<Sync>(op).ring];
    step.effects.writes.insert(ring.tiles.begin(), ring.tiles.end());
  } else if (contains<Sync>(op) || contains<Stage>(op) || contains<Count>(op)) {
    step.kind = Step::Kind::fixed;
  }
  if (std::holds_alternative<UseSlot>(op) || (releases && steps.back().is_finish()))
    return absorb(steps.back(), step);
  const Multiply* multiply = asynchronous(op);
  if (multiply == nullptr) return steps.push_back(std::move(step));

  const Step finish{Step::Kind::finish, {}, step.effects, multiply->into};
  while (!steps.empty() && !steps.back().is_fixed() && steps.back().has(Sync::Kind::await_slot)) {
    absorb(steps.back(), step);
    step = std::move(steps.back());
    steps.pop_back();
  }
  append(steps, {{Step::Kind::start, step.ops, step.effects, multiply->into}, finish});
}

std::ranges::subrange<Steps::iterator> first_starts(Steps& steps) {
  const auto first = std::ranges::find_if(steps, &Step::is_start);
  return {first, std::ranges::find_if_not(first, steps.end(), &Step::is_start)};
}

std::ranges::subrange<Steps::iterator> last_starts(Steps& steps) {
  const auto last = std::ranges::find_if(steps.rbegin(), steps.rend(), &Step::is_start);
  return {std::ranges::find_if_not(last, steps.rend(), &Step::is_start).base(), last.base()};
}

bool conflict(const Step& a, const Step& b) {
  const auto disturbs = [](const Effects& one, const Effects& other) {
    return std::ranges::any_of(one.writes, [&](auto& name) { return other.touches(name); });
  };
  return disturbs(a.effects, b.effects) || disturbs(b.effects, a.effects);
}

void postpone(Steps::iterator step, Steps::iterator end,
              const std::function<bool(const Step&)>& may_pass) {
  for (auto next = step + 1; next != end; ++next) {
    const auto holds_back = [&](const Step& earlier) { return keep_order(earlier, *next); };
    if (std::none_of(step, next, holds_back) && may_pass(*next))
      std::rotate(step++, next, next + 1);
  }
}

Block ops_of(const Steps& steps, std::vector<std::string> in_flight) {
  Block ops;
  for (const Step& step : steps) {
    if (step.is_start()) in_flight.push_back(step.sums);
    const auto oldest = std::ranges::find(in_flight, step.sums);
    if (step.is_finish() && oldest != in_flight.end()) {
      // Two waits in a row become one.
      if (ops.empty() || !is_sync(ops.back(), Sync::Kind::await_products))
        ops.emplace_back(Sync{Sync::Kind::await_products});
      Sync& wait = std::get<Sync>(ops.back());
      append(wait.tiles, {in_flight.begin(), oldest + 1});
      in_flight.erase(in_flight.begin(), oldest + 1);
      wait.value = std::ssize(in_flight);
      std::erase_if(wait.tiles,
                    [&](auto& sums) { return std::ranges::count(in_flight, sums) > 0; });
    }
    append(ops, step.ops);
  }
  return ops;
}

}  // namespace tw::tile
