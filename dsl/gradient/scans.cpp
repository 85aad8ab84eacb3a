#include "dsl/gradient/scans.h"

#include <algorithm>
#include <ranges>

#include "dsl/transforms/editing.h"

namespace tw::ir::adjoint {

void ScanAdjoints::differentiate(const std::vector<const Definition*>& funcs,
                                 const std::function<void(const Definition&)>& through) {
  Builder& builder = adjoints_.builder;
  const auto has_gradient = [&](const Definition* func) {
    return adjoints_.is_reached(func->name) || func->values.size() > 1;
  };
  if (std::ranges::none_of(funcs, has_gradient)) {
    // A custom gradient waits for each of its results, even for one that no gradient reaches.
    for (const Definition* func : funcs) through(*func);
    return;
  }
  std::map<std::string, std::optional<Gradient>> finals;
  for (const Definition* func : funcs) {
    if (is_state(*func) && adjoints_.activity.of(func->name) == Flow::varied)
      finals[func->name] = adjoints_.total_of(*func).front();
  }

  // Before its step t, the backward scan carries the gradient of the state after the forward step
  // t.
  const std::size_t first_func = builder.funcs.size();
  for (const Definition* func : funcs) adjoints_.step.insert(func->name);
  std::map<std::string, std::string> backward_states;
  for (const Definition* carrier : funcs) {
    if (!finals.contains(carrier->carries)) continue;
    const Definition& state = *find_definition(builder.primal(), carrier->carries);
    const std::optional<Gradient>& given = finals.at(state.name);
    const Expr& next = state.values.front();
    const std::string stem = builder.stem_for(state.name);
    Definition carried = shaped_like(*carrier, builder.fresh_name(stem + "_carried"),
                                     {given ? given->at(state.axes) : number(next, 0)});
    carried.carries = backward_states[state.name] = builder.fresh_name(stem + "_scan");
    builder.add(carried);
    adjoints_.send(state, carrier->axes, {{next, {read_of(carried, as_indices(carried.axes))}}});
  }

  std::vector<std::pair<const Definition*, Gradient>> starts;
  for (const Definition* func : std::views::reverse(funcs)) {
    if (is_state(*func)) continue;
    if (func->carries.empty()) through(*func);
    if (!finals.contains(func->carries)) continue;
    const std::optional<Gradient> before = adjoints_.total_of(*func).front();
    Definition state = *find_definition(builder.primal(), func->carries);
    state.name = backward_states.at(state.name);
    state.values = {before ? before->at(func->axes) : number(state.values.front(), 0)};
    starts.emplace_back(func, Gradient{state.name, state.values.front()->type});
    builder.add(state);
  }
  adjoints_.step.clear();
  if (starts.empty()) return;
  note_cycle(first_func, starts.front().first->axes.front());
  for (const auto& [carrier, gradient] : starts) {
    const std::vector<Symbol> axes(carrier->axes.begin() + 1, carrier->axes.end());
    adjoints_.send(*carrier, axes, {{carrier->values.front(), {gradient.at(axes)}}});
  }
}

void ScanAdjoints::note_cycle(std::size_t first_func, const Symbol& time) {
  const auto added = adjoints_.builder.funcs | std::views::drop(first_func);
  std::set<std::string> after_a_carrier;
  const auto is_known = [&](const std::string& name) { return after_a_carrier.contains(name); };
  for (const Definition& func : added) {
    if (!func.carries.empty() || is_state(func) ||
        std::ranges::any_of(tensors_read(func), is_known))
      after_a_carrier.insert(func.name);
  }
  std::set<std::string> before_a_state;
  for (const Definition& func : std::views::reverse(added)) {
    const bool is_needed =
        is_state(func) || !func.carries.empty() || before_a_state.contains(func.name);
    if (!is_needed || !is_known(func.name)) continue;
    mirrored_.emplace(func.name, time);
    for (const std::string& read : tensors_read(func)) before_a_state.insert(read);
  }
}

void ScanAdjoints::mirror_time() {
  if (mirrored_.empty()) return;
  const auto mirror = [](const Symbol& time, const Index& step) {
    return time.extent() - 1 - step;
  };
  std::map<std::string, std::size_t> dimensions;
  for (Definition& func : adjoints_.builder.funcs) {
    Substitution own;
    if (const auto found = mirrored_.find(func.name); found != mirrored_.end()) {
      const Symbol& time = found->second;
      own[time.name()] = mirror(time, time);
      if (const auto d = dimension_of(func, time)) dimensions[func.name] = *d;
    }
    const auto mirror_read = [&](const Expr& node) {
      const auto* read = as<Read>(node);
      if (read == nullptr || !dimensions.contains(read->tensor)) return node;
      Read changed = *read;
      Index& step = changed.indices[dimensions.at(read->tensor)];
      step = mirror(mirrored_.at(read->tensor), step);
      return make_read(node->type, std::move(changed), node->where);
    };
    rewrite_expressions(
        func, [&](const Expr& value) { return rewrite(substitute(value, own), mirror_read); });
  }
}

}  // namespace tw::ir::adjoint
