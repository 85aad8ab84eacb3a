#include "autoscheduler/gpu/chains/chains.h"

#include <algorithm>

#include "autoscheduler/gpu/chains/chain_tilings.h"
#include "autoscheduler/storage/layouts.h"

namespace tw::autoscheduler::gpu {
namespace {

using sched::add_steps;
using sched::inner_of;
using sched::outer_of;

/// The kernel that merges split links takes this many parts at a time, and this many rows if there
/// are no columns.
constexpr int kPartsAtOnce = 16;
constexpr int kRowsToMerge = 32;
/// Without tensor cores, a block's threads form a square, and a producer takes a few terms in each
/// loop iteration.
constexpr std::int64_t kThreadsEachWay = 16;
constexpr int kTermsAtOnce = 8;

/// A Func that the kernel stores.
struct Root {
  std::string func;
  std::map<std::string, std::string> names;  ///< Its names for the leader's axes.
  Names leaves;                              ///< Its kept axes, after `reshaping`.
  sched::Steps reshaping;
};

/// Matches the axes of `func` with the leader's. One of them may combine the columns with another
/// axis, as when heads are concatenated, and is then split.
std::optional<Root> as_root(const sched::Scheduled& scheduled, const Chain& chain,
                            const std::string& func, std::int64_t columns) {
  const Work work = work_of(scheduled, *ir::find_definition(scheduled.program, func));
  if (const auto names = matching_axes(chain, work))
    return Root{func, *names, names_of(kept_axes(work))};
  for (const Axis& axis : kept_axes(work)) {
    if (!axis.is_constant || columns == 1 || axis.extent <= columns || axis.extent % columns != 0)
      continue;
    const Work split = with_split(scheduled.program, work, axis.name, columns);
    if (const auto names = matching_axes(chain, split)) {
      return Root{
          func, *names, names_of(kept_axes(split)), {{func, sched::Split{axis.name, columns}}}};
    }
  }
  return {};
}

/// The chain's results as the roots of one kernel, with one that has all of the leader's axes
/// first. If they cannot be, the leader is the root, and the epilogues get kernels of their own.
std::vector<Root> roots_of(const sched::Scheduled& scheduled, const Chain& chain,
                           const ChainKernel& kernel) {
  const std::string& column = kernel.column.name;
  std::vector<Root> roots;
  for (const std::string& result : chain.results) {
    std::optional<Root> root = as_root(scheduled, chain, result, kernel.column.most);
    if (!root) break;
    const auto has = [&](const Axis& axis) { return root->names.contains(axis.name); };
    const bool has_column = column.empty() || has(kernel.column);
    if (!std::ranges::all_of(kernel.blocks, has) ||
        (!has_column && kernel.column.most > kMostColumnsAtOnce))
      break;
    roots.insert(has_column ? roots.begin() : roots.end(), std::move(*root));
  }
  const bool is_whole =
      roots.size() == chain.results.size() && (column.empty() || roots[0].names.contains(column));
  // Sums that share a loop by compute_with are either all stored, or none is.
  const auto is_result = [&](auto& func) { return std::ranges::count(chain.results, func) != 0; };
  if (!chain.rolls && chain.reductions.size() > 1 &&
      (!is_whole || std::ranges::any_of(chain.reductions, is_result))) {
    roots.clear();
    for (const std::string& func : chain.reductions)
      roots.insert(func == chain.leader ? roots.begin() : roots.end(),
                   *as_root(scheduled, chain, func, 1));
    return roots;
  }
  if (is_whole) return roots;
  if (chain.results.size() == 1 &&
      is_view(*ir::find_definition(scheduled.program, chain.results[0]))) {
    // The Func before the view may still be a root. The view then gets a kernel of its own.
    const std::string& before = chain.funcs.end()[-2];
    if (const auto root = as_root(scheduled, chain, before, kernel.column.most)) return {*root};
  }
  return {*as_root(scheduled, chain, chain.leader, 1)};
}

class ChainWriter {
 public:
  ChainWriter(const Chain& chain, const ChainKernel& kernel, const ChainTiling& tiling)
      : chain_(chain), kernel_(kernel), tiling_(tiling) {}

  /// `own` is the leader as a Root.
  sched::Steps run(const std::vector<Root>& roots, Root own) && {
    std::string links = fuse(steps_, chain_.leader, kernel_.links);
    sched::ComputeAt site;
    if (tiling_.links_per_block == 0) {
      site = make_kernel(roots);
    } else {
      const std::string part = sched::plain_name(outer_of(links));
      add_steps(steps_, chain_.leader,
                {sched::Split{links, tiling_.links_per_block}, sched::Rfactor{outer_of(links)}});
      // If other kernels read the merged reductions, the other planners give each a kernel.
      if (roots[0].func != chain_.leader || chain_.results == Names{chain_.leader}) {
        (void)make_blocks(roots, {}, kernel_.mixers.empty() ? kRowsToMerge : 1, 0);
        add_steps(steps_, chain_.leader, {sched::Split{part, kPartsAtOnce}});
      }
      own.func = leader_ += "_partial";
      site = make_kernel({own}, {part});
      links = sched::plain_name(inner_of(links));
    }
    cut_links(leader_, kernel_.sweeps, links);
    const sched::ComputeAt loop{leader_, outer_of(links)};
    if (chain_.rolls) add_steps(steps_, leader_, {sched::Rolling{loop.axis}});
    if (tiling_.holds_rows) add_steps(steps_, leader_, {sched::GpuThreads{inner_of(links), 1}});
    if (kernel_.rows.empty())
      add_steps(steps_, leader_, {sched::Warps{inner_of(links), tiling_.warps}});
    for (const ChainKernel::Sum& mixer : kernel_.mixers) {
      const std::string& func = mixer.func == chain_.leader ? leader_ : mixer.func;
      const std::string step =
          func == leader_ || chain_.rolls ? loop.axis : join(mixer, site, loop);
      if (tiling_.on_tensor_cores) add_steps(steps_, func, {sched::Tensorize{}});
      for (const ChainKernel::Operand& operand : mixer.operands) {
        add_steps(steps_, func, {sched::Stage{operand.name, step, tiling_.mixer_slots()}});
      }
      stage_vectors(mixer.func, func, step);
    }
    for (const std::string& func : kernel_.held) {
      add_steps(steps_, func, {loop});
      stage_vectors(func, func, loop.axis);
    }
    for (const ChainKernel::Sum& producer : kernel_.producers) place(producer, loop, site.axis);
    for (const ChainKernel::Table& table : kernel_.tables) {
      add_steps(steps_, table.holder, {site});
      add_steps(steps_, table.sum.func, {site});
      (void)fuse(steps_, table.sum.func, table.sum.depth);
      add_steps(steps_, table.sum.func, {sched::Tensorize{}});
      for (const ChainKernel::Operand& operand : table.sum.operands) {
        add_steps(steps_, table.sum.func, {sched::Stage{operand.name, site.axis}});
      }
    }
    return std::move(steps_);
  }

 private:
  void cut_links(const std::string& func, const Axes& sweeps, const std::string& links) {
    Names order;
    for (const Axis& axis : sweeps) {
      add_steps(steps_, func, {sched::Split{axis.name, 1}});
      order.push_back(outer_of(axis.name));
    }
    add_steps(steps_, func, {sched::Split{links, tiling_.links}});
    if (chain_.rolls || kernel_.mixers.size() < 2) return;
    // compute_with matches loops by their positions, and the mixers' tiles may differ.
    const Names& tile =
        roots_.contains(func)
            ? roots_.at(func)
            : std::ranges::find(kernel_.mixers, func, &ChainKernel::Sum::func)->kept;
    order.push_back(outer_of(links));
    order.insert(order.end(), tile.begin(), tile.end());
    for (const Axis& axis : sweeps) order.push_back(inner_of(axis.name));
    add_steps(steps_, func, {sched::Reorder{order}});
  }

  /// Computes `mixer` in the leader's `loop`, and returns the mixer's own name for that loop.
  std::string join(const ChainKernel::Sum& mixer, const sched::ComputeAt& site,
                   const sched::ComputeAt& loop) {
    const auto first_link = mixer.depth.begin() + std::ssize(kernel_.sweeps);
    const std::string links = fuse(steps_, mixer.func, {first_link, mixer.depth.end()});
    if (!roots_.contains(mixer.func)) add_steps(steps_, mixer.func, {site});
    cut_links(mixer.func, {mixer.depth.begin(), first_link}, links);
    add_steps(steps_, mixer.func, {sched::ComputeWith{loop.func, loop.axis}});
    return outer_of(links);
  }

  /// Stages the vectors of `reader`, which after rfactor has become `func`.
  void stage_vectors(const std::string& reader, const std::string& func, const std::string& loop) {
    const auto staged = std::ranges::find(kernel_.staged, reader, &ChainKernel::Staged::func);
    for (const std::string& vector : staged != kernel_.staged.end() ? staged->vectors : Names{})
      add_steps(steps_, func, {sched::Stage{vector, loop, tiling_.mixer_slots()}});
  }

  /// Cuts `roots` into tiles of `rows` by `columns`, with a block for each, and computes the leader
  /// there. Returns that site. `outermost` holds block indices that go before the others.
  sched::ComputeAt make_blocks(const std::vector<Root>& roots, const Names& outermost, int rows,
                               int columns) {
    sched::ComputeAt site;
    for (const Root& root : roots) {
      append(steps_, root.reshaping);
      Names blocks = outermost;
      Names rest = root.leaves;
      const auto take = [&](const Axis& axis) {
        std::erase(rest, root.names.at(axis.name));
        return Axis{root.names.at(axis.name)};
      };
      const auto cut = [&](const Axes& axes, int factor) {
        Axes own(axes.size());
        std::ranges::transform(axes, own.begin(), take);
        const std::string fused = fuse(steps_, root.func, own);
        add_steps(steps_, root.func, {sched::Split{fused, factor}});
        blocks.push_back(outer_of(fused));
        return rest.emplace_back(inner_of(fused));
      };
      for (const Axis& axis : kernel_.blocks) blocks.push_back(take(axis).name);
      const auto whole = root.names.find(kernel_.column.name);
      const std::string column = columns != 0                ? cut({kernel_.column}, columns)
                                 : whole != root.names.end() ? whole->second
                                                             : "";
      const std::string row = kernel_.rows.empty() ? "" : cut(kernel_.rows, rows);
      roots_[root.func] = rest;
      if (&root == roots.data()) {
        add_steps(steps_, root.func, {sched::GpuBlocks{blocks}});
        site = {root.func, blocks.empty() ? "block" : blocks.back()};
        row_ = row;
        column_ = column;
        continue;
      }
      blocks.insert(blocks.end(), rest.begin(), rest.end());
      if (blocks.size() > 1) add_steps(steps_, root.func, {sched::Reorder{blocks}});
      add_steps(steps_, root.func, {sched::ComputeWith{site.func, site.axis}});
    }
    const bool is_root = std::ranges::count(roots, leader_, &Root::func) != 0;
    if (!is_root) add_steps(steps_, leader_, {site});
    return site;
  }

  sched::ComputeAt make_kernel(const std::vector<Root>& roots, const Names& outermost = {}) {
    const sched::ComputeAt site =
        make_blocks(roots, outermost, tiling_.real_rows(kernel_), tiling_.columns);
    const auto add = [&](const sched::Verb& verb) { add_steps(steps_, site.func, {verb}); };
    if (tiling_.cluster > 1) add(sched::Cluster{site.axis, tiling_.cluster});
    if (tiling_.persistent)
      add(sched::Persistent{outermost.empty() || !kernel_.blocks.empty() ? 1 : 8});
    if (tiling_.specialized) add(sched::WarpSpecialize{tiling_.warps / 4});
    if (tiling_.on_tensor_cores) {
      add(sched::Warps{row_, tiling_.warps});
    } else if (!kernel_.rows.empty()) {
      const std::int64_t across = tiling_.holds_rows ? 1 : kThreadsEachWay;
      add(sched::GpuThreads{row_, tiling_.holds_rows ? 32 * tiling_.warps : across});
      if (!column_.empty()) add(sched::GpuThreads{column_, across});
      if (kernel_.column.most % (4 * across) == 0) add(sched::Vectorize{column_, 4});
    }
    return site;
  }

  void place(const ChainKernel::Sum& producer, const sched::ComputeAt& loop,
             const std::string& block) {
    const auto add = [&](const sched::Verb& verb) { add_steps(steps_, producer.func, {verb}); };
    add(loop);
    std::string depth = fuse(steps_, producer.func, producer.depth);
    std::string step = loop.axis;
    // A later split of the depth would hide the leader's loop from `stage` if both had one name.
    const bool would_hide = outer_of(depth) == loop.axis && !tiling_.on_tensor_cores;
    if (tiling_.depth != 0 || would_hide) {
      add(sched::Split{depth, tiling_.depth != 0 ? tiling_.depth : most_positions(producer.depth)});
      step = outer_of(depth);
      depth = inner_of(depth);
    }
    if (tiling_.on_tensor_cores) {
      add(sched::Tensorize{});
    } else if (tiling_.holds_rows) {
      add(sched::GpuThreads{depth, 1});
      if (most_positions(producer.depth) % 4 == 0) add(sched::Vectorize{depth, 4});
    } else if (!kernel_.rows.empty()) {
      add(sched::Split{depth,
                       std::min<std::int64_t>(kTermsAtOnce, most_positions(producer.depth))});
      add(sched::GpuThreads{producer.link, kThreadsEachWay});
    }
    std::set<std::string> staged;
    for (const ChainKernel::Operand& operand : producer.operands) {
      // If both sides read one tensor, as in X times X transposed, one stage step serves both. Only
      // a tensorized sum keeps their two tiles apart, so other sums stage nothing.
      const bool is_twice = std::ranges::any_of(producer.operands, [&](const auto& other) {
        return other.name == operand.name && other.follows_links != operand.follows_links;
      });
      const bool is_per_step = operand.follows_links || tiling_.depth != 0;
      if (is_twice && !(operand.follows_links && tiling_.on_tensor_cores)) continue;
      if ((!is_per_step && kernel_.rows.empty()) || !staged.insert(operand.name).second) continue;
      add(is_per_step ? sched::Stage{operand.name, step, tiling_.slots}
                      : sched::Stage{operand.name, block, tiling_.fixed_slots});
    }
  }

  const Chain& chain_;
  const ChainKernel& kernel_;
  const ChainTiling& tiling_;
  sched::Steps steps_;
  std::map<std::string, Names> roots_;  ///< The tile dimensions of each root.
  std::string leader_ = chain_.leader;  ///< After rfactor, the leader's partial Func.
  std::string row_;                     ///< The tile dimensions of the kernel's first root.
  std::string column_;
};

/// Copies the awkward operands into a form that TMA can load. Each is read once for every tile of
/// rows, so the copy is soon repaid.
sched::Steps repacking(const ChainKernel& kernel) {
  sched::Steps steps;
  for (const auto* sums : {&kernel.producers, &kernel.mixers}) {
    for (const ChainKernel::Sum& sum : *sums) {
      for (const ChainKernel::Operand& operand : sum.operands) {
        if (operand.is_awkward &&
            std::ranges::count(sum.operands, operand.name, &ChainKernel::Operand::name) == 1) {
          steps.push_back({sum.func, sched::Stage{operand.name, sched::kRoot}});
        }
      }
    }
  }
  return steps;
}

}  // namespace

Offers chain_offers(const sched::Scheduled& scheduled, const Chain& chain) {
  Offers offers;
  Axes summed_rows = chain.rows;
  std::erase_if(summed_rows, [](const Axis& axis) { return !axis.reduces; });
  if (!summed_rows.empty()) {
    // rfactor keeps the rows, which makes a chain of the partial Func.
    const std::string rows = fuse(offers.regrouping, chain.leader, summed_rows);
    offers.regrouping.push_back({chain.leader, sched::Rfactor{rows}});
    return offers;
  }
  const ChainKernel kernel = kernel_of(scheduled, chain);
  for (const ChainKernel::Table& table : kernel.tables) {
    offers.regrouping.push_back({table.holder, sched::ComputeRoot{}});
  }
  if (!kernel.tables.empty() && !kernel.on_tensor_cores) return offers;
  const std::vector<Root> roots = roots_of(scheduled, chain, kernel);
  const Root own = *as_root(scheduled, chain, chain.leader, 1);
  for (const ChainTiling& tiling : tilings_for(kernel, scheduled.target.gpu)) {
    offers.tilings.push_back({ChainWriter(chain, kernel, tiling).run(roots, own), tiling.seconds});
  }
  const sched::Steps repacked = repacking(kernel);
  if (kernel.on_tensor_cores && !kernel.rows.empty() && !repacked.empty())
    offers.rewrites.push_back(repacked);
  return offers;
}

sched::Steps stored_apart(const sched::Scheduled& scheduled, const Chain& chain) {
  const Graph graph(scheduled.program);
  const Storage storage = choose_storage(scheduled, graph, {}, {}, Storing::by_rule);
  sched::Steps steps;
  std::set<std::string> open;
  for (const std::string& func : chain.funcs) {
    if (!storage.homes.contains(func) || std::ranges::count(chain.results, func) != 0) continue;
    if (!storage.is_exported(func)) continue;
    steps.push_back({func, sched::ComputeRoot{}});
    open.insert(func);
  }
  return joined(steps, choose_layouts(graph, storage, open));
}

double least_seconds_apart(const sched::Scheduled& scheduled, const Chain& chain) {
  const double bytes = 4 * elements_in(scheduled.program, chain.producers.front());
  return 2 * kLaunchSeconds + bytes / scheduled.target.gpu.bytes_per_second;
}

}  // namespace tw::autoscheduler::gpu
