#include "dsl/gradient/activity.h"

#include <algorithm>

namespace tw::ir::adjoint {
namespace {

Flow flow_through(const Expr& node, const Activity::Nodes& flows) {
  const Apply& apply = *as<Apply>(node);
  Flow most = Flow::none;
  for (const std::size_t n : flowing_operands(apply))
    most = std::max(most, flows.at(apply.args[n].get()));
  const Flow own = is_float(node->type) ? Flow::varied : Flow::bits;
  if (apply.op == Op::bit_cast) return most == Flow::none ? most : own;
  return most == own && node->type != Type::boolean ? own : Flow::none;
}

}  // namespace

std::vector<std::size_t> flowing_operands(const Apply& apply) {
  if (apply.op == Op::select) return {1, 2};
  if (apply.op == Op::differentiate_as) return {1};
  const OpKind kind = kind_of(apply.op);
  const bool is_whole_quotient = apply.op == Op::floor_div || apply.op == Op::trunc_div;
  if (kind == OpKind::comparison || kind == OpKind::rounding ||
      (is_whole_quotient && is_float(apply.args[0]->type))) {
    return {};
  }
  if (apply.args.size() == 1) return {0};
  return {0, 1};
}

Flow Activity::of(const std::string& name, int component) const {
  const auto found = flows_.find(name);
  return found != flows_.end() && component < std::ssize(found->second) ? found->second[component]
                                                                        : Flow::none;
}

bool Activity::raise(const std::string& name, int component, Flow flow) {
  if (flow <= of(name, component)) return false;
  std::vector<Flow>& flows = flows_[name];
  flows.resize(std::max<std::size_t>(flows.size(), component + 1), Flow::none);
  flows[component] = flow;
  return true;
}

bool Activity::raise(const Definition& func) {
  bool rose = false;
  const auto take = [&](const Activity& scope, const std::vector<Expr>& values) {
    bool any = false;
    for (int n = 0; n < std::ssize(values); ++n)
      any |= raise(func.name, n, scope.in(values[n]).at(values[n].get()));
    rose |= any;
    return any;
  };
  take(*this, func.values);
  if (func.scatter) take(*this, {func.scatter->value});
  if (!func.carries.empty()) {
    rose |= raise(func.name, 0, of(func.carries));
    rose |= raise(func.carries, 0, of(func.name));
  }
  for (bool again = func.reduction.has_value(); again;)
    again = take(of_operands(func), func.reduction->combiner.merged);
  return rose;
}

Activity::Nodes Activity::in(const Expr& value) const {
  Nodes flows;
  ir::visit(value, [&](const Expr& node) {
    Flow flow = Flow::none;
    if (const auto* read = as<Read>(node)) flow = of(read->tensor, read->component);
    if (const auto* variable = as<Variable>(node)) flow = of(variable->name);
    if (as<Apply>(node) != nullptr) flow = flow_through(node, flows);
    flows[node.get()] = flow;
  });
  return flows;
}

bool Activity::is_varied(const Expr& value) const {
  return in(value).at(value.get()) == Flow::varied;
}

Activity Activity::of_operands(const Definition& func) const {
  Activity operands;
  for (int n = 0; n < std::ssize(func.values); ++n) {
    for (const char* side : {"a", "b"})
      operands.raise(side + std::to_string(n), 0, of(func.name, n));
  }
  return operands;
}

}  // namespace tw::ir::adjoint
