#include "dsl/gradient/custom.h"

#include <fmt/core.h>

#include <algorithm>

#include "dsl/gradient/joint.h"
#include "dsl/gradient/rules.h"

namespace tw::ir::adjoint {
namespace {

/// The tensors and scalars to which a gradient of `func` would flow.
std::set<std::string> varied_sources(const Activity& activity, const Definition& func) {
  std::vector<Expr> pending = func.values;
  if (func.scatter) pending.push_back(func.scatter->value);
  Activity::Nodes flows;
  for (const Expr& value : pending) flows.merge(activity.in(value));
  std::set<std::string> sources;
  if (!func.carries.empty()) sources.insert(func.carries);
  while (!pending.empty()) {
    const Expr node = pending.back();
    pending.pop_back();
    if (std::exchange(flows.at(node.get()), Flow::none) == Flow::none) continue;
    if (const auto* read = as<Read>(node)) sources.insert(read->tensor);
    if (const auto* scalar = as<Variable>(node)) sources.insert(scalar->name);
    if (const auto* apply = as<Apply>(node)) {
      for (const std::size_t n : flowing_operands(*apply)) pending.push_back(apply->args[n]);
    }
  }
  return sources;
}

}  // namespace

CustomAdjoints::CustomAdjoints(Adjoints& adjoints)
    : adjoints_(adjoints), primal_(adjoints.builder.primal()) {
  std::set<std::string> placeholders;
  for (const CustomGradient& rule : primal_.custom_gradients) {
    for (const auto& [result, placeholder] : rule.results) {
      rules_[result] = &rule;
      placeholders.insert(placeholder);
    }
  }
  if (!placeholders.empty()) after_placeholders_ = with_dependants(primal_, placeholders);
}

const CustomGradient* CustomAdjoints::rule_of(const std::string& func) const {
  const auto found = rules_.find(func);
  return found != rules_.end() ? found->second : nullptr;
}

void CustomAdjoints::through(const Definition& result, const std::optional<Gradient>& gradient) {
  const CustomGradient& rule = *rules_.at(result.name);
  if (gradient) check_arguments(result, rule);
  given_[std::ranges::find(rule.results, result.name, &CustomGradient::Link::tensor)->gradient] =
      gradient;
  const auto has_come = [&](const auto& link) { return given_.contains(link.gradient); };
  const auto is_reached = [&](const auto& link) { return given_.at(link.gradient).has_value(); };
  if (std::ranges::all_of(rule.results, has_come) && std::ranges::any_of(rule.results, is_reached))
    instantiate(rule);
}

void CustomAdjoints::check_arguments(const Definition& result, const CustomGradient& rule) const {
  std::set<std::string> seen;
  for (const CustomGradient::Link& argument : rule.arguments) seen.insert(argument.tensor);
  for (std::vector pending = {&result}; !pending.empty();) {
    const Definition& func = *pending.back();
    pending.pop_back();
    for (const std::string& source : varied_sources(adjoints_.activity, func)) {
      if (!seen.insert(source).second) continue;
      pending.push_back(find_definition(primal_, source));
      if (pending.back() != nullptr) continue;
      throw AlgorithmError(
          fmt::format("{0} depends on {1}, but its custom gradient gives none for {1}. Add {1} to "
                      "the arguments of custom_gradient, or read it through stop_gradient.",
                      result.name, source),
          rule.where);
    }
  }
}

std::vector<const Definition*> CustomAdjoints::funcs_of(const CustomGradient& rule) const {
  std::set<const Definition*> funcs;
  std::vector<std::string> pending;
  for (const CustomGradient::Link& argument : rule.arguments) pending.push_back(argument.gradient);
  while (!pending.empty()) {
    const std::string name = pending.back();
    pending.pop_back();
    if (!after_placeholders_.contains(name)) continue;
    const Definition& func = *find_definition(primal_, name);
    if (!funcs.insert(&func).second) continue;
    std::ranges::move(tensors_read(func), std::back_inserter(pending));
    pending.push_back(is_state(func) ? carrier_of(primal_, name).name : func.carries);
    if (const CustomGradient* inner = rule_of(name))
      std::ranges::move(tensors_of(*inner), std::back_inserter(pending));
  }
  return {funcs.begin(), funcs.end()};
}

void CustomAdjoints::instantiate(const CustomGradient& rule) {
  Builder& builder = adjoints_.builder;
  const std::vector<const Definition*> funcs = funcs_of(rule);
  std::map<std::string, std::string> copies;
  for (const Definition* func : funcs) copies[func->name] = builder.name_for(func->name);
  const auto renamed = [&](const std::string& name) {
    return copies.contains(name) ? copies.at(name) : name;
  };
  const auto redirect = [&](const Expr& node) {
    const auto* read = as<Read>(node);
    if (read == nullptr || !copies.contains(read->tensor)) return node;
    return make_read(node->type,
                     {renamed(read->tensor), read->component, read->indices, read->fill},
                     node->where);
  };
  for (const Definition* original : funcs) {
    Definition func = *original;
    func.name = renamed(func.name);
    func.carries = renamed(func.carries);
    rewrite_expressions(func, [&](const Expr& value) { return rewrite(value, redirect); });
    if (const auto given = given_.find(original->name); given != given_.end() && given->second)
      func.values = {converted(func.values.front()->type, given->second->at(func.axes))};
    builder.add(func);
    const CustomGradient* inner = rule_of(original->name);
    if (inner != nullptr && inner->results.front().tensor == original->name)
      rename_tensors(builder.custom_gradients.emplace_back(*inner), renamed);
  }
  for (const auto& [argument, gradient] : rule.arguments) {
    if (gradient.empty()) continue;
    const Definition& source = *find_definition(primal_, gradient);
    adjoints_.send_whole(argument, {renamed(gradient), source.values.front()->type}, source);
  }
}

}  // namespace tw::ir::adjoint
