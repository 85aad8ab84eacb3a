#include "dsl/transforms/editing.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numeric>

#include "dsl/gradient/rules.h"
#include "dsl/ir/scans.h"
#include "dsl/transforms/reads.h"

namespace tw::ir {

std::vector<int> row_major(std::size_t rank) {
  std::vector<int> order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

bool is_zero(const Expr& value) {
  const auto* constant = as<Constant>(value);
  return constant != nullptr && constant->real == 0 && !std::signbit(constant->real) &&
         constant->integer == 0;
}

Expr read_of(const Definition& func, std::vector<Index> indices, int component) {
  return make_read(func.values.at(component)->type,
                   {.tensor = func.name, .component = component, .indices = std::move(indices)},
                   func.where);
}

std::set<std::string> names_in(const Program& program) {
  std::set<std::string> names;
  for (const Symbol& dim : program.dims) names.insert(dim.name());
  for (const InputTensor& input : program.inputs) names.insert(input.name);
  for (const ScalarParameter& scalar : program.scalars) names.insert(scalar.name);
  for (const Definition& func : program.definitions) names.insert(func.name);
  return names;
}

bool is_taken(const Program& program, const std::string& name) {
  return std::ranges::count(program.dims, name, &Symbol::name) != 0 ||
         std::ranges::count(program.inputs, name, &InputTensor::name) != 0 ||
         std::ranges::count(program.scalars, name, &ScalarParameter::name) != 0 ||
         std::ranges::count(program.definitions, name, &Definition::name) != 0;
}

std::string unused_name(const Program& program, std::string name) {
  while (is_taken(program, name)) name += '_';
  return name;
}

void drop_unread(Program& program, const Companions& companions) {
  std::vector<std::string> pending;
  const auto need = [&](std::vector<std::string> names) {
    std::ranges::move(names, std::back_inserter(pending));
  };
  for (const Output& output : program.outputs) {
    pending.push_back(output.func);
    need(tensors_read({.values = offsets_of(program, output.func)}));
  }
  std::map<std::string, const CustomGradient*> customs;
  for (const CustomGradient& custom : program.custom_gradients) {
    for (const CustomGradient::Link& result : custom.results) customs[result.tensor] = &custom;
  }
  std::set<std::string> needed;
  while (!pending.empty()) {
    const Definition* func = find_definition(program, pending.back());
    pending.pop_back();
    if (func == nullptr || !needed.insert(func->name).second) continue;
    need(tensors_read(*func));
    if (!func->carries.empty()) pending.push_back(func->carries);
    if (is_state(*func)) pending.push_back(carrier_of(program, func->name).name);
    if (companions) need(companions(func->name));
    if (customs.contains(func->name)) need(tensors_of(*customs.at(func->name)));
  }
  std::erase_if(program.custom_gradients, [&](const CustomGradient& custom) {
    return !needed.contains(custom.results.front().tensor);
  });
  std::erase_if(program.definitions,
                [&](const Definition& func) { return !needed.contains(func.name); });
}

}  // namespace tw::ir
