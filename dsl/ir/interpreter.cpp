#include "dsl/ir/interpreter.h"

#include <fmt/core.h>

#include <unordered_map>

#include "dsl/ir/arithmetic.h"
#include "dsl/ir/number.h"
#include "dsl/ir/sizes.h"
#include "dsl/ir/text.h"

namespace tw::ir {
namespace {

using Shape = std::vector<std::int64_t>;

Shape evaluate_all(const std::vector<Index>& indices, const Sizes& sizes) {
  Shape values;
  values.reserve(indices.size());
  for (const Index& index : indices) values.push_back(evaluate(index, sizes));
  return values;
}

std::string text_of(const Shape& shape) {
  return "[" + join(shape, [](std::int64_t n) { return std::to_string(n); }) + "]";
}

Constant load(Type wanted, Type stored, const std::byte* address) {
  if (is_float(wanted)) return {.real = load_real(stored, address)};
  return {.integer = load_integer(stored, address)};
}

void store(const HostTensor& tensor, std::byte* address, const Constant& value) {
  if (is_float(tensor.type)) return store_real(tensor.type, address, value.real);
  store_integer(tensor.type, address, value.integer);
}

// An input or a Func, to be read.
class Source {
 public:
  Source(Shape shape, Shape strides) : shape(std::move(shape)), strides(std::move(strides)) {}
  virtual ~Source() = default;
  virtual Constant at(std::int64_t offset, int component) = 0;

  Shape shape;
  Shape strides;
};

class InputSource : public Source {
 public:
  InputSource(const HostTensor& tensor, Type type)
      : Source(tensor.shape, tensor.strides), tensor_(tensor), type_(type) {}

  Constant at(std::int64_t offset, int /*component*/) override {
    return load(type_, tensor_.type, tensor_.data + offset * bytes_of(tensor_.type));
  }

 private:
  HostTensor tensor_;
  Type type_;
};

struct Environment {
  Sizes sizes;
  Scalars scalars;
  std::map<std::string, std::unique_ptr<Source>> sources;
};

// Expressions flattened into steps that each fill one slot. Both branches of a select run, so that
// a bad gather index is reported whichever is taken.
class Tape {
 public:
  explicit Tape(const Environment& environment) : environment_(environment) {}

  // A slot that the caller fills: an axis, or an operand of a combiner.
  int parameter(const std::string& name) { return parameters_[name] = slot_for({}); }
  Constant& operator[](int slot) { return slots_[slot]; }

  int compile(const Expr& expr) {
    if (const auto found = compiled_.find(expr); found != compiled_.end()) return found->second;
    const int slot = compile_node(expr);
    return compiled_[expr] = slot;
  }

  void run() {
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
      } else {
        result = apply_op(step.op, step.operand_type, slots[args[0]], slots[step.args.back()]);
      }
    }
  }

 private:
  struct Step {
    Op op = Op::add;
    Type type = Type::i64;
    Type operand_type = Type::i64;
    std::vector<int> args;
    Source* source = nullptr;  // Set for a read, with its node.
    Expr node;
    int result = 0;
  };

  int slot_for(const Constant& value) {
    slots_.push_back(value);
    return static_cast<int>(slots_.size()) - 1;
  }

  int add(Step step) {
    step.result = slot_for({});
    return steps_.emplace_back(std::move(step)).result;
  }

  int compile_node(const Expr& node) {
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

  int compile(const Index& index) {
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

  int compile(const Atom& atom) {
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

  Constant read(const Step& step) {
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
        throw Error(fmt::format("index {} is out of range for dimension {} of {}, of size {}.",
                                index, d, read.tensor, source.shape[d]),
                    step.node->where);
      }
      inside = false;  // In a branch that is not taken.
    }
    return inside ? source.at(offset, read.component) : Constant{};
  }

  const Environment& environment_;
  std::vector<Constant> slots_;
  std::vector<Step> steps_;
  std::map<std::string, int> parameters_;
  std::unordered_map<Expr, int, ExprHash, ExprSame> compiled_;
};

Shape row_major_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (std::size_t d = shape.size(); d-- > 1;) strides[d - 1] = strides[d] * shape[d];
  return strides;
}

class FuncSource : public Source {
 public:
  FuncSource(const Definition& func, const Shape& extents, const Environment& environment)
      : Source(extents, row_major_strides(extents)), body_(environment), merge_(environment) {
    for (const Symbol& axis : func.axes) axes_.push_back(body_.parameter(axis.name()));
    if (func.reduction) prepare(*func.reduction, environment.sizes);
    for (const Expr& value : func.values) values_.push_back(body_.compile(value));
  }

  Constant at(std::int64_t offset, int component) override {
    Page& page = pages_[offset / kPage];
    const std::size_t place = offset % kPage;
    if (page.values.empty()) page.values.resize(kPage * values_.size());
    Constant* const tuple = &page.values[place * values_.size()];
    if ((page.known >> place & 1U) == 0) compute(offset, tuple);
    page.known |= std::uint64_t{1} << place;
    return tuple[component];
  }

 private:
  static constexpr std::int64_t kPage = 64;
  struct Page {
    std::uint64_t known = 0;  // A bit for each element.
    std::vector<Constant> values;
  };
  struct Loop {
    int slot;
    std::int64_t extent;
  };
  struct Accumulator {
    Constant identity;
    int so_far = 0;
    int next = 0;
    int merged = 0;
  };

  void prepare(const Reduction& reduction, const Sizes& sizes) {
    for (const Symbol& axis : reduction.axes) {
      loops_.push_back({body_.parameter(axis.name()), evaluate(axis.extent(), sizes)});
    }
    for (const Expr& identity : reduction.combiner.identity) {
      const std::string n = std::to_string(accumulators_.size());
      accumulators_.push_back(
          {*as<Constant>(identity), merge_.parameter("a" + n), merge_.parameter("b" + n)});
    }
    for (std::size_t n = 0; n < accumulators_.size(); ++n) {
      accumulators_[n].merged = merge_.compile(reduction.combiner.merged[n]);
    }
  }

  void compute(std::int64_t offset, Constant* tuple) {
    for (std::size_t d = 0; d < axes_.size(); ++d)
      body_[axes_[d]].integer = offset / strides[d] % shape[d];
    if (accumulators_.empty()) {
      body_.run();
      for (std::size_t n = 0; n < values_.size(); ++n) tuple[n] = body_[values_[n]];
      return;
    }
    for (std::size_t n = 0; n < values_.size(); ++n) tuple[n] = accumulators_[n].identity;
    accumulate(0, tuple);
  }

  void accumulate(std::size_t depth, Constant* tuple) {
    if (depth < loops_.size()) {
      const auto [slot, extent] = loops_[depth];
      for (std::int64_t position = 0; position < extent; ++position) {
        body_[slot].integer = position;
        accumulate(depth + 1, tuple);
      }
      return;
    }
    body_.run();
    for (std::size_t n = 0; n < values_.size(); ++n) {
      merge_[accumulators_[n].so_far] = tuple[n];
      merge_[accumulators_[n].next] = body_[values_[n]];
    }
    merge_.run();
    for (std::size_t n = 0; n < values_.size(); ++n) tuple[n] = merge_[accumulators_[n].merged];
  }

  Tape body_;
  Tape merge_;
  std::vector<int> axes_;
  std::vector<int> values_;
  std::vector<Loop> loops_;
  std::vector<Accumulator> accumulators_;
  std::unordered_map<std::int64_t, Page> pages_;
};

void check_ranks(const Program& program, const std::vector<HostTensor>& inputs) {
  if (inputs.size() != program.inputs.size()) {
    const std::string names =
        join(program.inputs, [](const InputTensor& input) { return input.name; });
    throw Error(fmt::format("{} takes {} tensors ({}), but got {}.", program.name,
                            program.inputs.size(), names, inputs.size()));
  }
  for (std::size_t n = 0; n < inputs.size(); ++n) {
    const InputTensor& input = program.inputs[n];
    if (inputs[n].shape.size() == input.shape.size()) continue;
    throw Error(fmt::format("{} must have rank {}, but its shape is {}.", input.name,
                            input.shape.size(), text_of(inputs[n].shape)));
  }
}

void check_shapes(const Program& program, const Sizes& sizes,
                  const std::vector<HostTensor>& inputs) {
  check_ranks(program, inputs);
  for (std::size_t n = 0; n < inputs.size(); ++n) {
    const Shape wanted = evaluate_all(program.inputs[n].shape, sizes);
    if (wanted == inputs[n].shape) continue;
    throw Error(fmt::format("{} must have the shape {}, but has {}.", program.inputs[n].name,
                            text_of(wanted), text_of(inputs[n].shape)));
  }
}

}  // namespace

Sizes sizes_from(const Program& program, const std::vector<HostTensor>& inputs) {
  check_ranks(program, inputs);
  Sizes sizes;
  for (const auto& [dim, input, dimension, scale, offset] : dim_sources(program)) {
    const std::int64_t factor = evaluate(scale, sizes);
    const std::int64_t scaled = inputs[input].shape[dimension] - evaluate(offset, sizes);
    const std::int64_t size = factor == 0 ? dim.range().min : scaled / factor;
    if (size < dim.range().min || size > dim.range().max || size % dim.multiple_of() != 0) {
      throw Error(fmt::format(
          "{} makes {} = {}, but it must be in {}..{}{}.", program.inputs[input].name, dim.name(),
          size, dim.range().min, dim.range().max,
          dim.multiple_of() > 1 ? fmt::format(" and a multiple of {}", dim.multiple_of()) : ""));
    }
    sizes[dim.name()] = size;
  }
  check_shapes(program, sizes, inputs);
  for (const auto& [condition, reason, where] : program.requirements) {
    if (evaluate(condition.left, sizes) < evaluate(condition.right, sizes)) continue;
    const std::string values =
        join(symbols_of(condition.right - condition.left), [&](const Symbol& dim) {
          return fmt::format("{} = {}", dim.name(), sizes.at(dim.name()));
        });
    throw Error(fmt::format("{}, but {} is false for {}.", reason, to_string(condition), values),
                where);
  }
  return sizes;
}

class Interpreter::State {
 public:
  Program program;
  Environment environment;
  std::map<std::string, HostTensor> inputs;
};

Interpreter::Interpreter(const Program& program, const Sizes& sizes,
                         const std::vector<HostTensor>& inputs, const Scalars& scalars)
    : state_(std::make_unique<State>(State{program, {sizes, scalars}})) {
  check_shapes(program, sizes, inputs);
  for (const ScalarParameter& scalar : program.scalars) {
    if (!scalars.contains(scalar.name))
      throw Error(fmt::format("the scalar {} has no value.", scalar.name));
  }
  auto& sources = state_->environment.sources;
  for (std::size_t n = 0; n < inputs.size(); ++n) {
    const InputTensor& input = program.inputs[n];
    state_->inputs[input.name] = inputs[n];
    sources[input.name] = std::make_unique<InputSource>(inputs[n], input.type);
  }
  for (const Definition& func : program.definitions) {
    const Shape shape = evaluate_all(shape_of(program, func.name), sizes);
    sources[func.name] = std::make_unique<FuncSource>(func, shape, state_->environment);
  }
}

Interpreter::~Interpreter() = default;

double Interpreter::at(const std::string& func, std::int64_t element) {
  const Constant value = state_->environment.sources.at(func)->at(element, 0);
  const bool real = is_float(find_definition(state_->program, func)->values[0]->type);
  return real ? value.real : static_cast<double>(value.integer);
}

HostTensor Interpreter::output(const Output& output) {
  const Definition& func = *find_definition(state_->program, output.func);
  Source& source = *state_->environment.sources.at(output.func);
  const Type type = is_float(func.values[0]->type) ? Type::f64 : func.values[0]->type;
  HostTensor whole;
  HostTensor slice;
  if (output.update) {
    const HostTensor& before = state_->inputs.at(output.update->input);
    whole = slice = HostTensor::zeros(type, before.shape);
    for (std::int64_t n = 0; n < whole.size(); ++n) {
      store(whole, whole.address(n), load(type, before.type, before.address(n)));
    }
    slice.shape = source.shape;
    Tape tape(state_->environment);
    for (std::size_t d = 0; d < slice.shape.size(); ++d) {
      const int slot = tape.compile(make_index_value(output.update->offsets[d]));
      tape.run();
      const std::int64_t start = tape[slot].integer;
      if (start < 0 || start > whole.shape[d] - slice.shape[d]) {
        throw Error(
            fmt::format("{} elements from {} on do not fit into dimension {} of {}, of size {}.",
                        slice.shape[d], start, d, output.update->input, whole.shape[d]),
            func.where);
      }
      slice.data += start * slice.strides[d] * bytes_of(type);
    }
  } else {
    whole = slice = HostTensor::zeros(type, source.shape);
  }
  for (std::int64_t n = 0, count = slice.size(); n < count; ++n)
    store(slice, slice.address(n), source.at(n, 0));
  return whole;
}

std::vector<HostTensor> interpret(const Program& program, const Sizes& sizes,
                                  const std::vector<HostTensor>& inputs, const Scalars& scalars) {
  Interpreter interpreter(program, sizes, inputs, scalars);
  std::vector<HostTensor> outputs;
  outputs.reserve(program.outputs.size());
  for (const Output& output : program.outputs) outputs.push_back(interpreter.output(output));
  return outputs;
}

}  // namespace tw::ir
