#include "dsl/gradient/rules.h"

#include <algorithm>
#include <set>

#include "dsl/transforms/editing.h"

namespace tw::ir {
namespace {

Combiner* combiner_in(Definition& func) {
  if (func.reduction) return &func.reduction->combiner;
  return func.scatter && func.scatter->combiner ? &*func.scatter->combiner : nullptr;
}

bool holds_a_rule(const Expr& value) {
  bool found = false;
  ir::visit(value, [&](const Expr& node) { found |= as(node, Op::differentiate_as) != nullptr; });
  return found;
}

bool holds_one_float(const Program& program, const std::string& tensor) {
  if (const InputTensor* input = find_input(program, tensor)) return is_float(input->type);
  const Definition* func = find_definition(program, tensor);
  return func != nullptr && func->values.size() == 1 && is_float(func->values[0]->type);
}

}  // namespace

Expr make_differentiated_as(const Expr& value, const Expr& like) {
  // A `narrow` stays outermost, where a later cast can make its rounding mandatory.
  if (const Apply* narrowed = as(value, Op::narrow)) {
    return make_apply(value->type, Op::narrow, {make_differentiated_as(narrowed->args[0], like)},
                      value->where);
  }
  return make_apply(value->type, Op::differentiate_as, {value, like}, value->where);
}

Expr make_stopped(const Expr& value) {
  if (!is_float(value->type) || as<Constant>(value) != nullptr) return value;
  return make_differentiated_as(value, make_constant(value->type, 0));
}

bool is_stopped(const Expr& value) {
  const Apply* rule = as(value, Op::differentiate_as);
  return rule != nullptr && as<Constant>(rule->args[1]) != nullptr;
}

bool has_gradient_rules(const Program& program) {
  const auto in_combiner = [](const Combiner& it) {
    return std::ranges::any_of(it.merged, holds_a_rule);
  };
  const auto in_func = [&](const Definition& func) {
    return std::ranges::any_of(expressions_of(func), holds_a_rule) ||
           (func.reduction && in_combiner(func.reduction->combiner)) ||
           (func.scatter && func.scatter->combiner && in_combiner(*func.scatter->combiner));
  };
  const auto in_output = [](const Output& output) {
    return output.update && std::ranges::any_of(output.update->offsets, [](const Index& offset) {
             return holds_a_rule(make_index_value(offset));
           });
  };
  return !program.custom_gradients.empty() || std::ranges::any_of(program.definitions, in_func) ||
         std::ranges::any_of(program.outputs, in_output);
}

Expr without_gradient_rules(const Expr& value) {
  return rewrite(value, [](const Expr& node) {
    const Apply* rule = as(node, Op::differentiate_as);
    return rule != nullptr ? rule->args[0] : node;
  });
}

Program without_gradient_rules(Program program) {
  const auto plain = [](const Expr& value) { return without_gradient_rules(value); };
  for (Definition& func : program.definitions) {
    rewrite_expressions(func, plain);
    if (Combiner* combiner = combiner_in(func)) {
      for (Expr& merged : combiner->merged) merged = plain(merged);
    }
  }
  for (Output& output : program.outputs) {
    if (!output.update) continue;
    for (Index& offset : output.update->offsets) offset = map_opaque(offset, plain);
  }
  program.custom_gradients.clear();
  drop_unread(program);
  return program;
}

std::vector<std::string> tensors_of(const CustomGradient& custom) {
  std::vector<std::string> names;
  CustomGradient copy = custom;
  rename_tensors(copy, [&](const std::string& name) { return names.emplace_back(name); });
  return names;
}

void rename_tensors(CustomGradient& custom,
                    const std::function<std::string(const std::string&)>& rename) {
  for (auto* links : {&custom.results, &custom.arguments}) {
    for (auto& [tensor, gradient] : *links) {
      tensor = rename(tensor);
      if (!gradient.empty()) gradient = rename(gradient);
    }
  }
}

void check_custom_gradients(const Program& program) {
  const auto is_func = [&](const std::string& name) {
    return find_definition(program, name) != nullptr;
  };
  const auto fits = [&](const CustomGradient::Link& link) {
    if (link.gradient.empty())
      return is_func(link.tensor) || find_input(program, link.tensor) != nullptr;
    return holds_one_float(program, link.tensor) && holds_one_float(program, link.gradient) &&
           is_func(link.gradient) &&
           shape_of(program, link.tensor).size() == shape_of(program, link.gradient).size();
  };
  std::set<std::string> results;
  const auto is_new_result = [&](const CustomGradient::Link& link) {
    return is_func(link.tensor) && is_func(link.gradient) && fits(link) &&
           results.insert(link.tensor).second;
  };
  for (const CustomGradient& custom : program.custom_gradients) {
    if (custom.results.empty() || !std::ranges::all_of(custom.results, is_new_result) ||
        !std::ranges::all_of(custom.arguments, fits)) {
      throw AlgorithmError("a custom gradient does not fit its tensors.", custom.where);
    }
  }
}

}  // namespace tw::ir
