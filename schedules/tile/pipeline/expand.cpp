#include "schedules/tile/pipeline/expand.h"

#include <algorithm>

namespace tw::tile {
namespace {

Steps at_stage(Steps steps, int stage) {
  std::erase_if(steps, [&](const Step& step) { return step.stage != stage; });
  return steps;
}

/// `ops` as they run in the iteration `when` of `loop`, with no use of its variable or its Lets.
Block in_iteration(const Loop& loop, const Index& when, Block ops) {
  std::erase_if(ops, [](const Op& op) { return std::holds_alternative<Let>(op); });
  const ir::Substitution values = values_at(loop, when);
  for (Op& op : ops) substitute(op, values);
  return ops;
}

/// Expands copies that run `ahead` iterations early:
///   for k < ahead: if k < n: copy(k)
///   for k < n: if k + ahead < n: copy(k + ahead); ...
Block with_early_copies(Kernel& kernel, Loop loop, Steps steps, int ahead) {
  Block names = ops_of(at_stage(steps, 0));
  std::erase_if(names, [](const Op& op) {
    return !std::holds_alternative<Let>(op) && !std::holds_alternative<UseSlot>(op);
  });
  const auto copies_for = [&](const Index& when, const Block& copies) {
    Block ops = {If{{}, joined(names, copies)}};
    substitute(ops.front(), {{loop.variable.name(), when}});
    std::get<If>(ops.front()).when = {{when, loop.end}};
    // Each iteration commits a group, even an empty one, so that await_copies can count groups.
    const auto is_async = [](const Op& op) {
      return std::holds_alternative<Copy>(op) && std::get<Copy>(op).engine == Engine::async;
    };
    if (any_within(copies, is_async)) ops.emplace_back(Sync{Sync::Kind::commit_copies});
    return ops;
  };
  const Symbol early = Symbol::axis(kernel.names.fresh(loop.variable.name() + "_first"), ahead);
  const Loop prologue{.variable = early,
                      .end = ahead,
                      .unrolled = true,
                      .body = copies_for(early, ops_of(at_stage(steps, -ahead)))};
  for (Step& step : steps) {
    if (step.stage < 0 && !step.ops.empty()) step.ops = copies_for(loop.variable + ahead, step.ops);
  }
  loop.body = ops_of(steps);
  return {prologue, loop};
}

/// Expands work that runs an iteration late, by peeling the first iteration:
///   if 0 < n: early(0); for 0 < k < n: early(k), late(k - 1); late(n - 1)
Block with_late_work(Loop loop, Steps steps) {
  Op prologue = If{{}, ops_of(at_stage(steps, 0))};
  substitute(prologue, {{loop.variable.name(), 0}});
  const Op epilogue = If{{}, in_iteration(loop, loop.end - 1, ops_of(at_stage(steps, 1)))};
  for (Step& step : steps) {
    if (step.stage == 1) step.ops = in_iteration(loop, loop.variable - 1, step.ops);
  }
  loop.begin = 1;
  loop.body = ops_of(steps);
  return {If{{{0, loop.end}}, {prologue, loop, epilogue}}};
}

/// Unrolls `loop` by two, and gives its odd iterations their own copy of the `doubled` tiles.
Block in_pairs(Kernel& kernel, const Loop& loop, const std::set<std::string>& doubled,
               const Op& drain) {
  Block odd = loop.body;
  for (const std::string& tile : doubled) {
    const std::string twin = kernel.add_tile(tile, kernel.tiles.at(tile));
    for_each_op(odd, [&](Op& op) {
      match(op, [&](auto& kind) {
        if constexpr (requires { kind.to == tile; }) kind.to = kind.to == tile ? twin : kind.to;
        if constexpr (requires { kind.a; }) kind.a.tile = kind.a.tile == tile ? twin : kind.a.tile;
      });
    });
  }
  const Symbol pair =
      Symbol::axis(kernel.names.fresh(loop.variable.name() + "_pair"), loop.variable.extent() / 2);
  Block ops = {Loop{.variable = pair,
                    .end = loop.end / 2,
                    .unrolled = loop.unrolled,
                    .body = joined(in_iteration(loop, 2 * Index(pair), loop.body),
                                   in_iteration(loop, 2 * Index(pair) + 1, odd))}};
  if (loop.end % 2 == 0) return ops;
  Block last = in_iteration(loop, loop.end - 1, loop.body);
  // ptxas serialises the Multiplies if one from a rolled loop is in flight while an operand loads.
  if (!loop.unrolled) last.insert(last.begin(), drain);
  return joined(ops, {If{{{0, loop.end % 2}}, last}});
}

/// Expands finishes that run an iteration late. The first iteration needs no peeling: its waits
/// find nothing to wait for, and its releases are skipped.
Expansion with_late_finishes(Kernel& kernel, Loop loop, Steps steps) {
  const Effects effects = effects_of(loop.body);
  std::vector<std::string> sums;
  std::set<std::string> doubled;  // The operands in registers that each iteration writes.
  Block last_releases;
  for (Step& step : steps) {
    if (step.is_start()) {
      sums.push_back(step.sums);
      if (effects.writes.contains(step.multiply().a.tile)) doubled.insert(step.multiply().a.tile);
    }
    if (step.stage == 0 || step.ops.empty()) continue;
    append(last_releases, in_iteration(loop, loop.end - 1, step.ops));
    for (Op& release : step.ops) std::get<Sync>(release).value = std::get<Sync>(release).value - 1;
    step.ops = {If{{{0, loop.variable}}, step.ops}};
  }
  loop.body = ops_of(steps, sums);
  Block drain = {Sync{.kind = Sync::Kind::await_products, .tiles = sums}};
  if (!last_releases.empty()) drain.emplace_back(If{{{0, loop.end}}, last_releases});
  return {doubled.empty() ? Block{loop} : in_pairs(kernel, loop, doubled, drain.front()), drain};
}

}  // namespace

Expansion expand(Kernel& kernel, Loop loop, const Steps& steps) {
  const auto staged = std::ranges::find_if(steps, [](const Step& step) { return step.stage != 0; });
  if (staged == steps.end()) {
    loop.body = ops_of(steps);
    return {{loop}};
  }
  if (staged->stage < 0) return {with_early_copies(kernel, loop, steps, -staged->stage)};
  if (staged->is_finish()) return with_late_finishes(kernel, loop, steps);
  return {with_late_work(loop, steps)};
}

}  // namespace tw::tile
