#include "autoscheduler/partition/small_kernels.h"

#include <algorithm>
#include <limits>
#include <ranges>
#include <tuple>

#include "autoscheduler/gpu/shared_launch.h"
#include "schedules/analysis/prepared.h"
#include "schedules/analysis/stores.h"
#include "schedules/rewrites/updates.h"

namespace tw::autoscheduler {
namespace {

/// The parts of a pipeline, and which of them must run before which.
class PartOrder {
 public:
  /// The depth of a write in place that nothing waits for, which can therefore run last.
  static constexpr int kLast = std::numeric_limits<int>::max();

  struct Node {
    Names funcs;  ///< Those that a kernel computes. A scatter's buffer has none.
    std::set<std::string> later;
    int awaited = 0;
    int depth = 0;  ///< Parts of equal depth do not depend on each other.
  };

  PartOrder(const sched::Scheduled& scheduled, const Storage& storage,
            const std::map<std::string, std::string>& eldest)
      : storage_(storage), eldest_(eldest) {
    for (const ir::Definition& func : scheduled.program.definitions) {
      if (!storage.homes.contains(func.name)) continue;
      Node& node = nodes[part_with(func.name)];
      if (!scheduled.funcs.at(func.name).is_partitioned) node.funcs.push_back(func.name);
      for (const Use& use : storage.uses.at(func.name)) order(func.name, use.home);
    }
    std::map<std::string, std::string> overwriters = sched::overwriters_in(scheduled);
    for (const ir::Output& output : scheduled.program.outputs) {
      if (output.update) overwriters.try_emplace(output.update->input, output.func);
    }
    for (const auto& [tensor, writer] : overwriters) {
      if (storage.homes.contains(tensor)) order(tensor, writer);
      if (!storage.uses.contains(tensor)) continue;
      for (const Use& use : storage.uses.at(tensor)) {
        if (use.reader->name != scheduled.funcs.at(writer).writes_into) order(use.home, writer);
      }
    }
    find_depths();
    for (const std::string& writer : overwriters | std::views::values) {
      if (!is_awaited(part_with(writer))) nodes.at(part_with(writer)).depth = kLast;
    }
  }

  std::map<std::string, Node> nodes;

 private:
  [[nodiscard]] const std::string& part_with(const std::string& func) const {
    const std::string& home = storage_.homes.at(func);
    return eldest_.contains(home) ? eldest_.at(home) : home;
  }

  void order(const std::string& first, const std::string& second) {
    const std::string& later = part_with(second);
    if (part_with(first) != later && nodes[part_with(first)].later.insert(later).second)
      ++nodes[later].awaited;
  }

  void find_depths() {
    std::vector<Node*> ready;
    for (Node& node : nodes | std::views::values) {
      if (node.awaited == 0) ready.push_back(&node);
    }
    while (!ready.empty()) {
      const Node& done = *ready.back();
      ready.pop_back();
      for (const std::string& name : done.later) {
        Node& next = nodes.at(name);
        next.depth = std::max(next.depth, done.depth + 1);
        if (--next.awaited == 0) ready.push_back(&next);
      }
    }
  }

  [[nodiscard]] bool is_awaited(const std::string& part) const {
    return std::ranges::any_of(nodes.at(part).later, [&](const std::string& next) {
      return !nodes.at(next).funcs.empty() || is_awaited(next);
    });
  }

  const Storage& storage_;
  const std::map<std::string, std::string>& eldest_;
};

}  // namespace

void join_small_kernels(const sched::Scheduled& scheduled, const Storage& storage,
                        std::map<std::string, std::string>& eldest) {
  // More would make the kernel's code long, and its list of parameters too.
  constexpr std::size_t kMostFuncs = 32;
  constexpr std::int64_t kWarp = 32;
  const ir::Program& program = scheduled.program;
  if (std::ranges::none_of(program.outputs, [](auto& it) { return it.update.has_value(); })) return;
  const std::set<std::string> prepared = sched::prepared_funcs(scheduled);
  const auto may_join = [&](const std::string& func) {
    return storage.homes.at(func) == func && !prepared.contains(func) &&
           !scheduled.shards.contains(func) && func != sched::kIndicesAreValid &&
           gpu::is_small_map(scheduled, *ir::find_definition(program, func));
  };
  // Funcs are kept apart by their depth, by whether they wait for the checks of indices, and by
  // whether they can be cut into many equal tiles.
  std::map<std::tuple<int, bool, bool>, Names> groups;
  const PartOrder order(scheduled, storage, eldest);
  for (const ir::Definition& func : program.definitions) {
    const auto node = order.nodes.find(func.name);
    if (node == order.nodes.end() || node->second.funcs.empty()) continue;
    const auto& [funcs, later, awaited, depth] = node->second;
    const bool waits = scheduled.funcs.at(func.name).follows_checks;
    if (awaited != 0 || (waits && depth != PartOrder::kLast) ||
        !std::ranges::all_of(funcs, may_join)) {
      continue;
    }
    const bool divides = static_cast<std::int64_t>(elements_in(program, func.name)) % kWarp == 0;
    Names& group = groups[{depth, waits, divides}];
    if (group.size() >= kMostFuncs) group.clear();
    group.insert(group.end(), funcs.begin(), funcs.end());
    for (const std::string& member : funcs) eldest[member] = group.front();
  }
}

}  // namespace tw::autoscheduler
