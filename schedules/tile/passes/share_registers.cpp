// The pass share_registers: where a thread loads one word of codes, or one scale, for several
// elements of an operand, those elements get one register and one load between them.
#include <algorithm>

#include "schedules/tile/ir/walk.h"
#include "schedules/tile/passes/passes.h"
#include "schedules/tile/resources/vectors.h"

namespace tw::tile {
namespace {

void share_registers_of(Copy& copy, Kernel& kernel) {
  Layout layout = *copy.domain.layout;
  const Digits bits = layout.offset = binary_digits(layout.offset);
  const auto [symbols, access] = in_terms_of_digits(copy.from, {copy.domain.dims, layout});
  const Index offset = offset_of(kernel, access);
  std::vector<std::pair<std::int64_t, Digit>> moving;
  for (std::size_t n = 0; n < bits.size(); ++n) {
    const std::string& name = symbols[n].name();
    const auto is_masked_by = [&](const ir::Less& test) {
      return uses(test.right - test.left, name);
    };
    if (uses(offset, name) || std::ranges::any_of(access.mask, is_masked_by)) {
      moving.emplace_back(distance_along(offset, symbols[n]), bits[n]);
    } else {
      layout.repeated.push_back(bits[n]);
    }
  }
  if (layout.repeated.empty()) return;
  // In the order of their addresses, adjacent registers can be loaded as a vector.
  std::ranges::stable_sort(moving, {}, &std::pair<std::int64_t, Digit>::first);
  layout.offset.clear();
  for (const auto& [distance, digit] : moving) layout.offset.push_back(digit);
  layout.offset = simplified(layout.offset);
  layout.repeated = simplified(layout.repeated);
  copy.domain.layout = kernel.tiles.at(copy.to).layout = layout;
}

}  // namespace

void share_registers(Kernel& kernel) {
  for_each_block(kernel.body, [&](Block& block) {
    for (std::size_t n = 0; n < block.size(); ++n) {
      auto* copy = std::get_if<Copy>(&block[n]);
      if (copy != nullptr && start_of_unpacking(block, n) && register_reads(block[n]).empty())
        share_registers_of(*copy, kernel);
    }
  });
}

}  // namespace tw::tile
