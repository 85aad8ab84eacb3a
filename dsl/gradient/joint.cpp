#include "dsl/gradient/joint.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "dsl/gradient/algebra/concatenations.h"
#include "dsl/gradient/algebra/normalisers.h"
#include "dsl/gradient/algebra/row_terms.h"
#include "dsl/gradient/algebra/stabilisers.h"
#include "dsl/gradient/formulas.h"
#include "dsl/gradient/repeats.h"
#include "dsl/gradient/reverse.h"
#include "dsl/gradient/rules.h"
#include "dsl/ir/check.h"
#include "dsl/ir/text.h"
#include "dsl/transforms/editing.h"

namespace tw::ir {
namespace {

/// Returns the items of `all` that `wanted` names. Each of `all` has a name and a type.
std::vector<InputTensor> floats_named(const std::vector<InputTensor>& all,
                                      const std::vector<std::string>& wanted,
                                      const std::string& program, const std::string& noun) {
  std::unordered_map<std::string, const InputTensor*> by_name;
  for (const InputTensor& item : all) by_name[item.name] = &item;
  std::vector<InputTensor> chosen;
  for (const std::string& name : wanted) {
    if (!by_name.contains(name)) {
      throw AlgorithmError(
          fmt::format("{} has no {} {}. Its {}s are {}.", program, noun, name, noun,
                      join(all, [](const InputTensor& item) { return item.name; })));
    }
    const InputTensor* item = std::exchange(by_name.at(name), nullptr);
    if (item == nullptr)
      throw AlgorithmError(fmt::format("the {} {} is listed twice for the gradient.", noun, name));
    if (!is_float(item->type)) {
      throw AlgorithmError(fmt::format("the {} {} is {}, and only floats have gradients.", noun,
                                       name, name_of(item->type)),
                           item->where);
    }
    chosen.push_back(*item);
  }
  if (chosen.empty()) {
    throw AlgorithmError(fmt::format(
        "{} has no {} that is a tensor of floats, so it has no gradient.", program, noun));
  }
  return chosen;
}

std::vector<InputTensor> differentiated_arguments(const Program& program,
                                                  std::vector<std::string> wrt) {
  const bool takes_all = wrt.empty();
  for (const InputTensor& input : program.inputs) {
    if (takes_all && is_float(input.type)) wrt.push_back(input.name);
  }
  std::vector<InputTensor> all = program.inputs;
  for (const auto& [name, type, where] : program.scalars)
    all.push_back({.name = name, .type = type, .where = where});
  return floats_named(all, wrt, program.name, "argument");
}

/// An update may be named by its Func or by its input.
std::vector<InputTensor> differentiated_results(const Program& program,
                                                std::vector<std::string> of) {
  std::vector<InputTensor> all;
  std::vector<std::string> plain;
  std::vector<std::string> updates;
  for (const auto& [name, update] : program.outputs) {
    const Definition& func = *find_definition(program, name);
    all.push_back({.name = name, .type = func.values.front()->type, .where = func.where});
    if (is_float(all.back().type)) (update ? updates : plain).push_back(name);
    if (update) std::ranges::replace(of, update->input, name);
  }
  if (of.empty()) of = plain.empty() ? updates : plain;
  return floats_named(all, of, program.name, "result");
}

/// Adds a Func that holds the whole input after the update `output`, and returns its name.
std::string add_updated_input(Program& program, const Output& output) {
  const Definition& slice = *find_definition(program, output.func);
  const InputTensor& input = *find_input(program, output.update->input);
  Definition whole{.name = unused_name(program, input.name + "_updated"),
                   .storage_order = input.storage_order,
                   .where = slice.where};
  std::vector<Index> inside;
  for (std::size_t d = 0; d < input.shape.size(); ++d) {
    whole.axes.push_back(Symbol::axis(slice.axes[d].name(), input.shape[d]));
    inside.push_back(whole.axes.back() - output.update->offsets[d]);
  }
  const Conditions is_written = unproved_bounds(inside, shape_of(program, slice.name));
  const Expr fill = is_written.empty() ? nullptr : make_constant(input.type, 0);
  whole.values = {
      make_masked(is_written, make_read(input.type, {slice.name, 0, inside, fill}, slice.where),
                  make_read(input.type, {input.name, 0, adjoint::as_indices(whole.axes)}))};
  program.definitions.push_back(whole);
  return whole.name;
}

}  // namespace

Joint joint_program(const Program& annotated, const std::vector<std::string>& wrt,
                    const std::vector<std::string>& of) {
  Program primal = annotated;
  const std::vector<InputTensor> arguments = differentiated_arguments(primal, wrt);
  std::vector<adjoint::Seed> seeds;
  for (const InputTensor& result : differentiated_results(primal, of)) {
    const Output& output = *find_output(annotated, result.name);
    seeds.push_back({result.name, output.update ? add_updated_input(primal, output) : result.name});
  }
  Joint joint = adjoint::reverse_mode(primal, arguments, seeds, algebra::stabilisers_in(primal));
  drop_unread(joint.annotated);
  std::set<std::string> backward;
  for (const auto& [result, given] : joint.result_gradients) backward.insert(given);
  backward = with_dependants(joint.annotated, backward);
  algebra::exchange_sums(joint.annotated, backward);
  algebra::fold_normalisers(joint.annotated, backward);
  algebra::concatenate_slices(joint.annotated, backward);
  adjoint::simplify_sums(joint.annotated, names_in(primal));
  drop_unread(joint.annotated);
  joint.annotated = checked(std::move(joint.annotated));
  joint.program = without_gradient_rules(joint.annotated);
  return joint;
}

std::set<std::string> backward_funcs(const Joint& joint) {
  std::set<std::string> sources = joint.unsaved;
  for (const auto& [result, given] : joint.result_gradients) sources.insert(given);
  for (const auto& [argument, gradient] : joint.gradients) sources.insert(gradient);
  std::set<std::string> funcs = with_dependants(joint.annotated, sources);
  for (const auto& [result, given] : joint.result_gradients) funcs.erase(given);
  return funcs;
}

std::set<std::string> with_dependants(const Program& program, std::set<std::string> tensors) {
  std::unordered_map<std::string, std::vector<std::string>> readers;
  for (const Definition& func : program.definitions) {
    for (const std::string& read : tensors_read(func)) readers[read].push_back(func.name);
    if (func.carries.empty()) continue;
    readers[func.carries].push_back(func.name);
    readers[func.name].push_back(func.carries);
  }
  for (std::vector<std::string> pending(tensors.begin(), tensors.end()); !pending.empty();) {
    const std::string name = std::move(pending.back());
    pending.pop_back();
    for (const std::string& reader : readers[name]) {
      if (tensors.insert(reader).second) pending.push_back(reader);
    }
  }
  return tensors;
}

}  // namespace tw::ir

tw::Pipeline tw::gradient(const Pipeline& pipeline, const std::vector<std::string>& wrt,
                          const std::vector<std::string>& of) {
  ir::Program program = ir::joint_program(pipeline.annotated(), wrt, of).annotated;
  program.name += "_gradient";
  program.outputs.erase(program.outputs.begin(),
                        program.outputs.begin() + std::ssize(pipeline.program().outputs));
  ir::drop_unread(program);
  return Pipeline(std::move(program));
}
