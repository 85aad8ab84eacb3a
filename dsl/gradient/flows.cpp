#include "dsl/gradient/flows.h"

#include <unordered_set>
#include <vector>

namespace tw::ir {
namespace {

// The tensors and scalars whose values `func` computes with as floats.
std::set<std::string> float_operands_of(const Definition& func) {
  std::set<std::string> names;
  if (!func.carries.empty()) names.insert(func.carries);
  std::vector<Expr> pending = func.values;
  if (func.scatter) pending.push_back(func.scatter->value);
  std::unordered_set<const ExprNode*> seen;
  while (!pending.empty()) {
    const Expr node = pending.back();
    pending.pop_back();
    if (!is_float(node->type) || !seen.insert(node.get()).second) continue;
    if (const auto* read = as<Read>(node)) {
      names.insert(read->tensor);
    } else if (const auto* scalar = as<Variable>(node)) {
      names.insert(scalar->name);
    } else if (const Apply* rule = as(node, Op::differentiate_as)) {
      pending.push_back(rule->args[1]);
    } else if (const auto* apply = as<Apply>(node)) {
      pending.insert(pending.end(), apply->args.begin(), apply->args.end());
    }
  }
  return names;
}

}  // namespace

std::map<std::string, std::set<std::string>> differentiable_sources(const Program& program) {
  std::map<std::string, std::set<std::string>> operands;
  for (const Definition& func : program.definitions) operands[func.name] = float_operands_of(func);
  for (const CustomGradient& custom : program.custom_gradients) {
    for (const CustomGradient::Link& result : custom.results) {
      for (const auto& [argument, gradient] : custom.arguments) {
        if (!gradient.empty()) operands[result.tensor].insert(argument);
      }
    }
  }
  std::map<std::string, std::set<std::string>> sources;
  for (const Output& output : program.outputs) {
    std::set<std::string>& found = sources[output.func];
    std::set<std::string> seen;
    for (std::vector<std::string> pending = {output.func}; !pending.empty();) {
      const std::string name = std::move(pending.back());
      pending.pop_back();
      if (!seen.insert(name).second) continue;
      if (const auto func = operands.find(name); func != operands.end()) {
        pending.insert(pending.end(), func->second.begin(), func->second.end());
      } else {
        found.insert(name);
      }
    }
  }
  return sources;
}

}  // namespace tw::ir
