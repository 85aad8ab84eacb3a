#include "autoscheduler/gpu/chains/chain.h"

#include <algorithm>
#include <numeric>

#include "autoscheduler/gpu/products/product.h"
#include "schedules/rewrites/rolling/rolling.h"

namespace tw::autoscheduler::gpu {
namespace {

using ir::Expr;

bool reads(const Expr& value, const std::string& tensor) {
  return !reads_of({value}, tensor).empty();
}

Chain::Operand operand_of(const ir::Program& program, const Expr& side) {
  const std::vector<Access> read = accesses_in(program, side);
  Chain::Operand operand{.name = read.empty() ? "" : read.front().tensor,
                         .bytes = ir::bytes_of(side->type)};
  if (const ir::Apply* widened = ir::as(side, ir::Op::cast)) {
    operand.bytes = std::min(operand.bytes, ir::bytes_of(widened->args[0]->type));
  }
  return operand;
}

/// Estimates the fraction of scores that the mask `live` keeps, by sampling a grid of rows and
/// links. Conditions that depend on data count as true.
double live_share(const ir::Program& program, const ir::Conditions& live, const Work& work,
                  const Chain& chain) {
  constexpr int kSamples = 16;
  std::map<std::string, std::int64_t> at = program.typical_sizes;
  for (const Axis& axis : work.axes) at[axis.name] = 0;
  const auto holds = [&](const ir::Less& test) {
    const ir::Index margin = test.right - test.left;
    return ir::is_data_dependent(margin) || ir::evaluate(margin, at) > 0;
  };
  int kept = 1;
  for (int n = 0; n < kSamples * kSamples; ++n) {
    at[chain.row.name] = chain.row.extent * (n / kSamples) / kSamples;
    at[chain.links.front().name] = chain.links.front().extent * (n % kSamples) / kSamples;
    kept += std::ranges::all_of(live, holds) ? 1 : 0;
  }
  return kept / (kSamples * kSamples + 1.0);
}

/// Sorts the second sum's kept axes into row, column and batch, by which factor uses them. If
/// several could be the row or the column, the longest is tiled and the others become batch axes.
void classify(const Work& work, const Expr& own, const Expr& other, Chain& chain) {
  for (const Axis& axis : kept_axes(work)) {
    const bool is_row = uses(own, axis.name);
    Axis& tiled = is_row ? chain.row : chain.column;
    if (is_row != uses(other, axis.name) && axis.extent >= tiled.extent) tiled = axis;
  }
  for (const Axis& axis : kept_axes(work)) {
    if (axis.most > 1 && axis.name != chain.row.name && axis.name != chain.column.name) {
      chain.batch.push_back(axis);
    }
  }
  chain.links = reduced_axes(work);
  chain.most_columns = chain.column.name.empty() ? 1 : most_positions({chain.column});
}

/// With a single query, as in decoding, there is no row axis. This makes rows of the positions of a
/// batch axis that share their keys and values, as the heads of a GQA group do. `per_link` holds
/// the factors that depend on the links.
void group_batch(const Work& work, const std::vector<Expr>& per_link, Chain& chain) {
  constexpr std::int64_t kMostRows = 64;
  for (const ir::Symbol& axis : work.definition->axes) {
    const auto place = std::ranges::find(chain.batch, axis.name(), &Axis::name);
    if (!chain.row.name.empty() || place == chain.batch.end()) continue;
    std::int64_t period = 0;
    for (const Expr& factor : per_link) {
      period = std::gcd(period, std::max<std::int64_t>(period_along(factor, axis, 1), 1));
    }
    if (period < 2 || period > kMostRows) continue;
    chain.row = *place;
    chain.row_period = static_cast<int>(period);
    chain.batch.erase(place);
  }
}

void count_instructions(const Expr& own, Chain& chain) {
  ir::visit(own, [&](const Expr& node) {
    const auto* apply = ir::as<ir::Apply>(node);
    if (apply == nullptr || ir::kind_of(apply->op) == ir::OpKind::conversion ||
        !reads(node, chain.first) || apply->op == ir::Op::select) {
      return;
    }
    const bool is_special =
        ir::kind_of(apply->op) == ir::OpKind::elementary && apply->args.size() == 1;
    const bool is_cheap = !is_special || apply->op == ir::Op::exp || apply->op == ir::Op::exp2;
    chain.instructions += is_cheap ? 1 : 7;
    chain.special_functions += !is_special ? 0 : is_cheap ? 1 : 2;
  });
}

}  // namespace

std::optional<Chain> chain_of(const sched::Scheduled& scheduled, const std::string& func) {
  const ir::Program& program = scheduled.program;
  const ir::Definition& definition = *ir::find_definition(program, func);
  if (!definition.reduction) return {};
  const Work work = work_of(scheduled, definition);
  const std::optional<Factors> sides = factors_of(work, &scheduled.target);
  const std::optional<sched::Rollable> rollable =
      sides ? sched::rollable(program, func) : std::nullopt;
  if (!rollable || !rollable->repairs || rollable->producers.size() != 1) return {};

  Chain chain{.first = rollable->producers.front(),
              .second = func,
              .statistics = rollable->joined,
              .second_on_tensor_cores = sides->on_tensor_cores};
  const std::size_t own = reads(sides->values[0], chain.first) ? 0 : 1;
  const Expr& other = sides->values.at(1 - own);
  const Work first = work_of(scheduled, *ir::find_definition(program, chain.first));
  const std::optional<Factors> first_sides = factors_of(first, &scheduled.target);
  if (!first_sides || reads(other, chain.first) || !reads(sides->values.at(own), chain.first))
    return {};

  classify(work, sides->values.at(own), other, chain);
  chain.other = operand_of(program, other);
  chain.first_on_tensor_cores = first_sides->on_tensor_cores;
  chain.depth = reduced_axes(first);
  chain.most_depth = most_positions(chain.depth);

  ir::Substitution as_read;
  for (std::size_t d = 0;
       const ir::Index& index : reads_of(work.values, chain.first).front()->indices) {
    const std::string& axis = first.definition->axes[d++].name();
    if (ir::uses(index, chain.links.back().name)) chain.first_link = axis;
    as_read[axis] = index;
  }
  std::vector<Expr> per_link = {other};
  for (const Expr& side : first_sides->values) {
    chain.first_operands.push_back(operand_of(program, side));
    chain.first_operands.back().follows_links = uses(side, chain.first_link);
    if (uses(side, chain.first_link)) per_link.push_back(ir::substitute(side, as_read));
  }
  if (chain.first_on_tensor_cores && chain.second_on_tensor_cores && !chain.column.name.empty()) {
    group_batch(work, per_link, chain);
  }
  count_instructions(sides->values.at(own), chain);
  chain.live_share = live_share(program, rollable->live, work, chain);
  return chain;
}

}  // namespace tw::autoscheduler::gpu
