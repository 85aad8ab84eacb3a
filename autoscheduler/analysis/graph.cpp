#include "autoscheduler/analysis/graph.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "autoscheduler/analysis/work.h"

namespace tw::autoscheduler {
namespace {

bool reads_nothing(const ir::Expr& value) { return reads_in({value}).empty(); }

bool only_moves(const ir::Expr& value) {
  if (const auto* read = ir::as<ir::Read>(value)) {
    return std::ranges::none_of(read->indices, ir::is_data_dependent);
  }
  const auto* apply = ir::as<ir::Apply>(value);
  if (apply == nullptr) return ir::as<ir::Constant>(value) != nullptr;
  if (apply->op == ir::Op::select) {
    return reads_nothing(apply->args[0]) && only_moves(apply->args[1]) &&
           only_moves(apply->args[2]);
  }
  if (apply->op != ir::Op::narrow && apply->op != ir::Op::cast) return false;
  ir::Expr source = apply->args[0];
  const ir::Apply* widening = ir::as(source, ir::Op::cast);
  if (widening != nullptr && source->type == ir::arithmetic_type(value->type)) {
    source = widening->args[0];
  }
  const bool keeps_bits = source->type == value->type || value->type == Type::tf32;
  return keeps_bits && only_moves(source);
}

ir::Index count_of(const ir::Definition& func) {
  ir::Index count = 1;
  for (const ir::Symbol& axis : func.axes) count = count * axis.extent();
  return count;
}

}  // namespace

Graph::Graph(const ir::Program& program) : program_(program) {
  for (const ir::InputTensor& input : program.inputs) {
    nodes_[input.name].elements = elements_in(program, input.name);
  }
  for (std::size_t position = 0; const ir::Definition& func : program.definitions) {
    Node& node = nodes_[func.name];
    node.position = position++;
    node.operands = ir::tensors_read(func);
    node.elements = elements_in(program, func.name);
    for (const std::string& operand : node.operands) nodes_[operand].readers.push_back(func.name);
  }
}

const ir::Definition* Graph::func(const std::string& tensor) const {
  const std::optional<std::size_t>& position = nodes_.at(tensor).position;
  return position ? &program_.definitions[*position] : nullptr;
}

std::size_t Graph::position(const std::string& func) const {
  return nodes_.at(func).position.value_or(0);
}
const Names& Graph::operands(const std::string& tensor) const { return nodes_.at(tensor).operands; }
const Names& Graph::readers(const std::string& tensor) const { return nodes_.at(tensor).readers; }
double Graph::elements(const std::string& tensor) const { return nodes_.at(tensor).elements; }

Names Graph::with_those_between(const Names& funcs) const {
  std::set<std::size_t> listed;
  for (const std::string& name : funcs) listed.insert(position(name));
  // The set is in descending order and operands precede their readers, so the loop goes on to visit
  // every element that it inserts.
  std::set<std::size_t, std::greater<>> needed(listed.begin(), listed.end());
  for (const std::size_t at : needed) {
    for (const std::string& operand : operands(program_.definitions[at].name)) {
      if (func(operand) != nullptr && position(operand) > *listed.begin()) {
        needed.insert(position(operand));
      }
    }
  }
  Names between;
  for (const std::size_t at : std::views::reverse(needed)) {
    const std::string& name = program_.definitions[at].name;
    const auto is_listed = [&](const std::string& operand) {
      return func(operand) != nullptr && listed.contains(position(operand));
    };
    if (!listed.contains(at) && std::ranges::none_of(operands(name), is_listed)) continue;
    listed.insert(at);
    between.push_back(name);
  }
  return between;
}

Names Graph::with_epilogue(const Names& funcs,
                           const std::function<bool(const std::string&)>& may_join) const {
  const ir::Index count = count_of(*func(funcs.back()));
  Names inside = funcs;
  std::size_t kept = inside.size();
  std::set<std::size_t> waiting;
  const auto is_inside = [&](const std::string& name) {
    return std::ranges::count(inside, name) != 0;
  };
  const auto add_readers = [&](const std::string& name) {
    for (const std::string& reader : readers(name)) {
      if (!is_inside(reader)) waiting.insert(position(reader));
    }
    return ir::find_output(program_, name) == nullptr;
  };
  bool is_hidden = std::ranges::all_of(funcs, add_readers);
  while (is_hidden && !waiting.empty()) {
    const ir::Definition& next = program_.definitions[waiting.extract(waiting.begin()).value()];
    const auto in_place = [&](const std::string& operand) {
      return !is_inside(operand) || reads_in_place(next, *func(operand));
    };
    if (next.reduction || !may_join(next.name) ||
        !std::ranges::all_of(operands(next.name), in_place)) {
      break;
    }
    inside.push_back(next.name);
    const bool can_end = !is_view(next) || ir::find_output(program_, next.name) != nullptr;
    if (waiting.empty() && can_end && count_of(next) == count) kept = inside.size();
    is_hidden = add_readers(next.name);
  }
  inside.resize(kept);
  return inside;
}

ir::Program program_of(const Graph& graph, const Names& funcs) {
  const ir::Program& whole = graph.program();
  ir::Program program{whole.name, whole.dims, whole.typical_sizes, {}, whole.scalars};
  std::set<std::string> known(funcs.begin(), funcs.end());
  for (const std::string& name : funcs) {
    program.definitions.push_back(*graph.func(name));
    for (const std::string& operand : graph.operands(name)) {
      if (!known.insert(operand).second) continue;
      const ir::Definition* func = graph.func(operand);
      program.inputs.push_back(
          func == nullptr ? *ir::find_input(whole, operand)
                          : ir::InputTensor{operand, func->values.front()->type,
                                            ir::shape_of(whole, operand), func->storage_order});
    }
  }
  return program;
}

bool reads_in_place(const ir::Definition& reader, const ir::Definition& producer) {
  const std::vector<const ir::Read*> reads = reads_of(reader.values, producer.name);
  return std::ranges::all_of(reads, [&](const ir::Read* read) {
    for (std::size_t d = 0; d < read->indices.size(); ++d) {
      if (!merged_axes(read->indices[d], producer.axes[d].extent())) return false;
    }
    return read->indices == reads.front()->indices;
  });
}

bool is_view(const ir::Definition& func) {
  return !func.reduction && func.carries.empty() && std::ranges::all_of(func.values, only_moves);
}

bool gathers(const ir::Definition& func) {
  return std::ranges::any_of(reads_in(func.values), [](const ir::Read* read) {
    return std::ranges::any_of(read->indices, ir::is_data_dependent);
  });
}

std::vector<const ir::Read*> reads_in(const std::vector<ir::Expr>& values) {
  std::vector<const ir::Read*> reads;
  for (const ir::Expr& value : values) {
    ir::visit(value, [&](const ir::Expr& node) {
      if (const auto* read = ir::as<ir::Read>(node)) reads.push_back(read);
    });
  }
  return reads;
}

}  // namespace tw::autoscheduler
