#include "generators/driver/trial_data.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

#include "autoscheduler/stopwatch.h"
#include "dsl/ir/number.h"

namespace tw::driver {
namespace {

using Random = std::mt19937_64;
using Sample = TrialData::Sample;

// A large tensor repeats this many random elements. As a prime it lines up with no row or tile.
constexpr std::int64_t kPeriod = 100'003;
constexpr std::size_t kMostSamples = 256;
constexpr std::size_t kFewestSamples = 16;
constexpr double kSamplingSeconds = 0.5;

std::vector<std::int64_t> evaluated(const std::vector<ir::Index>& shape, const ir::Sizes& sizes) {
  std::vector<std::int64_t> extents;
  extents.reserve(shape.size());
  for (const ir::Index& extent : shape) extents.push_back(ir::evaluate(extent, sizes));
  return extents;
}

void visit_values(const ir::Program& program, const std::function<void(const ir::Expr&)>& see) {
  for (const ir::Definition& definition : program.definitions) {
    for (const ir::Expr& value : definition.values) ir::visit(value, see);
  }
}

// The shortest dimension that is indexed by data.
std::int64_t integer_bound_of(const ir::Program& program, const ir::Sizes& sizes) {
  std::optional<std::int64_t> bound;
  visit_values(program, [&](const ir::Expr& expr) {
    const auto* read = ir::as<ir::Read>(expr);
    if (read == nullptr) return;
    const auto shape = evaluated(ir::shape_of(program, read->tensor), sizes);
    for (std::size_t d = 0; d < shape.size(); ++d) {
      if (!ir::is_data_dependent(read->indices[d])) continue;
      bound = std::min(bound.value_or(shape[d]), shape[d]);
    }
  });
  return std::max<std::int64_t>(1, bound.value_or(100));
}

// Eight roundings in the coarsest float type, and never less than a long f32 sum may be off by.
double tolerance_of(const ir::Program& program) {
  double tolerance = 0;
  visit_values(program, [&](const ir::Expr& expr) {
    const Type type = expr->type;
    if (ir::is_float(type)) tolerance = std::max(tolerance, 2e-4);
    if (type == Type::f16 || type == Type::tf32) tolerance = std::max(tolerance, 8 * 0x1p-11);
    if (type == Type::bf16) tolerance = std::max(tolerance, 8 * 0x1p-8);
  });
  return tolerance;
}

void fill_randomly(const ir::HostTensor& tensor, std::int64_t integer_bound, Random& random) {
  const std::size_t width = ir::bytes_of(tensor.type);
  const std::size_t bytes = bytes_in(tensor);
  const std::size_t period = std::min(bytes, kPeriod * width);
  std::normal_distribution<double> normal;
  for (std::byte* at = tensor.data; at != tensor.data + period; at += width) {
    if (ir::is_float(tensor.type)) {
      ir::store_real(tensor.type, at, normal(random));
    } else {
      const std::int64_t highest = std::min(integer_bound - 1, ir::highest_integer(tensor.type));
      ir::store_integer(tensor.type, at,
                        std::uniform_int_distribution<std::int64_t>(0, highest)(random));
    }
  }
  for (std::size_t done = period; done < bytes; done += period) {
    std::memcpy(tensor.data + done, tensor.data, std::min(period, bytes - done));
  }
}

// Every element of a small tensor. Of a large one both ends, where the tails are, and then others
// for as long as they come cheaply.
std::vector<Sample> sample(std::int64_t size, const std::function<double(std::int64_t)>& value_at,
                           Random& random) {
  const autoscheduler::Stopwatch watch;
  const bool small = size <= static_cast<std::int64_t>(kMostSamples);
  std::vector<Sample> samples;
  for (std::int64_t n = 0; n < size && samples.size() < kMostSamples; ++n) {
    if (samples.size() >= kFewestSamples && watch.seconds() > kSamplingSeconds) break;
    std::int64_t element = n == 0 ? size - 1 : n - 1;
    if (!small && n > 1) element = static_cast<std::int64_t>(random() % size);
    samples.push_back({element, value_at(element)});
  }
  return samples;
}

// An update changes a small part of its input, which a random sample would miss.
std::vector<Sample> sample_update(const ir::HostTensor& before, const ir::HostTensor& after,
                                  Random& random) {
  const std::int64_t size = after.size();
  auto samples = sample(size, [&](std::int64_t element) { return after.get(element); }, random);
  for (std::int64_t element = 0; element < size; ++element) {
    const double value = after.get(element);
    if (value != before.get(element)) samples.push_back({element, value});
  }
  return samples;
}

bool holds_poison(const ir::HostTensor& tensor) {
  const std::string poison(ir::bytes_of(tensor.type), static_cast<char>(kPoison));
  const std::string_view bytes(reinterpret_cast<const char*>(tensor.data), bytes_in(tensor));
  for (auto at = bytes.find(poison); at != std::string::npos; at = bytes.find(poison, at + 1)) {
    if (at % poison.size() == 0) return true;
  }
  return false;
}

double root_mean_square(const std::vector<Sample>& samples) {
  double total = 0;
  for (const Sample& sample : samples) {
    if (std::isfinite(sample.value)) total += sample.value * sample.value;
  }
  return std::sqrt(total / static_cast<double>(std::max<std::size_t>(1, samples.size())));
}

bool agrees(Type type, double got, double wanted, double allowance) {
  if (std::isnan(wanted)) return std::isnan(got);
  if (!ir::is_float(type) || std::isinf(wanted)) return got == wanted;
  return got == ir::round_to(type, wanted) || std::abs(got - wanted) <= allowance;
}

}  // namespace

std::size_t bytes_in(const ir::HostTensor& tensor) {
  return tensor.size() * ir::bytes_of(tensor.type);
}

TrialData::TrialData(const ir::Program& program, const ir::Sizes& sizes)
    : tolerance_(tolerance_of(program)) {
  for (const ir::Output& output : program.outputs) {
    names_.push_back(output.update ? output.update->input : output.func);
  }
  try {
    draw(program, sizes, integer_bound_of(program, sizes));
  } catch (const Error&) {
    draw(program, sizes, 1);  // An index that is computed from the integers left its range.
  }
}

void TrialData::draw(const ir::Program& program, const ir::Sizes& sizes,
                     std::int64_t integer_bound) {
  Random random(0);  // Every worker draws the same data.
  inputs_.clear();
  for (const ir::InputTensor& input : program.inputs) {
    inputs_.push_back(
        ir::HostTensor::zeros(input.type, evaluated(input.shape, sizes), input.storage_order));
    fill_randomly(inputs_.back(), integer_bound, random);
  }
  for (const ir::ScalarParameter& scalar : program.scalars) {
    scalars_[scalar.name] = {.real = 0.5, .integer = integer_bound > 1 ? 1 : 0};
  }
  ir::Interpreter reference(program, sizes, inputs_, scalars_);
  samples_.clear();
  for (const ir::Output& output : program.outputs) {
    if (output.update) {
      const auto input = ir::find_input(program, output.update->input) - program.inputs.data();
      samples_.push_back(sample_update(inputs_[input], reference.output(output), random));
      continue;
    }
    std::int64_t size = 1;
    for (const auto extent : evaluated(ir::shape_of(program, output.func), sizes)) size *= extent;
    const auto value_at = [&](std::int64_t element) { return reference.at(output.func, element); };
    samples_.push_back(sample(size, value_at, random));
  }
}

std::optional<std::string> TrialData::fault_in(std::size_t output,
                                               const ir::HostTensor& got) const {
  if (ir::is_float(got.type) && holds_poison(got)) {
    return fmt::format("it left part of {} unwritten", names_[output]);
  }
  const std::vector<Sample>& samples = samples_[output];
  const double scale = root_mean_square(samples);
  // An integer that is decided by floats, as in argmax, may go either way on a near tie.
  std::size_t excused = !ir::is_float(got.type) && tolerance_ > 0 ? samples.size() / 50 : 0;
  for (const auto& [element, wanted] : samples) {
    const double value = got.get(element);
    if (agrees(got.type, value, wanted, tolerance_ * (std::abs(wanted) + scale))) continue;
    if (excused == 0) {
      return fmt::format("element {} of {} is {:.6g}, but the reference gives {:.6g}", element,
                         names_[output], value, wanted);
    }
    --excused;
  }
  return std::nullopt;
}

}  // namespace tw::driver
