// Chooses the method of a scatter for which the schedule names none.
#include <algorithm>

#include "dsl/ir/scatters.h"
#include "schedules/rewrites/scatters/domain.h"
#include "schedules/rewrites/scatters/methods.h"

namespace tw::sched::scatters {
namespace {

// Rough costs on a GPU, in units of one comparison of two keys.
constexpr double kLaunch = 4e6;
constexpr double kSortLaunches = 6;
constexpr double kSortOfAKey = 200;
constexpr double kMoveOfAnElement = 4;
/// The sizes of a call may be far from the typical ones, so a method that is quadratic is chosen
/// only if the items or the places that it tries can never be more than this.
constexpr std::int64_t kMostTried = 2048;

class Estimate {
 public:
  Estimate(const ir::Program& program, const ir::Definition& func)
      : program_(program), func_(func), domain_(domain_of(func, Lanes::shifted)) {}

  [[nodiscard]] double of(ScatterMethod method) const {
    const double keys = count(domain_.batch) * typical(domain_.items);
    const double values = count(func_.scatter->axes);
    // An assignment compares keys alone, but a combiner tries every value.
    const double tried = func_.scatter->combiner ? values : keys;
    switch (method) {
      case ScatterMethod::atomic: return atomic(keys);
      case ScatterMethod::sorted:
        return kSortLaunches * kLaunch + kSortOfAKey * keys + kMoveOfAnElement * values;
      case ScatterMethod::pairwise: return kLaunch + tried * at_most(domain_.items);
      default: return 2 * kLaunch + tried * at_most(domain_of(func_, Lanes::whole).places);
    }
  }

 private:
  static constexpr double kNever = 1e300;

  /// Atomics on anything but integers of 32 or 64 bits go through a helper of their own.
  [[nodiscard]] double atomic(double keys) const {
    if (!suits_atomics(func_)) return kNever;
    if (!func_.scatter->combiner)
      return 2 * kLaunch +
             kMoveOfAnElement * (keys + count(domain_.batch) * typical(domain_.places));
    const Type type = func_.values.front()->type;
    const bool is_native = !ir::is_float(type) && ir::bytes_of(type) >= 4;
    return is_native ? 0 : 2 * kLaunch + 2 * kMoveOfAnElement * count(func_.axes);
  }

  [[nodiscard]] double typical(const ir::Index& size) const {
    return static_cast<double>(ir::evaluate(size, program_.typical_sizes));
  }

  [[nodiscard]] double count(const std::vector<ir::Symbol>& axes) const {
    double all = 1;
    for (const ir::Symbol& axis : axes) all *= std::max(typical(axis.extent()), 1.0);
    return all;
  }

  static double at_most(const ir::Index& size) {
    const std::int64_t most = ir::range_of(size).max;
    return most <= kMostTried ? static_cast<double>(most) : kNever;
  }

  const ir::Program& program_;
  const ir::Definition& func_;
  Domain domain_;
};

/// On the CPU, stores in the order of the axes are right for every scatter. But those of 16-bit
/// floats need a wide copy of the whole Func, which is too much for a few values.
ScatterMethod method_on_the_cpu(const ir::Program& program, const ir::Definition& func) {
  constexpr std::int64_t kSparse = 64;
  if (func.values.front()->type == func.scatter->value->type) return ScatterMethod::direct;
  const Domain domain = domain_of(func, Lanes::shifted);
  const auto typical = [&](const ir::Index& size) {
    return ir::evaluate(size, program.typical_sizes);
  };
  return typical(domain.places) / kSparse > typical(domain.items) ? ScatterMethod::sorted
                                                                  : ScatterMethod::direct;
}

}  // namespace

ScatterMethod default_method(const ir::Program& program, const ir::Definition& func,
                             const Target& target) {
  using enum ScatterMethod;
  if (domain_of(func, Lanes::whole).has_one_place(*func.scatter)) return one_hot;
  if (ir::has_distinct_positions(func)) return direct;
  if (!target.is_gpu()) return method_on_the_cpu(program, func);
  const Estimate estimate(program, func);
  return std::ranges::min({atomic, pairwise, one_hot, sorted}, {},
                          [&](ScatterMethod method) { return estimate.of(method); });
}

}  // namespace tw::sched::scatters
