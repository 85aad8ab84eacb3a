#include "dsl/reference/interpreter.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <unordered_map>

#include "dsl/ir/limits.h"
#include "dsl/ir/number.h"
#include "dsl/ir/sizes.h"
#include "dsl/ir/text.h"
#include "dsl/reference/scan_interpreter.h"
#include "dsl/reference/scatter_interpreter.h"
#include "dsl/reference/tape.h"
#include "dsl/transforms/exactness.h"

namespace tw::ir {
namespace {

using reference::Environment;
using reference::Shape;
using reference::Source;
using reference::Tape;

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

class FuncSource : public Source {
 public:
  FuncSource(const Definition& func, const Shape& shape, const Shape& strides,
             const Environment& environment)
      : Source(shape, strides), body_(environment), merge_(environment) {
    for (const Symbol& axis : func.axes) axes_.push_back(body_.parameter(axis.name()));
    if (func.reduction) prepare(*func.reduction, environment.sizes);
    for (const Expr& value : func.values) values_.push_back(body_.compile(value));
  }

  Constant at(std::int64_t offset, int component) override {
    Page& page = pages_[offset / kPage];
    Constant* const tuple = tuple_at(page, offset);
    if ((page.known & bit_of(offset)) == 0) cumulative_ ? scan_row(offset) : compute(offset, tuple);
    page.known |= bit_of(offset);
    return tuple[component];
  }

 private:
  static constexpr std::int64_t kPage = 64;
  struct Page {
    std::uint64_t known = 0;  // Bit n is set once element n of the page has been computed.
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

  static std::uint64_t bit_of(std::int64_t offset) { return std::uint64_t{1} << offset % kPage; }

  Constant* tuple_at(Page& page, std::int64_t offset) const {
    if (page.values.empty()) page.values.resize(kPage * values_.size());
    return &page.values[offset % kPage * values_.size()];
  }

  void move_to(std::int64_t offset) {
    for (std::size_t d = 0; d < axes_.size(); ++d)
      body_[axes_[d]].integer = offset / strides[d] % shape[d];
  }

  /// Computes every element of the cumulative Func's row that `offset` lies in.
  void scan_row(std::int64_t offset) {
    const auto [d, exclusive] = *cumulative_;
    offset -= offset / strides[d] % shape[d] * strides[d];
    std::vector<Constant> running(accumulators_.size());
    std::ranges::transform(accumulators_, running.begin(), &Accumulator::identity);
    for (std::int64_t position = 0; position < shape[d]; ++position, offset += strides[d]) {
      Page& page = pages_[offset / kPage];
      if (exclusive) std::ranges::copy(running, tuple_at(page, offset));
      move_to(offset);
      accumulate(0, running.data());
      if (!exclusive) std::ranges::copy(running, tuple_at(page, offset));
      page.known |= bit_of(offset);
    }
  }

  void prepare(const Reduction& reduction, const Sizes& sizes) {
    cumulative_ = reduction.cumulative;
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
    move_to(offset);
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
  std::optional<Cumulative> cumulative_;
  std::unordered_map<std::int64_t, Page> pages_;
};

HostTensor copy_as(Type type, const HostTensor& tensor) {
  HostTensor copy = HostTensor::zeros(type, tensor.shape);
  for (std::int64_t n = 0, count = copy.size(); n < count; ++n) {
    store(copy, copy.address(n), load(type, tensor.type, tensor.address(n)));
  }
  return copy;
}

HostTensor slice_of(HostTensor tensor, const Shape& shape, const Update& update,
                    const Environment& environment, const SourceLocation& where) {
  for (std::size_t d = 0; d < shape.size(); ++d) {
    Tape tape(environment);
    const int slot = tape.compile(make_index_value(update.offsets[d]));
    tape.run();
    const std::int64_t start = tape[slot].integer;
    if (start < 0 || start > tensor.shape[d] - shape[d]) {
      throw Error(
          fmt::format("{} elements from {} on do not fit into dimension {} of {}, of size {}.",
                      shape[d], start, d, update.input, tensor.shape[d]),
          where);
    }
    tensor.data += start * tensor.strides[d] * bytes_of(tensor.type);
  }
  tensor.shape = shape;
  return tensor;
}

/// Refuses a chain of Funcs that would overflow the stack, since lazy evaluation recurses once for
/// each Func in the chain.
void check_chain_length(const Program& program) {
  std::unordered_map<std::string, std::int64_t> lengths;
  for (const Definition& func : program.definitions) {
    std::int64_t longest = 0;
    for (const std::string& read : tensors_read(func)) longest = std::max(longest, lengths[read]);
    lengths[func.name] = longest + 1;
    if (longest < kMaxInterpretedChain) continue;
    throw Error(
        fmt::format("{} ends a chain of more than {} Funcs, which is too long for the "
                    "reference. Build the pipeline for the CPU instead.",
                    func.name, kMaxInterpretedChain));
  }
}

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
  std::deque<reference::RunningScan> scans;
};

Interpreter::Interpreter(const Program& program, const Sizes& sizes,
                         const std::vector<HostTensor>& inputs, const Scalars& scalars)
    : state_(std::make_unique<State>(State{program, {sizes, scalars}})) {
  check_chain_length(program);
  require_exactness(state_->program, [](const std::string&) { return ValueHome::recomputed; });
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
  const auto plain = [&](const Definition& func, const Shape& shape, const Shape& strides) {
    return std::make_unique<FuncSource>(func, shape, strides, state_->environment);
  };
  const Program& exact = state_->program;
  for (const Scan& scan : scans_of(exact)) state_->scans.emplace_back(exact, scan, sizes);
  for (const Definition& func : exact.definitions) {
    const auto scan =
        std::ranges::find_if(state_->scans, [&](auto& s) { return s.has(func.name); });
    const Shape shape = evaluate_all(shape_of(program, func.name), sizes);
    sources[func.name] = scan != state_->scans.end()
                             ? scan->source_of(func, shape, plain)
                             : plain(func, shape, reference::dense_strides(shape));
    if (auto& source = sources[func.name]; func.scatter)
      source = reference::scattered(func, std::move(source), state_->environment);
  }
}

Interpreter::~Interpreter() = default;

double Interpreter::at(const std::string& func, std::int64_t element) {
  Source& source = *state_->environment.sources.at(func);
  std::int64_t offset = 0;
  for (std::size_t d = source.shape.size(); d-- > 0; element /= source.shape[d]) {
    offset += element % source.shape[d] * source.strides[d];
  }
  const Constant value = source.at(offset, 0);
  const bool real = is_float(find_definition(state_->program, func)->values[0]->type);
  return real ? value.real : static_cast<double>(value.integer);
}

HostTensor Interpreter::output(const Output& output) {
  const Definition& func = *find_definition(state_->program, output.func);
  Source& source = *state_->environment.sources.at(output.func);
  const Type type = is_float(func.values[0]->type) ? Type::f64 : func.values[0]->type;
  HostTensor whole = output.update ? copy_as(type, state_->inputs.at(output.update->input))
                                   : HostTensor::zeros(type, source.shape);
  const HostTensor written =
      output.update ? slice_of(whole, source.shape, *output.update, state_->environment, func.where)
                    : whole;
  for (std::int64_t n = 0, count = written.size(); n < count; ++n)
    store(written, written.address(n), source.at(n, 0));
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
