#include "dsl/reference/tape.h"

#include <fmt/core.h>

#include "dsl/ir/arithmetic.h"

namespace tw::ir::reference {

int Tape::compile(const Expr& expr) {
  if (const auto found = compiled_.find(expr); found != compiled_.end()) return found->second;
  const int slot = compile_node(expr);
  return compiled_[expr] = slot;
}

void Tape::run() {
  Constant* const slots = slots_.data();
  for (const Step& step : steps_) {
    const int* const args = step.args.data();
    Constant& result = slots[step.result];
    if (step.source != nullptr) {
      result = read(step);
    } else if (step.op == Op::select) {
      result = slots[slots[args[0]].integer != 0 ? args[1] : args[2]];
    } else if (step.op == Op::cast) {
      result = apply_cast(step.type, step.operand_type, slots[args[0]]);
    } else if (step.op == Op::bit_cast) {
      result = apply_bit_cast(step.type, step.operand_type, slots[args[0]]);
    } else {
      result = apply_op(step.op, step.operand_type, slots[args[0]], slots[step.args.back()]);
    }
  }
}

int Tape::slot_for(const Constant& value) {
  slots_.push_back(value);
  return static_cast<int>(slots_.size()) - 1;
}

int Tape::add(Step step) {
  step.result = slot_for({});
  return steps_.emplace_back(std::move(step)).result;
}

int Tape::compile_node(const Expr& node) {
  if (const auto* constant = as<Constant>(node)) return slot_for(*constant);
  if (const auto* value = as<IndexValue>(node)) return compile(value->index);
  if (const auto* variable = as<Variable>(node)) {
    const auto found = parameters_.find(variable->name);
    return found != parameters_.end() ? found->second
                                      : slot_for(environment_.scalars.at(variable->name));
  }
  Step step{.type = node->type, .node = node};
  if (const auto* read = as<Read>(node)) {
    step.source = environment_.sources.at(read->tensor).get();
    for (const Index& index : read->indices) step.args.push_back(compile(index));
    return add(step);
  }
  const Apply& apply = *as<Apply>(node);
  if (apply.op == Op::narrow) return compile(apply.args[0]);
  step.op = apply.op;
  step.operand_type = apply.args[0]->type;
  for (const Expr& arg : apply.args) step.args.push_back(compile(arg));
  return add(step);
}

int Tape::compile(const Index& index) {
  const auto chain = [&](Op op, std::optional<int> left, int right) {
    return left ? add({.op = op, .args = {*left, right}}) : right;
  };
  std::optional<int> sum;
  if (index.offset() != 0 || index.terms().empty()) sum = slot_for({.integer = index.offset()});
  for (const Term& term : index.terms()) {
    std::optional<int> product;
    if (term.coefficient != 1) product = slot_for({.integer = term.coefficient});
    for (const Atom& atom : term.factors) product = chain(Op::mul, product, compile(atom));
    sum = chain(Op::add, sum, *product);
  }
  return *sum;
}

int Tape::compile(const Atom& atom) {
  const auto binary = [&](Op op) {
    return add({.op = op, .args = {compile(atom.operands[0]), compile(atom.operands[1])}});
  };
  switch (atom.kind) {
    case Atom::Kind::div: return binary(Op::floor_div);
    case Atom::Kind::mod: return binary(Op::mod);
    case Atom::Kind::min: return binary(Op::min);
    case Atom::Kind::max: return binary(Op::max);
    case Atom::Kind::opaque: return compile(atom.value);
    case Atom::Kind::symbol: break;
  }
  const std::string& name = atom.symbol->name();
  return atom.symbol->is_axis() ? parameters_.at(name)
                                : slot_for({.integer = environment_.sizes.at(name)});
}

Constant Tape::read(const Step& step) {
  const Read& read = *as<Read>(step.node);
  Source& source = *step.source;
  std::int64_t offset = 0;
  bool inside = true;
  for (std::size_t d = 0; d < step.args.size(); ++d) {
    const std::int64_t index = slots_[step.args[d]].integer;
    if (index >= 0 && index < source.shape[d]) {
      offset += index * source.strides[d];
      continue;
    }
    if (read.fill) return *as<Constant>(read.fill);
    if (is_data_dependent(read.indices[d])) {
      throw Error(fmt::format("index {} is out of range for dimension {} of {}, of size {}.", index,
                              d, read.tensor, source.shape[d]),
                  step.node->where);
    }
    // Bounds checking has shown that this read is in an untaken branch of a select.
    inside = false;
  }
  return inside ? source.at(offset, read.component) : Constant{};
}

}  // namespace tw::ir::reference
