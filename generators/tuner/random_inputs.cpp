#include "generators/tuner/random_inputs.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>
#include <ranges>

#include "autoscheduler/storage/uses.h"
#include "dsl/ir/number.h"
#include "dsl/ir/scatters.h"

namespace tw::tuner {
namespace {

// A large tensor repeats this many random elements. The number is prime, so the pattern never lines
// up with a row or a tile.
constexpr std::int64_t kPeriod = 100'003;

void visit_values(const ir::Program& program, const std::function<void(const ir::Expr&)>& see) {
  for (const ir::Definition& definition : program.definitions) {
    for (const ir::Expr& value : ir::expressions_of(definition)) ir::visit(value, see);
  }
}

double terms_of(const ir::Program& program, const ir::Reduction& reduction) {
  double terms = 1;
  for (const ir::Symbol& axis : reduction.axes) {
    terms *= static_cast<double>(ir::evaluate(axis.extent(), program.typical_sizes));
  }
  return std::max(terms, 1.0);
}

// The standard deviation of each input's floats.
//
// A weight is scaled as in a real layer, so that its products add up to about 1. Larger sums would
// have larger rounding errors, which a tanh or a clamp after the sum would leave out of all
// proportion to its result. A program with a scan gets small values throughout, because a step that
// magnified the state would magnify every rounding error too.
std::vector<double> deviations_for(const ir::Program& program) {
  std::map<std::string, double> fan_ins;
  double longest = 1;
  bool recurs = false;
  for (const ir::Definition& func : std::views::reverse(program.definitions)) {
    const bool is_state =
        func.reduction && func.reduction->combiner.kind == ir::Combiner::Kind::last;
    const double terms = func.reduction && !is_state ? terms_of(program, *func.reduction) : 1;
    recurs = recurs || is_state;
    longest = std::max(longest, terms);
    const std::vector<std::string> operands = ir::tensors_read(func);
    const double passed_on = operands.size() == 1 ? fan_ins[func.name] : 1;
    for (const std::string& operand : operands) {
      fan_ins[operand] =
          std::max(fan_ins[operand], autoscheduler::sums_product(func) ? terms : passed_on);
    }
  }
  std::vector<double> deviations;
  for (const ir::InputTensor& input : program.inputs) {
    const double fan_in = input.is_weight ? std::max(fan_ins[input.name], 1.0) : 1;
    deviations.push_back(recurs ? 0.5 / std::sqrt(longest) : 1 / std::sqrt(fan_in));
  }
  return deviations;
}

// Element `n` of `size` integers in 0..bound.
std::int64_t integer_at(std::int64_t n, std::int64_t size, std::int64_t bound,
                        Distribution::Integers integers, std::mt19937_64& generator) {
  using enum Distribution::Integers;
  if (integers == ascending) return static_cast<std::int64_t>(__int128_t{n} * bound / size);
  // A step that shares no factor with the bound visits every value.
  if (integers == shuffled) return n * (bound % kPeriod == 0 ? 1 : kPeriod) % bound;
  return std::uniform_int_distribution<std::int64_t>(0, bound - 1)(generator);
}

}  // namespace

std::int64_t integer_bound_of(const ir::Program& program) {
  std::optional<std::int64_t> bound;
  const auto note = [&](const std::string& tensor, const std::vector<ir::Index>& indices) {
    const auto shape = typical_shape(program, tensor);
    for (std::size_t d = 0; d < shape.size(); ++d) {
      if (ir::is_data_dependent(indices[d])) bound = std::min(bound.value_or(shape[d]), shape[d]);
    }
  };
  visit_values(program, [&](const ir::Expr& expr) {
    if (const auto* read = ir::as<ir::Read>(expr)) note(read->tensor, read->indices);
  });
  for (const ir::Definition& func : program.definitions) {
    if (func.scatter) note(func.name, func.scatter->positions);
  }
  return std::max<std::int64_t>(1, bound.value_or(100));
}

std::vector<ir::HostTensor> random_inputs(const ir::Program& program,
                                          const Distribution& distribution) {
  // Some kernels round an operand to tf32 and others truncate it. Inputs that tf32 holds exactly
  // give both kinds the same products.
  const Type precision = types_in(program).contains(Type::tf32) ? Type::tf32 : Type::f64;
  const std::vector<double> deviations = deviations_for(program);
  std::mt19937_64 random(0);
  std::vector<ir::HostTensor> tensors;
  for (const ir::InputTensor& input : program.inputs) {
    std::normal_distribution<double> normal(0, deviations[tensors.size()]);
    const ir::HostTensor& tensor = tensors.emplace_back(
        ir::HostTensor::zeros(input.type, typical_shape(program, input.name), input.storage_order));
    const std::size_t bytes = bytes_in(tensor);
    const std::size_t period = period_of(tensor);
    for (std::byte* at = tensor.data; at != tensor.data + period; at += ir::bytes_of(input.type)) {
      if (ir::is_float(input.type)) {
        const double value = ir::round_to(precision, normal(random));
        ir::store_real(input.type, at, distribution.positive ? std::abs(value) : value);
      } else {
        const std::int64_t highest =
            std::min(distribution.integer_bound - 1, ir::highest_integer(input.type));
        const std::int64_t n = (at - tensor.data) / ir::bytes_of(input.type);
        ir::store_integer(input.type, at,
                          integer_at(n, tensor.size(), highest + 1, distribution.integers, random));
      }
    }
    for (std::size_t done = period; done < bytes; done += period) {
      std::memcpy(tensor.data + done, tensor.data, std::min(period, bytes - done));
    }
  }
  return tensors;
}

void check_positions(ir::Program program, const std::vector<ir::HostTensor>& inputs,
                     const std::map<std::string, ir::Constant>& scalars) {
  for (ir::Definition& func : program.definitions) {
    if (!func.scatter || !func.scatter->is_distinct) continue;
    const ir::Definition whole = func;
    ir::Scatter& scatter = *func.scatter;
    scatter.value = ir::make_constant(scatter.value->type, 0);
    func.values = {ir::make_constant(func.values.front()->type, 0)};
    ir::Substitution first;
    for (const std::string& axis : ir::axes_told_apart(whole)) first[axis] = 0;
    std::erase_if(scatter.axes, [&](const ir::Symbol& it) { return first.contains(it.name()); });
    ir::rewrite_expressions(func, [&](const ir::Expr& it) { return ir::substitute(it, first); });
    (void)ir::Interpreter(program, program.typical_sizes, inputs, scalars).at(func.name, 0);
    func = whole;
  }
}

std::size_t bytes_in(const ir::HostTensor& tensor) {
  return tensor.size() * ir::bytes_of(tensor.type);
}

std::size_t period_of(const ir::HostTensor& input) {
  // Indices do not repeat, since they may have to be distinct.
  const bool holds_indices = !ir::is_float(input.type) && ir::bytes_of(input.type) >= 4;
  return (holds_indices ? input.size() : std::min(input.size(), kPeriod)) *
         ir::bytes_of(input.type);
}

std::vector<std::int64_t> typical_shape(const ir::Program& program, const std::string& tensor) {
  std::vector<std::int64_t> extents;
  for (const ir::Index& extent : ir::shape_of(program, tensor)) {
    extents.push_back(ir::evaluate(extent, program.typical_sizes));
  }
  return extents;
}

std::set<Type> types_in(const ir::Program& program) {
  std::set<Type> types;
  visit_values(program, [&](const ir::Expr& expr) { types.insert(expr->type); });
  return types;
}

}  // namespace tw::tuner
