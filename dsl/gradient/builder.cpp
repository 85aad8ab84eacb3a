#include "dsl/gradient/builder.h"

#include <algorithm>

#include "dsl/gradient/formulas.h"
#include "dsl/transforms/editing.h"

namespace tw::ir::adjoint {
namespace {

Expr zero_padded(const Expr& node) {
  Read read = *as<Read>(node);
  read.fill = number(node, 0);
  return make_read(node->type, std::move(read), node->where);
}

/// Pads the reads that cannot be proved to be in bounds where the conditions `given` hold.
class ReadPadder {
 public:
  ReadPadder(const Builder& builder, Conditions given)
      : builder_(builder), given_(std::move(given)) {}

  Expr padded(const Expr& node) {
    if (const auto found = done_.find(node.get()); found != done_.end()) return found->second;
    Expr result = rebuilt(node);
    return done_[node.get()] = std::move(result);
  }

  Expr padded_where(const Expr& condition, bool outcome, const Expr& node) {
    Conditions inside = implied_by(condition, outcome);
    if (inside.empty()) return padded(node);
    inside.insert(inside.end(), given_.begin(), given_.end());
    return ReadPadder(builder_, std::move(inside)).padded(node);
  }

 private:
  Index padded(const Index& index) {
    return map_opaque(index, [&](const Expr& value) { return padded(value); });
  }

  Expr rebuilt(const Expr& node) {
    if (const auto* value = as<IndexValue>(node))
      return is_data_dependent(value->index) ? make_index_value(padded(value->index)) : node;
    if (as<Read>(node) != nullptr) return rebuilt_read(node);
    const auto* apply = as<Apply>(node);
    if (apply == nullptr) return node;
    std::vector<Expr> args;
    for (const Expr& arg : apply->args) {
      const bool is_branch = apply->op == Op::select && !args.empty();
      args.push_back(is_branch ? padded_where(apply->args[0], args.size() == 1, arg) : padded(arg));
    }
    return args == apply->args ? node : make_apply(node->type, apply->op, args, node->where);
  }

  Expr rebuilt_read(const Expr& node) {
    Read read = *as<Read>(node);
    const std::vector<Index>& shape = builder_.shape_of(read.tensor);
    for (std::size_t d = 0; d < shape.size(); ++d) {
      Index& index = read.indices[d];
      if (is_data_dependent(index)) {
        index = padded(index);
      } else if (!read.fill && !is_inside(index, shape[d])) {
        read.fill = number(node, 0);
      }
    }
    const Expr result = make_read(node->type, std::move(read), node->where);
    return same(result, node) ? node : result;
  }

  [[nodiscard]] bool is_inside(const Index& index, const Index& size) const {
    return std::ranges::all_of(unproved_bounds({index}, {size}),
                               [&](const Less& bound) { return proves(bound, given_); });
  }

  const Builder& builder_;
  Conditions given_;
  std::unordered_map<const ExprNode*, Expr> done_;
};

Conditions none_is_empty(const std::vector<Symbol>& axes) {
  Conditions given;
  for (const Symbol& axis : axes) {
    if (!proves({0, axis.extent()})) given.push_back({0, axis.extent()});
  }
  return given;
}

Definition with_padded_reads(const Builder& builder, const Definition& original) {
  Definition func = original;
  std::vector<Symbol> axes = func.axes;
  if (func.reduction)
    axes.insert(axes.end(), func.reduction->axes.begin(), func.reduction->axes.end());
  ReadPadder padder(builder, none_is_empty(axes));
  for (Expr& value : func.values) value = padder.padded(value);
  if (!func.scatter) return func;
  Scatter& scatter = *func.scatter;
  ReadPadder each(builder, none_is_empty(scatter.axes));
  const Expr condition = scatter.condition;
  const auto where_stored = [&](const Expr& value) {
    return condition ? each.padded_where(condition, true, value) : each.padded(value);
  };
  for (Index& position : scatter.positions) position = map_opaque(position, where_stored);
  scatter.value = where_stored(scatter.value);
  if (condition) scatter.condition = each.padded(condition);
  return func;
}

}  // namespace

Builder::Builder(const Program& primal) : primal_(primal) {
  for (const Symbol& dim : primal.dims) names_.insert(dim.name());
  for (const ScalarParameter& scalar : primal.scalars) shapes_[scalar.name] = {};
  for (const InputTensor& input : primal.inputs) shapes_[input.name] = input.shape;
  for (const Definition& func : primal.definitions) note(func);
  for (const auto& [name, shape] : shapes_) names_.insert(name);
  const auto clashes = [&](const auto& tensor) {
    return names_.contains(stem_for(tensor.first)) || axis_names_.contains(stem_for(tensor.first));
  };
  prefix_ = "d_";
  for (int order = 2; std::ranges::any_of(shapes_, clashes); ++order)
    prefix_ = "d" + std::to_string(order) + "_";
  for (const auto& [name, shape] : shapes_) reserved_.insert(stem_for(name));
  names_.insert(reserved_.begin(), reserved_.end());
}

std::string Builder::name_for(const std::string& tensor) {
  std::string name = stem_for(tensor);
  if (reserved_.erase(name) != 0) return name;
  return fresh_name(names_.contains(name) ? name + "_total" : name);
}

std::string Builder::fresh_name(const std::string& stem) {
  std::string name = stem;
  for (int n = 2; axis_names_.contains(name) || !names_.insert(name).second; ++n)
    name = stem + std::to_string(n);
  return name;
}

std::string Builder::axis_name(const std::string& stem, const std::vector<Symbol>& others) const {
  std::string name = stem;
  for (int n = 2; names_.contains(name) || has_axis(others, name); ++n)
    name = stem + std::to_string(n);
  return name;
}

void Builder::note(const Definition& func) {
  std::vector<Index>& shape = shapes_[func.name];
  for (const Symbol& axis : func.axes) shape.push_back(axis.extent());
  const auto note_all = [&](const std::vector<Symbol>& axes) {
    for (const Symbol& axis : axes) axis_names_.insert(axis.name());
  };
  note_all(func.axes);
  if (func.reduction) note_all(func.reduction->axes);
  if (func.scatter) note_all(func.scatter->axes);
}

void Builder::add(InputTensor input) {
  shapes_[input.name] = input.shape;
  inputs_.push_back(std::move(input));
}

const Definition& Builder::add(Definition func) {
  if (func.storage_order.empty()) func.storage_order = row_major(func.axes.size());
  note(func);
  return funcs.emplace_back(std::move(func));
}

const Definition& Builder::add_unsaved(Definition func) {
  unsaved.insert(func.name);
  return add(std::move(func));
}

void Builder::rename_last(const std::string& name) {
  funcs.back().name = name;
  note(funcs.back());
}

const std::vector<Index>& Builder::shape_of(const std::string& tensor) const {
  return shapes_.at(tensor);
}

std::int64_t Builder::typical(const Index& size) const {
  return evaluate(size, primal_.typical_sizes);
}

Program Builder::finished() const {
  Program program = primal_;
  program.inputs.insert(program.inputs.end(), inputs_.begin(), inputs_.end());
  for (const Definition& func : funcs)
    program.definitions.push_back(with_padded_reads(*this, func));
  program.custom_gradients.insert(program.custom_gradients.end(), custom_gradients.begin(),
                                  custom_gradients.end());
  return program;
}

Expr with_padded_gathers(const Expr& value) {
  return rewrite(value, [](const Expr& node) {
    const auto* read = as<Read>(node);
    const bool is_checked =
        read != nullptr && !read->fill && std::ranges::any_of(read->indices, is_data_dependent);
    return is_checked ? zero_padded(node) : node;
  });
}

}  // namespace tw::ir::adjoint
