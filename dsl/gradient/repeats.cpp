#include "dsl/gradient/repeats.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "dsl/gradient/formulas.h"
#include "dsl/gradient/rules.h"
#include "dsl/ir/scans.h"
#include "dsl/ir/scatters.h"
#include "dsl/transforms/editing.h"

namespace tw::ir::adjoint {
namespace {

bool is_plain_sum(const Definition& func) {
  return reduces_axes(func) && func.reduction->combiner.kind == Combiner::Kind::sum &&
         func.values.size() == 1;
}

std::set<std::string> funcs_in_scans(const Program& program) {
  std::set<std::string> funcs;
  for (const Scan& scan : scans_of(program)) funcs.insert(scan.funcs.begin(), scan.funcs.end());
  return funcs;
}

/// The term of `sum`, spelled the same for equal sums: its axes are numbered, and the operands of
/// its products and sums are sorted.
Expr canonical_term(const Definition& sum) {
  Substitution numbered;
  for (const std::vector<Symbol>* axes : {&sum.axes, &sum.reduction->axes}) {
    for (const Symbol& axis : *axes) {
      const std::string name = "#" + std::to_string(numbered.size());
      numbered[axis.name()] = Symbol::axis(name, axis.extent());
    }
  }
  return rewrite(substitute(sum.values.front(), numbered), [](const Expr& node) {
    const auto* apply = as<Apply>(node);
    const bool commutes = apply != nullptr && (apply->op == Op::mul || apply->op == Op::add);
    return commutes && apply->args[0]->hash > apply->args[1]->hash
               ? make_apply(node->type, apply->op, {apply->args[1], apply->args[0]})
               : node;
  });
}

/// Whether `value` is the number of positions of `axes`.
bool is_count_of(const Expr& value, const std::vector<Symbol>& axes) {
  Index count = 1;
  for (const Symbol& axis : axes) count = count * axis.extent();
  if (const Apply* cast = as(value, Op::cast)) return is_count_of(cast->args[0], axes);
  if (const auto* size = as<IndexValue>(value)) return size->index == count;
  return count.constant() && is_number(value, static_cast<double>(count.offset()));
}

/// Whether `mean` is the mean of `term` over `axes`, in an order of the axes that its sum has too.
bool is_mean_of(const Program& program, const Expr& mean, const Expr& term,
                const std::vector<Symbol>& axes) {
  const Apply* quotient = as(mean, Op::div);
  const auto* read = as<Read>(quotient != nullptr ? quotient->args[0] : mean);
  const Definition* func = read != nullptr ? find_definition(program, read->tensor) : nullptr;
  if (func == nullptr || read->fill || func->scatter || !func->carries.empty()) return false;
  Substitution at;
  for (std::size_t d = 0; d < func->axes.size(); ++d) at[func->axes[d].name()] = read->indices[d];
  const Expr& value = func->values.at(read->component);
  if (quotient == nullptr)
    return !func->reduction && is_mean_of(program, substitute(value, at), term, axes);
  if (!is_plain_sum(*func) || !is_count_of(quotient->args[1], axes) ||
      extents_of(func->reduction->axes) != extents_of(axes)) {
    return false;
  }
  for (std::size_t d = 0; d < axes.size(); ++d) at[func->reduction->axes[d].name()] = axes[d];
  return same(substitute(value, at), term);
}

bool sums_deviations(const Program& program, const Definition& sum) {
  const Apply* deviation = as(sum.values.front(), Op::sub);
  const std::vector<Symbol>& axes = sum.reduction->axes;
  return deviation != nullptr && !uses_any(deviation->args[1], axes) &&
         is_mean_of(program, deviation->args[1], deviation->args[0], axes);
}

/// The Func that `func` copies, with the same type, shape and layout.
const Definition* original_of(const Program& program, const Definition& func) {
  if (func.reduction || func.scatter) return nullptr;
  const Apply* narrow = as(func.values.front(), Op::narrow);
  const auto* read = as<Read>(unwidened(narrow != nullptr ? narrow->args[0] : func.values.front()));
  const Definition* source = read != nullptr ? find_definition(program, read->tensor) : nullptr;
  const bool is_copy = source != nullptr && read->indices == as_indices(func.axes) &&
                       source->values.size() == 1 &&
                       source->values.front()->type == func.values.front()->type &&
                       extents_of(source->axes) == extents_of(func.axes) &&
                       source->storage_order == func.storage_order;
  return is_copy ? source : nullptr;
}

}  // namespace

void simplify_sums(Program& joint, const std::set<std::string>& primal) {
  const std::set<std::string> in_scans = funcs_in_scans(joint);
  std::unordered_multimap<Expr, const Definition*, ExprHash, ExprSame> earlier;
  for (Definition& func : joint.definitions) {
    if (!is_plain_sum(func) || in_scans.contains(func.name)) continue;
    const bool is_derived = !primal.contains(func.name);
    if (is_derived && sums_deviations(joint, func)) {
      func.values = {number(func.values.front(), 0)};
      func.reduction.reset();
      continue;
    }
    const Expr term = canonical_term(func);
    const auto [first, last] = earlier.equal_range(term);
    const auto equal = std::find_if(first, last, [&](const auto& entry) {
      const Definition& other = *entry.second;
      return extents_of(other.axes) == extents_of(func.axes) &&
             extents_of(other.reduction->axes) == extents_of(func.reduction->axes);
    });
    if (equal == last || !is_derived) {
      earlier.emplace(term, &func);
      continue;
    }
    func.values = {read_of(*equal->second, as_indices(func.axes))};
    func.reduction.reset();
  }
}

void drop_copied_gradients(Joint& joint, bool may_share) {
  Program& program = joint.annotated;
  std::set<std::string> free = backward_funcs(joint);
  for (const std::string& func : funcs_in_scans(program)) free.erase(func);
  for (const std::string& func : joint.unsaved) free.erase(func);
  for (const Output& output : program.outputs) free.erase(output.func);
  for (const CustomGradient& custom : program.custom_gradients) {
    for (const std::string& tensor : tensors_of(custom)) free.erase(tensor);
  }
  std::map<std::string, std::string> renamed;
  std::set<std::string> dropped;
  for (auto& [argument, gradient] : joint.gradients) {
    const Definition* source = original_of(program, *find_definition(program, gradient));
    if (source == nullptr || !free.contains(source->name)) continue;
    const auto [entry, is_first] = renamed.try_emplace(source->name, gradient);
    if (!is_first && !may_share) continue;
    dropped.insert(gradient);
    if (is_first) continue;
    std::erase_if(program.outputs, [&, &name = gradient](auto& it) { return it.func == name; });
    gradient = renamed[gradient] = entry->second;
  }
  if (dropped.empty()) return;
  std::erase_if(program.definitions, [&](auto& func) { return dropped.contains(func.name); });
  const auto redirect = [&](const Expr& node) {
    const auto* read = as<Read>(node);
    if (read == nullptr || !renamed.contains(read->tensor)) return node;
    return make_read(node->type, {renamed.at(read->tensor), 0, read->indices, read->fill},
                     node->where);
  };
  for (Definition& func : program.definitions) {
    if (renamed.contains(func.name)) func.name = renamed.at(func.name);
    rewrite_expressions(func, [&](const Expr& value) { return rewrite(value, redirect); });
  }
  joint.program = without_gradient_rules(program);
}

}  // namespace tw::ir::adjoint
