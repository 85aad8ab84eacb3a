#include "autoscheduler/storage/recomputing.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "autoscheduler/analysis/candidate.h"
#include "autoscheduler/analysis/chains.h"
#include "autoscheduler/analysis/factors.h"
#include "autoscheduler/analysis/spread.h"
#include "dsl/transforms/editing.h"
#include "schedules/apply/apply.h"
#include "schedules/rewrites/recomputing.h"
#include "schedules/rewrites/rolling/rolling.h"

namespace tw::autoscheduler {
namespace {

/// Readers of one product that could share a loop.
struct ReaderGroup {
  Names reductions;
  std::vector<bool> reduced;  ///< For each dimension of the product, whether they reduce along it.
  std::int64_t columns = 0;   ///< The sums that they keep for each row.
  bool rolls = false;

  [[nodiscard]] bool is_wide() const { return !rolls && columns > kMostColumnsAtOnce; }
};

struct SharedProduct {
  std::string func;
  double operand_elements = 0;  ///< Of the larger factor.
  std::vector<ReaderGroup> groups;
};

class SharedProductFinder {
 public:
  explicit SharedProductFinder(const sched::Scheduled& scheduled)
      : scheduled_(scheduled), graph_(scheduled.program) {}

  /// The matmuls that may outgrow their operands, and have several groups of readers.
  [[nodiscard]] std::vector<SharedProduct> run(const std::set<std::string>& named) const {
    const Bounds bounds{.is_free = [&](const std::string& func) { return !named.contains(func); },
                        .is_stored =
                            [&](const std::string& func) {
                              return graph_.func(func)->reduction
                                         ? ir::find_output(scheduled_.program, func) != nullptr
                                         : scheduled_.funcs.at(func).placement !=
                                               sched::Placement::inlined;
                            }};
    std::vector<SharedProduct> products;
    for (const ir::Definition& func : scheduled_.program.definitions) {
      const std::optional<Spread> spread = spread_of(graph_, func, bounds);
      if (!spread || spread->reductions.size() < 2) continue;
      const Work work = work_of(scheduled_, func);
      const auto factors = factors_in(scheduled_.program, work);
      if (!factors) continue;
      const auto count = [](const Factor& factor, std::int64_t Axis::* extent) {
        double positions = 1;
        for (const Axis& axis : factor.own) positions *= number(axis.*extent);
        return positions;
      };
      const auto fewest = [&](std::int64_t Axis::* extent) {
        return std::min(count(factors->front(), extent), count(factors->back(), extent));
      };
      if (fewest(&Axis::most) < work.terms()) continue;
      SharedProduct product{func.name, work.elements() / fewest(&Axis::extent) * work.terms()};
      for (const std::string& reduction : spread->reductions)
        add_reader(product, reduction, spread->indices.at(reduction));
      if (product.groups.size() > 1) products.push_back(std::move(product));
    }
    return products;
  }

 private:
  /// Adds `reduction`, which reads the product `at` these indices, to the first group it can join.
  void add_reader(SharedProduct& product, const std::string& reduction,
                  const std::vector<ir::Index>& at) const {
    ReaderGroup own{{reduction}, std::vector<bool>(at.size())};
    for (const Axis& axis : work_of(scheduled_, *graph_.func(reduction)).axes) {
      bool is_column = !axis.reduces && axis.most > 1;
      for (std::size_t d = 0; d < at.size(); ++d) {
        if (!ir::uses(at[d], axis.name)) continue;
        is_column = false;
        if (axis.reduces) own.reduced[d] = true;
      }
      if (is_column)
        own.columns = std::max<std::int64_t>(own.columns, 1) * std::min(axis.most, kFar);
    }
    for (ReaderGroup& group : product.groups) {
      if (group.reduced != own.reduced) continue;
      Names both = group.reductions;
      both.push_back(reduction);
      const bool rolls = needs_another(both);
      if (rolls ? !can_roll(product.func, both) : !has_room(group.columns, own.columns)) continue;
      group = {both, group.reduced, group.columns + own.columns, group.rolls || rolls};
      return;
    }
    product.groups.push_back(std::move(own));
  }

  /// Whether the last of `reductions` depends on one of the others.
  [[nodiscard]] bool needs_another(const Names& reductions) const {
    const Names between = graph_.with_those_between(reductions);
    return std::ranges::any_of(graph_.operands(reductions.back()), [&](const std::string& operand) {
      return std::ranges::count(between, operand) != 0;
    });
  }

  [[nodiscard]] bool can_roll(const std::string& product, Names funcs) const {
    const Names reductions = funcs;
    funcs.push_back(product);
    const auto is_outsider = [&](const std::string& func) {
      return graph_.func(func)->reduction && std::ranges::count(funcs, func) == 0;
    };
    const Names between = graph_.with_those_between(funcs);
    if (std::ranges::any_of(between, is_outsider)) return false;
    // An earlier reduction may lead, as attention's weighted sum does for a total that follows it.
    const ir::Program program = program_of(graph_, between);
    return std::ranges::any_of(std::views::reverse(reductions), [&](const std::string& leader) {
      if (leader == reductions.back()) return sched::rollable(program, leader).has_value();
      const auto roll = sched::rollable(program, leader, {product});
      return roll && roll->positions.contains(reductions.back());
    });
  }

  /// The CPU's loop has register tiles for one matmul only.
  [[nodiscard]] bool has_room(std::int64_t columns, std::int64_t more) const {
    return columns == 0 || more == 0 ||
           (scheduled_.target.is_gpu() && columns + more <= kMostColumnsAtOnce);
  }

  static constexpr std::int64_t kFar = 1 << 12;
  const sched::Scheduled& scheduled_;
  Graph graph_;
};

/// Gives each group for which `chosen` holds a product of its own.
sched::Steps clones_for(const SharedProduct& product,
                        const std::function<bool(const ReaderGroup&)>& chosen) {
  sched::Steps steps;
  for (const ReaderGroup& group : product.groups) {
    if (chosen(group)) steps.push_back({product.func, sched::CloneIn{group.reductions}});
  }
  if (steps.size() == product.groups.size()) steps.erase(steps.begin());
  return steps;
}

/// The steps that store `product` in slabs for its wide readers, each slab about twice as large as
/// the larger operand. Empty if that would save little.
sched::Steps slabs_for(const ir::Program& program, const SharedProduct& product) {
  constexpr double kFewestSlabs = 4;
  constexpr double kMostSlabs = 12;
  // A smaller slab would not keep a GPU busy.
  constexpr double kSmallestSlab = 1 << 24;
  constexpr std::int64_t kGranule = 256;
  const double count =
      elements_in(program, product.func) / std::max(2 * product.operand_elements, kSmallestSlab);
  const ir::Definition& func = *ir::find_definition(program, product.func);
  const auto length = [](const ir::Symbol& axis) { return axis.extent().constant().value_or(0); };
  const ir::Symbol& axis = *std::ranges::max_element(func.axes, {}, length);
  const auto slabs = static_cast<std::int64_t>(std::ceil(std::min(count, kMostSlabs)));
  if (count < kFewestSlabs || length(axis) < slabs * kGranule) return {};
  Names readers;
  for (const ReaderGroup& group : product.groups) {
    if (group.is_wide())
      readers.insert(readers.end(), group.reductions.begin(), group.reductions.end());
  }
  const sched::Slabs verb{axis.name(), ceil_div(length(axis), slabs * kGranule) * kGranule};
  if (std::ranges::all_of(product.groups, &ReaderGroup::is_wide)) return {{func.name, verb}};
  return {{func.name, sched::CloneIn{readers}},
          {ir::unused_name(program, func.name + "_in_" + readers.front()), verb}};
}

}  // namespace

void choose_recomputing(sched::Variant& variant, const sched::Target& target) {
  if (std::ranges::any_of(variant.methods, sched::recomputes)) return;
  std::set<std::string> named;
  for (const sched::Step& step : variant.steps) named.insert(step.func);
  const std::vector<SharedProduct> products =
      SharedProductFinder(sched::apply(variant.program, target, {})).run(named);
  if (products.empty()) return;

  // A trial with every group apart shows which of them become chains.
  sched::Steps trial;
  for (const SharedProduct& product : products)
    append(trial, clones_for(product, [](const ReaderGroup&) { return true; }));
  std::set<std::string> fused;
  std::set<std::string> with_two_products;
  for (const Chain& chain : chains_in(sched::apply(variant.program, target, trial))) {
    // On tensor cores, a short product costs less to recompute than to store and load.
    const bool is_cheap = target.is_gpu() && !chain.batch.empty() && chain.has_short_operands;
    if (chain.is_quadratic || is_cheap)
      fused.insert(chain.reductions.begin(), chain.reductions.end());
    if (chain.producers.size() > 1) with_two_products.insert(chain.leader);
  }
  sched::Steps steps;
  for (const SharedProduct& product : products) {
    const auto has_two = [&](auto& group) {
      return with_two_products.contains(group.reductions[0]);
    };
    sched::Steps own;
    if (std::ranges::count_if(product.groups, &ReaderGroup::is_wide) > 1 &&
        std::ranges::none_of(product.groups, has_two)) {
      own = slabs_for(variant.program, product);
    } else {
      own = clones_for(product, [&](auto& group) { return fused.contains(group.reductions[0]); });
    }
    append(steps, own);
  }
  // Slabs remove Funcs that a clone_in may name, so they come last.
  std::ranges::stable_partition(
      steps, [](auto& it) { return holds_alternative<sched::CloneIn>(it.verb); });
  variant.program = sched::with_recomputing(std::move(variant.program), steps);
  append(variant.methods, steps);
}

}  // namespace tw::autoscheduler
