#include "schedules/tile/resources/runs.h"

#include <algorithm>
#include <numeric>

#include "schedules/tile/ir/walk.h"
#include "schedules/tile/resources/shared_memory.h"
#include "schedules/tile/resources/vectors.h"

namespace tw::tile {
namespace {

constexpr int kMostElements = 1024;

/// The registers that are loaded from one aligned vector under one mask.
struct Bundle {
  Index start;
  Conditions mask;
  std::vector<std::pair<int, int>> lanes;  ///< Each register, and its position in the vector.
};

Index without_constant(const Index& index) { return index - index.offset(); }

/// Normalises `mask` so that adjacent elements which always pass or fail together get equal
/// conditions. For example, 8 * t + 1 < 64 and 8 * t + 2 < 64 both become t < 8.
Conditions canonical(const Conditions& mask) {
  Conditions result;
  for (const ir::Less& test : mask) {
    const Index margin = test.right - test.left - 1;
    const std::int64_t step = std::max<std::int64_t>(ir::known_factor(without_constant(margin)), 1);
    const ir::Less coarse{-1, margin / step};
    if (!ir::proves(coarse) && std::ranges::count(result, coarse) == 0) result.push_back(coarse);
  }
  return result;
}

/// The widest vector for which an aligned load that starts inside `memory` also ends inside it.
std::int64_t widest_in(const Kernel& kernel, const std::string& memory) {
  const std::int64_t width = kWidestAccess / ir::bytes_of(type_of(kernel, memory));
  if (const auto tile = kernel.tiles.find(memory); tile != kernel.tiles.end()) {
    return std::gcd(width, count(tile->second.layout->offset));
  }
  const sched::Buffer& buffer = kernel.buffers.at(memory);
  Index last = 0;
  for (std::size_t d = 0; d < buffer.shape.size(); ++d) {
    last = last + (buffer.shape[d] - 1) * buffer.strides[d];
  }
  return std::gcd(width, ir::known_factor(last + 1));
}

std::vector<Bundle> bundles_of(const Kernel& kernel, const Copy& copy,
                               const std::vector<Index>& origin) {
  const Digits& registers = copy.domain.layout->offset;
  const Index offset = offset_of(kernel, copy.from);
  const std::int64_t widest = widest_in(kernel, copy.from.memory);
  std::vector<Bundle> bundles;
  for (int number = 0; number < count(registers); ++number) {
    ir::Substitution at;
    for (int dim = 0; dim < std::ssize(origin); ++dim) {
      at[copy.domain.dims[dim].name()] = origin[dim] + coordinate(registers, dim, number);
    }
    const Index own = substitute(offset, at);
    const std::int64_t width = std::gcd(widest, ir::known_factor(without_constant(own)));
    const auto lane = static_cast<int>((own.offset() % width + width) % width);
    const Bundle alone{own - lane, canonical(ir::substitute(copy.from.mask, at))};
    auto bundle = std::ranges::find_if(bundles, [&](const Bundle& other) {
      return other.start == alone.start && other.mask == alone.mask;
    });
    if (bundle == bundles.end()) bundle = bundles.insert(bundle, alone);
    bundle->lanes.emplace_back(number, lane);
  }
  return bundles;
}

}  // namespace

std::optional<Runs> runs_for(const Kernel& kernel, const Copy& copy,
                             const std::vector<Index>& origin, int plain_loads) {
  const int registers = count(copy.domain.layout->offset);
  const int bytes = ir::bytes_of(type_of(kernel, copy.from.memory));
  const auto is_from_data = [](const ir::Less& test) {
    return ir::is_data_dependent(test.right - test.left);
  };
  const bool may_overlap =
      kernel.buffers.contains(copy.from.memory) || is_read_in_windows(kernel, copy.from.memory);
  if (!may_overlap || std::ranges::any_of(kernel.body, contains<Multiply>) || plain_loads < 2 ||
      registers > kMostElements || ir::as<ir::Constant>(copy.fill) == nullptr ||
      std::ranges::any_of(copy.from.indices, ir::is_data_dependent) ||
      std::ranges::any_of(copy.from.mask, is_from_data)) {
    return {};
  }
  Runs result{.places = std::vector<int>(registers)};
  for (const Bundle& bundle : bundles_of(kernel, copy, origin)) {
    const auto [low, high] = std::ranges::minmax(bundle.lanes, {}, &std::pair<int, int>::second);
    int width = 1;
    while (low.second / width != high.second / width) width *= 2;
    const int first = low.second / width * width;
    // Runs never share a register, so that no load has to wait for another.
    const int room = std::max(width, 4 / bytes);
    const int place = (result.elements + room - 1) / room * room;
    result.runs.push_back({bundle.start + first, bundle.mask, width, place});
    result.elements = place + room;
    for (const auto& [number, lane] : bundle.lanes) result.places[number] = place + lane - first;
  }
  if (4 * std::ssize(result.runs) > 3 * std::int64_t{plain_loads}) return {};
  return result;
}

}  // namespace tw::tile
