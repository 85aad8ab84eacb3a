#include "dsl/transforms/splice.h"

#include <fmt/core.h>

#include <set>

#include "dsl/gradient/rules.h"
#include "dsl/ir/check.h"
#include "dsl/ir/sizes.h"
#include "dsl/transforms/editing.h"

namespace tw::ir {
namespace {

using Names = std::set<std::string>;

// The callee's dims, in terms of the caller's.
Substitution dims_of(const Program& caller, const Call& call) {
  Substitution dims;
  for (const DimSource& source : dim_sources(call.callee)) {
    const std::string given = call.prefix + call.callee.inputs[source.input].name;
    const Index extent = shape_of(caller, given)[source.dimension];
    const Index size = (extent - substitute(source.offset, dims)) / substitute(source.scale, dims);
    dims[source.dim.name()] = size;
  }
  return dims;
}

std::vector<Requirement> requirements_of(const Program& caller, const Call& call,
                                         const Substitution& dims) {
  std::vector<Requirement> all;
  const auto between = [&](const Index& low, const Index& size, const Index& high,
                           const std::string& what) {
    const std::string reason = fmt::format("{} needs {}", call.callee.name, what);
    all.push_back({{low - 1, size}, reason, call.where});
    all.push_back({{size, high + 1}, reason, call.where});
  };
  for (const Symbol& dim : call.callee.dims) {
    const auto [min, max] = dim.range();
    const Index& size = dims.at(dim.name());
    between(min, size, max, fmt::format("{} in {}..{}", dim.name(), min, max));
    between(0, size % dim.multiple_of(), 0,
            fmt::format("{} to be a multiple of {}", dim.name(), dim.multiple_of()));
  }
  for (const InputTensor& input : call.callee.inputs) {
    const std::vector<Index> given = shape_of(caller, call.prefix + input.name);
    for (std::size_t d = 0; d < given.size(); ++d) {
      const Index wanted = substitute(input.shape[d], dims);
      between(wanted, given[d], wanted,
              fmt::format("dimension {} of {} to be {}", d, input.name, to_string(input.shape[d])));
    }
  }
  for (const auto& [condition, reason, where] : call.callee.requirements)
    all.push_back({substitute(condition, dims), reason, where});
  return all;
}

// Rewrites the callee's `func` for the caller: it substitutes the dims, prefixes the names of
// tensors, and renames any axis that would shadow a name in `taken`.
Definition moved(Definition func, const std::string& prefix, const Substitution& dims,
                 const Names& taken) {
  Substitution with = dims;
  Names own;
  std::map<std::string, std::string> names;  // A scatter may share an axis with its Func.
  const auto rename = [&](std::vector<Symbol>& axes) {
    for (Symbol& axis : axes) {
      const auto [entry, is_new] = names.try_emplace(axis.name(), axis.name());
      std::string& name = entry->second;
      while (is_new && (taken.contains(name) || !own.insert(name).second)) name += '_';
      const Symbol renamed = Symbol::axis(name, substitute(axis.extent(), dims));
      with[axis.name()] = renamed;
      axis = renamed;
    }
  };
  rename(func.axes);
  if (func.reduction) rename(func.reduction->axes);
  if (func.scatter) rename(func.scatter->axes);
  const auto prefixed = [&](const Expr& node) {
    if (const auto* scalar = as<Variable>(node))
      return make_read(node->type, {.tensor = prefix + scalar->name});
    const auto* read = as<Read>(node);
    if (read == nullptr) return node;
    return make_read(node->type,
                     {prefix + read->tensor, read->component, read->indices, read->fill},
                     node->where);
  };
  rewrite_expressions(
      func, [&](const Expr& value) { return substitute(rewrite(value, prefixed), with); });
  func.name = prefix + func.name;
  if (!func.carries.empty()) func.carries = prefix + func.carries;
  return func;
}

}  // namespace

Program spliced(const Program& caller, const std::vector<Call>& calls) {
  std::map<std::string, const Call*> stand_ins;
  for (const Call& call : calls) {
    for (const Output& output : call.callee.outputs) stand_ins[call.prefix + output.func] = &call;
  }
  const Names taken = names_in(caller);
  Program whole = caller;
  whole.definitions.clear();
  std::set<const Call*> done;
  for (const Definition& func : caller.definitions) {
    const auto stand_in = stand_ins.find(func.name);
    if (stand_in == stand_ins.end()) {
      whole.definitions.push_back(func);
      continue;
    }
    const Call& call = *stand_in->second;
    if (!done.insert(&call).second) continue;
    const Substitution dims = dims_of(caller, call);
    for (const Requirement& needed : requirements_of(caller, call, dims))
      whole.requirements.push_back(needed);
    for (const Definition& inner : call.callee.definitions)
      whole.definitions.push_back(moved(inner, call.prefix, dims, taken));
    for (CustomGradient custom : call.callee.custom_gradients) {
      rename_tensors(custom, [&](const std::string& name) { return call.prefix + name; });
      whole.custom_gradients.push_back(std::move(custom));
    }
  }
  // Report mismatched shapes first: that is clearer than the out-of-bounds reads that they cause.
  settle_requirements(whole);
  drop_unread(whole);
  return checked(std::move(whole));
}

}  // namespace tw::ir
