#include "dsl/gradient/adjoints.h"

#include <algorithm>

#include "dsl/ir/scatters.h"
#include "dsl/transforms/editing.h"

namespace tw::ir::adjoint {
namespace {

/// The name of the longest axis by which the first reader that has any indexes dimension `d`.
std::string axis_stem(const Builder& builder, const std::vector<Contribution>& sent, std::size_t d,
                      const std::vector<Symbol>& taken) {
  for (const Contribution& each : sent) {
    std::vector<Symbol> axes = symbols_of(each.indices[d]);
    std::erase_if(axes,
                  [&](const Symbol& it) { return !it.is_axis() || has_axis(taken, it.name()); });
    if (axes.empty() || is_data_dependent(each.indices[d])) continue;
    const auto length = [&](const Symbol& axis) { return builder.typical(axis.extent()); };
    return std::ranges::max(axes, {}, length).name();
  }
  return "i" + std::to_string(d);
}

/// Returns the tensor that `func` copies, if its value is nothing but such a read.
std::optional<Gradient> copied_by(const Builder& builder, const Definition& func) {
  const Expr source = unwidened(func.values.front());
  const auto* read = as<Read>(source);
  if (read == nullptr || read->indices != as_indices(func.axes) ||
      builder.shape_of(read->tensor) != extents_of(func.axes) ||
      arithmetic_type(source->type) != arithmetic_type(func.values.front()->type)) {
    return {};
  }
  return Gradient{read->tensor, source->type, read->component};
}

/// The value of `func`, with each axis named by its position.
Expr with_numbered_axes(const Definition& func) {
  Substitution numbered;
  for (const Symbol& axis : func.axes)
    numbered[axis.name()] = Symbol::axis("#" + std::to_string(numbered.size()), axis.extent());
  return substitute(func.values.front(), numbered);
}

}  // namespace

Expr Gradient::at(std::vector<Index> indices) const {
  return widened(make_read(type, {tensor, component, std::move(indices)}));
}

void Adjoints::send(const Definition& reader, const std::vector<Symbol>& domain,
                    const std::vector<NodeGradient>& roots, bool is_product) {
  if (std::ranges::count(domain, Index(0), &Symbol::extent) != 0) return;
  for (const auto& [leaf, gradient] : partials(roots, activity, reader)) {
    const Read read = as<Read>(leaf) != nullptr ? *as<Read>(leaf) : Read{as<Variable>(leaf)->name};
    sent_[{read.tensor, read.component}].push_back(
        {.reader = reader.name,
         .domain = domain,
         .indices = read.indices,
         .gradient = gradient,
         .is_padded = read.fill != nullptr,
         .is_product = is_product,
         .may_scatter = !step.contains(read.tensor),
         .where = leaf->where.file.empty() ? reader.where : leaf->where});
  }
}

void Adjoints::send_whole(const std::string& tensor, const Gradient& gradient,
                          const Definition& source) {
  if (activity.of(tensor) != Flow::varied) return;
  sent_[{tensor, 0}].push_back({.reader = source.name,
                                .domain = source.axes,
                                .indices = as_indices(source.axes),
                                .gradient = {gradient.at(source.axes)},
                                .where = source.where});
}

bool Adjoints::is_reached(const std::string& tensor) const { return sent_.contains({tensor, 0}); }

Gradients Adjoints::total_of(const Definition& func) {
  Gradients gradients(func.values.size());
  for (int n = 0; n < std::ssize(gradients); ++n) {
    if (!sent_.contains({func.name, n})) continue;
    // An 8-bit float has too few digits and too small a range for a gradient.
    const Type type = bytes_of(func.values[n]->type) == 1 ? Type::bf16 : func.values[n]->type;
    gradients[n] = define_total({func.name, n}, shaped_like(func, "", {}), type, true);
  }
  return gradients;
}

std::string Adjoints::define_total_of(const InputTensor& input) {
  Definition total{.storage_order = input.storage_order, .where = input.where};
  for (const Index& extent : input.shape) {
    const std::string stem =
        axis_stem(builder, sent_[{input.name, 0}], total.axes.size(), total.axes);
    total.axes.push_back(Symbol::axis(builder.axis_name(stem, total.axes), extent));
  }
  return define_total({input.name, 0}, total, input.type, false).tensor;
}

Gradient Adjoints::define_total(const Component& primal, Definition total, Type type,
                                bool may_be_a_copy) {
  const auto& [tensor, component] = primal;
  const std::string own = component == 0 ? tensor : tensor + "_" + std::to_string(component);
  const std::string stem = builder.stem_for(own);
  const Type wide = arithmetic_type(type);
  std::vector<Contribution> sent;
  if (auto entry = sent_.extract(primal)) sent = std::move(entry.mapped());
  if (std::ranges::count(total.axes, Index(0), &Symbol::extent) != 0) sent.clear();

  const std::size_t funcs_before = builder.funcs.size();
  std::vector<Expr> terms;
  std::vector<Scatter> scatters;
  for (const Contribution& each : sent) {
    const std::string name = stem + (sent.size() == 1 ? "_sum" : "_from_" + each.reader);
    Transposed term = transposed(builder, each, {total.axes, total.storage_order, name});
    if (term.gathered) terms.push_back(term.gathered);
    if (!term.scatter) continue;
    term.scatter->value = converted(wide, term.scatter->value);
    term.scatter->combiner = make_combiner(Combiner::Kind::sum, wide);
    scatters.push_back(std::move(*term.scatter));
  }
  // Each scatter starts from the one before. The step of a scan cannot scatter, so there they run
  // first, and their result is one more term.
  const bool scatters_first = step.contains(tensor);
  Expr value = scatters_first ? make_constant(wide, 0) : sum_of(terms, wide);
  if (!scatters_first && !scatters.empty()) {
    total.scatter = std::move(scatters.back());
    scatters.pop_back();
  }
  for (Scatter& scatter : scatters) {
    Definition stage = shaped_like(total, builder.fresh_name(stem + "_scatter"), {value});
    stage.scatter = std::move(scatter);
    value = read_of(builder.add(stage), as_indices(total.axes));
  }
  total.values = {converted(type, scatters_first ? sum_of(terms, wide) + value : value)};

  const std::optional<Gradient> source = total.scatter ? std::nullopt : copied_by(builder, total);
  const bool is_own_sum = source && source->type == type && builder.funcs.size() > funcs_before &&
                          builder.funcs.back().name == source->tensor;
  if (source && may_be_a_copy && !is_own_sum) return *source;
  // The terms of a sum have one gradient, as the two projections in a recurrent cell do.
  const Expr formula =
      may_be_a_copy && !source && !total.scatter ? with_numbered_axes(total) : nullptr;
  if (const auto equal = formula ? defined_.find(formula) : defined_.end();
      equal != defined_.end()) {
    const Definition& func = *equal->second;
    if (extents_of(func.axes) == extents_of(total.axes) &&
        func.storage_order == total.storage_order)
      return {func.name, type};
  }
  total.name = component == 0 ? builder.name_for(tensor) : builder.fresh_name(stem);
  if (is_own_sum) {
    builder.rename_last(total.name);
  } else if (const Definition& func = builder.add(total); formula) {
    defined_[formula] = &func;
  }
  return {total.name, type};
}

std::vector<Symbol> domain_of(const Definition& func) {
  std::vector<Symbol> axes;
  for (const int d : func.storage_order) axes.push_back(func.axes[d]);
  if (func.reduction) {
    axes.insert(axes.end() - (axes.empty() ? 0 : 1), func.reduction->axes.begin(),
                func.reduction->axes.end());
  }
  return axes;
}

Definition shaped_like(const Definition& func, std::string name, std::vector<Expr> values) {
  return {.name = std::move(name),
          .axes = func.axes,
          .values = std::move(values),
          .storage_order = func.storage_order,
          .where = func.where};
}

void through_formula(Adjoints& adjoints, const Definition& func, const Gradients& gradients) {
  std::vector<NodeGradient> roots;
  for (std::size_t n = 0; n < gradients.size(); ++n) {
    if (gradients[n]) roots.push_back({func.values[n], {gradients[n]->at(func.axes)}});
  }
  adjoints.send(func, domain_of(func), roots);
}

}  // namespace tw::ir::adjoint
