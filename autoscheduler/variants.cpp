#include "autoscheduler/variants.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace tw::autoscheduler {
namespace {

/// That each input whose contiguous extent is a dim has rows of a multiple of 16 bytes.
sched::SizeTests rows_are_aligned(const ir::Program& program) {
  std::map<std::string, std::int64_t> multiples;
  for (const ir::InputTensor& input : program.inputs) {
    if (input.shape.empty()) continue;
    const std::optional<ir::Symbol> dim = input.shape[input.storage_order.back()].symbol();
    const std::int64_t vector = 16 / ir::bytes_of(input.type);
    // Lists, such as a gather's indices, are too small a part of the traffic to matter.
    const bool is_list =
        input.shape.size() == 1 && !ir::is_float(input.type) && program.inputs.size() > 1;
    if (!dim || is_list || dim->multiple_of() % vector == 0) continue;
    const std::int64_t both = std::lcm(vector, dim->multiple_of());
    if (dim->range().max / both * both < std::max(dim->range().min, both)) continue;
    multiples[dim->name()] = std::max(multiples[dim->name()], vector);
  }
  sched::SizeTests tests;
  for (const auto& [dim, multiple] : multiples)
    tests.push_back({dim, sched::SizeTest::Kind::multiple_of, multiple});
  return tests;
}

}  // namespace

std::vector<sched::Variant> variants(const ir::Program& program, const Schedule& schedule,
                                     const sched::Target& target) {
  std::vector<sched::Variant> given = sched::variants(program, schedule, target);
  const sched::SizeTests aligned = rows_are_aligned(program);
  if (!target.is_gpu() || given.size() > 1 || !given.front().steps.empty() || aligned.empty())
    return given;
  const sched::Section section{{target.architecture}, aligned};
  return sched::variants(program, Schedule(std::vector{section}), target);
}

}  // namespace tw::autoscheduler
