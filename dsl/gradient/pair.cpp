#include "dsl/gradient/pair.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "dsl/gradient/formulas.h"
#include "dsl/gradient/rules.h"
#include "dsl/ir/check.h"
#include "dsl/ir/scans.h"
#include "dsl/ir/scatters.h"
#include "dsl/ir/sizes.h"
#include "dsl/transforms/editing.h"

namespace tw::ir {
namespace {

using NameSet = std::set<std::string>;

/// The Funcs that the backward pass computes, and those that it takes from the forward pass.
struct Division {
  NameSet computed;
  NameSet taken;
};

Division divided(const Joint& joint, const std::function<bool(const Definition&)>& is_saved) {
  Division division;
  std::vector<std::string> pending;
  for (const auto& [argument, gradient] : joint.gradients) pending.push_back(gradient);
  while (!pending.empty()) {
    const Definition* func = find_definition(joint.program, pending.back());
    pending.pop_back();
    if (func == nullptr || division.computed.contains(func->name)) continue;
    // A state and its carrier are computed together or not at all.
    const std::string partner =
        is_state(*func) ? carrier_of(joint.program, func->name).name : func->carries;
    const bool is_taken = !division.computed.contains(partner) &&
                          (is_saved(*func) ||
                           (is_state(*func) && is_saved(*find_definition(joint.program, partner))));
    (is_taken ? division.taken : division.computed).insert(func->name);
    if (is_taken) continue;
    division.taken.erase(func->name);
    std::ranges::move(tensors_read(*func), std::back_inserter(pending));
    if (!partner.empty()) pending.push_back(partner);
  }
  return division;
}

/// Moves each Func that is computed again to just before its first reader, so that it lives
/// briefly.
void recompute_late(Program& program, const NameSet& backward) {
  std::vector<bool> is_placed(program.definitions.size());
  std::vector<Definition> ordered;
  const auto place = [&](const Definition& root) {
    std::vector<std::size_t> due;
    for (std::vector pending = {root.name}; !pending.empty();) {
      const Definition* func = find_definition(program, pending.back());
      pending.pop_back();
      if (func == nullptr || is_placed[func - program.definitions.data()]) continue;
      due.push_back(func - program.definitions.data());
      is_placed[due.back()] = true;
      std::ranges::move(tensors_read(*func), std::back_inserter(pending));
      if (is_state(*func)) pending.push_back(carrier_of(program, func->name).name);
      if (!func->carries.empty() && !backward.contains(func->name))
        pending.push_back(func->carries);
    }
    std::ranges::sort(due);
    for (const std::size_t n : due) ordered.push_back(program.definitions[n]);
  };
  for (const Definition& func : program.definitions) {
    if (backward.contains(func.name)) place(func);
  }
  for (const Definition& func : program.definitions) place(func);
  program.definitions = std::move(ordered);
}

/// The names of the tensors, scalars and dims that the Funcs of `program` use.
NameSet names_used_in(const Program& program) {
  NameSet used;
  const auto note = [&](const Expr& value) {
    for (const Symbol& symbol : symbols_of(value)) used.insert(symbol.name());
    ir::visit(value, [&](const Expr& node) {
      if (const auto* read = as<Read>(node)) used.insert(read->tensor);
      if (const auto* scalar = as<Variable>(node)) used.insert(scalar->name);
    });
  };
  const auto note_extents = [&](const std::vector<Symbol>& axes) {
    for (const Symbol& axis : axes) note(make_index_value(axis.extent()));
  };
  for (const Definition& func : program.definitions) {
    std::ranges::for_each(expressions_of(func), note);
    note_extents(func.axes);
    if (func.reduction) note_extents(func.reduction->axes);
    if (func.scatter) note_extents(func.scatter->axes);
  }
  for (const CustomGradient& custom : program.custom_gradients)
    std::ranges::move(tensors_of(custom), std::inserter(used, used.end()));
  return used;
}

/// Removes the arguments and dims that `program` does not use, but for the inputs `kept`. An input
/// of `forward` stays if only its shape gives a dim.
void drop_unused_arguments(Program& program, const Program& forward, const GradientNames& kept) {
  NameSet used = names_used_in(program);
  for (const auto& [result, given] : kept) used.insert(given);
  const std::vector<DimSource> sources = dim_sources(forward);
  for (std::size_t before = 0; before != used.size();) {
    before = used.size();
    NameSet evident;
    for (const InputTensor& input : program.inputs) {
      for (const Index& extent : used.contains(input.name) ? input.shape : std::vector<Index>{}) {
        const std::vector<Symbol> dims = symbols_of(extent);
        for (const Symbol& dim : dims) used.insert(dim.name());
        if (dims.size() == 1 && stride_along(extent, dims[0])) evident.insert(dims[0].name());
      }
    }
    for (const DimSource& source : sources) {
      if (used.contains(source.dim.name()) && !evident.contains(source.dim.name()))
        used.insert(forward.inputs[source.input].name);
    }
  }
  const auto is_unused = [&](const Symbol& dim) { return !used.contains(dim.name()); };
  std::erase_if(program.inputs, [&](const InputTensor& it) { return !used.contains(it.name); });
  std::erase_if(program.scalars, [&](const auto& it) { return !used.contains(it.name); });
  std::erase_if(program.dims, is_unused);
  std::erase_if(program.typical_sizes, [&](const auto& it) { return !used.contains(it.first); });
  std::erase_if(program.requirements, [&](const Requirement& it) {
    return std::ranges::any_of(symbols_of(it.condition.left), is_unused) ||
           std::ranges::any_of(symbols_of(it.condition.right), is_unused);
  });
}

class Cutter {
 public:
  Cutter(const Joint& joint, NameSet taken)
      : joint_(joint), taken_(std::move(taken)), forward_(joint.annotated), backward_(forward_) {
    for (const Scan& scan : scans_of(forward_))
      in_scans_.insert(scan.funcs.begin(), scan.funcs.end());
    NameSet gradients;
    for (const auto& [argument, gradient] : joint.gradients) gradients.insert(gradient);
    std::erase_if(forward_.outputs, [&](const Output& it) { return gradients.contains(it.func); });
    std::erase_if(backward_.outputs,
                  [&](const Output& it) { return !gradients.contains(it.func); });
    forward_.inputs.resize(forward_.inputs.size() - joint.result_gradients.size());
    for (const Output& output : forward_.outputs) {
      if (output.update) taken_.insert(output.update->input);
    }
  }

  GradientPair run(const NameSet& backward_only) {
    std::erase_if(backward_.definitions, [&](const auto& it) { return taken_.contains(it.name); });
    for (CustomGradient& custom : backward_.custom_gradients)
      std::erase_if(custom.results, [&](const auto& it) { return taken_.contains(it.tensor); });
    std::erase_if(backward_.custom_gradients, [](const auto& it) { return it.results.empty(); });
    drop_unread(backward_);
    recompute_late(backward_, backward_only);
    read_saved_tensors();
    drop_unread(forward_);
    drop_unused_arguments(backward_, forward_, joint_.result_gradients);
    forward_.name += "_forward";
    backward_.name += "_backward";
    return {.forward = Pipeline(checked(std::move(forward_))),
            .backward = Pipeline(checked(std::move(backward_))),
            .saved = saved_,
            .result_gradients = joint_.result_gradients,
            .gradients = joint_.gradients,
            .unreached = joint_.unreached};
  }

 private:
  void read_saved_tensors() {
    const auto redirect = [&](const Expr& node) {
      const auto* read = as<Read>(node);
      if (read == nullptr || !taken_.contains(read->tensor)) return node;
      return make_read(node->type,
                       {passed(read->tensor, read->component), 0, read->indices, read->fill},
                       node->where);
    };
    for (Definition& func : backward_.definitions)
      rewrite_expressions(func, [&](const Expr& value) { return rewrite(value, redirect); });
    for (CustomGradient& custom : backward_.custom_gradients) {
      rename_tensors(
          custom, [&](const std::string& it) { return taken_.contains(it) ? passed(it, 0) : it; });
    }
  }

  /// Makes a tensor a result of the forward pass and an input of the backward, and returns its
  /// name.
  const std::string& passed(const std::string& tensor, int component) {
    const auto [entry, is_new] = passed_.try_emplace({tensor, component});
    if (!is_new) return entry->second;
    const Definition func = result_for(tensor, component);
    if (find_output(forward_, func.name) == nullptr) {
      forward_.outputs.push_back({func.name});
      saved_.push_back(func.name);
    }
    backward_.inputs.insert(backward_.inputs.end() - std::ssize(joint_.result_gradients),
                            {func.name, func.values.front()->type, extents_of(func.axes),
                             func.storage_order, false, func.where});
    return entry->second = func.name;
  }

  Definition result_for(const std::string& tensor, int component) {
    if (const InputTensor* input = find_input(joint_.annotated, tensor)) {
      Definition old{.storage_order = input->storage_order, .where = input->where};
      for (const Index& extent : input->shape) {
        const std::string name = unused_name(forward_, fmt::format("i{}", old.axes.size()));
        old.axes.push_back(Symbol::axis(name, extent));
      }
      old.values = {make_read(input->type, {tensor, 0, adjoint::as_indices(old.axes)})};
      return added(old, tensor + "_old");
    }
    const Definition& func = *find_definition(joint_.annotated, tensor);
    const Output* output = find_output(forward_, tensor);
    const bool is_tuple = func.values.size() > 1;
    const bool is_in_step = in_scans_.contains(tensor) && !is_state(func);
    if (!is_tuple && !is_in_step && (output == nullptr || !output->update)) return func;
    return added({.axes = func.axes,
                  .values = {read_of(func, adjoint::as_indices(func.axes), component)},
                  .storage_order = func.storage_order,
                  .where = func.where},
                 is_tuple ? fmt::format("{}_{}", tensor, component) : tensor + "_saved");
  }

  Definition added(Definition copy, const std::string& name) {
    copy.name = unused_name(forward_, name);
    return forward_.definitions.emplace_back(std::move(copy));
  }

  const Joint& joint_;
  NameSet taken_;  ///< The tensors whose values the backward pass must get from the forward pass.
  NameSet in_scans_;
  Program forward_;
  Program backward_;
  std::map<std::pair<std::string, int>, std::string> passed_;
  std::vector<std::string> saved_;
};

}  // namespace

GradientPair cut(const Joint& joint, const std::vector<std::string>& saved) {
  const NameSet backward = backward_funcs(joint);
  for (const std::string& name : saved) {
    if (find_definition(joint.annotated, name) == nullptr)
      throw AlgorithmError(fmt::format("{} has no Func {} to save.", joint.program.name, name));
    if (backward.contains(name)) {
      throw AlgorithmError(fmt::format(
          "{} is part of the backward pass, so the forward pass cannot save it.", name));
    }
  }
  const NameSet chosen(saved.begin(), saved.end());
  const auto is_saved = [&](const Definition& func) { return chosen.contains(func.name); };
  return Cutter(joint, divided(joint, is_saved).taken).run(backward);
}

}  // namespace tw::ir

tw::GradientPair tw::gradient_pair(const Pipeline& pipeline, const std::vector<std::string>& wrt,
                                   const std::vector<std::string>& of,
                                   const std::vector<std::string>& saved) {
  return ir::cut(ir::joint_program(pipeline.annotated(), wrt, of), saved);
}
