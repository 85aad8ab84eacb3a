#include "schedules/tile/lower/shift_inwards.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "schedules/analysis/masks.h"
#include "schedules/analysis/prepared.h"

namespace tw::tile {
namespace {

using Members = std::vector<const ir::Definition*>;
using Divisors = std::set<std::int64_t>;

bool may_repeat(const sched::Scheduled& scheduled, const Members& members,
                const std::string& root) {
  const ir::Output* output = ir::find_output(scheduled.program, root);
  const auto is_plain = [&](const ir::Definition* member) {
    const sched::FuncSchedule& schedule = scheduled.funcs.at(member->name);
    return !schedule.roll && member->carries.empty() && ir::cumulative_of(*member) == nullptr &&
           schedule.multi_launch_state.empty() && schedule.writes_into.empty() &&
           sched::live_conditions(scheduled, *member, members).empty() &&
           (member->name == root || schedule.placement == sched::Placement::at);
  };
  return (output == nullptr || !output->update) && std::ranges::all_of(members, is_plain);
}

void add_divisors(const Index& index, Divisors& divisors) {
  for (const ir::Term& term : index.terms()) {
    for (const ir::Atom& atom : term.factors) {
      for (const Index& operand : atom.operands) add_divisors(operand, divisors);
      if (atom.kind == ir::Atom::Kind::div || atom.kind == ir::Atom::Kind::mod) {
        divisors.insert(ir::known_factor(atom.operands[1]));
      }
    }
  }
}

Divisors divisors_in(const sched::Scheduled& scheduled, const Members& members) {
  Divisors divisors;
  for (const ir::Definition* member : members) {
    for (const Expr& value : sched::inlined_values(scheduled, *member)) {
      ir::visit(value, [&](const Expr& node) {
        if (const auto* plain = ir::as<ir::IndexValue>(node)) add_divisors(plain->index, divisors);
        if (const auto* read = ir::as<ir::Read>(node)) {
          for (const Index& index : read->indices) add_divisors(index, divisors);
        }
      });
    }
  }
  return divisors;
}

/// The alignment of `buffer`, in elements: a cache line if its rows have `extent` elements and were
/// padded to whole lines, and otherwise 16 bytes.
std::int64_t aligned_elements(const sched::Buffer& buffer, const Index& extent) {
  const int line = sched::kLineBytes / ir::bytes_of(buffer.type);
  const Index padded = ceil_div(extent, line) * line;
  const bool has_lines = buffer.is_padded && std::ranges::count(buffer.shape, extent) != 0 &&
                         std::ranges::count(buffer.strides, padded) != 0;
  return has_lines ? line : line / 8;
}

}  // namespace

InwardGranule inward_granule(const sched::Scheduled& scheduled, const Members& members,
                             const Kernel& kernel) {
  if (!scheduled.funcs.at(kernel.name).specialization ||
      !may_repeat(scheduled, members, kernel.name)) {
    return nullptr;
  }
  return [&kernel, divisors = divisors_in(scheduled, members)](const Index& extent,
                                                               std::int64_t tile) {
    std::int64_t granule = 1;
    const auto keep = [&](std::int64_t unit) { granule = std::lcm(granule, std::gcd(unit, tile)); };
    std::ranges::for_each(divisors, keep);
    for (const auto& [name, buffer] : kernel.buffers) keep(aligned_elements(buffer, extent));
    return granule;
  };
}

}  // namespace tw::tile
