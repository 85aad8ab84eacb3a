#include "autoscheduler/analysis/spread.h"

#include <algorithm>
#include <set>

#include "autoscheduler/analysis/work.h"
#include "dsl/ir/scans.h"

namespace tw::autoscheduler {
namespace {

/// A walk gives up after this many Funcs, which keeps the analysis linear in the graph.
constexpr std::size_t kLongestWalk = 64;

/// Visits Funcs in the program's order, so each is visited after all of its visited operands.
class ForwardWalk {
 public:
  explicit ForwardWalk(const Graph& graph) : graph_(graph) {}

  void add_readers_of(const std::string& func) {
    for (const std::string& reader : graph_.readers(func)) waiting_.insert(graph_.position(reader));
  }
  [[nodiscard]] const ir::Definition* next() {
    if (waiting_.empty()) return nullptr;
    return &graph_.program().definitions[waiting_.extract(waiting_.begin()).value()];
  }

 private:
  const Graph& graph_;
  std::set<std::size_t> waiting_;
};

bool is_in_scan(const ir::Definition& func) {
  return !func.carries.empty() || ir::is_state(func) || ir::cumulative_of(func) != nullptr;
}

/// Whether `func` can be computed from the Funcs `inside` where they are, element by element. An
/// output or a shard may also reorder them, since the kernel then writes it directly.
bool continues(const Graph& graph, const Bounds& bounds, const Names& inside,
               const ir::Definition& func) {
  const auto is_inside = [&](auto& name) { return std::ranges::count(inside, name) != 0; };
  const ir::Output* output = ir::find_output(graph.program(), func.name);
  const bool is_written =
      output != nullptr ? !output->update : bounds.is_shard && bounds.is_shard(func.name);
  const bool is_returned = is_written && reads_in(func.values).size() == 1;
  double largest = 0;
  for (const std::string& operand : graph.operands(func.name)) {
    if (!is_inside(operand)) continue;
    if (bounds.is_stored(operand) || !(is_returned || reads_in_place(func, *graph.func(operand)))) {
      return false;
    }
    largest = std::max(largest, graph.elements(operand));
  }
  Names listed = inside;
  listed.push_back(func.name);
  return graph.elements(func.name) == largest &&
         graph.with_those_between(listed).size() == listed.size();
}

}  // namespace

std::optional<Spread> spread_of(const Graph& graph, const ir::Definition& producer,
                                const Bounds& bounds) {
  if (!producer.reduction || is_in_scan(producer) || !bounds.is_free(producer.name) ||
      bounds.is_stored(producer.name)) {
    return {};
  }
  Spread spread;
  // For each inlined Func that the walk has reached, the indices at which it reads the producer.
  std::map<std::string, std::vector<ir::Index>> reached = {
      {producer.name, {producer.axes.begin(), producer.axes.end()}}};
  ForwardWalk walk(graph);
  walk.add_readers_of(producer.name);
  while (const ir::Definition* func = walk.next()) {
    std::optional<std::vector<ir::Index>> at;
    for (const ir::Read* read : reads_in(func->values)) {
      if (!reached.contains(read->tensor)) continue;
      ir::Substitution position;
      for (std::size_t d = 0; const ir::Symbol& axis : graph.func(read->tensor)->axes) {
        position[axis.name()] = read->indices[d++];
      }
      std::vector<ir::Index> indices = reached.at(read->tensor);
      for (ir::Index& index : indices) index = ir::substitute(index, position);
      if (at && *at != indices) return {};
      at = std::move(indices);
    }
    if (!at || is_in_scan(*func) || !bounds.is_free(func->name) || reached.size() > kLongestWalk)
      return {};
    const auto gathered = std::ranges::find_if(*at, [&](const ir::Index& index) {
      return ir::is_data_dependent(index) || (index.symbol() && std::ranges::count(*at, index) > 1);
    });
    if (gathered != at->end()) {
      // The loop can pick one element from each row as it passes.
      const ir::Index& row = producer.axes[gathered - at->begin()].extent();
      const double picked = graph.elements(func->name) * number(typical(graph.program(), row));
      if (func->reduction || picked > graph.elements(producer.name)) return {};
      spread.gathers.push_back(func->name);
    } else if (func->reduction) {
      spread.reductions.push_back(func->name);
      spread.indices[func->name] = *at;
    } else if (bounds.is_stored(func->name)) {
      return {};
    } else {
      reached[func->name] = *at;
      walk.add_readers_of(func->name);
    }
  }
  return spread.reductions.empty() ? std::nullopt : std::optional(spread);
}

void add_cheap_operands(const Graph& graph, const Bounds& bounds, double elements, Names& funcs) {
  constexpr double kCheapInstructions = 16;
  const auto is_inside = [&](auto& name) { return std::ranges::count(funcs, name) != 0; };
  double instructions = 0;
  Names added;
  for (std::size_t n = 0; n < funcs.size() && funcs.size() < 2 * kLongestWalk; ++n) {
    if (graph.func(funcs[n])->reduction) continue;
    for (const std::string& operand : graph.operands(funcs[n])) {
      const ir::Definition* func = graph.func(operand);
      if (func == nullptr || func->reduction || is_inside(operand) || !bounds.is_free(operand) ||
          bounds.is_stored(operand) || graph.elements(operand) < elements || gathers(*func) ||
          !std::ranges::all_of(graph.readers(operand), is_inside)) {
        continue;
      }
      instructions += arithmetic_in(func->values);
      funcs.push_back(added.emplace_back(operand));
    }
  }
  if (instructions > kCheapInstructions) funcs.resize(funcs.size() - added.size());
  std::ranges::sort(funcs, {}, [&](const std::string& func) { return graph.position(func); });
}

Names add_epilogues(const Graph& graph, const Bounds& bounds, Names& funcs) {
  Names inside = funcs;
  const auto is_inside = [&](auto& name) { return std::ranges::count(inside, name) != 0; };
  const auto exposed = [&] {
    Names stored = inside;
    std::erase_if(stored, [&](const std::string& func) {
      return !bounds.is_stored(func) && std::ranges::all_of(graph.readers(func), is_inside);
    });
    return stored;
  };
  Names results = exposed();
  ForwardWalk walk(graph);
  for (const std::string& func : results) walk.add_readers_of(func);
  for (std::size_t length = 0; length < kLongestWalk; ++length) {
    const ir::Definition* func = walk.next();
    if (func == nullptr) break;
    if (func->reduction || is_in_scan(*func) || is_inside(func->name) ||
        !bounds.is_free(func->name) || !continues(graph, bounds, inside, *func)) {
      continue;
    }
    inside.push_back(func->name);
    walk.add_readers_of(func->name);
    // Storing a view would only move the work of its readers.
    Names stored = exposed();
    if (stored.size() > results.size() || (is_view(*func) && !bounds.is_stored(func->name)))
      continue;
    results = std::move(stored);
    funcs = inside;
  }
  std::ranges::sort(funcs, {}, [&](const std::string& func) { return graph.position(func); });
  return results;
}

}  // namespace tw::autoscheduler
