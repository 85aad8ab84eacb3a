#include "autoscheduler/gpu/chains/chain_kernel.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "autoscheduler/gpu/products/product.h"
#include "schedules/analysis/prepared.h"
#include "schedules/analysis/products.h"
#include "schedules/tile/lower/gathered_operands.h"

namespace tw::autoscheduler::gpu {
namespace {

using ir::Expr;

/// Whether `factor`, which reads `access`, is awkward (see ChainKernel::Operand).
bool needs_repacking(const ir::Program& program, const Expr& factor, const Access& access,
                     const Axis& depth) {
  const ir::Apply* narrow = factor->type == Type::tf32 ? ir::as(factor, ir::Op::narrow) : nullptr;
  const int bytes = ir::bytes_of(factor->type);
  // The rows of a tensor in the workspace are padded.
  const auto is_misaligned = [&](const auto& stride) {
    return stride.second != 1 && stride.second * bytes % 16 != 0 &&
           ir::find_input(program, access.tensor) != nullptr;
  };
  const bool is_copied =
      ir::as<ir::Read>(narrow != nullptr ? narrow->args[0] : factor) != nullptr ||
      tile::is_copied_by_data(factor);
  return !is_copied || std::ranges::any_of(access.strides, is_misaligned) ||
         (bytes != 2 && access.stride(depth.name) != 1 && access.stride(depth.name) != kIrregular);
}

/// Describes a producer or a mixer. `is_operand` picks the reads that go through shared memory.
ChainKernel::Sum sum_of(const sched::Scheduled& scheduled, const Work& work, std::string link,
                        const std::function<bool(const Access&)>& is_operand) {
  const std::optional<Factors> factors = factors_of(work, &scheduled.target);
  ChainKernel::Sum sum{.func = work.definition->name,
                       .on_tensor_cores = factors && factors->on_tensor_cores,
                       .kept = names_of(kept_axes(work)),
                       .depth = reduced_axes(work),
                       .link = std::move(link)};
  std::vector<Expr> sides;
  if (sum.on_tensor_cores) {
    sides.assign(factors->values.begin(), factors->values.end());
  } else {
    ir::visit(work.values.front(), [&](const Expr& node) {
      if (ir::as<ir::Read>(node) != nullptr) sides.push_back(node);
    });
  }
  for (const Expr& side : sides) {
    std::vector<Access> reads = accesses_in(scheduled.program, side);
    std::erase_if(reads, std::not_fn(is_operand));
    if (reads.empty()) continue;
    const Access& read = *std::ranges::max_element(
        reads, {}, [](const Access& access) { return access.strides.size(); });
    sum.operands.push_back(
        {.name = read.tensor,
         .bytes = ir::bytes_of(side->type),
         .follows_links = sched::depends_on(side, sum.link),
         .is_awkward = sum.on_tensor_cores &&
                       needs_repacking(scheduled.program, side, read, sum.depth.back())});
  }
  return sum;
}

/// With a single query, as in decoding, there are no rows. This makes rows of the positions of a
/// batch axis that share their keys and values, as the heads of a GQA group do. `per_link` holds
/// the factors that depend on the links, over the axes of `leader`.
void group_batch(const ir::Definition& leader, const std::vector<Expr>& per_link,
                 ChainKernel& kernel) {
  constexpr std::int64_t kMostRows = 64;
  for (const ir::Symbol& axis : leader.axes) {
    const auto place = std::ranges::find(kernel.blocks, axis.name(), &Axis::name);
    if (!kernel.rows.empty() || place == kernel.blocks.end()) continue;
    std::int64_t period = 0;
    for (const Expr& factor : per_link) {
      period = std::gcd(period, std::max<std::int64_t>(period_along(factor, axis, 1), 1));
    }
    if (period < 2 || period > kMostRows) continue;
    kernel.rows = {*place};
    kernel.row_period = static_cast<int>(period);
    kernel.blocks.erase(place);
  }
}

/// Tiles the longest of the chain's rows and of its columns. Rows that would fill their tiles badly
/// are fused with the other rows.
void choose_tiled_axes(const Work& leader, const Chain& chain, ChainKernel& kernel) {
  constexpr std::int64_t kLongRows = 1024;
  const auto longest = [](const Axes& axes) {
    return *std::ranges::max_element(axes.rbegin(), axes.rend(), {}, &Axis::extent);
  };
  if (!chain.columns.empty()) kernel.column = longest(chain.columns);
  if (!chain.rows.empty()) {
    const Axis row = longest(chain.rows);
    kernel.rows = row.extent < kLongRows && row.extent % 128 != 0 ? chain.rows : Axes{row};
  }
  for (const Axis& axis : kept_axes(leader)) {
    if (axis.most > 1 && axis.name != kernel.column.name && !has_axis(kernel.rows, axis.name)) {
      kernel.blocks.push_back(axis);
    }
  }
}

/// The last float32 Funcs of the producers that several mixers read, directly or not.
Names funcs_to_hold(const Graph& graph, const Chain& chain) {
  std::map<std::string, std::set<std::string>> users;
  for (const std::string& mixer : chain.reductions) users[mixer] = {mixer};
  Names ends = chain.producers;
  ends.insert(ends.end(), chain.reductions.begin(), chain.reductions.end());
  const Names between = graph.with_those_between(ends);
  Names held;
  for (const std::string& name : std::views::reverse(between)) {
    const ir::Definition& func = *graph.func(name);
    if (users[name].size() > 1 && !func.reduction && !is_view(func) &&
        func.values.front()->type == Type::f32) {
      held.insert(held.begin(), name);
      continue;
    }
    for (const std::string& operand : graph.operands(name))
      users[operand].insert(users[name].begin(), users[name].end());
  }
  return held;
}

/// Fills in ChainKernel::staged. Each vector goes to the held Func or the mixer that reads it.
void find_vectors(const sched::Scheduled& scheduled, const Graph& graph, const Chain& chain,
                  ChainKernel& kernel) {
  const std::set<std::string> prepared = sched::prepared_funcs(scheduled);
  std::set<std::string> vectors;
  for (const ChainKernel::Sum& mixer : kernel.mixers) {
    const Work work = work_of(scheduled, *graph.func(mixer.func));
    const std::vector<ir::Index>& at = chain.positions.at(mixer.func);
    for (const Access& read : work.reads) {
      bool is_vector = read.stride(mixer.link) == 1 && !read.is_short && !read.is_gathered &&
                       !prepared.contains(read.tensor) &&
                       std::ranges::count(chain.funcs, read.tensor) == 0;
      for (std::size_t d = 0; d < at.size(); ++d) {
        const std::string ours = at[d].symbol() ? at[d].symbol()->name() : "";
        if (!has_axis(kernel.blocks, ours) && read.stride(work.definition->axes[d].name()) != 0)
          is_vector = false;
      }
      if (is_vector) vectors.insert(read.tensor);
    }
  }
  Names readers = kernel.held;
  for (const ChainKernel::Sum& mixer : kernel.mixers) readers.push_back(mixer.func);
  for (const std::string& reader : readers) {
    ChainKernel::Staged staged{reader};
    const ir::Expr value = ir::inline_reads(
        scheduled.program, graph.func(reader)->values.front(), [&](const std::string& func) {
          return scheduled.funcs.at(func).placement == sched::Placement::inlined &&
                 std::ranges::count(kernel.held, func) == 0;
        });
    std::ranges::copy_if(ir::tensors_read({.values = {value}}), std::back_inserter(staged.vectors),
                         [&](const std::string& read) { return vectors.contains(read); });
    if (!staged.vectors.empty()) kernel.staged.push_back(std::move(staged));
  }
}

}  // namespace

ChainKernel kernel_of(const sched::Scheduled& scheduled, const Chain& chain) {
  const auto work_for = [&](const std::string& func) {
    return work_of(scheduled, *ir::find_definition(scheduled.program, func));
  };
  const Work leader = work_for(chain.leader);
  ChainKernel kernel{.links = reduced_axes(leader)};
  choose_tiled_axes(leader, chain, kernel);
  constexpr std::int64_t kLongLinks = 128;
  if (!chain.rolls && !chain.columns.empty() && kernel.links.back().extent >= kLongLinks) {
    kernel.sweeps.assign(kernel.links.begin(), kernel.links.end() - 1);
    kernel.links = {kernel.links.back()};
  }
  // The name that `func` has for one of the leader's axes.
  const auto name_in = [&](const Work& work, const std::string& axis) {
    const std::vector<ir::Index>& at = chain.positions.at(work.definition->name);
    const auto index = std::ranges::find_if(at, [&](auto& one) { return ir::uses(one, axis); });
    return index != at.end() ? work.definition->axes[index - at.begin()].name() : "";
  };
  std::vector<Expr> per_link;
  for (const std::string& producer : chain.producers) {
    const Work work = work_for(producer);
    const std::string link = name_in(work, chain.links.back().name);
    kernel.producers.push_back(sum_of(scheduled, work, link, [&](const Access& read) {
      return std::ranges::any_of(reduced_axes(work),
                                 [&](auto& axis) { return read.stride(axis.name) != 0; });
    }));
    ir::Substitution as_read;
    for (std::size_t d = 0; const ir::Index& index : chain.positions.at(producer)) {
      as_read[work.definition->axes[d++].name()] = index;
    }
    const std::optional<Factors> factors = factors_of(work, nullptr);
    for (std::size_t n = 0; factors && n < 2; ++n) {
      if (sched::depends_on(factors->values.at(n), link))
        per_link.push_back(ir::substitute(factors->values.at(n), as_read));
    }
  }
  for (const std::string& reduction : chain.reductions) {
    const Work work = work_for(reduction);
    const std::string column = name_in(work, kernel.column.name);
    if (column.empty()) continue;
    const std::string link = work.axes.back().name;
    kernel.mixers.push_back(sum_of(scheduled, work, link, [&](const Access& read) {
      return read.stride(column) != 0 && read.stride(link) != 0;
    }));
  }
  for (const auto& [func, holder, entries] : chain.tables) {
    const auto is_any = [](const Access& /*read*/) { return true; };
    kernel.tables.push_back({sum_of(scheduled, work_for(func), "", is_any), holder, entries});
  }
  kernel.on_tensor_cores =
      std::ranges::all_of(kernel.tables, [](auto& table) { return table.sum.on_tensor_cores; }) &&
      std::ranges::all_of(kernel.producers, &ChainKernel::Sum::on_tensor_cores) &&
      std::ranges::all_of(kernel.mixers, &ChainKernel::Sum::on_tensor_cores);
  if (kernel.on_tensor_cores && !kernel.mixers.empty()) {
    for (const Expr& side : ir::operands_of(leader.values.front())) {
      if (sched::depends_on(side, kernel.column.name)) per_link.push_back(side);
    }
    group_batch(*leader.definition, per_link, kernel);
  }
  if (!chain.rolls && !kernel.rows.empty()) {
    const Graph graph(scheduled.program);
    kernel.held = funcs_to_hold(graph, chain);
    if (kernel.on_tensor_cores) find_vectors(scheduled, graph, chain, kernel);
  }
  return kernel;
}

}  // namespace tw::autoscheduler::gpu
