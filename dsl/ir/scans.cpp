#include "dsl/ir/scans.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "dsl/transforms/reads.h"

namespace tw::ir {
namespace {

using Names = std::set<std::string>;
using Graph = std::map<std::string, std::vector<std::string>>;

Names reached(const Graph& graph, const std::string& start) {
  Names seen = {start};
  std::vector<std::string> waiting = {start};
  while (!waiting.empty()) {
    const auto found = graph.find(waiting.back());
    waiting.pop_back();
    if (found == graph.end()) continue;
    for (const std::string& next : found->second) {
      if (seen.insert(next).second) waiting.push_back(next);
    }
  }
  return seen;
}

/// Returns the dimension of `producer` that has the extent of `axis`, and that all of `reads` index
/// with exactly `axis`.
std::optional<std::size_t> dimension_read_at(const std::vector<Expr>& reads,
                                             const Definition& producer, const Symbol& axis) {
  for (std::size_t d = 0; d < producer.axes.size(); ++d) {
    // An axis of extent 1 is 0 in every index, so two such axes can be told apart only by name.
    if (producer.axes[d].extent() != axis.extent()) continue;
    if (axis.extent() == 1 && producer.axes[d].name() != axis.name()) continue;
    const auto is_there = [&](const Expr& read) { return as<Read>(read)->indices[d] == axis; };
    if (std::ranges::all_of(reads, is_there)) return d;
  }
  return std::nullopt;
}

/// Follows dimension `d` of the first state through every read of the scan. Returns nothing if that
/// dimension is coupled.
std::optional<Lane> lane_from(const Program& program, const Scan& scan, std::size_t d) {
  Lane lane = {{scan.states.front(), d}};
  std::vector<std::string> waiting = {scan.states.front()};
  const auto agrees = [&](const std::string& func, std::size_t dimension) {
    const auto [known, added] = lane.emplace(func, dimension);
    if (added) waiting.push_back(func);
    return known->second == dimension;
  };
  while (!waiting.empty()) {
    const Definition& reader = *find_definition(program, waiting.back());
    waiting.pop_back();
    const std::size_t own = lane.at(reader.name);
    if (const Cumulative* along = cumulative_of(reader); along && along->dimension == own)
      return {};
    if (!reader.carries.empty() && (own == 0 || !agrees(reader.carries, own - 1))) return {};
    if (is_state(reader) && !agrees(carrier_of(program, reader.name).name, own + 1)) return {};
    for (const std::string& name : tensors_read(reader)) {
      if (!scan.has(name)) continue;
      const auto theirs = dimension_read_at(reads_of(reader, name), *find_definition(program, name),
                                            reader.axes[own]);
      if (!theirs || !agrees(name, *theirs)) return {};
    }
  }
  return lane;
}

bool pairs_with(const Definition& carrier, const Definition& state) {
  if (!is_state(state) || state.reduction->axes.size() != 1 || carrier.reduction) return false;
  std::vector<Symbol> axes = state.axes;
  axes.insert(axes.begin(), state.reduction->axes.front());
  const auto alike = [](const Symbol& a, const Symbol& b) {
    return a.name() == b.name() && a.extent() == b.extent();
  };
  return &carrier < &state && std::ranges::equal(axes, carrier.axes, alike) &&
         carrier.values.size() == 1 && carrier.values[0]->type == state.values[0]->type &&
         std::ranges::count(symbols_of(carrier.values[0]), axes[0].name(), &Symbol::name) == 0;
}

void check_pairs(const Program& program) {
  std::multiset<std::string> carried;
  for (const Definition& func : program.definitions) {
    if (!func.carries.empty()) carried.insert(func.carries);
  }
  const auto has_its_state = [&](const Definition& carrier) {
    const Definition* state = find_definition(program, carrier.carries);
    return state != nullptr && pairs_with(carrier, *state);
  };
  for (const Definition& func : program.definitions) {
    if (carried.count(func.name) == (is_state(func) ? 1U : 0U) &&
        (func.carries.empty() || has_its_state(func))) {
      continue;
    }
    throw AlgorithmError(func.name + " is half of a scan's state, and no other half fits it.",
                         func.where);
  }
}

void check_read(const Scan& scan, const Definition& reader, const Definition& producer) {
  const Expr first = reads_of(reader, producer.name).front();
  const std::string& time = scan.time.name();
  if (is_state(producer)) {
    throw AlgorithmError(
        fmt::format("{0} is part of a step, but reads {1}, which is known only after the last "
                    "one. Read {1}.before or {1}.after; a scan cannot lie inside another's step.",
                    reader.name, producer.name),
        first->where);
  }
  for (const Expr& read : reads_of(reader, producer.name)) {
    const Index& index = as<Read>(read)->indices[*dimension_of(producer, scan.time)];
    if (index == scan.time) continue;
    throw AlgorithmError(
        fmt::format("{0} is part of a step, so it can read {1} only at its own {2}, not at {3}. "
                    "To look further back, pass the value on through another State.",
                    reader.name, producer.name, time, to_string(index)),
        read->where);
  }
}

void check_has_time(const Scan& scan, const Definition& func) {
  const std::vector<Symbol>& axes = is_state(func) ? func.reduction->axes : func.axes;
  const auto own = std::ranges::find(axes, scan.time.name(), &Symbol::name);
  if (own != axes.end() && own->extent() == scan.time.extent()) return;
  const std::string& state = scan.states.front();
  if (is_state(func)) {
    throw AlgorithmError(
        fmt::format("{} and {} need each other, so they must step along one Axis, not {} and {}. A "
                    "scan cannot lie inside another's step.",
                    state, func.name, scan.time.name(), axes.front().name()),
        func.where);
  }
  throw AlgorithmError(fmt::format("{0} is part of the step of {1}, so it must be defined over "
                                   "{2}, and read {1}.before only at that {2}.",
                                   func.name, state, scan.time.name()),
                       func.where);
}

void check_scan(const Program& program, const Scan& scan) {
  for (const std::string& state : scan.states) {
    const Definition& carrier = carrier_of(program, state);
    if (std::ranges::none_of(tensors_read(carrier), [&](auto& read) { return scan.has(read); }))
      continue;
    throw AlgorithmError(
        fmt::format("the initial value of {} needs the scan that it starts. Define it from tensors "
                    "that do not.",
                    state),
        carrier.where);
  }
  for (const auto* names : {&scan.states, &scan.funcs}) {
    for (const std::string& name : *names) check_has_time(scan, *find_definition(program, name));
  }
  for (const std::string& name : scan.funcs) {
    const Definition& reader = *find_definition(program, name);
    if (reader.scatter) {
      throw AlgorithmError(
          name + " is part of a step, so it cannot take a scatter. Use select on its own Axes.",
          reader.where);
    }
    if (!is_state(reader) && find_output(program, name) != nullptr) {
      throw AlgorithmError(name + " is both a result and part of a step.", reader.where);
    }
    if (const Cumulative* cumulative = cumulative_of(reader);
        cumulative != nullptr && cumulative->dimension == dimension_of(reader, scan.time)) {
      throw AlgorithmError(
          fmt::format("{} is part of a step, so it cannot be cumulative along {}. Carry its "
                      "running value in another State.",
                      name, scan.time.name()),
          reader.where);
    }
    for (const std::string& read : tensors_read(reader)) {
      if (scan.has(read)) check_read(scan, reader, *find_definition(program, read));
    }
  }
}

}  // namespace

bool Scan::has(const std::string& func) const { return std::ranges::count(funcs, func) != 0; }

bool is_state(const Definition& func) {
  return func.reduction && func.reduction->combiner.kind == Combiner::Kind::last;
}

const Definition& carrier_of(const Program& program, const std::string& state) {
  const auto found = std::ranges::find(program.definitions, state, &Definition::carries);
  expect(found != program.definitions.end(), "a state has a carrier");
  return *found;
}

std::vector<Scan> scans_of(const Program& program) {
  if (std::ranges::none_of(program.definitions, is_state)) return {};
  Graph needs;
  Graph feeds;
  const auto link = [&](const std::string& consumer, const std::string& producer) {
    needs[consumer].push_back(producer);
    feeds[producer].push_back(consumer);
  };
  for (const Definition& func : program.definitions) {
    for (const std::string& read : tensors_read(func)) link(func.name, read);
    if (func.carries.empty()) continue;
    link(func.name, func.carries);
    link(func.carries, func.name);
  }
  // Sorted by the number of transitive dependencies, which puts a scan after those that it reads.
  std::multimap<std::size_t, Scan> by_needs;
  Names taken;
  for (const Definition& state : program.definitions) {
    if (!is_state(state) || taken.contains(state.name)) continue;
    const Names upstream = reached(needs, state.name);
    const Names downstream = reached(feeds, state.name);
    Scan scan{.time = state.reduction->axes.front()};
    for (const Definition& func : program.definitions) {
      if (!upstream.contains(func.name) || !downstream.contains(func.name)) continue;
      taken.insert(func.name);
      scan.funcs.push_back(func.name);
      if (is_state(func)) scan.states.push_back(func.name);
    }
    by_needs.emplace(upstream.size(), std::move(scan));
  }
  const auto scans = std::views::values(by_needs);
  return {scans.begin(), scans.end()};
}

std::optional<std::size_t> dimension_of(const Definition& func, const Symbol& axis) {
  const auto found = std::ranges::find(func.axes, axis.name(), &Symbol::name);
  if (found == func.axes.end()) return std::nullopt;
  return found - func.axes.begin();
}

bool reads_in_step(const Definition& reader, const Definition& producer, const Symbol& time) {
  const std::optional<std::size_t> theirs = dimension_of(producer, time);
  const std::optional<std::size_t> ours = dimension_of(reader, time);
  if (!theirs || (!ours && !is_state(reader))) return false;
  const Symbol& own = ours ? reader.axes[*ours] : reader.reduction->axes.front();
  if (own.name() != time.name() || own.extent() != time.extent()) return false;
  if (const Cumulative* along = cumulative_of(reader); along && along->dimension == ours)
    return false;
  return std::ranges::all_of(reads_of(reader, producer.name), [&](const Expr& read) {
    return as<Read>(read)->indices[*theirs] == own;
  });
}

std::vector<Lane> lanes_of(const Program& program, const Scan& scan) {
  std::vector<Lane> lanes;
  for (std::size_t d = 0; d < find_definition(program, scan.states.front())->axes.size(); ++d) {
    if (auto lane = lane_from(program, scan, d)) lanes.push_back(std::move(*lane));
  }
  return lanes;
}

void check_scans(const Program& program) {
  check_pairs(program);
  for (const Scan& scan : scans_of(program)) check_scan(program, scan);
}

}  // namespace tw::ir
