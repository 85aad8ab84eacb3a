#include "schedules/rewrites/rolling/readers.h"

#include <algorithm>
#include <ranges>

#include "dsl/transforms/editing.h"
#include "dsl/transforms/reads.h"
#include "schedules/analysis/leaves.h"
#include "schedules/rewrites/rolling/algebra.h"

namespace tw::sched::rolling {
namespace {

using ir::Expr;

bool is_gather(const ir::Read& read) {
  return std::ranges::any_of(read.indices, ir::is_data_dependent);
}

/// Whether `read` takes one element along the dimension `d` for each position along the others: the
/// index comes from data, or repeats another, as on a diagonal.
bool picks_along(const ir::Read& read, std::size_t d) {
  const ir::Index& index = read.indices[d];
  const auto count = std::ranges::count_if(read.indices, ir::is_data_dependent);
  if (ir::is_data_dependent(index)) return count == 1;
  return count == 0 && index.symbol() && std::ranges::count(read.indices, index) > 1;
}

bool picks(const ir::Read& read) {
  return std::ranges::any_of(std::views::iota(std::size_t{0}, read.indices.size()),
                             [&](std::size_t d) { return picks_along(read, d); });
}

/// The inlined Funcs through which `source` is read.
std::set<std::string> maps_of(const ir::Program& program, const std::string& source,
                              const FuncTest& is_inlined) {
  std::set<std::string> maps;
  const auto is_reached = [&](const std::string& name) {
    return name == source || maps.contains(name);
  };
  for (const ir::Definition& func : program.definitions) {
    if (is_inlined(func.name) && std::ranges::any_of(ir::tensors_read(func), is_reached)) {
      maps.insert(func.name);
    }
  }
  return maps;
}

/// One Func of a loop, and how expressions read it through inlined Funcs.
class LoopSource {
 public:
  LoopSource(const ir::Program& program, std::string name, const FuncTest& is_inlined)
      : program_(program), name_(std::move(name)), maps_(maps_of(program, name_, is_inlined)) {}

  [[nodiscard]] bool covers(const std::string& tensor) const {
    return tensor == name_ || maps_.contains(tensor);
  }

  [[nodiscard]] Expr exposed(const Expr& value) const {
    return ir::inline_reads(program_, value, [&](auto& func) { return maps_.contains(func); });
  }

  /// The indices at which `terms` read the Func, or nothing if they do not, or only gather from it.
  [[nodiscard]] std::optional<std::vector<ir::Index>> indices_in(
      const std::vector<Expr>& terms) const {
    for (const Expr& term : terms) {
      for (const Expr& node : ir::reads_of(exposed(term), name_)) {
        if (!is_gather(*ir::as<ir::Read>(node))) return ir::as<ir::Read>(node)->indices;
      }
    }
    return std::nullopt;
  }

 private:
  const ir::Program& program_;
  std::string name_;
  std::set<std::string> maps_;
};

/// The position along `axis` at which the index `own` equals `wanted`. Either index may merge
/// several axes, as 8 * batch + head does, or be a digit of one, as token / 8 is.
std::optional<ir::Index> solved_for(const ir::Symbol& axis, const ir::Index& own,
                                    const ir::Index& wanted) {
  if (own == axis) return wanted;
  for (const ir::Symbol& other : ir::symbols_of(wanted)) {
    if (other.is_axis() && other.extent() == axis.extent() &&
        ir::substitute(own, {{axis.name(), other}}) == wanted)
      return other;
  }
  const std::optional<ir::Index> stride = ir::stride_along(own, axis);
  if (!stride || stride->range().min < 1) return std::nullopt;
  return wanted / *stride % axis.extent();
}

/// Positions `func` along the leader's axes, so that it reads `source` at `wanted`, as the leader
/// does. An axis that `source` lacks is paired with a like axis of the leader.
std::optional<ir::Read> aligned(const ir::Definition& func, const ir::Definition& leader,
                                const LoopSource& source, const std::vector<ir::Index>& wanted) {
  const std::optional<std::vector<ir::Index>> own = source.indices_in(func.values);
  if (!own) return std::nullopt;
  std::vector<ir::Symbol> spare = leader.axes;
  std::erase_if(spare, [&](const ir::Symbol& axis) {
    return std::ranges::any_of(wanted, [&](auto& index) { return ir::uses(index, axis.name()); });
  });
  ir::Read read{.tensor = func.name};
  for (const ir::Symbol& axis : func.axes) {
    const auto dimension =
        std::ranges::find_if(*own, [&](auto& index) { return ir::uses(index, axis.name()); });
    const auto like = std::ranges::find(spare, axis.extent(), &ir::Symbol::extent);
    if (axis.extent() == 1) {
      read.indices.emplace_back(0);
    } else if (dimension != own->end()) {
      const auto position = solved_for(axis, *dimension, wanted[dimension - own->begin()]);
      if (!position) return std::nullopt;
      read.indices.push_back(*position);
    } else if (like != spare.end()) {
      read.indices.emplace_back(*like);
      spare.erase(like);
    } else {
      return std::nullopt;
    }
  }
  return read;
}

/// Adds the Funcs that replace `node`, a gather by `reader` along the dimension `d`, and returns
/// the gather's value.
Expr summed_instead(Draft& draft, const Step& step, const ir::Definition& reader, const Expr& node,
                    std::size_t d) {
  const ir::Read& gather = *ir::as<ir::Read>(node);
  const Type type = ir::arithmetic_type(node->type);
  const Expr zero = ir::make_constant(type, 0);
  const ir::Index extent = ir::shape_of(draft.program(), gather.tensor)[d];
  const std::vector<ir::Symbol> axes = used_by({node}, all_axes(reader));
  std::string name = "position";
  while (std::ranges::count(axes, name, &ir::Symbol::name) != 0) name += '_';
  const ir::Symbol along = ir::Symbol::axis(name, extent);

  ir::Read each{.tensor = gather.tensor, .component = gather.component, .indices = gather.indices};
  each.indices[d] = along;
  const Expr is_picked = applied(
      ir::Op::equal, {ir::make_index_value(along), ir::make_index_value(gather.indices[d])});
  const Expr term = ir::make_cast(type, ir::make_read(node->type, each, node->where));
  ir::Definition picked = define(ir::unused_name(draft.program(), gather.tensor + "_picked"), axes,
                                 {applied(ir::Op::select, {is_picked, term, zero})}, reader.where);
  picked.reduction = {{along}, ir::make_combiner(ir::Combiner::Kind::sum, type)};
  draft.add_func(step, picked, reader.name);
  if (!is_gather(gather)) return ir::make_cast(node->type, read_at(picked.name, type, axes));

  const std::string bounds = ir::unused_name(draft.program(), gather.tensor + "_bounds");
  draft.add_func(step, define(bounds, {along}, {zero}, reader.where), reader.name);
  const Expr fill = gather.fill ? ir::make_cast(type, gather.fill) : nullptr;
  const Expr checked = ir::make_read(type, {bounds, 0, {gather.indices[d]}, fill}, node->where);
  return ir::make_cast(node->type,
                       applied(ir::Op::add, {read_at(picked.name, type, axes), checked}));
}

}  // namespace

std::vector<std::string> placed_in_loop(const Draft& draft, const std::string& func) {
  std::vector<std::string> placed;
  for (const auto& [name, schedule] : draft.scheduled.funcs) {
    if (schedule.placement != Placement::at || schedule.site.func != func) continue;
    const Leaf* loop = find_leaf(draft.scheduled.funcs.at(func), schedule.site.axis);
    if (loop != nullptr && loop->reduces) placed.push_back(name);
  }
  return placed;
}

std::vector<ir::Read> reductions_beside(const ir::Program& program, const ir::Definition& leader,
                                        const Freedom& freedom) {
  std::vector<ir::Read> beside;
  if (freedom.in_loop.empty()) return beside;
  const std::set<std::string> after = with_dependents(program, {leader.name});
  for (const std::string& name : freedom.in_loop) {
    const LoopSource source(program, name, freedom.is_inlined);
    const std::optional<std::vector<ir::Index>> wanted = source.indices_in(leader.values);
    if (!wanted) continue;
    for (const ir::Definition& func : program.definitions) {
      if (!ir::reduces_axes(func) || after.contains(func.name) ||
          std::ranges::count(freedom.in_loop, func.name) != 0) {
        continue;
      }
      if (const auto read = aligned(func, leader, source, *wanted)) beside.push_back(*read);
    }
  }
  return beside;
}

void turn_gathers_into_sums(Draft& draft, const Step& step) {
  const auto factoring = draft.factorings.find(step.func);
  const ir::Definition leader =
      factoring != draft.factorings.end() ? factoring->second.whole : draft.definition(step);
  for (const std::string& name : placed_in_loop(draft, step.func)) {
    const ir::Program before = draft.program();
    const LoopSource source(before, name, [&](auto& func) { return draft.is_inlined(func); });
    const std::optional<std::vector<ir::Index>> rolled = source.indices_in(leader.values);
    if (!rolled) continue;
    const auto along = std::ranges::find_if(*rolled, [&](const ir::Index& index) {
      return uses_any(ir::make_index_value(index), leader.reduction->axes);
    });
    // If the loop itself reads a diagonal, no read is a pick.
    if (along == rolled->end() || std::ranges::count(*rolled, *along) > 1) continue;
    const auto d = static_cast<std::size_t>(along - rolled->begin());
    for (ir::Definition reader : before.definitions) {
      const auto as_sum = [&](const Expr& node, const ir::Read& read) {
        return picks_along(read, d) ? summed_instead(draft, step, reader, node, d) : node;
      };
      for (Expr& value : reader.values) {
        value = ir::rewrite(value, [&](const Expr& node) {
          const auto* read = ir::as<ir::Read>(node);
          if (read == nullptr || !source.covers(read->tensor) || !picks(*read)) return node;
          return ir::redirect_reads(source.exposed(node), name, as_sum);
        });
      }
      std::ranges::find(draft.program().definitions, reader.name, &ir::Definition::name)->values =
          reader.values;
    }
  }
}

}  // namespace tw::sched::rolling
