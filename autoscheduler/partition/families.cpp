#include "autoscheduler/partition/families.h"

#include <algorithm>
#include <ranges>

#include "autoscheduler/analysis/side_outputs.h"
#include "autoscheduler/gpu/siblings.h"
#include "schedules/analysis/prepared.h"

namespace tw::autoscheduler {
namespace {

class Families {
 public:
  using Tensors = std::set<std::string>;

  Families(const sched::Scheduled& scheduled, const Graph& graph, const Storage& storage,
           const Tensors& apart)
      : scheduled_(scheduled),
        graph_(graph),
        storage_(storage),
        apart_(apart),
        prepared_(sched::prepared_funcs(scheduled)) {
    for (const auto& [tensor, uses] : storage.uses) {
      if (prepared_.contains(tensor) || (graph.func(tensor) != nullptr && !is_stored(tensor)))
        continue;
      for (const Use& use : uses) {
        if (home_of(tensor) != use.home) reads_[use.home].insert(tensor);
      }
    }
    for (const ir::Definition& func : graph.program().definitions) {
      if (is_stored(func.name)) members_[home_of(func.name)].push_back(&func);
      if (home_of(func.name) == func.name) homes_.push_back(&func);
    }
  }

  std::map<std::string, std::string> run() && {
    find_depths();
    find_hosts(false);
    find_depths();  // The readers of a map that has a host must now wait for that host.
    find_hosts(true);
    for (const ir::Definition* home : homes_) {
      if (!hosts_.contains(home->name)) join_siblings(home->name);
    }
    for (const auto& [home, host] : hosts_) eldest_[home] = eldest_.at(host);
    return std::move(eldest_);
  }

 private:
  [[nodiscard]] bool is_stored(const std::string& tensor) const {
    return storage_.homes.contains(tensor);
  }
  /// Empty for an input.
  [[nodiscard]] std::string home_of(const std::string& tensor) const {
    return is_stored(tensor) ? storage_.homes.at(tensor) : "";
  }

  [[nodiscard]] bool may_have_family(const std::string& home) const {
    const ir::Output* output = ir::find_output(graph_.program(), home);
    return !apart_.contains(home) && (output == nullptr || !output->update);
  }

  void find_depths() {
    depths_.clear();
    last_reads_.clear();
    for (const ir::Definition* home : homes_) depth_of(home->name);
  }

  /// A home may read a member of a later home, so this recurses.
  int depth_of(const std::string& home) {
    const auto [entry, is_new] = depths_.try_emplace(home, 0);
    int& depth = entry->second;
    if (!is_new) return depth;
    if (hosts_.contains(home)) depth = depth_of(hosts_.at(home));
    for (const std::string& tensor : reads_[home]) {
      if (is_stored(tensor)) depth = std::max(depth, depth_of(home_of(tensor)) + 1);
      // A scatter may overwrite its initial value, once the other readers of that have run.
      if (graph_.func(home)->scatter) depth = std::max(depth, last_reads_[tensor] + 1);
    }
    for (const std::string& tensor : reads_[home]) {
      last_reads_[tensor] = std::max(last_reads_[tensor], depth);
    }
    return depth;
  }

  /// Finds hosts for the homes that reduce, or for those that do not.
  void find_hosts(bool reducing) {
    for (const ir::Definition* home : homes_) {
      if (members_.at(home->name).front()->reduction.has_value() != reducing) continue;
      if (const std::optional<std::string> host = host_of(home->name)) hosts_[home->name] = *host;
    }
  }

  /// The first of the largest tensors that `home` reads. A reduction gains from sharing any of
  /// them, so it gets all.
  [[nodiscard]] Names largest_reads(const std::string& home) const {
    Names largest;
    const auto reduces = [&](const ir::Definition* func) {
      return reduces_columns(graph_.program(), work_of(scheduled_, *func));
    };
    for (const std::string& tensor : reads_.at(home)) {
      if (!largest.empty() && graph_.elements(tensor) > graph_.elements(largest.front()))
        largest.clear();
      if (largest.empty() || graph_.elements(tensor) == graph_.elements(largest.front()))
        largest.push_back(tensor);
    }
    if (largest.size() > 1 && std::ranges::none_of(members_.at(home), reduces)) largest.resize(1);
    return largest;
  }

  void join_small_updates(const std::string& home) {
    std::string kind = scheduled_.funcs.at(home).follows_checks ? "checked" : "";
    for (const ir::Symbol& axis : graph_.func(home)->axes)
      kind += " " + axis.name() + " " + ir::to_string(axis.extent());
    std::string& first = first_updates_[kind];
    if (first.empty() || sizes_.at(first) == gpu::kMostSmallUpdates) first = home;
    ++sizes_[eldest_[home] = first];
  }

  void join_siblings(const std::string& home) {
    constexpr std::size_t kMostSiblings = 3;
    eldest_[home] = home;
    if (members_.at(home).size() == 1 && !apart_.contains(home) &&
        gpu::is_small_update(graph_, *graph_.func(home))) {
      return join_small_updates(home);
    }
    if (!may_have_family(home)) return;
    const Names largest = largest_reads(home);
    for (const std::string& tensor : largest) {
      for (const std::string& first : eldest_readers_[{depths_.at(home), tensor}]) {
        if (sizes_[first] == kMostSiblings ||
            ir::shape_of(graph_.program(), first) != ir::shape_of(graph_.program(), home)) {
          continue;
        }
        ++sizes_[eldest_[home] = first];
        return;
      }
    }
    sizes_[home] = 1;
    for (const std::string& tensor : largest)
      eldest_readers_[{depths_.at(home), tensor}].push_back(home);
  }

  /// The Func of `home` that may be a side output: a sum of columns, or a map of inputs alone.
  [[nodiscard]] std::optional<Work> side_output_in(const std::string& home) const {
    const std::vector<const ir::Definition*>& funcs = members_.at(home);
    const auto is_computed = [&](const std::string& tensor) { return is_stored(tensor); };
    const ir::Definition& first = *funcs.front();
    if (!may_have_family(home) || prepared_.contains(home) || funcs.size() > 2) return {};
    if (!first.reduction) {
      const bool is_map = funcs.size() == 1 && !is_view(first) && !gathers(first) &&
                          std::ranges::none_of(reads_.at(home), is_computed);
      return is_map ? std::optional(work_of(scheduled_, first)) : std::nullopt;
    }
    Work work = work_of(scheduled_, first);
    return reduces_columns(graph_.program(), work) ? std::optional(std::move(work)) : std::nullopt;
  }

  [[nodiscard]] bool is_leaf(const std::string& home) const {
    return std::ranges::none_of(members_.at(home),
                                [&](auto* func) { return storage_.is_exported(func->name); });
  }

  /// Whether `home` can run in the kernel of `host`: it needs nothing later, and `host` cannot need
  /// it. That is so if it reads `host`, is a leaf of the graph, or is a map that only leaves read.
  [[nodiscard]] bool fits_in_order(const std::string& home, const std::string& host) const {
    const int depth = depths_.at(host);
    const auto is_ready = [&](const std::string& tensor) {
      return !is_stored(tensor) || tensor == host || depths_.at(home_of(tensor)) < depth;
    };
    const auto can_wait = [&](const Use& use) { return use.home != host && is_leaf(use.home); };
    return std::ranges::all_of(reads_.at(home), is_ready) &&
           (reads_.at(home).contains(host) || is_leaf(home) ||
            (!members_.at(home).front()->reduction &&
             std::ranges::all_of(storage_.uses.at(home), can_wait)));
  }

  /// The home whose kernel saves most by computing `home` on the side. A kernel with no matmul is
  /// preferred, since the threads of a matmul's epilogue take long to add up a column.
  [[nodiscard]] std::optional<std::string> host_of(const std::string& home) const {
    constexpr std::size_t kMostReaders = 16;
    const std::optional<Work> work = side_output_in(home);
    if (!work) return {};
    Tensors candidates;
    for (const std::string& tensor : reads_.at(home)) {
      if (graph_.elements(tensor) != work->elements() * work->terms()) continue;
      if (is_stored(tensor)) candidates.insert(home_of(tensor));
      for (const Use& use : storage_.uses.at(tensor) | std::views::take(kMostReaders))
        candidates.insert(use.home);
    }
    std::optional<std::string> best;
    std::pair most = {false, 0};
    for (const std::string& host : candidates) {
      // Two maps of inputs are siblings instead.
      const bool is_sibling =
          !work->definition->reduction && depths_.at(host) == 0 && members_.at(host).size() == 1;
      if (host == home || is_sibling || hosts_.contains(host) || !may_have_family(host) ||
          !fits_in_order(home, host)) {
        continue;
      }
      const auto side = as_side_output(work_of(scheduled_, *graph_.func(host)), *work);
      if (!side) continue;
      const std::pair gain = {!multiplies(host), side->shared_tensors};
      if (gain <= most) continue;
      most = gain;
      best = host;
    }
    return best;
  }

  [[nodiscard]] bool multiplies(const std::string& home) const {
    return std::ranges::any_of(reads_.at(home), [&](const std::string& tensor) {
      return std::ranges::any_of(storage_.uses.at(tensor), [&](const Use& use) {
        return use.home == home && is_factor(use) && use.indices.size() > 1;
      });
    });
  }

  const sched::Scheduled& scheduled_;
  const Graph& graph_;
  const Storage& storage_;
  const Tensors& apart_;
  Tensors prepared_;
  std::vector<const ir::Definition*> homes_;
  // These three are by home.
  std::map<std::string, std::vector<const ir::Definition*>> members_;
  std::map<std::string, Tensors> reads_;  ///< The inputs and the Funcs of other homes.
  std::map<std::string, int> depths_;
  std::map<std::string, int> last_reads_;  ///< For each tensor, the depth of its deepest reader.
  /// The first home of each set of siblings, by its depth and by a largest tensor that it reads.
  std::map<std::pair<int, std::string>, Names> eldest_readers_;
  std::map<std::string, std::size_t> sizes_;  ///< Of the sets of siblings, by their first homes.
  std::map<std::string, std::string> first_updates_;  ///< Of the last set of each shape.
  std::map<std::string, std::string> hosts_;          ///< The main kernel of each side output.
  std::map<std::string, std::string> eldest_;
};

}  // namespace

std::map<std::string, std::string> families_of(const sched::Scheduled& scheduled,
                                               const Graph& graph, const Storage& storage,
                                               const std::set<std::string>& apart) {
  return Families(scheduled, graph, storage, apart).run();
}

}  // namespace tw::autoscheduler
