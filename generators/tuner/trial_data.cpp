#include "generators/tuner/trial_data.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "autoscheduler/search/stopwatch.h"
#include "dsl/ir/number.h"
#include "generators/driver/machine.h"
#include "generators/tuner/differences.h"
#include "generators/tuner/reference_work.h"

namespace tw::tuner {
namespace {

using Random = std::mt19937_64;
using Sample = TrialData::Sample;

// The interpreter takes about a quarter of a second for this many terms.
constexpr double kMostTermsForASample = 3e6;
constexpr std::size_t kMostSamples = 256;
constexpr std::size_t kFewestSamples = 8;
// One integer result in this many may differ from the reference, because an integer that depends on
// floats, as in argmax, can go either way on a near tie.
constexpr std::size_t kIntegersForATie = 50;

double bytes_of_tensors(const ir::Program& program) {
  double total = 0;
  const auto add = [&](const std::string& tensor, Type type) {
    double bytes = ir::bytes_of(type);
    for (const std::int64_t extent : typical_shape(program, tensor))
      bytes *= static_cast<double>(extent);
    total += bytes;
  };
  for (const ir::InputTensor& input : program.inputs) add(input.name, input.type);
  for (const ir::Output& output : program.outputs) {
    add(output.func, ir::find_definition(program, output.func)->values.front()->type);
  }
  return total;
}

// The relative tolerance: eight rounding errors of the program's coarsest float type, but at least
// 2e-4, the error that a long f32 sum may have.
double tolerance_of(const ir::Program& program) {
  double tolerance = 0;
  for (const Type type : types_in(program)) {
    if (ir::is_float(type)) tolerance = std::max(tolerance, 2e-4);
    if (type == Type::f16 || type == Type::tf32) tolerance = std::max(tolerance, 8 * 0x1p-11);
    if (type == Type::bf16) tolerance = std::max(tolerance, 8 * 0x1p-8);
    if (ir::is_float8(type)) tolerance = std::max(tolerance, 8 * 0x1p-11);  // Their sums are short.
  }
  // Where a Func is rounded to 8 bits, the least difference can move it to the next value.
  for (const ir::Definition& func : program.definitions) {
    const ir::Expr& value = func.values.front();
    if (ir::is_float8(value->type) && ir::as<ir::Apply>(value) != nullptr)
      tolerance = std::max(tolerance, 1.0 / (1 << ir::fraction_bits(value->type)));
  }
  return tolerance;
}

// Computes reference values for some elements of a tensor. A small tensor is sampled in order. For
// a large tensor, the sample has the last and first elements, where bugs in tails show, and then
// random elements. Sampling stops early after `seconds`.
std::vector<Sample> sample(std::int64_t size, const std::function<double(std::int64_t)>& value_at,
                           double seconds, Random& random) {
  const autoscheduler::Stopwatch watch;
  const bool small = size <= static_cast<std::int64_t>(kMostSamples);
  std::vector<Sample> samples;
  for (std::int64_t n = 0; n < size && samples.size() < kMostSamples; ++n) {
    if (samples.size() >= kFewestSamples && watch.seconds() > seconds) break;
    std::int64_t element = n == 0 ? size - 1 : n - 1;
    if (!small && n > 1) element = static_cast<std::int64_t>(random() % size);
    samples.push_back({element, value_at(element)});
  }
  return samples;
}

// Samples an in-place update. An update changes only a small part of its input, which a random
// sample would miss, so every changed element is added.
std::vector<Sample> sample_update(const ir::HostTensor& before, const ir::HostTensor& after,
                                  Random& random) {
  const std::int64_t size = after.size();
  auto samples = sample(size, [&](std::int64_t element) { return after.get(element); }, 1, random);
  for (std::int64_t element = 0; element < size; ++element) {
    const double value = after.get(element);
    if (value != before.get(element)) samples.push_back({element, value});
  }
  return samples;
}

double root_mean_square(const std::vector<Sample>& samples) {
  double total = 0;
  for (const Sample& sample : samples) {
    if (std::isfinite(sample.value)) total += sample.value * sample.value;
  }
  return std::sqrt(total / static_cast<double>(std::max<std::size_t>(1, samples.size())));
}

// The distance between two values as a multiple of `allowance`, so a result above 1 is a mismatch.
double gap(double got, double wanted, double allowance) {
  if (got == wanted || (std::isnan(got) && std::isnan(wanted))) return 0;
  const bool can_be_near = std::isfinite(got) && std::isfinite(wanted) && allowance > 0;
  return can_be_near ? std::abs(got - wanted) / allowance : HUGE_VAL;
}

std::string mismatch(const std::string& name, const Sample& wanted, double got) {
  return fmt::format("element {} of {} is {:.6g}, but the reference gives {:.6g}", wanted.element,
                     name, got, wanted.value);
}

}  // namespace

TrialData::TrialData(ir::Program program, double seconds, StandIn stand_in)
    : program_(std::move(program)), tolerance_(tolerance_of(program_)) {
  if (terms_for_a_sample(program_) <= kMostTermsForASample) stand_in = nullptr;
  driver::require_memory(program_.name, bytes_of_tensors(program_));
  Distribution distribution;
  // An index computed from the integers may be out of range, or break a promise of distinct
  // positions. The last resort is to use only zeros.
  const std::int64_t bound = integer_bound_of(program_);
  using enum Distribution::Integers;
  const std::array<Distribution, 4> attempts = {
      {{bound, false, random}, {bound, false, shuffled}, {bound, false, ascending}, {}}};
  for (const Distribution& attempt : attempts) {
    try {
      draw(distribution = attempt, seconds, stand_in);
      break;
    } catch (const Error&) {
      if (&attempt == &attempts.back()) throw;
    }
  }
  if (is_mostly_finite()) return;
  // Logarithms or roots of negative inputs gave NaN, and comparing NaNs would prove little.
  distribution.positive = true;
  draw(distribution, seconds, stand_in);
}

TrialData::~TrialData() = default;

void TrialData::draw(const Distribution& distribution, double seconds, const StandIn& stand_in) {
  reference_.reset();
  results_.clear();
  inputs_.clear();
  inputs_ = random_inputs(program_, distribution);
  for (const ir::ScalarParameter& scalar : program_.scalars) {
    scalars_[scalar.name] = {.real = 0.5, .integer = distribution.integer_bound > 1 ? 1 : 0};
  }
  check_positions(program_, inputs_, scalars_);
  reference_ =
      std::make_unique<ir::Interpreter>(program_, program_.typical_sizes, inputs_, scalars_);
  const std::vector<ir::HostTensor> wholes =
      stand_in ? stand_in(*this) : std::vector<ir::HostTensor>{};
  Random random(0);
  for (const ir::Output& output : program_.outputs) {
    Result& result = results_.emplace_back(output.update ? output.update->input : output.func);
    if (!wholes.empty()) result.whole = wholes[results_.size() - 1];
    if (output.update) {
      const auto input = ir::find_input(program_, result.name) - program_.inputs.data();
      if (!result.whole) result.whole = reference_->output(output);
      result.samples = sample_update(inputs_[input], *result.whole, random);
    } else {
      std::int64_t size = 1;
      for (const auto extent : typical_shape(program_, output.func)) size *= extent;
      result.samples = sample(
          size, [&](std::int64_t element) { return wanted_at(result, element); },
          seconds / static_cast<double>(program_.outputs.size()), random);
    }
    result.scale = root_mean_square(result.samples);
  }
}

double TrialData::wanted_at(const Result& result, std::int64_t element) {
  return result.whole ? result.whole->get(element) : reference_->at(result.name, element);
}

bool TrialData::is_mostly_finite() const {
  return std::ranges::all_of(results_, [](const Result& result) {
    const auto is_nan = [](const Sample& sample) { return std::isnan(sample.value); };
    return 4 * std::ranges::count_if(result.samples, is_nan) <= std::ssize(result.samples);
  });
}

std::size_t TrialData::bytes() const {
  std::size_t total = 0;
  for (const ir::HostTensor& input : inputs_) total += bytes_in(input);
  for (const Result& result : results_) {
    total += result.accepted ? result.accepted->size() : 0;
    total += result.whole ? bytes_in(*result.whole) : 0;
  }
  return total;
}

bool TrialData::agrees(const Result& result, Type type, double got, double wanted) const {
  if (!ir::is_float(type)) return got == wanted;
  return got == ir::round_to(type, wanted) ||
         gap(got, wanted, tolerance_ * (std::abs(wanted) + result.scale)) <= 1;
}

std::optional<std::string> TrialData::fault_in_samples(const Result& result,
                                                       const ir::HostTensor& got) const {
  const bool has_ties = !ir::is_float(got.type) && tolerance_ > 0;
  std::size_t excused = has_ties ? result.samples.size() / kIntegersForATie : 0;
  for (const Sample& wanted : result.samples) {
    const double value = got.get(wanted.element);
    if (agrees(result, got.type, value, wanted.value)) continue;
    if (excused-- == 0) return mismatch(result.name, wanted, value);
  }
  return std::nullopt;
}

// Compares `got` with the accepted output, and asks the reference about the elements that differ
// most. Among millions of elements, a few may be so ill-conditioned that every schedule is
// inaccurate somewhere. So one output is declared wrong only if the other is right at all the
// disputed elements.
std::optional<std::string> TrialData::fault_in_the_rest(std::size_t output,
                                                        const ir::HostTensor& got) {
  Result& result = results_[output];
  const auto accept = [&] {
    result.accepted.emplace(reinterpret_cast<char*>(got.data), bytes_in(got));
    ++standards_;
  };
  if (!result.accepted) {
    accept();
    return std::nullopt;
  }
  ir::HostTensor accepted = got;
  accepted.data = reinterpret_cast<std::byte*>(result.accepted->data());
  const double tolerance = ir::is_float(got.type) ? tolerance_ : 0;
  const Differences disputed = differences(got, accepted, [&](double a, double b) {
    return gap(a, b, tolerance * (std::abs(b) + result.scale));
  });
  const bool has_ties = !ir::is_float(got.type) && tolerance_ > 0;
  if (has_ties && disputed.count * kIntegersForATie <= static_cast<std::size_t>(got.size()))
    return {};

  std::vector<Sample> against_got;
  std::vector<Sample> against_accepted;
  for (const std::int64_t element : disputed.worst) {
    const Sample wanted{element, wanted_at(result, element)};
    if (!agrees(result, got.type, got.get(element), wanted.value)) against_got.push_back(wanted);
    if (!agrees(result, got.type, accepted.get(element), wanted.value)) {
      against_accepted.push_back(wanted);
    }
  }
  if (against_got.empty() == against_accepted.empty()) return std::nullopt;
  if (!against_got.empty()) {
    return mismatch(result.name, against_got.front(), got.get(against_got.front().element));
  }
  result.samples.insert(result.samples.end(), against_accepted.begin(), against_accepted.end());
  accept();
  return std::nullopt;
}

std::optional<std::string> TrialData::fault_in(std::size_t output, const ir::HostTensor& got) {
  if (ir::is_float(got.type) && holds_filling(got, kPoison)) {
    return fmt::format("it left part of {} unwritten", results_[output].name);
  }
  if (auto fault = fault_in_samples(results_[output], got)) return fault;
  return fault_in_the_rest(output, got);
}

}  // namespace tw::tuner
