#include "dsl/ir/program.h"

#include <algorithm>
#include <limits>
#include <unordered_map>

#include "dsl/ir/number.h"

namespace tw::ir {
namespace {

/// A cache of the position at which each name was last found. A model has thousands of Funcs, and
/// copies and rewrites of a program barely move them, so a search outward from the hint usually
/// ends at once. The name at that position is always compared, so a stale hint is harmless.
std::unordered_map<std::string, std::size_t>& hints() {
  constexpr std::size_t kMostHints = 1 << 20;
  thread_local std::unordered_map<std::string, std::size_t> places;
  if (places.size() > kMostHints) places.clear();
  return places;
}

constexpr std::size_t kShortList = 24;

template <class Item>
bool is_at_hint(const std::vector<Item>& items, const std::string& name) {
  const auto hint = hints().find(name);
  return hint != hints().end() && hint->second < items.size() && items[hint->second].name == name;
}

template <class Item>
const Item* find_named(const std::vector<Item>& items, const std::string& name) {
  std::size_t start = 0;
  std::size_t& hint = items.size() > kShortList ? hints()[name] : start;
  const std::size_t from = std::min(hint, items.size());
  for (std::size_t distance = 0; distance <= items.size(); ++distance) {
    for (const std::size_t place : {from + distance, from - distance - 1}) {
      if (place >= items.size() || items[place].name != name) continue;
      hint = place;
      return &items[place];
    }
  }
  return nullptr;
}

/// Finds `name` in `items`. Inputs and Funcs never share a name, so the search is skipped if the
/// hint shows that `name` is in `others`.
template <class Item, class Other>
const Item* find_tensor(const std::vector<Item>& items, const std::vector<Other>& others,
                        const std::string& name) {
  if (items.size() > kShortList && is_at_hint(others, name)) return nullptr;
  const Item* found = find_named(items, name);
  if (found == nullptr && items.size() > kShortList) (void)find_named(others, name);
  return found;
}

Expr extreme(Type type, bool highest) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (is_float(type)) return make_constant(type, highest ? kInfinity : -kInfinity);
  return make_integer(type, highest ? highest_integer(type) : lowest_integer(type));
}

// Inlines Funcs. Equal reads share one inlined value, so that a diamond in the graph of Funcs does
// not double the size of the expression.
class Inliner {
 public:
  Inliner(const Program& program, const std::function<bool(const std::string&)>& chosen)
      : program_(program), chosen_(chosen) {}

  Expr inlined(const Expr& expr) {
    return rewrite(expr, [&](const Expr& node) {
      const auto* read = as<Read>(node);
      const Definition* func = read != nullptr ? find_definition(program_, read->tensor) : nullptr;
      if (func == nullptr || !func->carries.empty() || func->scatter || !chosen_(func->name))
        return node;
      if (const auto found = values_.find(node); found != values_.end()) return found->second;
      Expr value = value_of(*func, *read);
      return values_.emplace(node, std::move(value)).first->second;
    });
  }

 private:
  Expr value_of(const Definition& func, const Read& read) {
    expect(!func.reduction, "an inlined Func has no reduction");
    Substitution at;
    for (std::size_t d = 0; d < func.axes.size(); ++d) at[func.axes[d].name()] = read.indices[d];
    Expr value = inlined(substitute(func.values.at(read.component), at));
    if (!read.fill) return value;
    return make_masked(unproved_bounds(read.indices, shape_of(program_, func.name)), value,
                       read.fill);
  }

  const Program& program_;
  const std::function<bool(const std::string&)>& chosen_;
  std::unordered_map<Expr, Expr, ExprHash, ExprSame> values_;
};

void substitute_all(std::vector<Index>& indices, const Substitution& with) {
  for (Index& index : indices) index = substitute(index, with);
}

void substitute_dims(Definition& func, const Substitution& dims) {
  Substitution with = dims;
  const auto resize = [&](std::vector<Symbol>& axes) {
    for (Symbol& axis : axes) {
      axis = Symbol::axis(axis.name(), substitute(axis.extent(), dims));
      with[axis.name()] = axis;
    }
  };
  resize(func.axes);
  if (func.reduction) resize(func.reduction->axes);
  if (func.scatter) resize(func.scatter->axes);
  rewrite_expressions(func, [&](const Expr& value) { return substitute(value, with); });
}

// Rounds `wanted` down to a multiple of the dim's divisor, and clamps it to the dim's range.
std::int64_t nearest_size(const Symbol& dim, std::int64_t wanted) {
  const std::int64_t step = dim.multiple_of();
  const std::int64_t size = std::min(wanted, dim.range().max) / step * step;
  return std::max(size, (dim.range().min + step - 1) / step * step);
}

}  // namespace

Combiner make_combiner(Combiner::Kind kind, Type type) {
  const auto with = [&](Op op, const Expr& identity) {
    const Expr merged =
        make_apply(type, op, {make_variable(type, "a0"), make_variable(type, "b0")});
    return Combiner{kind, {identity}, {merged}};
  };
  switch (kind) {
    case Combiner::Kind::sum: return with(Op::add, make_integer(type, 0));
    case Combiner::Kind::product: return with(Op::mul, make_integer(type, 1));
    case Combiner::Kind::min: return with(Op::min, extreme(type, true));
    case Combiner::Kind::max: return with(Op::max, extreme(type, false));
    case Combiner::Kind::last: return {kind, {make_integer(type, 0)}, {make_variable(type, "b0")}};
    case Combiner::Kind::custom: break;
  }
  throw InternalError("a custom combiner has no built-in form");
}

std::vector<Expr> combine(const Combiner& combiner, const std::vector<Expr>& a,
                          const std::vector<Expr>& b) {
  std::unordered_map<std::string, Expr> operands;
  for (std::size_t n = 0; n < combiner.merged.size(); ++n) {
    operands["a" + std::to_string(n)] = a.at(n);
    operands["b" + std::to_string(n)] = b.at(n);
  }
  std::vector<Expr> merged = combiner.merged;
  for (Expr& value : merged) {
    value = rewrite(value, [&](const Expr& node) {
      const auto* variable = as<Variable>(node);
      return variable != nullptr ? operands.at(variable->name) : node;
    });
  }
  return merged;
}

Combiner segmented(const Combiner& combiner) {
  const auto operand = [](char side, std::size_t n, Type type) {
    return make_variable(type, side + std::to_string(n));
  };
  const std::size_t last = combiner.merged.size();
  const Expr starts = operand('b', last, Type::boolean);
  Combiner result{Combiner::Kind::custom, combiner.identity};
  for (std::size_t n = 0; n < last; ++n) {
    const Type type = combiner.merged[n]->type;
    result.merged.push_back(
        make_apply(type, Op::select, {starts, operand('b', n, type), combiner.merged[n]}));
  }
  result.identity.push_back(make_integer(Type::boolean, 0));
  result.merged.push_back(
      make_apply(Type::boolean, Op::bit_or, {operand('a', last, Type::boolean), starts}));
  return result;
}

const Cumulative* cumulative_of(const Definition& func) {
  return func.reduction && func.reduction->cumulative ? &*func.reduction->cumulative : nullptr;
}

bool reduces_axes(const Definition& func) { return func.reduction && !func.reduction->cumulative; }

const Definition* find_definition(const Program& program, const std::string& name) {
  return find_tensor(program.definitions, program.inputs, name);
}

const InputTensor* find_input(const Program& program, const std::string& name) {
  return find_tensor(program.inputs, program.definitions, name);
}

const Output* find_output(const Program& program, const std::string& func) {
  const auto found = std::ranges::find(program.outputs, func, &Output::func);
  return found == program.outputs.end() ? nullptr : &*found;
}

std::vector<Index> shape_of(const Program& program, const std::string& tensor) {
  if (const InputTensor* input = find_input(program, tensor)) return input->shape;
  const Definition* func = find_definition(program, tensor);
  if (func == nullptr) throw InternalError("no tensor is named " + tensor);
  std::vector<Index> shape;
  shape.reserve(func->axes.size());
  for (const Symbol& axis : func->axes) shape.push_back(axis.extent());
  return shape;
}

std::vector<Expr> expressions_of(const Definition& definition) {
  if (!definition.scatter) return definition.values;
  const Scatter& scatter = *definition.scatter;
  std::vector<Expr> all;
  for (const Index& position : scatter.positions) all.push_back(make_index_value(position));
  if (scatter.condition) all.push_back(scatter.condition);
  all.push_back(scatter.value);
  all.insert(all.end(), definition.values.begin(), definition.values.end());
  return all;
}

void rewrite_expressions(Definition& definition, const std::function<Expr(const Expr&)>& change) {
  if (definition.scatter) {
    Scatter& scatter = *definition.scatter;
    for (Index& position : scatter.positions) {
      const Expr changed = change(make_index_value(position));
      const auto* index = as<IndexValue>(changed);
      position = index != nullptr ? index->index : Index::opaque(changed);
    }
    if (scatter.condition) scatter.condition = change(scatter.condition);
    scatter.value = change(scatter.value);
  }
  for (Expr& value : definition.values) value = change(value);
}

std::vector<std::string> tensors_read(const Definition& definition) {
  std::vector<std::string> names;
  for (const Expr& value : expressions_of(definition)) {
    ir::visit(value, [&](const Expr& node) {
      const auto* read = as<Read>(node);
      if (read != nullptr && std::ranges::find(names, read->tensor) == names.end()) {
        names.push_back(read->tensor);
      }
    });
  }
  return names;
}

Expr inline_reads(const Program& program, const Expr& expr,
                  const std::function<bool(const std::string&)>& chosen) {
  return Inliner(program, chosen).inlined(expr);
}

Program with_dims(const Program& program, const Substitution& dims) {
  Program result = program;
  result.dims.clear();
  result.typical_sizes.clear();
  for (const Symbol& dim : program.dims) {
    const auto given = dims.find(dim.name());
    for (const Symbol& left : given == dims.end() ? std::vector{dim} : symbols_of(given->second)) {
      if (result.typical_sizes.contains(left.name())) continue;
      const auto typical = program.typical_sizes.find(dim.name());
      result.dims.push_back(left);
      result.typical_sizes[left.name()] =
          nearest_size(left, typical != program.typical_sizes.end() ? typical->second : 0);
    }
  }
  for (InputTensor& input : result.inputs) substitute_all(input.shape, dims);
  for (Definition& func : result.definitions) substitute_dims(func, dims);
  for (Output& output : result.outputs) {
    if (!output.update) continue;
    substitute_all(output.update->offsets, dims);
    if (!output.update->guards) continue;
    for (Requirement& guard : *output.update->guards)
      guard.condition = substitute(guard.condition, dims);
  }
  for (Requirement& needed : result.requirements)
    needed.condition = substitute(needed.condition, dims);
  std::erase_if(result.requirements,
                [](const Requirement& needed) { return proves(needed.condition); });
  return result;
}

}  // namespace tw::ir
